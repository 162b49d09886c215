"""One partition from several candidates' graphs."""

import attrs
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import cg
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import membership
from kernelclust._numeric.neighbors import NeighborSearch
from kernelclust._numeric.threads import run_all
from kernelclust.engine.cuts import conductances
from kernelclust.engine.ensemble import grouping
from kernelclust.engine.ensemble.graphs import Candidate, spectrum_of
from kernelclust.engine.ensemble.points import Points
from kernelclust.engine.kmeans import KMeans, lowest_variance
from kernelclust.engine.spectral.spectrum import Spectrum
from kernelclust.protocols import Matrix

# The lowest cut is not the best clustering of real data, which it nibbles at the edges. So a candidate
# displaces the consensus only when it cuts less than this share of what the consensus does.
_DECISIVE = 0.5
_SMALL = 0.6  # of the mean size of a cluster
_REMOTE = 4.0  # times the squared distance within which nine nodes in ten have a neighbour
_PROBE = 300
_SPREAD = 0.99  # how far known labels travel: the chance that a random walk goes on


@attrs.frozen(eq=False)
class Consensus:
    """The partitions of the graphs' nodes: the ensemble's first, then each candidate's."""

    partitions: list[np.ndarray]
    cuts: np.ndarray
    """Each partition's mean conductance: the geometric mean over the candidates' graphs."""
    chosen: int
    embedding: np.ndarray
    memberships: np.ndarray
    """For each node, the share of its links that go to each cluster."""
    converged: bool

    @property
    def labels(self) -> np.ndarray:
        return self.partitions[self.chosen]


def _embedding(spectrum: Spectrum) -> np.ndarray:
    """Unit rows, each eigenvector counting by how far its eigenvalue stands above the last one's.

    Stopping at exactly K vectors loses a cluster whenever a split inside another ranks higher.
    """
    return normalize(spectrum.vectors * (np.abs(spectrum.values - spectrum.values[-1]) + 1e-9))


def _spread_labels(graph: Matrix, known: np.ndarray, n_clusters: int) -> np.ndarray:
    """Label spreading (Zhou et al., 2004), with the same total for each class."""
    scale = sparse.diags_array(np.maximum(graph.sum(axis=1), 1e-300) ** -0.5)
    system = sparse.eye_array(len(known)) - _SPREAD * (scale @ graph @ scale)
    scores = np.array([cg(system, (known == label) * 1.0, rtol=1e-8)[0] for label in range(n_clusters)]).T
    return normalize(normalize(scores.clip(min=0), "l1", axis=0))


def _steered(
    embedding: np.ndarray,
    graph: Matrix,
    labels: np.ndarray,
    mass: np.ndarray,
    known: np.ndarray,
    n_clusters: int,
) -> np.ndarray:
    """The partition redone around the known labels; clusters that have none start where they were."""
    # With a class that has none, the labels would spread over it.
    if len(np.unique(known[known >= 0])) == n_clusters:
        embedding = np.hstack([embedding / 2, _spread_labels(graph, known, n_clusters)])
    return KMeans(embedding, n_clusters, mass, factored=True).seeded(labels, known).labels


def _has_crumb(labels: np.ndarray, nodes: Points, mass: np.ndarray, n_clusters: int) -> bool:
    """Is there a small cluster that is not far from the rest? Near-copies are cheap to cut off."""
    sizes = np.bincount(labels, mass, n_clusters)
    small = np.flatnonzero(sizes < _SMALL * sizes.mean())
    if not small.size or not sizes.all():
        return bool(small.size)
    usual = np.quantile(
        NeighborSearch(nodes.blocks).nearest(nodes.take(slice(_PROBE)).blocks, 2).distances[:, -1], 0.9
    )
    for cluster in small:
        members = nodes.take(np.flatnonzero(labels == cluster)[:_PROBE])
        gaps = NeighborSearch(nodes.take(labels != cluster).blocks).nearest(members.blocks, 1).distances
        if np.median(gaps) < _REMOTE * usual:
            return True
    return False


def _merged_pieces(graph: Matrix, nodes: Points, mass: np.ndarray, n_clusters: int) -> np.ndarray | None:
    """A graph in more pieces than clusters cannot say which belong together, but their positions can."""
    n_pieces, pieces = connected_components(graph > 0)
    if n_pieces <= n_clusters:
        return None
    return grouping.ward_labels(nodes.means(membership(pieces, n_pieces, mass)).matrix(), n_clusters)[pieces]


def combine(
    candidates: list[Candidate],
    graphs: list[Matrix],
    nodes: Points,
    mass: np.ndarray,
    n_clusters: int,
    known: np.ndarray | None = None,
    n_jobs: int | None = None,
) -> Consensus:
    """k-means on the candidates' embeddings side by side, unless one candidate is far better alone."""
    count = min(2 * n_clusters + 2, len(mass))
    jobs = [(graph, each.weighting) for graph, each in zip(graphs, candidates, strict=True)]
    spectra = run_all(lambda job: spectrum_of(job[0], job[1], count), jobs, n_jobs)
    embedding = np.hstack([_embedding(spectrum) for spectrum in spectra]) / np.sqrt(len(spectra))
    alone = [grouping.spectral_labels(spectrum.vectors[:, :n_clusters], mass) for spectrum in spectra]
    first, *others = (graph / (graph.sum() or 1) for graph in graphs)
    graph = sum(others, first)

    problem = KMeans(embedding, n_clusters, mass, factored=True)
    starts = [problem.centers(labels)[0] for labels in alone]
    starts.append(grouping.ward_centres(embedding, n_clusters, mass))
    together = lowest_variance([problem.from_centers(start) for start in starts]).labels
    merged = _merged_pieces(graph, nodes, mass, n_clusters)
    if merged is not None and not _has_crumb(merged, nodes, mass, n_clusters):
        together = merged
    if known is not None:
        together = _steered(embedding, graph, together, mass, known, n_clusters)

    partitions = [together, *alone]
    each = [[conductances(one, labels, n_clusters).mean() for one in graphs] for labels in partitions]
    cuts = np.exp(np.log(np.array(each) + 0.1 / len(mass)).mean(axis=1))  # the floor is about one link
    rivals = (i for i in np.argsort(cuts, kind="stable") if known is None and cuts[i] < _DECISIVE * cuts[0])
    chosen = next((int(i) for i in rivals if not _has_crumb(partitions[i], nodes, mass, n_clusters)), 0)
    memberships = normalize(graph @ np.eye(n_clusters)[partitions[chosen]], "l1")
    return Consensus(
        partitions, cuts, chosen, embedding, memberships, all(each.converged for each in spectra)
    )
