"""How strongly the clusters go with columns that the fit never saw."""

import re

import attrs
import numpy as np
import pandas as pd
from scipy import stats

from kernelclust.data.columns.cells import Spelling
from kernelclust.metrics.chance import Outcome, are_few, by_distribution, by_permutation
from kernelclust.metrics.classes import is_measurement

CATEGORIES, RANKS = "Cramér's V", "η of ranks"
_NUMBERED = re.compile(
    r"(?i)(.*[\W_])?(batch|plate|site|cent(er|re)|study|lane|chip|run)[\W_]?(id|no|number)?"
)
_MOST_CELLS = 20_000  # in a table of clusters × categories
_COINCIDENT = 0.8  # two clusters reach it if nine samples in ten are with their own site
EVIDENT, _UNLIKELY = 0.05, 0.01  # adjusted p-values


@attrs.frozen(eq=False)
class Association:
    values: pd.Series
    measure: str
    """Its name; or, if there is no `test`, why not."""
    strength: float = np.nan
    """From 0, as by chance, to 1."""
    test: Outcome | None = None
    adjusted_p: float = np.nan

    @property
    def name(self) -> str:
        return str(self.values.name)

    @property
    def is_measurement(self) -> bool:
        return self.measure == RANKS

    @property
    def is_evident(self) -> bool:
        return self.adjusted_p < EVIDENT

    @property
    def coincides(self) -> bool:
        """Do the clusters all but repeat these categories, or split or join them?"""
        if self.test is None or self.measure != CATEGORIES:
            return False
        return self.strength >= _COINCIDENT and (self.adjusted_p < _UNLIKELY or self.test.is_bound)


def as_numbers(text: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """The cells' values, with whichever decimal mark reads more of them, and which cells are no number."""
    cells = text.astype(object).where(text.notna(), "").astype(str).to_numpy(dtype=object)
    numbers, is_text = min((Spelling(mark).numbers(cells) for mark in ".,"), key=lambda read: read[1].sum())
    return pd.Series(numbers, text.index, name=text.name), is_text


def _typed(text: pd.Series) -> pd.Series:
    if isinstance(text.dtype, pd.CategoricalDtype) or _NUMBERED.fullmatch(str(text.name)):
        return text
    numbers, is_text = as_numbers(text)
    numbers = numbers.replace([np.inf, -np.inf], np.nan)
    return numbers if not is_text.any() and is_measurement(numbers) else text


def _of_categories(labels: np.ndarray, values: pd.Series) -> Association:
    known = values.notna().to_numpy()
    rows, columns = (pd.factorize(each[known], sort=True)[0] for each in (labels, values.astype(str)))
    n, shape = len(rows), (rows.max() + 1, columns.max() + 1)
    if shape[1] > max(2, n / 2) or np.prod(shape) > _MOST_CELLS:
        return Association(values, "too many categories")
    counts = np.bincount(rows * shape[1] + columns, minlength=np.prod(shape)).reshape(shape)
    expected = stats.contingency.expected_freq(counts)

    def chi_squared(tables: np.ndarray) -> np.ndarray:
        return np.sum((tables - expected) ** 2 / expected, axis=(-2, -1))

    def draw(rng: np.random.Generator, size: int) -> np.ndarray:
        return chi_squared(stats.random_table.rvs(counts.sum(1), counts.sum(0), size=size, random_state=rng))

    statistic, degrees = float(chi_squared(counts)), np.subtract(shape, 1)
    if are_few(expected):  # a cell of a random table costs about as much as fifty numbers
        test = by_permutation(statistic, draw, 50 * counts.size)
    else:
        test = by_distribution(statistic, degrees.prod())
    # Bergsma's correction takes out what a table of this size has by chance.
    excess, most = statistic / n - degrees.prod() / (n - 1), np.min(degrees - degrees**2 / (n - 1))
    return Association(values, CATEGORIES, np.sqrt(np.clip(excess / most, 0, 1)) if most > 0 else 0.0, test)


def _of_ranks(labels: np.ndarray, values: pd.Series) -> Association:
    known = values.notna().to_numpy()
    groups = [group for _, group in values[known].groupby(labels[known])]
    statistic, degrees = stats.kruskal(*groups).statistic, len(groups) - 1
    explained = (statistic - degrees) / max(known.sum() - len(groups), 1)
    return Association(values, RANKS, np.sqrt(np.clip(explained, 0, 1)), by_distribution(statistic, degrees))


def associate(labels: np.ndarray, text: pd.Series) -> Association:
    """`text` is taken for a measurement if it is all numbers, unless its type or its name says not."""
    values = _typed(text)
    if values.nunique() < 2 or len(np.unique(labels[values.notna().to_numpy()])) < 2:
        return Association(values, "nothing to compare")
    if not is_measurement(values):
        return _of_categories(labels, values)
    ranked = _of_ranks(labels, values)
    if ranked.strength < _COINCIDENT and not (values.dropna() % 1).any():  # numbers may be mere names
        numbered = _of_categories(labels, text.where(values.notna()))
        return numbered if numbered.strength >= _COINCIDENT else ranked
    return ranked


def associations(labels: np.ndarray, columns: pd.DataFrame, untested: dict[str, str]) -> list[Association]:
    """The evident ones first, by strength, with p-values adjusted by Benjamini and Hochberg's method.

    `untested` gives the reason for each column that is to have no test.
    """
    links = [
        Association(column, untested[name]) if name in untested else associate(labels, column)
        for name, column in columns.items()
    ]
    adjusted = iter(stats.false_discovery_control([link.test.p_value for link in links if link.test]))
    tested = [attrs.evolve(link, adjusted_p=float(next(adjusted))) for link in links if link.test]
    tested.sort(key=lambda link: (not link.is_evident, -link.strength))
    return tested + [link for link in links if not link.test]
