"""Centres and scales columns, with gross outliers pulled in."""

import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import by_columns, column_moments, known_counts
from kernelclust._numeric.scales import magnified, scale_factors
from kernelclust.protocols import Matrix, State

_FENCE = 5.0  # in spans of the central 98 % of a column
# In deviations. A column that spans more has a long tail, and is scaled down so that its few extreme samples
# do not become the clusters.
_NORMAL_RANGE = 6.0
ASSAY = 50  # columns; so many are one instrument's readings, whose differences in spread are information
_OTHER_UNIT = 30.0  # but a column that is this many times wider than the typical one is in another unit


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


def _scaling_of(variances: np.ndarray) -> str:
    """Return "common" for the many readings of one instrument, and else "standard"."""
    own = variances[variances > 0]
    return "common" if len(own) >= ASSAY and own.max() < _OTHER_UNIT**2 * np.median(own) else "standard"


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
    if scaling == "auto":
        scaling = _scaling_of(variances) if indicators is None else "standard"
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
