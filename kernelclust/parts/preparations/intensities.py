"""Preparations for positive values that differ by factors, and not by amounts."""

import attrs
import numpy as np

from kernelclust._numeric.arrays import (
    by_columns,
    column_moments,
    dense,
    reciprocal,
    row_blocks,
    stack_into,
    without_nan,
)
from kernelclust._numeric.denoise import WIDE
from kernelclust.parts.preparations.evidence import (
    LIKELY,
    MATRIX,
    PLAUSIBLE,
    UNSUITED,
    VOCABULARY,
    Glimpse,
    NonNegative,
    is_whole,
)
from kernelclust.parts.preparations.scaling import fit_columns, scale_columns
from kernelclust.protocols import Matrix, State, TrainingView, ViewPreparation

_PANEL = 8  # with fewer columns, a row's mean is mostly signal and cannot stand for its depth
_TWO_LEVELS = 0.75  # of a column's variance lies between its two halves; of a normal column's, 0.64
_SWITCH = 10.0  # the factor between off and on
_SWITCHED = 1 / 3  # of the columns
# Nobody buys or does something of so many kinds, but an assay's background gives every column some count.
_MANY, _BACKGROUND = 16, 0.01  # columns, and the share of zeros
_FLOOR = 0.02  # the quantile of a column's positive values that stands for its limit of detection


def _is_switch(logs: np.ndarray) -> bool:
    """Return whether a column's logarithms gather at two levels that lie far apart."""
    ordered = np.sort(logs[~np.isnan(logs)])
    if (n := len(ordered)) < VOCABULARY:
        return False
    below, sums = np.arange(1, n), np.cumsum(ordered - ordered.mean())[:-1]
    steps = -sums * n / (below * (n - below))  # between the means on either side of each cut
    between = -sums * steps / n
    best = between.argmax()
    return bool(between[best] > _TWO_LEVELS * ordered.var() and steps[best] > np.log(_SWITCH))


def _has_switches(seen: Glimpse) -> bool:
    """Return whether many columns are either off or on, whatever the level of the sample as a whole."""
    logs = np.log(np.where(seen.values > 0, seen.values, np.nan))
    logs -= _levels(logs, column_moments(logs)[0])
    return bool(np.mean([_is_switch(column) for column in logs.T]) >= _SWITCHED)


def _levels(logs: np.ndarray, profile: np.ndarray) -> np.ndarray:
    """Return each row's mean distance from the usual profile (n × 1), which a gap does not shift."""
    known = np.count_nonzero(~np.isnan(logs), axis=1)
    return (without_nan(logs - profile).sum(axis=1) * reciprocal(known))[:, None]


def _logs(rows: Matrix, state: State) -> np.ndarray:
    logs = np.log(dense(rows) + state["floor"])
    if "profile" in state:
        logs -= _levels(logs, state["profile"])
    return logs


def _fit_logs(values: np.ndarray, floor: np.ndarray, level_rows: bool) -> State:
    state: State = {"floor": floor}

    def fitted() -> State:
        pieces = (_logs(values[block], state) for block in row_blocks(len(values), values.shape[1], 1 << 19))
        return fit_columns(stack_into(pieces, len(values)), "common")

    if level_rows:
        state["profile"] = fitted()["offset"]
    return state | fitted()


def _floors(values: np.ndarray) -> np.ndarray:
    ordered, counts = np.sort(np.where(values > 0, values, np.inf), axis=0), (values > 0).sum(axis=0)
    return np.where(counts > 0, ordered[(_FLOOR * counts).astype(int), np.arange(values.shape[1])], 1.0)


@attrs.define
class Intensities(NonNegative, ViewPreparation):
    """Skewed intensities: logarithms, less each sample's overall level if there are many columns."""

    name = "intensities"
    makes_dense = True

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        seen = Glimpse.of(view)
        if seen is None or view.rows.shape[1] < MATRIX or seen.thin or seen.rectified:
            return UNSUITED
        if seen.skewed:
            return PLAUSIBLE, "the values are positive and skewed, and differ severalfold within a column"
        if view.rows.shape[1] > WIDE and seen.long_tailed and seen.unbounded:
            return PLAUSIBLE, "the values are positive, and a few of the many columns carry most of the total"
        return UNSUITED

    def fit(self, view: TrainingView) -> State:
        values = dense(view.rows)
        floor = by_columns(lambda some: _floors(values[:, some]), values.shape)
        return _fit_logs(values, floor, values.shape[1] >= VOCABULARY)

    def transform(self, rows: Matrix, state: State) -> np.ndarray:
        return scale_columns(_logs(rows, state), state)

    def describe(self, state: State) -> str:
        return "logarithms taken" + ", and each sample's overall level removed" * ("profile" in state)


@attrs.define
class Antibodies(Intensities):
    """Counts of a few antibodies or tags: the centred log-ratio of each sample."""

    name = "antibodies"
    noted_as = "log-ratios"
    relative = True

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        seen = Glimpse.of(view)
        if seen is None or not _PANEL <= view.rows.shape[1] < MATRIX:
            return UNSUITED
        if not seen.whole or seen.zeros > 0.5:
            return UNSUITED
        if _has_switches(seen):
            return LIKELY, "the values are whole counts, and many columns have two levels over tenfold apart"
        if view.rows.shape[1] >= _MANY and seen.zeros < _BACKGROUND and seen.skewed and seen.follows_totals:
            return LIKELY, "many columns of whole counts are hardly ever zero, and follow each sample's total"
        return UNSUITED

    def fit(self, view: TrainingView) -> State:
        values = dense(view.rows)
        positive = values[values > 0]
        one_count = positive.min() if positive.size and not is_whole(positive) else 1.0
        return _fit_logs(values, np.full(values.shape[1], one_count), True)
