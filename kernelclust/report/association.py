"""How strongly the clusters go with a column that the fit never saw."""

import attrs
import numpy as np
import pandas as pd
from scipy import stats

from kernelclust.io.formats.cells import Spelling
from kernelclust.plot.facts import is_measurement

_MOST_CATEGORIES = 30


@attrs.frozen(eq=False)
class Association:
    values: pd.Series
    measure: str
    strength: float
    """From 0, none, to 1; NaN if the column cannot be compared, and then `measure` says why."""
    p_value: float = np.nan


def _typed(text: pd.Series) -> pd.Series:
    cells = text.fillna("").to_numpy(dtype=object)
    for mark in ".,":
        numbers, is_text = Spelling(mark).numbers(cells)
        measured = pd.Series(numbers, text.index, name=text.name).replace([np.inf, -np.inf], np.nan)
        if not is_text.any() and is_measurement(measured):
            return measured
    return text


def associate(labels: np.ndarray, text: pd.Series) -> Association:
    """`text` is taken for a measurement if it is all numbers, unless its type is categorical."""
    values = text if isinstance(text.dtype, pd.CategoricalDtype) else _typed(text)
    known = values.notna().to_numpy()
    clusters, observed = labels[known], values[known]
    if observed.nunique() < 2 or len(set(clusters)) < 2:
        return Association(values, "nothing to compare", np.nan)
    if is_measurement(values):
        test = stats.kruskal(*(observed[clusters == cluster] for cluster in np.unique(clusters)))
        return Association(values, "ε of ranks", np.sqrt(test.statistic / (known.sum() - 1)), test.pvalue)
    if observed.nunique() > min(_MOST_CATEGORIES, max(2, known.sum() / 2)):
        return Association(values, "too many categories", np.nan)
    counts = pd.crosstab(clusters, observed.to_numpy()).to_numpy()
    strength = stats.contingency.association(counts, method="cramer")
    return Association(values, "Cramér's V", strength, stats.chi2_contingency(counts).pvalue)
