"""What every label search must satisfy."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelclust import registry
from kernelclust.methods.margin.objective import MarginObjective, MarginSettings
from kernelclust.testing._case import Case, gaussian, read_only, require, require_close

N_SEARCHED = 8  # few enough for an exhaustive search


def searched(
    search: Any, solver: Any, kernel: np.ndarray, y: np.ndarray, limit: int, fixed: np.ndarray
) -> tuple[float, MarginObjective]:
    """J before a search, and the objective after it."""
    objective = MarginObjective(kernel, y, MarginSettings(solver, 1.0))
    before = objective.value
    search.search(objective, limit, read_only(fixed), np.random.default_rng(0))
    return before, objective


def _search(case: Case, kernel: np.ndarray, y: np.ndarray, limit: int, n_fixed: int = 0) -> Any:
    solver = registry.part("solver", "smo", tol=1e-8)
    return searched(case.part, solver, kernel, y, limit, np.arange(len(y)) < n_fixed)


def _problems(case: Case) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for _ in range(3):
        yield gaussian(case.samples[case.rng.permutation(case.n)[:N_SEARCHED]]), case.labels(N_SEARCHED)


def _lopsided() -> np.ndarray:
    """Two samples far from the rest, so that an uneven split is tempting."""
    points = np.random.default_rng(0).normal(size=(N_SEARCHED, 2))
    points[:2] += 8
    return points @ points.T


def balance(case: Case) -> None:
    for kernel, y in [*_problems(case), (_lopsided(), np.repeat([1.0, -1.0], N_SEARCHED // 2))]:
        for limit in (0, 2, N_SEARCHED - 2):
            total = abs(_search(case, kernel, y, limit)[1].labels.sum())
            require(total <= limit, f"it ended with |Σy| = {total:g}, beyond the balance limit of {limit}")


def fixed_samples(case: Case) -> None:
    for kernel, y in _problems(case):
        for n_fixed in (3, N_SEARCHED - 1, N_SEARCHED):
            moved = _search(case, kernel, y, 4, n_fixed)[1].labels != y
            require(not moved[:n_fixed].any(), f"it moved sample {moved.argmax()}, which was fixed")


def never_rises(case: Case) -> None:
    for kernel, y in _problems(case):
        for _ in range(3):  # from labels that are good already, a careless search can only lose
            before, objective = _search(case, kernel, y, 4)
            require(
                objective.value <= before * (1 + 1e-7),
                f"J rose from {before:.6g} to {objective.value:.6g}; restore the best checkpoint at the end",
            )
            y = objective.labels
        fresh = MarginObjective(kernel, y, objective.settings).value
        require_close(objective.value, fresh, "J is not that of the labels; change them by `flip` only", 1e-5)


def progress(case: Case) -> None:
    start = np.repeat([1.0, -1.0], [3, N_SEARCHED - 3])
    before, objective = _search(case, _lopsided(), start, N_SEARCHED - 2)
    require(objective.value < before, "it left a plainly misplaced sample where it was")


def repeatability(case: Case) -> None:
    for kernel, y in _problems(case):
        first, second = (_search(case, kernel, y, 4)[1].labels for _ in range(2))
        require((first == second).all(), "one seed gave two results; draw random numbers from `rng` only")


CHECKS = [balance, fixed_samples, never_rises, progress, repeatability]
