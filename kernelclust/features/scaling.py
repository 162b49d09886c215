"""Column scaling, fitted on the training samples."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from kernelclust._numeric.arrays import dense
from kernelclust._numeric.scales import automatic_scaling, magnified, scale_factors
from kernelclust.protocols import Matrix

SCALINGS = ("auto", "standard", "common", "none")

_GROSS = 20  # a value this many central ranges outside the central range is a gross outlier


@attrs.frozen(eq=False)
class Scaler:
    """x → (x − offset) · factor. Sparse views have no offset, so that they stay sparse."""

    method: str
    offset: np.ndarray | None = None
    factor: np.ndarray | None = None

    def transform(self, rows: Matrix) -> Matrix:
        if self.factor is None:
            return rows
        if self.offset is None:
            return sparse.csr_array(rows) @ sparse.diags_array(self.factor)
        scaled = dense(rows) - self.offset
        scaled *= self.factor
        return scaled


def _without_gross_outliers(training: Matrix) -> Matrix:
    """One wild value would otherwise set a column's scale, and flatten everything else in it."""
    if sparse.issparse(training):
        return training
    ordered, trimmed = np.sort(training, axis=0), -(-len(training) // 50)
    low, high = ordered[min(trimmed, len(ordered) - 1)], ordered[-1 - min(trimmed, len(ordered) - 1)]
    reach = np.where(high > low, _GROSS * (high - low), np.inf)
    return np.where(
        (training < low - reach) | (training > high + reach), np.clip(training, low, high), training
    )


def _moments(training: Matrix) -> tuple[np.ndarray, np.ndarray]:
    if sparse.issparse(training):
        return mean_variance_axis(training, axis=0)
    return training.mean(axis=0), training.var(axis=0)


def fit_scaler(name: str, training: Matrix, method: Any) -> Scaler:
    """`standard` gives each column unit variance; `common` gives them that on average, by one factor."""
    method = "none" if method is None or method is False else method
    if method not in SCALINGS:
        raise ValueError(f"view {name!r}: unknown scaling {method!r}. Known: {', '.join(SCALINGS)}.")
    if method == "none":
        return Scaler(method)
    training, enlarged = magnified(_without_gross_outliers(training))
    means, variances = _moments(training)
    ranges = dense(training.max(axis=0) - training.min(axis=0)).ravel()
    # Less is rounding error in a constant.
    varies = (ranges > 1e-14 * np.abs(means)) & (variances > 0)
    factor = np.zeros(len(ranges))
    if method == "auto":
        method = automatic_scaling(ranges[varies])
    factor[varies] = scale_factors(variances[varies], method)
    return Scaler(method, None if sparse.issparse(training) else means / enlarged, factor * enlarged)
