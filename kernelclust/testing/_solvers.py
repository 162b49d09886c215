"""What every dual solver must satisfy. The KKT conditions are taken from the kernel, not the solver."""

import itertools
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernelclust import registry
from kernelclust.methods.margin.objective import MarginObjective, MarginSettings
from kernelclust.protocols import Box, DualSolution, checked, offers
from kernelclust.testing._case import Case, Inapplicable, gaussian, read_only, require, require_close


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


def _solve_many(case: Case, kernel: np.ndarray, prepared: Any = None) -> None:
    """One prepared solver, as in a fit, must serve any labels, box and scale in turn."""
    prepared = case.part.prepare(read_only(kernel)) if prepared is None else prepared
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


def summed_kernel(case: Case) -> None:
    if not offers(case.part, "prepare_sum", "prepare"):
        raise Inapplicable("it has no prepare_sum")
    stack, theta = case.blocks().matrices, case.theta()
    for weights in (theta, read_only(theta * [1, 0, 1])):
        kernel, prepared = np.tensordot(weights, stack, 1), case.part.prepare_sum(stack, weights)
        require(hasattr(prepared, "times"), "the result of `prepare_sum` has no method `times`")
        beta = read_only(case.rng.normal(size=case.n) * (case.labels() > 0))
        require_close(prepared.times(beta), kernel @ beta, "`times` does not give K @ β", 1e-6)
        _solve_many(case, kernel, prepared)


def _chains_agree(case: Case, kernel: np.ndarray, ratio: bool, box: Box) -> bool:
    """Check one result of `follow_chains`, and say whether a search by single flips ends as low."""
    plain = SimpleNamespace(tol=case.part.tol)
    plain.prepare = lambda kernel: SimpleNamespace(solve=case.part.prepare(kernel).solve)
    y, fixed, length = case.labels(), read_only(np.arange(case.n) < case.n // 4), case.n // 6
    objective = MarginObjective(kernel, y, MarginSettings(plain, box.C, ratio, box.loss))
    task = objective.chains(fixed, (length, length))
    for array in (task.labels, task.row_sums, task.start.beta, task.start.kernel_beta):
        array.flags.writeable = False
    samples, found = case.part.prepare(kernel).follow_chains(task)
    require(
        len(samples) <= length and len(set(y[samples])) <= 1 and not fixed[samples].any(),
        "`follow_chains` moved a fixed sample, too many, or some from each side",
    )
    registry.part("label_search", "least_confident", length=length).search(objective, case.n - 2, fixed, None)
    expected = objective.value
    value = objective.reset(np.where(np.isin(np.arange(case.n), samples), -y, y))
    _require_optimal(case.part, found, kernel, objective.labels, box, objective.state.scale)
    return abs(value - expected) <= case.part.tol * expected


def chains(case: Case) -> None:
    kernel = read_only(gaussian(case.samples))
    if not offers(case.part.prepare(kernel), "follow_chains", "solve"):
        raise Inapplicable("it has no follow_chains")
    problems = itertools.product((True, False), (Box(1.0), Box(10.0), Box(1.0, "absolute")))
    agreed = [_chains_agree(case, kernel, ratio, box) for ratio, box in problems]
    # A margin at the edge of a tie may send two correct searches apart, though seldom.
    require(sum(agreed) >= len(agreed) - 2, "`follow_chains` does not end where single flips do")


CHECKS = [kkt_conditions, singular_kernel, warm_start, summed_kernel, chains]
