"""How much of a graph a partition cuts."""

import numpy as np

from kernelclust.protocols import Matrix


def _flows(graph: Matrix, row_labels: np.ndarray, column_labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """The weight of the links from each cluster to each."""
    return np.eye(n_clusters)[row_labels].T @ (graph @ np.eye(n_clusters)[column_labels])


def conductances(graph: Matrix, labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """For each cluster, the share of its links that leave it; 1 for an empty one."""
    flows = _flows(graph, labels, labels, n_clusters)
    volumes = flows.sum(axis=1)
    return np.clip(1 - flows.diagonal() / np.where(volumes > 0, volumes, 1), 0, 1)


def modularity(graph: Matrix, labels: np.ndarray, column_labels: np.ndarray | None = None) -> float:
    """The share of the weight that stays inside the clusters, beyond chance. The graph may be rectangular."""
    columns = labels if column_labels is None else column_labels
    flows = _flows(graph, labels, columns, max(labels.max(), columns.max()) + 1)
    flows /= np.abs(flows).sum() or 1.0
    return float(np.trace(flows) - flows.sum(axis=0) @ flows.sum(axis=1))
