"""Shift and invert, for graphs of samples in few dimensions.

Their leading eigenvalues lie so close that Lanczos needs hundreds of products. Those of the inverse lie
far apart, and such a graph has a sparse factor.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

_SHIFT = 1e-6  # of the spectral radius
_MOST_LINKS = 2e6  # the factor has up to about 15 entries for each, which no memory budget counts
# The squared bandwidth over the links is up to 2 in a plane, and from 4 in space, where Lanczos is as quick.
_WIDEST = 3


def _has_narrow_band(matrix: sparse.csr_array) -> bool:
    places = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    bandwidth = (np.repeat(places, np.diff(matrix.indptr)) - places.take(matrix.indices)).max(initial=0)
    return bool(bandwidth**2 <= _WIDEST * matrix.nnz)


def inverse_near(matrix: sparse.sparray, top: float) -> Callable[[np.ndarray], np.ndarray] | None:
    """Return x → c(σI − matrix)⁻¹x, with σ just above `top`, for a sparse matrix of radius about 1.

    Return None if the factor would not pay, or if `top` is not the largest eigenvalue.
    """
    if matrix.nnz > _MOST_LINKS or not _has_narrow_band(matrix := sparse.csr_array(matrix)):
        return None
    shifted = ((top + _SHIFT) * sparse.eye_array(matrix.shape[0], format="csr") - matrix).T
    try:
        factor = splu(shifted, "MMD_AT_PLUS_A", 0.0, panel_size=4, options={"SymmetricMode": True})
    except RuntimeError:  # singular
        return None
    definite = np.array_equal(factor.perm_r, factor.perm_c) and factor.U.diagonal().min() > 0
    # The matrix is symmetric, and SuperLU solves with the transpose in half the time.
    return (lambda block: _SHIFT * factor.solve(block, "T")) if definite else None
