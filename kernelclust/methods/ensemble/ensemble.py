"""A partition into any number of clusters, by a vote among graphs and centres, distances and angles."""

import itertools
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import attrs
import numpy as np
from scipy import linalg, sparse
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import membership
from kernelclust._numeric.neighbors import NeighborSearch
from kernelclust._numeric.threads import run_all
from kernelclust.graphs.communities import joined, sweep
from kernelclust.graphs.cuts import leakage
from kernelclust.graphs.neighbor_graphs import FLAT, Graphs, LandmarkGraphs, SampleGraphs
from kernelclust.graphs.noise_test import is_island
from kernelclust.graphs.resampling import Replicate, resampled_communities
from kernelclust.methods.ensemble.consensus import agreements, best_overlaps, consensus, steered
from kernelclust.methods.spectral.spectrum import Spectrum, fit_spectrum
from kernelclust.protocols import (
    BasisKernel,
    EnsembleMember,
    Matrix,
    SpectralWeighting,
    blaming,
    checked_labels,
)

_SHARPNESS = 2.0  # a member that cuts half as much has four votes to one, so a true gap outvotes the rest
_MOST_VOTES = 4.0  # but no member outvotes all the others together
_FLOOR = 0.005  # of the links; cutting fewer is no merit, or splitting off stray samples would always win
_NEARLY_FLAT = 0.95  # of the variance, in three components; the rest is too little to carry an angle
_ROUND = 8  # replicates: one of each width in each geometry
_RESAMPLED_NODES, _MOST_ROUNDS = 80_000, 8  # small sets vary more, and their replicates cost less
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
    votes: np.ndarray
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


class Ensemble:
    """The nodes, and all that partitions into different numbers of clusters share."""

    def __init__(self, graphs: Graphs, seed: int, n_jobs: int | None = None) -> None:
        self.graphs, self.seed, self.n_jobs = graphs, seed, n_jobs
        self.rows, self.mass = graphs.rows, graphs.mass
        self._done: dict[Hashable, Any] = {}

    def once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return what `compute` gave when it was first called for this key."""
        if key not in self._done:
            self._done[key] = compute()
        return self._done[key]

    def graph(self, n_neighbors: int) -> Matrix:
        return self.graphs.with_neighbors(n_neighbors)

    @cached_property
    def scores(self) -> np.ndarray:
        """The nodes on their principal components."""
        centred = self.rows - self.mass @ self.rows / self.mass.sum()
        return centred @ linalg.eigh((centred.T * self.mass) @ centred)[1][:, ::-1][:, : len(centred)]

    @cached_property
    def _share_in_space(self) -> float:
        """The share of the variance that lies in the first few components."""
        variances = self.mass @ self.scores**2
        return float(variances[:FLAT].sum() / variances.sum()) if variances.any() else 1.0

    @property
    def flat(self) -> bool:
        """Do the nodes lie in a space so small that density can be read directly?"""
        return self._share_in_space > 0.999

    @property
    def has_angles(self) -> bool:
        """Are angles of use? Along a line or in a plane, an angle throws away much of the data."""
        return self._share_in_space < _NEARLY_FLAT

    @cached_property
    def _geometries(self) -> dict[str, Graphs]:
        if not self.has_angles or isinstance(self.graphs, LandmarkGraphs):
            return {"distance": self.graphs}
        return {"distance": self.graphs, "angle": SampleGraphs(normalize(self.scores), self.mass)}

    @cached_property
    def judges(self) -> list[sparse.csr_array]:
        """A graph of the usual width for each geometry, that of distances first."""
        return [graphs.with_neighbors(graphs.usual) for graphs in self._geometries.values()]

    def leakage(self, labels: np.ndarray) -> float:
        """Return a partition's cut in the geometry that suits it best. An island lets it be lopsided."""
        cut = min(leakage(graph, labels, _FLOOR) for graph in self.judges)
        shares = np.bincount(labels, self.mass) / self.mass.sum()
        evenness = float(1 - shares @ shares) / max(1 - 1 / len(shares), 1e-9)
        owed = evenness < 0.5 and is_island(self.rows, self.mass, labels == shares.argmin())
        return cut * evenness if owed else cut

    def draw(self, count: int) -> list[Replicate]:
        """Return replicates that take the widths and the geometries in turn."""
        # In flat data a wide neighbourhood reaches across every gap.
        sizes = self.graphs.sizes[: 2 if self.flat else None]
        kinds = itertools.cycle([(graphs, size) for size in sizes for graphs in self._geometries.values()])
        seeds = np.random.default_rng(self.seed).integers(1 << 31, size=count)
        jobs = [(*next(kinds), seed) for seed in seeds]
        found = run_all(resampled_communities, jobs, self.n_jobs)
        return [Replicate(graphs, *each) for (graphs, _, _), each in zip(jobs, found, strict=True)]

    @cached_property
    def replicates(self) -> list[Replicate]:
        return self.draw(
            _ROUND * int(np.clip(_RESAMPLED_NODES // (_ROUND * len(self.rows)), 1, _MOST_ROUNDS))
        )

    def cluster_stability(self, labels: np.ndarray, n_clusters: int, n_resamples: int) -> np.ndarray:
        """Return each cluster's mean Jaccard index with its best match in a replicate; NaN if empty."""
        found = (
            [*each.extended(each.partitions), each.with_count(n_clusters)] for each in self.draw(n_resamples)
        )
        return np.mean([best_overlaps(labels, others, self.mass, n_clusters) for others in found], axis=0)

    def _vote(self, partitions: np.ndarray, n_clusters: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        cuts = np.array([self.leakage(labels) for labels in partitions])
        votes = np.maximum((cuts / cuts.min()) ** -_SHARPNESS, 1 / _MOST_VOTES)
        votes /= votes.sum()
        return consensus(partitions, votes, n_clusters, self.mass), cuts, votes

    @cached_property
    def _groups(self) -> np.ndarray:
        """Small communities that stand for their nodes in a large eigenproblem."""
        levels = sweep(self.judges[0], _COARSE_NODES * 0.5 ** np.arange(1, 6))
        return levels[np.abs(np.log((levels.max(axis=1) + 1) / _COARSE_NODES)).argmin()]

    def spectrum(
        self, kernel: BasisKernel, weighting: SpectralWeighting, count: int
    ) -> tuple[Matrix, Spectrum]:
        """Return a kernel's graph on the nodes, and its `count` leading eigenvectors."""
        coarse = len(self.rows) > _COARSE_ABOVE and 3 * count < self._groups.max()
        size = self._groups.max() + 1 if coarse else len(self.rows)
        solved = min(size, max(128 if size <= _DENSE_UP_TO else 32, 1 << int(np.ceil(np.log2(count)))))

        def solve() -> tuple[Matrix, Spectrum]:
            graph = small = self.graphs.of_kernel(kernel)
            if coarse:
                gather = membership(self._groups, size, np.ones(len(self.rows)))
                small = gather @ graph @ gather.T
            return graph, fit_spectrum(
                small, weighting, solved, solver="dense" if size <= _DENSE_UP_TO else "auto"
            )

        graph, spectrum = self.once((repr(kernel), repr(weighting), coarse, solved), solve)
        spectrum = spectrum.leading(count)
        if coarse:  # one step of a random walk tells the nodes of a group apart again
            spectrum = attrs.evolve(spectrum, vectors=graph @ normalize(spectrum.vectors)[self._groups])
        return graph, spectrum

    def leading(self, geometry: str, n_clusters: int) -> np.ndarray:
        """Return the nodes on as many principal components as so many centres need."""
        rows = self.scores[:, : _LEADING * n_clusters]
        return normalize(rows) if geometry == "angle" else rows

    def _resampled(self, n_clusters: int) -> np.ndarray:
        return self.once(
            n_clusters, lambda: np.array([each.with_count(n_clusters) for each in self.replicates])
        )

    def communities(self, geometry: str, n_clusters: int) -> np.ndarray:
        """Return the vote of the replicates of one geometry, each joined down to `n_clusters`."""
        graphs = self._geometries.get(geometry, self.graphs)
        own = self._resampled(n_clusters)[[each.graphs is graphs for each in self.replicates]]
        return self._vote(own, n_clusters)[0]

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
        return joined(
            self.judges[0], np.unique(labels, return_inverse=True)[1], n_clusters, self.rows, self.mass
        )

    def cluster(
        self, chosen: list[EnsembleMember], n_clusters: int, known: np.ndarray | None = None
    ) -> Clustering:
        """Return the vote of the members' partitions, in which each counts by how little it cuts."""
        resampled, partitions = self._resampled(n_clusters), [self.partition(m, n_clusters) for m in chosen]
        spectra = [member.spectrum(self, n_clusters)[1] for member in chosen if hasattr(member, "spectrum")]
        embeddings, converged = [*map(spectral_embedding, spectra)], all(each.converged for each in spectra)
        labels, cuts, votes = self._vote(np.array(partitions), n_clusters)
        embeddings = embeddings or [normalize(self.leading("distance", n_clusters))]
        embedding = np.hstack(embeddings) / np.sqrt(len(embeddings))
        graph = self.judges[0] + self.graphs.with_neighbors(self.graphs.sizes[-2])
        if known is not None:
            labels = steered(embedding, graph, labels, self.mass, known, n_clusters)
        with_result = agreements(np.array([labels, *partitions, *resampled]), self.mass)[0, 1:]
        return Clustering(
            labels,
            chosen,
            np.append(self.leakage(labels), cuts) * (n_clusters > 1),
            votes,
            with_result[: len(chosen)],
            embedding,
            normalize(graph @ np.eye(n_clusters)[labels], "l1"),
            resampled,
            float(with_result[len(chosen) :].mean()) if n_clusters > 1 else 1.0,
            converged,
        )
