"""Graphs on the nodes that are clustered, which are distinct samples or landmarks."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import dense, distinct_groups
from kernelclust._numeric.neighbors import Nearest, NeighborSearch, tapered
from kernelclust.protocols import Matrix, checked, checked_links, describe, is_neighbor_kernel

FLAT = 3  # data in up to this many dimensions count as low-dimensional
RESAMPLED = 0.8
_STRETCHES = 4
_REPEATED = 3  # a resample would hardly leave out all of so many copies
_FAR = 10.0  # times the usual squared distance to a landmark


def _block(kernel: Any, rows: np.ndarray, training: np.ndarray) -> Matrix:
    block = kernel.block(rows, training, kernel.fit(training))
    block = checked(kernel, "a block", block, (len(rows), len(training)))
    if block.min() < 0:
        raise ValueError(f"{describe(kernel)} has negative values, so it cannot serve as a candidate's graph")
    return block


@attrs.frozen(eq=False)
class Resample:
    """A graph on some of the nodes."""

    nodes: np.ndarray
    graph: sparse.csr_array
    voters: sparse.csr_array | None
    """Every node's links to those in the graph; None if it has them all."""


@attrs.define(eq=False, slots=False)
class SampleGraphs:
    """Neighbour graphs among distinct samples, each of which stands for `mass` equal ones."""

    rows: np.ndarray
    mass: np.ndarray
    sizes: tuple[int, ...] = 6, 12, 24, 48
    """The numbers of neighbours that resamples use in turn: few suit a curve, and many a noisy cloud."""
    usual = 10

    def _search(self, count: int) -> Nearest:
        # Single precision is twice as quick, but among few columns it would blur close samples.
        dtype = np.float32 if self.rows.shape[1] > 20 else np.float64
        return NeighborSearch(self.rows, dtype).nearest(self.rows, count, others_only=True)

    @cached_property
    def nearest(self) -> Nearest:
        return self._search(int(self.sizes[-1] / RESAMPLED))

    def _capped(self, n_neighbors: int) -> int:
        """Limit the neighbours so that they fit in a cluster, even in a study of three triplicates."""
        return min(n_neighbors, max(2, len(self.rows) // 3))

    @staticmethod
    def _symmetric(links: Matrix, mass: np.ndarray, n_neighbors: int) -> sparse.csr_array:
        """Return the symmetrised graph, in which a sample's copies take their share of its neighbourhood."""
        if mass.max() > 1:
            inward = mass * (mass - 1) / (mass - 1 + n_neighbors)
            links = sparse.diags_array(mass - inward) @ links + sparse.diags_array(inward)
        return sparse.csr_array((links + links.T) / 2)

    def with_neighbors(self, n_neighbors: int) -> sparse.csr_array:
        count = self._capped(n_neighbors)
        return self._symmetric(self.nearest.matrix(tapered(self.nearest.distances, count)), self.mass, count)

    def of_kernel(self, kernel: Any) -> Matrix:
        if not is_neighbor_kernel(kernel):
            counts = sparse.diags_array(self.mass.astype(float))
            return counts @ _block(kernel, self.rows, self.rows) @ counts
        count = kernel.n_neighbors + 1
        nearest = self.nearest if count <= self.nearest.indices.shape[1] else self._search(count)
        links = nearest.matrix(checked_links(kernel, nearest.distances[:, :count].astype(float)))
        return self._symmetric(links, self.mass, count)

    def resample(self, n_neighbors: int, rng: np.random.Generator) -> Resample:
        n, count = len(self.rows), self._capped(n_neighbors)
        # A few stretches of the random order are left out. Unlike a fresh draw, they hold nearly the same
        # samples when the data gain or lose a few.
        places = (np.arange(n) / n * rng.integers(1, _STRETCHES + 1) + rng.random()) % 1
        places[repeated := self.mass >= _REPEATED] = 0
        nodes = np.argsort(places, kind="stable")[: max(round(RESAMPLED * n), min(n, 3), repeated.sum())]
        nearest = self.nearest.among(nodes, count + 1)
        voters = nearest.matrix(tapered(nearest.distances, count))
        return Resample(nodes, self._symmetric(voters[nodes], self.mass[nodes], count), voters)

    @cached_property
    def touching(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of nodes that are among each other's nearest."""
        links = self.nearest.matrix(np.ones_like(self.nearest.distances[:, : self._capped(self.usual)]))
        return links.multiply(links.T).nonzero()

    @property
    def samples(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Distinct samples in random order, how many each stands for, and its node."""
        return self.rows, self.mass, np.arange(len(self.rows))


@attrs.define(eq=False, slots=False)
class LandmarkGraphs:
    """Graphs ZᵀZ among landmarks, where Z spreads each of many `points` over its nearest landmarks."""

    rows: np.ndarray
    points: np.ndarray
    _spreads: dict[int, sparse.csr_array] = attrs.field(factory=dict, init=False)
    sizes = 3, 4, 6, 8
    usual = 4

    def _search(self, count: int) -> Nearest:
        return NeighborSearch(self.rows, np.float32).nearest(self.points, count)

    @cached_property
    def nearest(self) -> Nearest:
        return self._search(self.sizes[-1] + 1)

    @cached_property
    def mass(self) -> np.ndarray:
        return np.maximum(np.bincount(self.nearest.indices[:, 0], minlength=len(self.rows)), 1)

    @staticmethod
    def _links(nearest: Nearest, weights: np.ndarray) -> sparse.csr_array:
        # A small cluster has fewer landmarks than its points have links, which must not tie it to others.
        distances = nearest.distances
        reach = _FAR * np.maximum(distances[:, :1], np.quantile(distances[:, -1], 0.9))
        return nearest.matrix(weights * (distances[:, : weights.shape[1]] <= reach))

    def _spread(self, n_neighbors: int) -> sparse.csr_array:
        if n_neighbors not in self._spreads:
            weights = tapered(self.nearest.distances, n_neighbors)
            self._spreads[n_neighbors] = self._links(self.nearest, weights)
        return self._spreads[n_neighbors]

    @cached_property
    def _founders(self) -> np.ndarray:
        """The first point of each landmark."""
        return np.unique(self.nearest.indices[:, 0], return_index=True)[1]

    def with_neighbors(self, n_neighbors: int) -> sparse.csr_array:
        links = self._spread(n_neighbors)
        return sparse.csr_array(links.T @ links)

    def of_kernel(self, kernel: Any) -> Matrix:
        if is_neighbor_kernel(kernel):
            nearest = (
                self.nearest if kernel.n_neighbors <= self.sizes[-1] else self._search(kernel.n_neighbors + 1)
            )
            links = self._links(nearest, checked_links(kernel, nearest.distances.astype(float)))
        else:
            links = normalize(dense(_block(kernel, self.points, self.rows)), "l1")
        return links.T @ links

    def resample(self, n_neighbors: int, rng: np.random.Generator) -> Resample:
        # Each landmark keeps a point, or it would be a community by itself.
        kept = rng.random(len(self.points)) < RESAMPLED
        kept[self._founders] = True
        links = self._spread(n_neighbors)[kept]
        graph = sparse.csr_array(links.T @ links)
        # A landmark on a stray sample is linked mostly to itself, which would make it a community.
        return Resample(np.arange(len(self.rows)), graph - sparse.diags_array(graph.diagonal()), None)

    @cached_property
    def touching(self) -> tuple[np.ndarray, np.ndarray]:
        return self.with_neighbors(self.sizes[0]).nonzero()

    @cached_property
    def samples(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        points = self.points.astype(float)
        _, firsts, mass = np.unique(distinct_groups(points), return_index=True, return_counts=True)
        order = np.argsort(firsts)
        return points[firsts[order]], mass[order], self.nearest.indices[firsts[order], 0]


Graphs = SampleGraphs | LandmarkGraphs
