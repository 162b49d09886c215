"""A partition into any number of clusters, by a vote among graphs and centres in several geometries."""

import itertools
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import attrs
import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import dense, membership
from kernelclust._numeric.neighbors import NeighborSearch
from kernelclust._numeric.threads import run_all, stream_all
from kernelclust.graphs.communities import joined, sweep
from kernelclust.graphs.cuts import FLOOR, following_gaps, leakage
from kernelclust.graphs.neighbor_graphs import Graphs, LandmarkGraphs, SampleGraphs
from kernelclust.graphs.resampling import Replicate, resampled_communities
from kernelclust.methods.ensemble import geometries
from kernelclust.methods.ensemble.answers import Likeness, around_known
from kernelclust.methods.ensemble.consensus import agreements, best_overlaps, consensus
from kernelclust.methods.ensemble.gaps import beside, flatness, small_groups
from kernelclust.methods.spectral.spectrum import Spectrum, fit_spectrum
from kernelclust.protocols import (
    BasisKernel,
    EnsembleMember,
    Matrix,
    SpectralWeighting,
    blaming,
    checked_labels,
)

_ROUND = 12  # replicates: one of each width in each geometry
_RESAMPLED_NODES, _MOST_ROUNDS = 60_000, 5  # small sets vary more, and their replicates cost less
_LEADING = 2  # components for each cluster; centres need one, and the rest is mostly noise to them
_DENSE_UP_TO = 1000  # neighbour graphs have crowded eigenvalues, which cost Lanczos more than this solve
_COARSE_ABOVE, _COARSE_NODES = 3000, 400  # beyond this, the eigenproblem would be most of the time


Result = TypeVar("Result")


def spectral_embedding(spectrum: Spectrum) -> np.ndarray:
    """Return unit rows, in which each eigenvector counts by its eigenvalue's lead over the last.

    Stopping at exactly K vectors loses a cluster whenever a split inside another ranks higher.
    """
    return normalize(spectrum.vectors * (np.abs(spectrum.values - spectrum.values[-1]) + 1e-9))


@attrs.frozen(eq=False)
class Clustering:
    """A partition of the nodes, and what stands behind it."""

    labels: np.ndarray
    members: list[EnsembleMember]
    cuts: np.ndarray
    """The leakage of the result, then of each member's own partition."""
    voted: np.ndarray
    """A mask of the members that had a vote."""
    agreements: np.ndarray
    """The adjusted Rand index of each member with the result."""
    embedding: np.ndarray
    memberships: np.ndarray
    """For each node, the share of its links that go to each cluster."""
    resampled: np.ndarray
    """Each replicate's partition into as many clusters."""
    stability: float
    converged: bool

    @property
    def n_clusters(self) -> int:
        return self.memberships.shape[1]

    def sound(self, mass: np.ndarray) -> np.ndarray:
        """Return a mask of the clusters that keep most of their links."""
        kept = self.memberships[np.arange(len(mass)), self.labels]
        return np.bincount(self.labels, mass * (kept - 0.5)) > 0


Cluster = Callable[[int], Clustering]


class Ensemble:
    """The nodes, and all that partitions into different numbers of clusters share."""

    def __init__(
        self, graphs: Graphs, seed: int, n_jobs: int | None = None, widths: Sequence[int] = ()
    ) -> None:
        """`widths` are the numbers of columns of the views in the graphs' rows."""
        self.graphs, self.seed, self.n_jobs, self.widths = graphs, seed, n_jobs, widths
        self.rows, self.mass = graphs.rows, graphs.mass
        self._done: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return what `compute` gave when it was first called for this key."""
        with self._locks.setdefault(key, threading.Lock()):  # members run side by side
            if key not in self._done:
                self._done[key] = compute()
        return self._done[key]

    def graph(self, n_neighbors: int) -> Matrix:
        return self.graphs.with_neighbors(n_neighbors)

    @cached_property
    def _wide_judge(self) -> sparse.csr_array:
        return self.judge + self.graph(self.graphs.sizes[-2])

    @cached_property
    def scores(self) -> np.ndarray:
        """The nodes on their principal components."""
        return geometries.principal_scores(self.rows, self.mass)

    @cached_property
    def flat(self) -> bool:
        """Do the nodes lie in a space so small that density can be read directly?"""
        return len(self.rows) < 2 or flatness(self.rows) >= 0.999

    @cached_property
    def judge(self) -> sparse.csr_array:
        """The graph in which partitions are compared."""
        return self.graph(self.graphs.usual)

    @cached_property
    def small_groups(self) -> np.ndarray:
        return small_groups(self.graphs, self.judge)

    def in_geometry(self, geometry: str) -> "Ensemble":
        """Return the nodes in a geometry. Landmarks, and nodes in a few dimensions, have only their own."""
        if geometry == "distance" or self.flat or isinstance(self.graphs, LandmarkGraphs):
            return self
        rows = {
            "shared": lambda: geometries.shared(self.graphs, self.widths),
            "learned": lambda: geometries.learned(self.graphs, self.scores),
            "angle": lambda: normalize(self.scores),
        }[geometry]
        return self.once(geometry, lambda: Ensemble(SampleGraphs(rows(), self.mass), self.seed, self.n_jobs))

    @cached_property
    def likeness(self) -> Likeness:
        shared = self.in_geometry("shared").scores
        return Likeness.of(self.rows, self.mass, self.widths, self.judge, shared)

    def leakage(self, labels: np.ndarray) -> float:
        return leakage(self.judge, labels, FLOOR)

    def draw(self, count: int) -> list[Replicate]:
        """Return replicates that take the widths and the usual geometries in turn."""
        # In flat data a wide neighbourhood reaches across every gap.
        sizes, usual = self.graphs.sizes[: 2 if self.flat else None], geometries.GEOMETRIES[:3]
        kinds = itertools.cycle(
            [(self.in_geometry(geometry).graphs, size) for size in sizes for geometry in usual]
        )
        seeds = np.random.default_rng(self.seed).integers(1 << 31, size=count)
        jobs = [(*next(kinds), seed) for seed in seeds]
        for graphs, _, _ in jobs:
            _ = graphs.nearest  # on all the threads now, or one would search while the others wait
        found = run_all(resampled_communities, jobs, self.n_jobs)
        return [Replicate(graphs, *each) for (graphs, _, _), each in zip(jobs, found, strict=True)]

    @cached_property
    def replicates(self) -> list[Replicate]:
        return self.draw(
            _ROUND * int(np.clip(_RESAMPLED_NODES // (_ROUND * len(self.rows)), 1, _MOST_ROUNDS))
        )

    def made_in(self, geometry: str) -> list[bool]:
        """Return a mask of the replicates that were drawn in a geometry."""
        return [each.graphs is self.in_geometry(geometry).graphs for each in self.replicates]

    @cached_property
    def swept(self) -> np.ndarray:
        """The labels of all the nodes, as replicates × resolutions × nodes."""
        return np.array([each.extended(each.partitions) for each in self.replicates])

    def recurrence(self, labels: np.ndarray) -> np.ndarray:
        """Return each cluster's mean Jaccard index with its best match in a round of the replicates."""
        count = labels.max() + 1
        return np.mean([best_overlaps(labels, own, self.mass, count) for own in self.swept[:_ROUND]], axis=0)

    def cluster_stability(self, labels: np.ndarray, n_clusters: int, n_resamples: int) -> np.ndarray:
        """Return each cluster's mean Jaccard index with its best match in a replicate; NaN if empty."""
        found = (
            [*each.extended(each.partitions), each.with_count(n_clusters)] for each in self.draw(n_resamples)
        )
        return np.mean([best_overlaps(labels, others, self.mass, n_clusters) for others in found], axis=0)

    def _groups(self, count: int) -> np.ndarray:
        """Return about so many small communities, which stand for their nodes in a large eigenproblem."""

        def find() -> np.ndarray:
            levels = sweep(self.judge, count * 0.5 ** np.arange(1 if count == _COARSE_NODES else -1, 6))
            return levels[np.abs(np.log((levels.max(axis=1) + 1) / count)).argmin()]

        return self.once(("groups", count), find)

    def spectrum(
        self, kernel: BasisKernel, weighting: SpectralWeighting, count: int
    ) -> tuple[Matrix, Spectrum]:
        """Return a kernel's graph on the nodes, and its `count` leading eigenvectors."""
        wanted = 1 << int(np.ceil(np.log2(count)))
        groups = self._groups(max(_COARSE_NODES, 2 * wanted)) if len(self.rows) > _COARSE_ABOVE else None
        coarse = groups is not None and count <= groups.max()
        size = groups.max() + 1 if groups is not None and coarse else len(self.rows)
        solved = min(size, max(128 if size <= _DENSE_UP_TO else 32, wanted))

        def solve() -> tuple[Matrix, Spectrum]:
            graph = small = self.graphs.of_kernel(kernel)
            if groups is not None and coarse:
                gather = membership(groups, size)
                small = gather @ graph @ gather.T
            return graph, fit_spectrum(
                small, weighting, solved, solver="dense" if size <= _DENSE_UP_TO else "auto"
            )

        graph, spectrum = self.once((repr(kernel), repr(weighting), size, solved), solve)
        spectrum = spectrum.leading(count)
        if coarse:  # one step of a random walk tells the nodes of a group apart again
            spectrum = attrs.evolve(spectrum, vectors=graph @ normalize(spectrum.vectors)[groups])
        return graph, spectrum

    def leading(self, geometry: str, n_clusters: int) -> np.ndarray:
        """Return the nodes on as many principal components as so many centres need."""
        return self.in_geometry(geometry).scores[:, : _LEADING * n_clusters]

    def _resampled(self, n_clusters: int) -> np.ndarray:
        return self.once(
            n_clusters, lambda: np.array([each.with_count(n_clusters) for each in self.replicates])
        )

    def communities(self, geometry: str, n_clusters: int) -> np.ndarray:
        """Return the vote of the replicates of one geometry, each joined down to `n_clusters`."""
        nodes = self.in_geometry(geometry)
        own = self._resampled(n_clusters)[self.made_in(geometry)]
        if not len(own):
            return nodes.communities("distance", n_clusters)
        return self.once(
            ("communities", "distance" if nodes is self else geometry, n_clusters),
            lambda: consensus(own, n_clusters, self.mass),
        )

    def with_small_groups(self, n_clusters: int) -> np.ndarray:
        """Return as many of the small groups as there is room for, and communities of the rest."""
        for count in range(max(n_clusters - self.small_groups.max(), 1), n_clusters + 1):
            labels = beside(self.small_groups, self.communities("distance", count), self.mass)
            if labels.max() + 1 >= n_clusters:
                break
        return joined(self.judge, labels, n_clusters, self.rows, self.mass)

    def partition(self, member: EnsembleMember, n_clusters: int) -> np.ndarray:
        """Return a member's labels, from 0 to at most `n_clusters` − 1."""
        with blaming(member, errors=Exception):
            labels = member.partition(self, n_clusters)
        labels = checked_labels(member, labels, len(self.rows))
        if 0 <= labels.min() <= labels.max() < n_clusters:
            return labels
        if 0 < (noise := labels < 0).sum() < len(labels):
            nearest = NeighborSearch(self.rows[~noise]).nearest(self.rows[noise], 1).indices[:, 0]
            labels[noise] = labels[~noise][nearest]
        return joined(self.judge, np.unique(labels, return_inverse=True)[1], n_clusters, self.rows, self.mass)

    def cluster(
        self, chosen: list[EnsembleMember], n_clusters: int, known: np.ndarray | None = None
    ) -> Clustering:
        """Return the vote of the members' partitions."""
        resampled, side_by_side = self._resampled(n_clusters), len(self.graphs.samples[0]) > _DENSE_UP_TO
        # Among few samples the members are mostly Python, which threads only slow.
        partitions = [
            *stream_all(lambda each: self.partition(each, n_clusters), chosen, None if side_by_side else 1)
        ]
        spectra = [member.spectrum(self, n_clusters)[1] for member in chosen if hasattr(member, "spectrum")]
        embeddings, converged = [*map(spectral_embedding, spectra)], all(each.converged for each in spectra)
        cuts, voted = following_gaps(self.judge, partitions)
        voted |= not self.flat  # in many dimensions the cheapest cut often parts a few stray knots
        labels = consensus(np.array(partitions)[voted], n_clusters, self.mass)
        embeddings = embeddings or [normalize(self.leading("distance", n_clusters))]
        embedding = np.hstack(embeddings) / np.sqrt(len(embeddings))
        if known is not None:
            labels = around_known(self.likeness, resampled, labels, known, n_clusters)
        with_result = agreements(np.array([labels, *partitions, *resampled]), self.mass)[0, 1:]
        return Clustering(
            labels,
            chosen,
            np.append(self.leakage(labels), cuts) * (n_clusters > 1),
            voted,
            with_result[: len(chosen)],
            embedding,
            normalize(dense(self._wide_judge @ membership(labels, n_clusters).T), "l1"),
            resampled,
            float(with_result[len(chosen) :].mean()) if n_clusters > 1 else 1.0,
            converged,
        )
