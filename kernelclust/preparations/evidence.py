"""What the built-in preparations look for in a view. Only the look of logarithms depends on a unit."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import cells, dense, without_nan
from kernelclust.protocols import Matrix, TrainingView

# Grades of suitability. A preparation that fits anything, one that fits the general look of the values,
# one that fits a property that chance would not give, and one that the data's types demand.
FALLBACK, LIKELY, DISTINCT, CERTAIN = 0.1, 0.5, 0.7, 0.9
UNSUITED = 0.0, ""

ROWS, _COLUMNS = 200, 2000  # enough to see what a view is
VOCABULARY = 20  # with fewer columns than this, a row's direction says too little without its length
_THIN = 0.25  # the share of non-zero cells below which a table records what occurs, and not how much
_SKEWED, _FOLD = 1.0, 5.0  # a log-normal column with a fivefold central range has a skewness of 2
_SATURATED = 0.05  # of the positive cells in the top half of the range, as pixels and scores have


@attrs.frozen(eq=False)
class Glimpse:
    """Some rows and evenly spaced columns of a view that has no negative value and no category."""

    values: np.ndarray
    positive: np.ndarray
    totals: np.ndarray
    """Of the whole rows."""

    @classmethod
    def of(cls, view: TrainingView) -> "Glimpse | None":
        rows = view.rows[:ROWS]
        values = dense(rows[:, :: -(-rows.shape[1] // _COLUMNS)])
        if view.indicators is not None or (values < 0).any() or not (values > 0).any():
            return None
        return cls(values, values[values > 0], without_nan(rows).sum(axis=1))

    @property
    def zeros(self) -> float:
        """The share of the known cells that are zero."""
        return 1 - len(self.positive) / np.count_nonzero(~np.isnan(self.values))

    @property
    def thin(self) -> bool:
        return self.values.shape[1] >= VOCABULARY and 1 - self.zeros < _THIN

    @property
    def two_valued(self) -> bool:
        return bool(self.positive.min() == self.positive.max())

    @property
    def whole(self) -> bool:
        """Are the values whole numbers, or multiples of the smallest?"""
        return is_whole(self.positive) or is_whole(self.positive / self.positive.min())

    @property
    def unbounded(self) -> bool:
        return bool(np.mean(self.positive > self.positive.max() / 2) < _SATURATED)

    @property
    def unevenness(self) -> float:
        """The coefficient of variation of the rows' totals."""
        totals = self.totals[self.totals > 0]
        return float(totals.std() / totals.mean())

    @property
    def skewed(self) -> bool:
        """Does the typical column have a long right tail, and values that differ severalfold?"""
        counts = np.count_nonzero(self.values > 0, axis=0)
        ordered = np.sort(np.where(self.values > 0, self.values, np.nan), axis=0)[:, counts > 2]
        if not ordered.size:
            return False
        marks = np.rint(np.outer([0.1, 0.9], counts[counts > 2] - 1)).astype(int)
        low, high = np.take_along_axis(ordered, marks, axis=0)
        centred = ordered / high - np.nanmean(ordered / high, axis=0)
        skewness = np.nanmean(centred**3, axis=0) / np.fmax(np.nanmean(centred**2, axis=0), 1e-30) ** 1.5
        return bool(np.median(skewness) > _SKEWED and np.median(high / low) > _FOLD)


def is_whole(values: np.ndarray) -> bool:
    """Up to the rounding of single precision, or of text with a few digits."""
    return bool((np.abs(values - np.rint(values)) < 0.01 + 1e-6 * values).all() and values.max() > 0.5)


def smallest_positive(rows: Matrix) -> np.ndarray:
    """Of each row; infinite for a row that has none."""
    if not sparse.issparse(rows):
        return rows.min(axis=1, where=rows > 0, initial=np.inf)
    least, filled = np.full(rows.shape[0], np.inf), np.diff(rows.indptr) > 0
    least[filled] = np.minimum.reduceat(np.where(rows.data > 0, rows.data, np.inf), rows.indptr[:-1][filled])
    return least


class NonNegative:
    """For preparations that take roots or logarithms."""

    __slots__ = ()

    def fault(self, table: Any) -> tuple[int, int | None, str] | None:
        if not np.fmin.reduce(cells(table), axis=None, initial=0) < 0:
            return None
        rows, columns = (table < 0).nonzero()
        return int(rows[0]), int(columns[0]), "negative values"
