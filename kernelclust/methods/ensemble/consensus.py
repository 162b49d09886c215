"""One partition from several, and how far partitions agree."""

from collections.abc import Iterable

import numpy as np

from kernelclust._numeric.arrays import reciprocal
from kernelclust._numeric.jit import native
from kernelclust.graphs.kmeans import KMeans


def _atoms(partitions: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group the nodes that no partition divides; return the groups' labels, their masses and the mapping."""
    keys = np.random.default_rng(0).integers(1 << 62, size=len(partitions)) @ partitions
    _, firsts, atom_of = np.unique(keys, return_index=True, return_inverse=True)
    return np.ascontiguousarray(partitions[:, firsts], dtype=np.int32), np.bincount(atom_of, mass), atom_of


@native
def _count_pairs(
    partitions: np.ndarray, mass: np.ndarray, width: int, table: np.ndarray, pairs: np.ndarray
) -> None:
    """Count, for each two partitions, the ordered pairs of samples that both put together."""
    for a in range(len(partitions)):
        first = partitions[a]
        for b in range(a + 1):
            second, total = partitions[b], 0.0
            for node in range(len(mass)):
                cell = first[node] * width + second[node]
                total += mass[node] * (2 * table[cell] + mass[node] - 1)
                table[cell] += mass[node]
            for node in range(len(mass)):
                table[first[node] * width + second[node]] = 0
            pairs[a, b] = pairs[b, a] = total


def agreements(partitions: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Return the adjusted Rand index of each two rows of labels; 0 where both are trivial."""
    atoms, weights, _ = _atoms(partitions, mass)
    width, pairs = int(atoms.max()) + 1, np.empty((len(atoms), len(atoms)))
    _count_pairs(atoms, weights, width, np.zeros(width * width), pairs)
    own, total = pairs.diagonal(), max(mass.sum() * (mass.sum() - 1.0), 1)
    chance = np.outer(own, own) / total
    most = (own + own[:, None]) / 2 - chance
    return np.divide(pairs - chance, most, out=np.zeros_like(pairs), where=most > 1e-9)


def consensus(partitions: np.ndarray, n_clusters: int, mass: np.ndarray) -> np.ndarray:
    """Return the partition that the others agree with most, refined by k-means on their co-association."""
    atoms, weights, atom_of = _atoms(partitions, mass)
    if len(weights) < n_clusters:  # every member has lost a cluster, so any split of the largest must do
        atoms, weights, atom_of = partitions, mass, np.arange(len(mass))
    start = atoms[np.argmax(agreements(atoms, weights).mean(axis=1))]
    columns = [np.eye(n_clusters)[labels] / np.sqrt(len(atoms)) for labels in atoms]
    return KMeans(np.hstack(columns), n_clusters, weights, factored=True).refine(start).labels[atom_of]


def best_overlaps(
    labels: np.ndarray, others: Iterable[np.ndarray], mass: np.ndarray, count: int
) -> np.ndarray:
    """Return each cluster's highest Jaccard index with a cluster of the `others`; NaN for an empty one."""
    sizes, best = np.bincount(labels, mass, count), np.zeros(count)
    for other in others:
        width = int(other.max()) + 1
        shared = np.bincount(labels * width + other, mass, count * width).reshape(count, width)
        best = np.maximum(
            best, (shared * reciprocal(shared.sum(axis=0) + sizes[:, None] - shared)).max(axis=1)
        )
    return np.where(sizes > 0, best, np.nan)
