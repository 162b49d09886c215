"""What every dual solver must satisfy. The KKT conditions are taken from the kernel, not the solver."""

from typing import Any

import numpy as np

from kernelclust.protocols import Box, DualSolution, checked
from kernelclust.testing._case import Case, gaussian, read_only, require, require_close


def _require_optimal(
    solver: Any, found: DualSolution, kernel: np.ndarray, y: np.ndarray, box: Box, scale: float
) -> None:
    problem = f"with {box.loss} loss, C={box.C:g} and scale={scale:.3g}"
    require(
        isinstance(found, DualSolution), f"`solve` must return a DualSolution, not {type(found).__name__}"
    )
    beta, (lower, upper) = checked(solver, "a β", found.beta, y.shape), box.bounds(y)
    require(found.converged, f"{problem}, it did not converge on {len(y)} samples")
    near = 1e-8 * box.C
    require_close(np.clip(beta, lower, upper), beta, f"{problem}, β leaves the box")
    require(abs(beta.sum()) <= 1e-7 * np.abs(beta).sum(), f"{problem}, Σβ is {beta.sum():.3g}, not 0")
    require_close(found.kernel_beta, kernel @ beta, f"{problem}, kernel_beta is not K @ β", 1e-6, unit=scale)
    gradient = y - kernel @ beta / scale
    top = gradient[beta < upper - near].max(initial=-np.inf)
    bottom = gradient[beta > lower + near].min(initial=np.inf)
    # The second term allows for a library that holds K in single precision.
    slack = 2 * solver.tol + 1e-7 * np.abs(beta).sum() * np.abs(kernel).max() / scale
    require(
        top - bottom <= slack,
        f"{problem}, the KKT conditions are violated by {top - bottom:.3g}, but tol is {solver.tol:g}",
    )
    require(
        top - slack <= found.bias <= bottom + slack,
        f"{problem}, the bias is {found.bias:.4g}, but the KKT conditions put it at {(top + bottom) / 2:.4g}",
    )


def _solve_many(case: Case, kernel: np.ndarray) -> None:
    """One prepared solver, as in a fit, must serve any labels, box and scale in turn."""
    prepared = case.part.prepare(read_only(kernel))
    for box, scale in [(Box(1.0), 1.0), (Box(10.0), 0.3), (Box(0.01), 2.0), (Box(1.0, "absolute"), 0.5)]:
        y = read_only(np.where(np.arange(case.n) < case.n // 5, 1.0, case.labels()))
        _require_optimal(case.part, prepared.solve(y, box, scale), kernel, y, box, scale)


def kkt_conditions(case: Case) -> None:
    _solve_many(case, gaussian(case.samples))


def singular_kernel(case: Case) -> None:
    """A linear kernel of rank two, on samples that repeat."""
    points = case.rng.normal(size=(case.n, 2))
    points[-2:] = points[:2]
    _solve_many(case, points @ points.T)


def warm_start(case: Case) -> None:
    kernel, y, box = read_only(gaussian(case.samples)), case.labels(), Box(1.0)
    prepared = case.part.prepare(kernel)
    found = prepared.solve(y, box, 0.5)
    for sample in np.flatnonzero(y > 0)[:3]:
        y = read_only(np.where(np.arange(case.n) == sample, -1.0, y))
        start, kept = found, np.array([found.beta, found.kernel_beta])
        found = prepared.solve(y, box, 0.4, start)
        require(
            np.array_equal([start.beta, start.kernel_beta], kept),
            "`solve` changed its start, an earlier solution that a label search may return to; copy it first",
        )
        _require_optimal(case.part, found, kernel, y, box, 0.4)


CHECKS = [kkt_conditions, singular_kernel, warm_start]
