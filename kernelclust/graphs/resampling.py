"""The communities of resampled graphs, from fine to coarse: the pool that levels and stability come from."""

from functools import cached_property

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.jit import native
from kernelclust.graphs.communities import joined, sweep
from kernelclust.graphs.neighbor_graphs import Graphs, Resample

RESOLUTIONS = 2.0 ** np.arange(2, -5.1, -0.5)  # from tiny communities to about the connected components


@native
def _vote(
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    partitions: np.ndarray,
    tally: np.ndarray,
    winners: np.ndarray,
) -> None:
    for which in range(len(partitions)):
        labels = partitions[which]
        for row in range(len(starts) - 1):
            most = 0.0
            for link in range(starts[row], starts[row + 1]):
                label = labels[ends[link]]
                tally[label] += weights[link]
                if tally[label] > most or (tally[label] == most and label < winners[which, row]):
                    most, winners[which, row] = tally[label], label
            for link in range(starts[row], starts[row + 1]):
                tally[labels[ends[link]]] = 0


def voted(links: sparse.csr_array, partitions: np.ndarray) -> np.ndarray:
    """Return, for each partition and each row of a CSR matrix, the label with most of the row's weight."""
    arrays = (
        np.asarray(links.indptr, np.int64),
        np.asarray(links.indices, np.int64),
        np.asarray(links.data, float),
    )
    winners, tally = np.zeros((len(partitions), links.shape[0]), np.int32), np.zeros(partitions.max() + 1)
    _vote(*arrays, np.array(partitions, dtype=np.int32, order="C"), tally, winners)
    return winners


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

    @cached_property
    def _left_out(self) -> tuple[np.ndarray, sparse.csr_array]:
        """The nodes that are not in the resample, and their links to those that are."""
        assert self.resample.voters is not None
        others = np.delete(np.arange(self.resample.voters.shape[0]), self.resample.nodes)
        return others, self.resample.voters[others]

    def extended(self, partitions: np.ndarray) -> np.ndarray:
        """Extend partitions to all the nodes: one that was left out takes the vote of its neighbours."""
        if self.resample.voters is None:
            return partitions
        labels, (others, links) = np.empty((len(partitions), len(self.graphs.rows)), np.int32), self._left_out
        labels[:, self.resample.nodes], labels[:, others] = partitions, voted(links, partitions)
        return labels

    def with_count(self, count: int) -> np.ndarray:
        """Return the coarsest partition that has enough communities, merged down to `count`."""
        graph, nodes = self.resample.graph, self.resample.nodes
        enough = np.flatnonzero(self.partitions.max(axis=1) + 1 >= count)
        labels, resolution = self.partitions[enough[-1] if enough.size else 0], RESOLUTIONS[0]
        while labels.max() + 1 < min(count, len(nodes)) and resolution < 1e9:
            resolution *= 2
            (labels,) = sweep(graph, [resolution])
        if labels.max() >= count:
            labels = joined(graph, labels, count, self.graphs.rows[nodes], self.graphs.mass[nodes])
        return self.extended(labels[None])[0]
