"""Kernels that fall with distance."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from attrs.validators import optional
from scipy import sparse
from sklearn.metrics.pairwise import manhattan_distances

from kernelclust._numeric.arrays import row_blocks, squared_distances
from kernelclust._numeric.validators import counting, positive
from kernelclust.protocols import BasisKernel, Matrix, State

_PROBE_ROWS = 500  # rows enough to estimate a quantile of the distances


class UnitDiagonal:
    """A mixin for kernels with k(x, x) = 1."""

    __slots__ = ()

    def diagonal(self, rows: Matrix, state: State) -> np.ndarray:
        return np.ones(rows.shape[0])


def _distances(rows: Matrix, training: Matrix) -> np.ndarray:
    return np.sqrt(squared_distances(rows, training))


def _manhattan(rows: Matrix, training: Matrix) -> np.ndarray:
    if sparse.issparse(rows) or sparse.issparse(training):
        # scikit-learn sorts the indices in place, so it gets copies.
        rows, training = (sparse.csr_matrix(m).sorted_indices() for m in (rows, training))
    return manhattan_distances(rows, training)


def _positive_distances(training: Matrix, metric: Callable[[Matrix, Matrix], np.ndarray]) -> np.ndarray:
    distances = metric(training[:: -(-training.shape[0] // _PROBE_ROWS)], training)
    return distances[distances > 0] if distances.any() else np.ones(1)


def _widths(
    kernel: Any, training: Matrix, metric: Callable[[Matrix, Matrix], np.ndarray], low: float
) -> list[Any]:
    """Return the kernel at ten widths, from `low` × the typical nearest distance to the median distance."""
    if kernel.sigma:
        return [kernel]
    distances = _positive_distances(training, metric)
    nearest, median = np.quantile(distances, [min(0.5, 2 / training.shape[0]), 0.5])
    return [attrs.evolve(kernel, sigma=float(sigma)) for sigma in np.geomspace(low * nearest, median, 10)]


def _decay(distances: np.ndarray, width: float) -> np.ndarray:
    distances *= -1 / width
    return np.exp(distances, out=distances)


@attrs.define
class RBF(UnitDiagonal, BasisKernel):
    """exp(−‖x − x′‖² / 2σ²). By default, σ is the median distance."""

    name = "rbf"
    sigma: float | None = attrs.field(default=None, validator=optional(positive))

    def candidates(self, training: Matrix) -> list["RBF"]:
        return _widths(self, training, _distances, 0.3)

    def fit(self, training: Matrix) -> State:
        return {"sigma": self.sigma or float(np.median(_positive_distances(training, _distances)))}

    def block(self, rows: Matrix, training: Matrix, state: State) -> np.ndarray:
        return _decay(squared_distances(rows, training), 2 * state["sigma"] ** 2)


@attrs.define
class Laplacian(UnitDiagonal, BasisKernel):
    """exp(−‖x − x′‖₁ / σ). By default, σ is the median Manhattan distance."""

    name = "laplacian"
    sigma: float | None = attrs.field(default=None, validator=optional(positive))

    def candidates(self, training: Matrix) -> list["Laplacian"]:
        return _widths(self, training, _manhattan, 0.1)

    def fit(self, training: Matrix) -> State:
        return {"sigma": self.sigma or float(np.median(_positive_distances(training, _manhattan)))}

    def block(self, rows: Matrix, training: Matrix, state: State) -> np.ndarray:
        return _decay(_manhattan(rows, training), state["sigma"])


@attrs.define
class RBFBank(UnitDiagonal, BasisKernel):
    """`n_widths` RBF kernels, each with its own weight, at even steps over the range of distances."""

    name = "rbf_bank"
    n_widths: int = attrs.field(default=10, validator=counting)

    def fit(self, training: Matrix) -> State:
        n = training.shape[0]
        widest = max(squared_distances(training[block], training).max() for block in row_blocks(n, n))
        return {"sigmas": (np.sqrt(widest) or 1.0) * np.arange(1, self.n_widths + 1) / self.n_widths}

    def members(self, training: Matrix) -> list[RBF]:
        return [RBF(float(sigma)) for sigma in self.fit(training)["sigmas"]]

    def block(self, rows: Matrix, training: Matrix, state: State) -> np.ndarray:
        """Return the mean of the members' blocks, for use as a single kernel."""
        distances = squared_distances(rows, training)
        return np.mean([_decay(distances.copy(), 2 * sigma**2) for sigma in state["sigmas"]], axis=0)
