"""Turns another library's β into a checked solution."""

import numpy as np
from scipy import sparse

from kernelclust.protocols import Box, DualSolution


def solution_from(
    kernel: np.ndarray, beta: np.ndarray, y: np.ndarray, box: Box, scale: float, tol: float
) -> DualSolution:
    """Return β as a solution, with bias and convergence from the KKT conditions in float64."""
    lower, upper = box.bounds(y)
    few = np.count_nonzero(beta) < len(beta) / 4 and len(beta) > 1000
    kernel_beta = (sparse.csr_array(beta[None]) @ kernel)[0] if few else kernel @ beta
    gradient = y - kernel_beta / scale
    near = 1e-9 * np.abs(beta).max()
    top = gradient[beta < upper - near].max(initial=-np.inf)
    bottom = gradient[beta > lower + near].min(initial=np.inf)
    return DualSolution(beta, kernel_beta, float(top + bottom) / 2, bool(top - bottom <= tol))
