"""The preparation that the parameter `scaling` selects."""

import attrs
import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from kernelclust._numeric.arrays import column_moments, dense, has_gaps, with_column_means
from kernelclust._numeric.scales import automatic_scaling, magnified, scale_factors
from kernelclust.parts.preparations.measurements import describe_scaling
from kernelclust.protocols import Matrix, State, TrainingView, ViewPreparation

_GROSS = 20  # a value this many central ranges outside the central range is a gross outlier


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


@attrs.define
class Scaled(ViewPreparation):
    """Columns centred and scaled, and nothing else. Sparse ones are not centred, and so stay sparse."""

    name = "scaled"
    scaling: str = attrs.field(
        default="auto", validator=attrs.validators.in_(("auto", "standard", "common", "none"))
    )

    def fit(self, view: TrainingView) -> State:
        if self.scaling == "none":
            return {"scaling": "none"}
        rows, is_sparse = view.rows, sparse.issparse(view.rows)
        rows = with_column_means(rows, column_moments(rows)[0]) if has_gaps(rows) else rows
        rows, enlarged = magnified(_without_gross_outliers(rows))
        means, variances = mean_variance_axis(rows, axis=0) if is_sparse else (rows.mean(0), rows.var(0))
        ranges = dense(rows.max(axis=0) - rows.min(axis=0)).ravel()
        varies = (ranges > 1e-14 * np.abs(means)) & (variances > 0)  # less is rounding error in a constant
        scaling = automatic_scaling(ranges[varies]) if self.scaling == "auto" else self.scaling
        factor = np.zeros(len(ranges))
        factor[varies] = scale_factors(variances[varies], scaling)
        factor *= enlarged
        if not is_sparse:  # the outliers that were set aside must not overflow
            factor = np.fmin(factor, 1e150 / np.fmax(np.fmax.reduce(np.abs(view.rows), axis=0), 1e-158))
        return {"scaling": scaling, "factor": factor, "offset": None if is_sparse else means / enlarged}

    def transform(self, rows: Matrix, state: State) -> Matrix:
        if state["scaling"] == "none":
            return rows
        if state["offset"] is None:
            return sparse.csr_array(rows) @ sparse.diags_array(state["factor"])
        scaled = dense(rows) - state["offset"]
        scaled *= state["factor"]
        return scaled

    def describe(self, state: State) -> str:
        return "values kept as they are" if state["scaling"] == "none" else describe_scaling(state)
