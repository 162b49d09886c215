"""Whether columns share a unit, and the factors that scale them."""

import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import Matrix, dense, without_nan

# Columns are taken to share a unit when the widest range is within this factor of most ranges.
_SAME_UNIT = 4.0
_SAME_UNIT_QUANTILE = 0.25
# Ranges. A view narrower than the first is magnified whole; beside one that is not, a column narrower than
# the second counts for nothing on a common scale, magnified or not. Below the third, factors overflow.
_NARROW_VIEW, _NARROW_COLUMN, _NARROWEST = 1e-50, 1e-100, 1e-300


def magnified(matrix: Matrix) -> tuple[Matrix, np.ndarray]:
    """Return the matrix with columns enlarged whose variance would underflow, and each column's factor."""
    if sparse.issparse(matrix):
        known = without_nan(matrix)
        if not (np.abs(known.data) < _NARROW_VIEW).any():  # which spares sorting the cells by column
            return matrix, np.ones(matrix.shape[1])
        ranges = dense(known.max(axis=0) - known.min(axis=0)).ravel()
    else:
        ranges = np.fmax.reduce(matrix, axis=0) - np.fmin.reduce(matrix, axis=0)
    factors, varies = np.ones(len(ranges)), ranges > _NARROWEST
    if not (ranges[varies] < _NARROW_COLUMN).any():
        return matrix, factors
    widest = ranges[varies].max()
    needed = np.maximum(1 / widest if widest < _NARROW_VIEW else 1, _NARROW_COLUMN / ranges[varies])
    factors[varies] = 2 ** np.ceil(np.log2(needed))  # a power of two changes no digit
    return matrix @ sparse.diags_array(factors) if sparse.issparse(matrix) else matrix * factors, factors


def automatic_scaling(ranges: np.ndarray) -> str:
    """Return "common" if the ranges of the varying columns suggest one unit, and otherwise "standard"."""
    one_unit = ranges.size and ranges.max() <= _SAME_UNIT * np.quantile(ranges, _SAME_UNIT_QUANTILE)
    return "common" if one_unit else "standard"


def scale_factors(variances: np.ndarray, method: str) -> np.ndarray:
    """Return each column's factor: `standard` gives each unit variance, `common` gives that on average."""
    shared = method == "common" and variances.size
    return (np.full(len(variances), variances.mean()) if shared else variances) ** -0.5
