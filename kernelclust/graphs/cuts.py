"""How much of a graph a partition cuts."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from kernelclust._numeric.jit import native
from kernelclust.protocols import Matrix

FLOOR = 0.005  # of the links; cutting fewer is no merit, or splitting off stray samples would always win
_GAP = 0.03  # a smaller cut follows true gaps


def flows(graph: Matrix, labels: np.ndarray, column_labels: np.ndarray | None = None) -> np.ndarray:
    """Return the K × K weights of the links between clusters. `column_labels` serve a rectangular graph."""
    columns = labels if column_labels is None else column_labels
    n = int(max(labels.max(), columns.max())) + 1
    if not sparse.issparse(graph):
        return np.eye(n)[labels].T @ (graph @ np.eye(n)[columns])
    graph = graph.tocsr()
    places = (np.asarray(each, np.int64) for each in (graph.indptr, graph.indices))
    _add_flows(
        *places, graph.data, labels.astype(np.int64), columns.astype(np.int64), sums := np.zeros((n, n))
    )
    return sums


@native
def _add_flows(
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(rows)):
        for link in range(starts[row], starts[row + 1]):
            sums[rows[row], columns[ends[link]]] += weights[link]


def leakage(graph: Matrix, labels: np.ndarray, floor: float = 0.0) -> float:
    """Return the weight that leaves the clusters, relative to that under random labels: lower is better.

    The share `floor` is added, and at least one node's worth, or cutting off a tiny cluster would look as
    good as any gap.
    """
    shares = flows(graph, labels)
    shares /= shares.sum() or 1.0
    return float(
        (1 - np.trace(shares) + max(floor, 1 / len(labels))) / max(1 - np.sum(shares.sum(axis=0) ** 2), 1e-9)
    )


def following_gaps(graph: Matrix, partitions: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the partitions' leakages, and a mask of those that deserve a vote.

    That is all of them, unless one follows true gaps. Then those that cut over twice as much are left out.
    """
    cuts = np.array([leakage(graph, labels, FLOOR) for labels in partitions])
    return cuts, (cuts < 2 * cuts.min()) | (cuts.min() > _GAP)


def modularity(graph: Matrix, labels: np.ndarray, column_labels: np.ndarray | None = None) -> float:
    """Return the share of the weight inside the clusters, beyond chance. The graph may be rectangular."""
    shares = flows(graph, labels, column_labels)
    shares /= np.abs(shares).sum() or 1.0
    return float(np.trace(shares) - shares.sum(axis=0) @ shares.sum(axis=1))
