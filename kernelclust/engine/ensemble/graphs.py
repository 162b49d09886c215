"""The candidates' graphs, on samples or on landmarks."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import dense
from kernelclust._numeric.neighbors import NeighborSearch, own_neighbors
from kernelclust.engine.ensemble.points import Points
from kernelclust.engine.spectral.spectrum import Spectrum, fit_spectrum
from kernelclust.protocols import Matrix, checked, checked_links, describe, is_neighbor_kernel

_DENSE_UP_TO = 1000
_FAR = 10.0  # times the usual squared distance to a landmark


@attrs.frozen
class Candidate:
    """One spectral clustering: a kernel on the weighted views, and a weighting."""

    kernel: Any
    weighting: Any


def _block(kernel: Any, rows: Points, columns: Points) -> Matrix:
    training = columns.matrix()
    block = kernel.block(rows.matrix(), training, kernel.fit(training))
    block = checked(kernel, "a block", block, (len(rows), len(columns)))
    if block.min() < 0:
        raise ValueError(f"{describe(kernel)} has negative values, so it cannot serve as a candidate's graph")
    return block


def _reach(kernels: list[Any]) -> int:
    """How many neighbours one search must find to serve all the kernels that can start from them."""
    return 1 + max((kernel.n_neighbors for kernel in kernels if is_neighbor_kernel(kernel)), default=1)


def sample_graphs(kernels: list[Any], points: Points, mass: np.ndarray) -> list[Matrix]:
    """Each kernel's graph on distinct points, of which each stands for `mass` equal samples."""
    neighbors, counts = own_neighbors(points.blocks, _reach(kernels)), sparse.diags_array(mass.astype(float))
    graphs = []
    for kernel in kernels:
        if is_neighbor_kernel(kernel):
            links = neighbors.matrix(checked_links(kernel, neighbors.distances))
            graph = (links + links.T) / 2
        else:
            graph = _block(kernel, points, points)
        among_equals = mass * (mass - 1) * dense(graph.max(axis=1))
        graphs.append(counts @ graph @ counts + sparse.diags_array(among_equals))
    return graphs


def landmark_graphs(kernels: list[Any], points: Points, landmarks: Points) -> list[Matrix]:
    """Each kernel's graph on the landmarks: ZᵀZ, where Z spreads each point over them."""
    neighbors = NeighborSearch(landmarks.blocks, np.float32).nearest(points.blocks, _reach(kernels))
    distances = neighbors.distances.astype(float)
    # A small cluster has fewer landmarks than its points have links, and must not be tied to others by that.
    in_reach = distances <= _FAR * np.maximum(distances[:, :1], np.quantile(distances[:, -1], 0.9))
    graphs = []
    for kernel in kernels:
        if is_neighbor_kernel(kernel):
            weights = checked_links(kernel, distances)
            links = neighbors.matrix(weights * in_reach[:, : weights.shape[1]])
        else:
            links = normalize(_block(kernel, points, landmarks), "l1")
        graphs.append(links.T @ links)
    return graphs


def spectrum_of(graph: Matrix, weighting: Any, count: int) -> Spectrum:
    # Neighbour graphs have crowded eigenvalues, which cost Lanczos more than a small dense solve.
    solver = "dense" if graph.shape[0] <= _DENSE_UP_TO else "auto"
    return fit_spectrum(graph, weighting, count, solver=solver)
