"""Preparations for positive values that differ by factors, and not by amounts."""

import attrs
import numpy as np

from kernelclust._numeric.arrays import by_columns, dense, reciprocal, row_blocks, stack_into, without_nan
from kernelclust.parts.preparations.evidence import (
    LIKELY,
    PLAUSIBLE,
    UNSUITED,
    VOCABULARY,
    Glimpse,
    NonNegative,
    is_whole,
)
from kernelclust.parts.preparations.scaling import fit_columns, scale_columns
from kernelclust.parts.preparations.sequencing import FEWEST_GENES
from kernelclust.protocols import Matrix, State, TrainingView, ViewPreparation

_PANEL = 5  # with fewer columns, a row's mean is mostly signal and cannot stand for its depth
_FLOOR = 0.02  # the quantile of a column's positive values that stands for its limit of detection


def _is_panel(seen: Glimpse) -> bool:
    return _PANEL <= seen.values.shape[1] < FEWEST_GENES and seen.whole and seen.zeros < 0.5


def _logs(rows: Matrix, state: State) -> np.ndarray:
    logs = np.log(dense(rows) + state["floor"])
    if "profile" in state:  # measured against the usual profile, so that a gap does not shift a row's level
        known = np.count_nonzero(~np.isnan(logs), axis=1)
        logs -= (without_nan(logs - state["profile"]).sum(axis=1) * reciprocal(known))[:, None]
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
        if seen is None or seen.thin or _is_panel(seen) or not seen.skewed:
            return UNSUITED
        return PLAUSIBLE, "the values are positive and skewed, and differ severalfold within a column"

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
    relative = True

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        seen = Glimpse.of(view)
        if seen is None or not (_is_panel(seen) and seen.skewed):
            return UNSUITED
        return LIKELY, "a few columns hold skewed whole counts"

    def fit(self, view: TrainingView) -> State:
        values = dense(view.rows)
        positive = values[values > 0]
        one_count = positive.min() if positive.size and not is_whole(positive) else 1.0
        return _fit_logs(values, np.full(values.shape[1], one_count), True)
