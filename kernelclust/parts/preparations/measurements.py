"""Preparations that only centre and scale columns."""

from collections.abc import Callable

import attrs
import numpy as np
from attrs.validators import in_
from scipy import sparse, stats

from kernelclust._numeric.arrays import by_columns, column_moments, dense, known_counts, without_nan
from kernelclust._numeric.scales import automatic_scaling, magnified, scale_factors
from kernelclust.parts.preparations.evidence import CERTAIN, DISTINCT, FALLBACK, UNSUITED
from kernelclust.protocols import Matrix, State, TrainingView, ViewPreparation

_FENCE = 5.0  # in spans of the central 98 % of a column
# In deviations. A column that spans more has a long tail, and is scaled down so that its few extreme samples
# do not become the clusters.
_NORMAL_RANGE = 6.0
_GAP = 0.1  # of a column's range
_ASSAY = 50  # columns; so many are one instrument's readings, whose differences in spread are information
_OTHER_UNIT = 30.0  # but a column that is this many times wider than the typical one is in another unit
_COMPARED = 30  # columns whose correlations are looked at


def _fences(values: np.ndarray) -> np.ndarray:
    ordered, known = np.sort(values, axis=0), known_counts(values)  # NaN sorts last
    edge, columns = np.ceil(0.01 * known).astype(int) * (known > 10), np.arange(values.shape[1])
    low, high = ordered[edge, columns], ordered[known - 1 - edge, columns]
    reach = np.where(high > low, _FENCE * (high - low), np.inf)
    return np.array([np.fmax(low - reach, -np.inf), np.fmin(high + reach, np.inf)])


def _pulled_in(values: np.ndarray, fences: np.ndarray) -> np.ndarray:
    """Cells beyond the fences keep their order, but lie less than half the fences' gap beyond them."""
    beyond = (values < fences[0]) | (values > fences[1])
    if not beyond.any():
        return values
    low, high = fences[:, np.nonzero(beyond)[1]]
    pulled, edge = values.copy(), values[beyond].clip(low, high)
    excess = values[beyond] - edge
    pulled[beyond] = edge + (high - low) * (excess / (high - low + 2 * np.abs(excess)))
    return pulled


def _scaling_of(columns: Callable[[np.ndarray], np.ndarray], variances: np.ndarray) -> str:
    varies = variances > 0
    if varies.sum() >= _ASSAY:
        return "common" if variances.max() < _OTHER_UNIT**2 * np.median(variances[varies]) else "standard"
    steps = without_nan(np.diff(np.sort(columns(varies), axis=0), axis=0))
    ranges = steps.sum(axis=0)
    # A column may be wide only because clusters lie far apart in it, which is no sign of another unit.
    filled = np.where(steps > _GAP * ranges, 0, steps).sum(axis=0)
    both = automatic_scaling(ranges), automatic_scaling(np.where(filled > ranges / 4, filled, ranges))
    return "common" if "common" in both else "standard"


def _inliers(values: np.ndarray, fences: np.ndarray) -> np.ndarray:
    return np.where((values < fences[0]) | (values > fences[1]), np.nan, values)


def _ends(values: np.ndarray) -> np.ndarray:
    return np.array([np.fmin.reduce(values), np.fmax.reduce(values)])


def fit_columns(values: Matrix, scaling: str, indicators: np.ndarray | None = None) -> State:
    """The state for `scale_columns`. Gross outliers play no part in it."""
    state: State = {}
    if sparse.issparse(values):
        values, enlarged = magnified(values)
        means, variances = column_moments(values)
    else:
        state["fences"] = fences = by_columns(lambda some: _fences(values[:, some]), values.shape)
        ends = by_columns(lambda some: _ends(_inliers(values[:, some], fences[:, some])), values.shape)
        ends, enlarged = magnified(ends)
        means, variances = by_columns(
            lambda some: column_moments(_inliers(values[:, some], fences[:, some]) * enlarged[some]),
            values.shape,
        )

    def narrow(chosen: np.ndarray) -> np.ndarray:
        own = dense(values[:, chosen])
        return _inliers(own, fences[:, chosen]) * enlarged[chosen] if state else own

    if scaling == "auto":
        scaling = _scaling_of(narrow, variances) if indicators is None else "standard"
    # Indicators are left alone: two categories are then as far apart as two values of a standard column.
    factor = (variances > 0).astype(float)
    measured = (variances > 0) & (True if indicators is None else ~indicators)
    if scaling == "standard" and "fences" in state:
        variances = np.fmax(variances, ((ends[1] - ends[0]) / _NORMAL_RANGE) ** 2)
    factor[measured] = scale_factors(variances[measured], scaling)
    return state | {"scaling": scaling, "offset": means / enlarged, "factor": factor * enlarged}


def scale_columns(rows: Matrix, state: State) -> Matrix:
    """Centred and scaled, with gross outliers pulled in. Sparse columns are only scaled."""
    if "fences" not in state:
        return rows @ sparse.diags_array(state["factor"])
    scaled = _pulled_in(rows, state["fences"]) - state["offset"]
    scaled *= state["factor"]
    return scaled


def describe_scaling(state: State) -> str:
    return "each column standardised" if state["scaling"] == "standard" else "columns kept on one scale"


def scaling_field(default: str) -> str:
    return attrs.field(default=default, validator=in_(("auto", "standard", "common")))


@attrs.define
class Measurements(ViewPreparation):
    """Numbers of any kind: centred, and standardised unless the columns seem to share a unit."""

    name = "continuous"
    scaling: str = scaling_field("auto")

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        return FALLBACK, "the values look like ordinary measurements"

    def fit(self, view: TrainingView) -> State:
        return fit_columns(view.rows, self.scaling, view.indicators)

    def transform(self, rows: Matrix, state: State) -> Matrix:
        return scale_columns(rows, state)

    def describe(self, state: State) -> str:
        return describe_scaling(state)


@attrs.define
class Components(Measurements):
    """Scores on principal components or the like, whose differences in spread are kept."""

    name = "components"
    scaling: str = scaling_field("common")

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        scores = magnified(np.nan_to_num(dense(view.rows[:, :_COMPARED])))[0]
        (n, width), spreads = scores.shape, scores.std(axis=0)
        if width < 5 or n <= width or not spreads.all() or (np.abs(scores.mean(axis=0)) > spreads / 2).any():
            return UNSUITED
        # Independent columns correlate by 0.67 / √n at the median, and scores of these very samples by less.
        unrelated = np.median(np.abs(np.corrcoef(scores.T)[np.triu_indices(width, 1)])) < n**-0.5
        falling = np.ptp(spreads) > 0.1 * spreads[0] and stats.spearmanr(spreads, range(width))[0] < -0.9
        if unrelated and falling:
            return DISTINCT, "the columns are centred, uncorrelated and in falling order of spread"
        return UNSUITED


@attrs.define
class Mixed(Measurements):
    """Categories beside numbers: an indicator for each level, and the numbers standardised."""

    name = "mixed"

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        if view.indicators is None or view.indicators.all():
            return UNSUITED
        return CERTAIN, "some columns hold categories"

    def describe(self, state: State) -> str:
        numbers = "standardised" if state["scaling"] == "standard" else "kept on one scale"
        return f"an indicator for each level, and the numbers {numbers}"


@attrs.define
class Categorical(Measurements):
    """Every column as categories, whatever its type: an indicator for each level."""

    name = "categorical"

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        if view.indicators is None or not view.indicators.all():
            return UNSUITED
        return CERTAIN, "every column holds categories"

    def describe(self, state: State) -> str:
        return "an indicator for each level"
