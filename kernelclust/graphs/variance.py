"""The intra-cluster variance E(K, labels), the quantity that ties the methods together."""

from collections.abc import Collection, Iterable
from operator import truediv

import numpy as np


def indicators(labels: np.ndarray, n_clusters: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Return a clusters × samples matrix that holds each cluster's members' weights (1 by default)."""
    rows = np.zeros((n_clusters, len(labels)))
    rows[labels, np.arange(len(labels))] = 1.0 if weights is None else weights
    return rows


def variance_from_sums(trace: float, within: Iterable[float], sizes: Collection[float]) -> float:
    """Return E, from tr K and each cluster's size and Σᵢⱼ Kᵢⱼ."""
    return float((trace - sum(map(truediv, within, sizes))) / sum(sizes))
