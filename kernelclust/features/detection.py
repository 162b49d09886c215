"""Finds the values that are missing because they lie below a limit of detection, and sets them to it."""

import attrs
import numpy as np
from scipy import sparse, stats

from kernelclust._numeric.arrays import has_gaps, row_blocks
from kernelclust.protocols import Matrix, TrainingView

_ROWS = 500  # enough to tell each column's level, and how often it is missing
_BLOCK = 1 << 18  # numbers
_FEWEST_COLUMNS = 50  # fewer are seldom one instrument's readings, so their levels cannot be compared
_ZEROS = 0.01  # a table with a larger share of zeros writes "not detected" as zero, and not as a gap
_SIGNIFICANT = 5.0  # in standard errors of a rank correlation
_CHANCE = 0.01  # that random gaps alone would leave a column as incomplete as it is
_OTHER_PANEL = 0.1  # a sample that lacks this much more of the high columns was not tested for them
_SAME_GAPS = 0.95  # the overlap of two samples' gaps that only a shared run or questionnaire gives


def _falls_with_level(levels: np.ndarray, shares: np.ndarray) -> bool:
    """Return whether the columns of lower values are missing more often, beyond chance."""
    if len(levels) < _FEWEST_COLUMNS or levels.min() == levels.max() or shares.min() == shares.max():
        return False
    return bool(stats.spearmanr(levels, shares)[0] * np.sqrt(len(levels) - 1) < -_SIGNIFICANT)


def _come_in_blocks(missing: np.ndarray) -> bool:
    """Return whether most incomplete samples lack the very columns that another sample lacks."""
    marks = missing[missing.any(axis=1)].astype(np.float32)
    shared, counts = marks @ marks.T, marks.sum(axis=1)
    np.fill_diagonal(shared, 0)
    return bool(np.median((shared / (counts + counts[:, None] - shared)).max(axis=1)) > _SAME_GAPS)


@attrs.frozen(eq=False)
class DetectionLimits:
    """What stands for an undetected value in each column, and how likely a gap is to be one."""

    limits: np.ndarray
    odds: np.ndarray
    """Each column's odds of being undetected; zero if chance explains its gaps."""
    high: np.ndarray
    """The quarter of the columns that lie highest. Their gaps show how many have other causes."""

    @classmethod
    def find(cls, view: TrainingView, impute: str) -> "DetectionLimits | None":
        """Return the limits, or None if the gaps are left to neighbours. `impute` is the user's option.

        The evidence rests on ranks alone, so it is the same for intensities and for their logarithms.
        """
        rows = view.rows
        if impute == "neighbors" or (
            impute == "auto" and (view.indicators is not None or not has_gaps(rows))
        ):
            return None
        if sparse.issparse(rows):
            width = rows.shape[1]
            return cls(np.zeros(width), np.ones(width), np.arange(0)) if impute == "low" else None
        least, rows = np.fmin.reduce(rows, axis=0), rows[:_ROWS]
        missing = np.isnan(rows)
        if impute == "low":
            return cls(least, np.ones(len(least)), np.arange(0))
        seen = np.flatnonzero(~missing.all(axis=0))
        if len(seen) < _FEWEST_COLUMNS or np.mean(rows == 0) > _ZEROS:
            return None
        levels = np.concatenate(
            [np.nanmedian(rows[:, seen[some]], axis=0) for some in row_blocks(len(seen), len(rows), _BLOCK)]
        )
        high = seen[np.argsort(levels, kind="stable")[-(len(seen) // 4) :]]
        lacking = missing[:, high].mean(axis=1)
        missing = missing[lacking <= np.quantile(lacking, 0.1) + _OTHER_PANEL]
        counts, n = missing.sum(axis=0), len(missing)
        if not _falls_with_level(levels, counts[seen]) or _come_in_blocks(missing[:, seen]):
            return None
        chance = missing[:, high].mean()
        beyond_chance = stats.binom.sf(counts - 1, n, chance) < _CHANCE
        odds = np.where(beyond_chance, (counts - n * chance) / (n - counts + 1), 0.0)
        # The columns that are often missing reach down to the limit, so their least values show where it is.
        limit = np.median(np.repeat(least[seen], counts[seen]))
        return cls(np.minimum(least, limit), odds, high)

    def fill(self, rows: Matrix) -> Matrix:
        """Return the rows with each gap at the limit, unless another cause is likelier in that sample."""
        if sparse.issparse(rows):
            filled = rows.copy()
            filled.data = np.where(np.isnan(rows.data), self.limits[rows.indices], rows.data)
            return filled
        missing = np.isnan(rows)
        lacking = missing[:, self.high].sum(axis=1, keepdims=True) / max(len(self.high), 1)
        return np.where(missing & (self.odds > lacking), self.limits, rows)
