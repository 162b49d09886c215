"""Two forms of multiple kernel k-means, on K = Σ wᵥ²Kᵥ with Σw = 1."""

from collections.abc import Callable

import attrs
import numpy as np
from scipy import optimize

from kernelclust.protocols import Clusters, Method, Needs, Resources, Training
from kernelclust_baselines.embedding import grouped, leading

_MOST_ROUNDS = 100
_TOLERANCE = 1e-6


def _weighted(kernels: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    return np.asarray(sum(weight**2 * kernel for weight, kernel in zip(weights, kernels, strict=True)))


def _alignments(kernels: list[np.ndarray], vectors: np.ndarray, mask: np.ndarray | float = 1.0) -> np.ndarray:
    """Return tr Hᵀ(mask ∘ Kᵥ)H for each kernel."""
    projector = mask * (vectors @ vectors.T)
    return np.array([np.vdot(kernel, projector) for kernel in kernels])


def _least_on_simplex(function: Callable[[np.ndarray], tuple[float, np.ndarray]], count: int) -> np.ndarray:
    """Return the weights, summing to 1, that minimise a convex function that also gives its gradient."""
    unit = function(start := np.full(count, 1 / count))[0] or 1.0

    def relative(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = function(weights)
        return value / unit, gradient / unit

    simplex = {"bounds": [(0, 1)] * count, "constraints": optimize.LinearConstraint(np.ones(count), 1, 1)}
    options = {"maxiter": _MOST_ROUNDS, "ftol": _TOLERANCE**1.5}
    return optimize.minimize(relative, start, jac=True, method="SLSQP", options=options, **simplex).x.clip(0)


def _result(data: Training, labels: np.ndarray, weights: np.ndarray, objective: float) -> Clusters:
    return Clusters(labels, dict(zip(data.kernels, weights**2, strict=True)), {"objective": float(objective)})


@attrs.define
class RegularizedMKKM(Method):
    """MKKM with matrix-induced regularisation, under which alike kernels share their weight (Liu, 2016)."""

    name = "mkkm_mr"
    title = "multiple kernel k-means with matrix-induced regularisation"
    needs = Needs(kernel=None, centered=True)
    penalty: float = attrs.field(default=1.0, validator=attrs.validators.ge(0))

    def fit(self, data: Training, n_clusters: int, resources: Resources) -> Clusters:
        kernels, objective = list(data.kernels.values()), np.inf
        traces, weights = np.array([k.trace() for k in kernels]), np.full(len(kernels), 1 / len(kernels))
        likeness = self.penalty / 2 * np.array([[np.vdot(a, b) for a in kernels] for b in kernels])
        for _ in range(_MOST_ROUNDS):
            vectors, before = leading(_weighted(kernels, weights), n_clusters), objective
            form = likeness + np.diag(traces - _alignments(kernels, vectors))
            weights = _least_on_simplex(lambda w, form=form: (w @ form @ w, 2 * form @ w), len(kernels))  # type: ignore[misc]
            if before - (objective := weights @ form @ weights) <= _TOLERANCE * abs(objective):
                break
        vectors = leading(_weighted(kernels, weights), n_clusters)
        return _result(data, grouped(vectors, n_clusters, resources), weights, objective)


def shared_neighborhoods(kernel: np.ndarray, count: int) -> np.ndarray:
    """Return, for each pair, how many samples have both among their `count` most similar others."""
    others = kernel.copy()
    np.fill_diagonal(others, -np.inf)
    near = np.zeros(kernel.shape, dtype=np.float32)
    np.put_along_axis(near, np.argpartition(-others, count - 1, axis=1)[:, :count], 1, axis=1)
    return near.T @ near


@attrs.define
class LocalizedSimpleMKKM(Method):
    """SimpleMKKM, in which a pair counts once for each neighbourhood that holds it (Liu, 2021)."""

    name = "localized_mkkm"
    title = "localised SimpleMKKM"
    needs = Needs(kernel=None, centered=True, matrices=4)
    neighborhood: float = attrs.field(default=0.4, validator=[attrs.validators.gt(0), attrs.validators.le(1)])

    def fit(self, data: Training, n_clusters: int, resources: Resources) -> Clusters:
        kernels = list(data.kernels.values())
        count = int(np.clip(round(self.neighborhood * len(kernels[0])), 1, len(kernels[0]) - 1))
        mask = shared_neighborhoods(_weighted(kernels, np.ones(len(kernels))), count)

        def vectors(weights: np.ndarray) -> np.ndarray:
            return leading(mask * _weighted(kernels, weights), n_clusters)

        def alignment(weights: np.ndarray) -> tuple[float, np.ndarray]:
            own = _alignments(kernels, vectors(weights), mask)
            return weights**2 @ own, 2 * weights * own

        weights = _least_on_simplex(alignment, len(kernels))
        return _result(data, grouped(vectors(weights), n_clusters, resources), weights, alignment(weights)[0])
