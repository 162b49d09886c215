"""Turns columns of categories into indicator columns."""

from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._numeric.arrays import dense
from kernelclust.views.convert import as_numbers, check_finite, empty_rows, identifiers
from kernelclust.views.table import View

_MOST_LEVELS = 100  # rarer levels than these link too few samples to matter
_MOST_SPARSE_COLUMNS = 1000  # the indicators are dense


def _is_categorical(column: pd.Series) -> bool:
    """Not a column of identifiers, nor one of numbers with a slip in it: those are reported as errors."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if pd.api.types.is_numeric_dtype(column):
        return False
    values = column.dropna().astype(object)
    return bool(values.duplicated().any() and pd.to_numeric(values, errors="coerce").isna().mean() > 0.5)


def as_text(column: pd.Series) -> np.ndarray:
    """One spelling for 2 and 2.0, since a missing cell turns a column of integers into floats."""
    codes, levels = pd.factorize(column)
    names = [str(int(v)) if isinstance(v, float | np.floating) and v.is_integer() else str(v) for v in levels]
    return np.array([*names, None], dtype=object)[codes]


@attrs.frozen(eq=False)
class Categories:
    """For each column of a view its levels, and none for a column of numbers."""

    levels: list[list[str]]

    @classmethod
    def find(cls, view: View, table: Any, every_column: bool) -> "Categories":
        """`table` is the view as it was given, which still knows the columns' types."""
        if view.form != "mixed" or not (every_column or view.data.dtype == object):
            return cls([])
        if sparse.issparse(view.data) and view.data.shape[1] > _MOST_SPARSE_COLUMNS:
            raise ValueError(
                f"view {view.name!r} is wide and sparse, so it cannot be categorical; indicators are binary"
            )
        frame = pd.DataFrame(table if isinstance(table, pd.DataFrame | pd.Series) else dense(view.data))
        levels = [
            sorted(pd.Series(as_text(column)).value_counts().index[:_MOST_LEVELS])
            if every_column or _is_categorical(column)
            else []
            for _, column in frame.items()
        ]
        return cls(levels if any(levels) else [])

    @property
    def indicators(self) -> np.ndarray | None:
        """Which of the encoded columns stand for a level; None if the view has no categories."""
        widths = [len(each) or 1 for each in self.levels]
        return np.repeat([bool(each) for each in self.levels], widths) if self.levels else None

    def encode(self, view: View, table: Any) -> View:
        """A missing category is NaN in all its indicators; one not seen in training is 0 in all."""
        if view.form != "mixed" or not view.present.any() or not (self.levels or view.data.dtype == object):
            return view
        frame = pd.DataFrame(dense(view.data), identifiers(table), view.columns)
        if view.lacking is not None:
            frame.isetitem(view.lacking, np.full((len(frame), len(view.lacking)), np.nan))
        parts, names = [], []
        for (label, column), levels in zip(frame.items(), self.levels or [[]] * frame.shape[1], strict=True):
            if levels:
                matches = as_text(column)[:, None] == levels
                parts.append(np.where(column.isna().to_numpy()[:, None], np.nan, matches))
            else:
                parts.append(as_numbers(view.name, column))
            names += [f"{label}={level}" for level in levels] or [label]
        values = np.hstack(parts)
        check_finite(view.name, values, identifiers(table), names, empty_rows(values), allow_nan=True)
        return attrs.evolve(view, data=values, columns=names, lacking=None)
