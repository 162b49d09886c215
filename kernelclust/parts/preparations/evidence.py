"""What the built-in preparations look for in a view. Only the look of logarithms depends on a unit."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import (
    cells,
    column_moments,
    column_order,
    dense,
    known_counts,
    reciprocal,
    row_blocks,
    squared_norms,
    without_nan,
)
from kernelclust.protocols import Matrix, TrainingView

# Grades of suitability, by what the preparation fits:
FALLBACK = 0.1  # anything
PLAUSIBLE = 0.4  # the shape of the columns, which several kinds share
LIKELY = 0.5  # the general look of the table
CONSTRAINED = 0.6  # a rule that every row obeys, but which may have been imposed on another kind
DISTINCT = 0.7  # a property that chance would not give
STRUCTURAL = 0.8  # the layout of the table, whatever its values
CERTAIN = 0.9  # the types of the columns
UNSUITED = 0.0, ""

ROWS, _COLUMNS = 200, 2000  # enough to see what a view is
VOCABULARY = 20  # with fewer columns than this, a row's direction says too little without its length
_THIN = 0.25  # the share of non-zero cells below which a table records what occurs, and not how much
_SKEWED, _FOLD = 1.0, 5.0  # a log-normal column with a fivefold central range has a skewness of 2
_ROUNDED = 3e-3  # percentages of twenty parts, written with one decimal, have totals this uneven
EXACT = 1e4  # single precision cannot tell whether a larger value is whole
MOST_COUNTS = 1e15  # values that differ by more are no multiples of one count
_CARRIED = 2.0  # the mean over the median; genes' levels span decades, which puts it above 3
MATRIX = 50  # columns; so many are like features from one instrument, and fewer may each have their own unit
_FAINT = 0.03  # of the positive cells under a tenth of their median; a normal variable cut at zero has 0.05
_LOPSIDED = 1.25  # the lower tail of the logarithms over the upper: 1 if log-normal, 2 if exponential
_LEVELLED = 0.6  # of the variance lies between the columns; among logged expression levels, more does
_MOSTLY_OFF = 0.9  # a network's units are zero less often than this, and the words of texts more often
_WITH_DEPTH = 0.5  # the typical column's correlation with its sample's total, where depths differ
_SATURATED = 0.05  # of the positive cells in the top half of the range, as pixels and scores have


@attrs.frozen(eq=False)
class Glimpse:
    """Some rows and columns of a view that has no negative value and no category."""

    values: np.ndarray
    positive: np.ndarray
    totals: np.ndarray
    """Of the whole rows, as are the lengths."""
    lengths: np.ndarray
    complete: np.ndarray
    """Which rows have no gap."""

    @classmethod
    def of(cls, view: TrainingView) -> "Glimpse | None":
        rows = view.rows[:ROWS]
        filled = np.flatnonzero((rows != 0).sum(axis=1))  # the others may be absent samples
        values = dense(rows[:, column_order(rows)[:: -(-rows.shape[1] // _COLUMNS)]][filled])
        if view.indicators is not None or (values < 0).any() or not (values > 0).any():
            return None
        known = (
            without_nan(rows[filled[b]]) for b in row_blocks(len(filled), rows.size // len(filled), 1 << 19)
        )
        totals, squares = np.hstack([[each.sum(axis=1), squared_norms(each)] for each in known])
        complete = known_counts(rows, axis=1)[filled] == rows.shape[1]
        return cls(values, values[values > 0], totals, np.sqrt(squares), complete)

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
        least, countable = self.positive.min(), self.positive.max() / MOST_COUNTS < self.positive.min()
        return is_whole(self.positive) or bool(countable and is_whole(self.positive / least))

    @property
    def unbounded(self) -> bool:
        return bool(np.mean(self.positive > self.positive.max() / 2) < _SATURATED)

    @property
    def long_tailed(self) -> bool:
        """Do a few large cells carry much of the table?"""
        return bool(self.positive.mean() > _CARRIED * np.median(self.positive))

    @property
    def rectified(self) -> bool:
        """Do like columns run smoothly down to zero, as measurements do whose negative part was cut off?

        Counts stop at one count, and intensities thin out towards zero as they do towards large values.
        """
        if self.whole or self.zeros > _MOSTLY_OFF:
            return False
        low, middle, high = np.quantile(np.log(self.positive), [0.05, 0.5, 0.95])
        means, variances = column_moments(self.values / self.positive.max())
        return bool(
            np.mean(self.positive < np.exp(middle) / 10) > _FAINT
            and middle - low > _LOPSIDED * (high - middle)
            and means.var() < _LEVELLED * (means.var() + variances.mean())
        )

    @property
    def unevenness(self) -> float:
        """The coefficient of variation of the rows' totals."""
        return _variation(self.totals)

    @property
    def follows_totals(self) -> bool:
        """Do the columns rise and fall with the rows' totals?"""
        columns = without_nan(self.values - column_moments(self.values)[0])
        totals = (self.totals - self.totals.mean()) / self.totals.max()
        lengths = np.linalg.norm(columns, axis=0) * np.linalg.norm(totals)
        return bool(np.median(totals @ columns * reciprocal(lengths)) > _WITH_DEPTH)

    @property
    def known_totals(self) -> np.ndarray:
        """A gap hides part of a total, so only the rows that have none count if there are enough of them."""
        return self.totals[self.complete] if self.complete.sum() >= 10 else self.totals

    @property
    def equal_totals(self) -> bool:
        return _variation(self.known_totals) <= _ROUNDED

    @property
    def equal_lengths(self) -> bool:
        return _variation(self.lengths) <= _ROUNDED

    @property
    def normalised_weights(self) -> bool:
        """Are the rows of one length and partly empty, as tf-idf leaves them?"""
        if self.values.shape[1] < VOCABULARY or self.two_valued or not self.equal_lengths or self.rectified:
            return False
        return self.thin or (self.zeros > _THIN and self.unbounded)

    @property
    def skewed(self) -> bool:
        """Does the typical column have a long right tail, and values that differ severalfold?"""
        counts = np.count_nonzero(self.values > 0, axis=0)
        ordered = np.sort(np.where(self.values > 0, self.values, np.nan), axis=0)[:, counts > 2]
        if not ordered.size:
            return False
        marks = np.rint(np.outer([0.1, 0.9], counts[counts > 2] - 1)).astype(int)
        low, high = np.take_along_axis(ordered, marks, axis=0)
        shares = ordered / np.nanmax(ordered, axis=0)
        centred = shares - np.nanmean(shares, axis=0)
        skewness = np.nanmean(centred**3, axis=0) / np.fmax(np.nanmean(centred**2, axis=0), 1e-30) ** 1.5
        return bool(np.median(skewness) > _SKEWED and np.median(np.log(high) - np.log(low)) > np.log(_FOLD))


def _variation(values: np.ndarray) -> float:
    positive = values[values > 0]
    return float(np.std(positive / positive.mean())) if positive.size else np.inf


def is_whole(values: np.ndarray) -> bool:
    """Of positive values, up to the rounding of single precision, or of text with a few digits."""
    near = np.abs(values - np.rint(values)) < 0.01 + 1e-6 * values
    return bool(near.all() and values.max() > 0.5 and values.min() < EXACT)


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
        if sparse.issparse(table):
            row = (table < 0).nonzero()[0][0]
        else:
            row = (np.fmin.reduce(table, axis=1) < 0).argmax()
        return int(row), int((dense(table[[row]]) < 0).argmax()), "negative values"
