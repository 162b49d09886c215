"""The communities of resampled graphs, from fine to coarse: the pool that levels and stability come from."""

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.jit import native
from kernelclust.graphs.communities import joined, sweep
from kernelclust.graphs.neighbor_graphs import Graphs, Resample

RESOLUTIONS = 2.0 ** np.arange(2, -5.1, -0.5)  # from tiny communities to about the connected components


@native
def _voted(starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, partitions: np.ndarray) -> np.ndarray:
    """Return, for each partition and each row of a CSR matrix, the label with most of the row's weight."""
    winners = np.zeros((len(partitions), len(starts) - 1), np.int32)
    tally = np.zeros(partitions.max() + 1)
    for row in range(len(starts) - 1):
        for which, labels in enumerate(partitions):
            most = 0.0
            for link in range(starts[row], starts[row + 1]):
                label = labels[ends[link]]
                tally[label] += weights[link]
                if tally[label] > most or (tally[label] == most and label < winners[which, row]):
                    most, winners[which, row] = tally[label], label
            for link in range(starts[row], starts[row + 1]):
                tally[labels[ends[link]]] = 0
    return winners


def voted(links: sparse.csr_array, partitions: np.ndarray) -> np.ndarray:
    arrays = links.indptr.astype(np.int64), links.indices.astype(np.int64), links.data.astype(float)
    return _voted(*arrays, np.ascontiguousarray(partitions, dtype=np.int32))


def resampled_communities(job: tuple[Graphs, int, int]) -> tuple[Resample, np.ndarray]:
    """Return a resample and its communities: a `Replicate` without the graphs, which a worker would copy."""
    graphs, n_neighbors, seed = job
    resample = graphs.resample(n_neighbors, np.random.default_rng(seed))
    return resample, sweep(resample.graph, RESOLUTIONS)


@attrs.frozen(eq=False)
class Replicate:
    """One resample, and its communities at each of `RESOLUTIONS`."""

    graphs: Graphs
    resample: Resample
    partitions: np.ndarray

    def extended(self, partitions: np.ndarray) -> np.ndarray:
        """Extend partitions to all the nodes: one that was left out takes the vote of its neighbours."""
        nodes, voters = self.resample.nodes, self.resample.voters
        if voters is None:
            return partitions
        left_out = np.ones(voters.shape[0], dtype=bool)
        left_out[nodes] = False
        labels = np.empty((len(partitions), len(left_out)), dtype=np.int32)
        labels[:, nodes], labels[:, left_out] = partitions, voted(voters[left_out], partitions)
        return labels

    def with_count(self, count: int) -> np.ndarray:
        """Return the coarsest partition that has enough communities, merged down to `count`."""
        graph, nodes = self.resample.graph, self.resample.nodes
        enough = np.flatnonzero(self.partitions.max(axis=1) + 1 >= count)
        labels, resolution = self.partitions[enough[-1] if enough.size else 0], RESOLUTIONS[0]
        while labels.max() + 1 < min(count, len(nodes)) and resolution < 1e9:
            resolution *= 2
            (labels,) = sweep(graph, [resolution])
        return self.extended(
            joined(graph, labels, count, self.graphs.rows[nodes], self.graphs.mass[nodes])[None]
        )[0]
