"""Kernel weights for k-means and its spectral relaxation: MVKKM, MVSpec and SimpleMKKM."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from scipy import optimize, special

from kernelclust._numeric.arrays import dense
from kernelclust._numeric.eigen import Eigenpairs, extreme_eigenpairs
from kernelclust.graphs.kmeans import KMeans, KMeansRun
from kernelclust.graphs.variance import indicators
from kernelclust.methods.weights import WeightedKernel
from kernelclust.protocols import GradientWeights

_VARIANCE_FLOOR = 1e-12  # of the kernel's mean diagonal


@attrs.frozen(eq=False)
class WeightRun:
    """The coefficients θ, summing to 1, and the labels or eigenpairs that go with them."""

    theta: np.ndarray
    solution: Any
    history: list[float]
    converged: bool


def _per_kernel(kernel: WeightedKernel, identity: float, vectors: np.ndarray, factor: float) -> np.ndarray:
    """Return (identity·tr Kᵥ + factor·tr YᵀKᵥY) / N for each kernel, as a linear combiner's gradient."""
    weights = GradientWeights(identity, vectors.T, np.full(vectors.shape[1], factor))
    return kernel.combiner.gradient(kernel.blocks, kernel.uniform(), weights) / len(vectors)


def _alternate(
    kernel: WeightedKernel,
    p: float,
    solve: Callable[[np.ndarray, Any], tuple[Any, np.ndarray]],
    max_iter: int,
    tol: float,
) -> WeightRun:
    """Minimise Σ wᵥᵖEᵥ over Σw = 1 and the orthonormal Y that `solve` gives, in logarithms for large p."""
    usable, theta = kernel.usable, np.zeros(len(kernel.usable))
    floor = _VARIANCE_FLOOR * np.abs(kernel.blocks.column_diagonals[usable]).mean(axis=1) + 1e-300
    log_powers = np.full(usable.sum(), -p * np.log(usable.sum()))
    solution, logs = None, [np.inf]
    while True:
        theta[usable] = special.softmax(log_powers)
        solution, vectors = solve(dense(kernel.combine(theta)), solution)
        log_variances = np.log(np.maximum(_per_kernel(kernel, 1.0, vectors, -1.0)[usable], floor))
        logs.append(special.logsumexp(log_powers + log_variances))
        converged = usable.sum() == 1 or logs[-2] - logs[-1] <= tol
        if converged or len(logs) > max_iter:
            return WeightRun(theta, solution, np.exp(logs[1:]).tolist(), bool(converged))
        if p == 1:
            log_powers = np.where(np.arange(usable.sum()) == log_variances.argmin(), 0.0, -np.inf)
        else:
            log_powers = p * special.log_softmax(-log_variances / (p - 1))


def weighted_kmeans(
    kernel: WeightedKernel,
    n_clusters: int,
    p: float,
    start: Callable[[KMeans], KMeansRun],
    max_iter: int,
    tol: float,
) -> WeightRun:
    """Run multi-view kernel k-means (MVKKM). Each k-means but the first starts from the last partition."""

    def solve(matrix: np.ndarray, previous: KMeansRun | None) -> tuple[KMeansRun, np.ndarray]:
        problem = KMeans(matrix, n_clusters)
        partition = start(problem) if previous is None else problem.refine(previous.labels)
        members = indicators(partition.labels, n_clusters)
        return partition, members.T / np.sqrt(members.sum(axis=1))

    return _alternate(kernel, p, solve, max_iter, tol)


def leading_pairs(matrix: np.ndarray, count: int) -> Eigenpairs:
    """Return the top eigenpairs, less those of a null space, which are arbitrary and cannot be extended."""
    values, vectors, converged = extreme_eigenpairs(matrix, count)
    kept = values >= min(1e-9 * values[0], values[0])
    return Eigenpairs(values[kept], vectors[:, kept], converged)


def weighted_spectrum(
    kernel: WeightedKernel, n_clusters: int, p: float, max_iter: int, tol: float
) -> WeightRun:
    """Run MVSpec, which alternates between the kernel weights and the leading eigenvectors."""

    def solve(matrix: np.ndarray, _: object) -> tuple[Eigenpairs, np.ndarray]:
        pairs = leading_pairs(matrix, n_clusters)
        return pairs, pairs.vectors

    return _alternate(kernel, p, solve, max_iter, tol)


def least_alignment(kernel: WeightedKernel, n_clusters: int, max_iter: int, tol: float) -> WeightRun:
    """SimpleMKKM: minimise over Σw = 1 the largest tr YᵀKY / N, with K = Σ wᵥ²Kᵥ. It is convex in w."""
    usable, count = kernel.usable, int(kernel.usable.sum())
    history: list[float] = []
    best: tuple[np.ndarray, Eigenpairs]

    def relative_alignment(weights: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        weights, theta = np.abs(weights), np.zeros(len(usable))
        theta[usable] = (weights / weights.sum()) ** 2
        pairs = leading_pairs(dense(kernel.combine(theta / theta.sum())), n_clusters)
        alignments = _per_kernel(kernel, 0.0, pairs.vectors, 1.0)
        if (value := float(theta @ alignments)) < min(history, default=np.inf) or not history:
            best = theta / theta.sum(), pairs
            history.append(value)
        unit = history[0] or 1.0
        return float(weights**2 @ alignments[usable]) / unit, 2 * weights * alignments[usable] / unit

    result = optimize.minimize(
        relative_alignment,
        np.full(count, 1 / count),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * count,
        constraints=optimize.LinearConstraint(np.ones(count), 1, 1),
        options={"maxiter": max_iter, "ftol": max(tol, 1e-14)},
    )
    return WeightRun(*best, history, bool(result.success))
