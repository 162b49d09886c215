"""Kernels whose width follows the local density. They are graphs, not positive semi-definite."""

from typing import Any

import attrs
import numpy as np
from attrs.validators import optional

from kernelclust._numeric.arrays import reciprocal, squared_distances
from kernelclust._numeric.neighbor_graph import fit_neighbors, neighbor_graph, neighbor_radii
from kernelclust._numeric.validators import counting
from kernelclust.parts.kernels.radial import UnitDiagonal
from kernelclust.protocols import BasisKernel, Matrix, State


def _with_counts(kernel: Any, counts: tuple[int, ...]) -> list[Any]:
    return [kernel] if kernel.n_neighbors else [attrs.evolve(kernel, n_neighbors=count) for count in counts]


@attrs.define
class LocalRBF(UnitDiagonal, BasisKernel):
    """exp(−‖x − x′‖² / r(x)r(x′)), r being the distance to the `n_neighbors`-th neighbour (7 if unset)."""

    name = "local_rbf"
    definite = False
    n_neighbors: int | None = attrs.field(default=None, validator=optional(counting))

    def candidates(self, training: Matrix) -> list["LocalRBF"]:
        return _with_counts(self, (2, 3, 5, 7, 12, 20))

    def fit(self, training: Matrix) -> State:
        return fit_neighbors(training, self.n_neighbors or 7)

    def block(self, rows: Matrix, training: Matrix, state: State) -> np.ndarray:
        radii = neighbor_radii(rows, training, state)
        exponents = squared_distances(rows, training)
        exponents *= -reciprocal(np.sqrt(radii))[:, None]
        exponents *= reciprocal(np.sqrt(state["radii"]))
        return np.exp(exponents, out=exponents)


@attrs.define
class Neighbors(UnitDiagonal, BasisKernel):
    """A sparse graph that joins each sample to its `n_neighbors` nearest (10 if unset), locally scaled."""

    name = "neighbors"
    definite = False
    n_neighbors: int | None = attrs.field(default=None, validator=optional(counting))

    def candidates(self, training: Matrix) -> list["Neighbors"]:
        return _with_counts(self, (4, 6, 9, 14, 22, 35))

    def fit(self, training: Matrix) -> State:
        return fit_neighbors(training, self.n_neighbors or 10)

    def block(self, rows: Matrix, training: Matrix, state: State) -> Matrix:
        return neighbor_graph(rows, training, state)
