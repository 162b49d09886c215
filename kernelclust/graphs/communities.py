"""Communities of a graph at many resolutions, by the Louvain method (Blondel et al., 2008).

It is written here, and not taken from a library, because each resolution starts from the one before and
every level is refined on the way back down. A whole sweep then costs little more than one run.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import dense, membership, squared_distances
from kernelclust._numeric.jit import native
from kernelclust.graphs.cuts import flows

_TIE = 1e-12  # of a node's degree; moving for less could cycle


@native
def _move(starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, labels: np.ndarray, price: float) -> int:
    """Move nodes to the community that raises modularity most, until none does. Return how many are left."""
    n = len(labels)
    degrees, volumes, pull = np.zeros(n), np.zeros(n), np.zeros(n)
    for node in range(n):
        degrees[node] = weights[starts[node] : starts[node + 1]].sum()
        volumes[labels[node]] += degrees[node]
    queue, queued, met = np.arange(n), np.ones(n, np.bool_), np.empty(n, np.int64)
    head, waiting = 0, n
    while waiting:
        node, head, waiting, n_met = queue[head], (head + 1) % n, waiting - 1, 0
        queued[node] = False
        for link in range(starts[node], starts[node + 1]):
            if ends[link] != node and weights[link] > 0:
                other = labels[ends[link]]
                if pull[other] == 0:
                    met[n_met] = other
                    n_met += 1
                pull[other] += weights[link]
        own = best = labels[node]
        volumes[own] -= degrees[node]
        gain = pull[own] + degrees[node] * (_TIE - price * volumes[own])
        for other in met[:n_met]:
            offer = pull[other] - price * degrees[node] * volumes[other]
            if offer > gain:
                best, gain = other, offer
            pull[other] = 0
        volumes[best] += degrees[node]
        if best != own:
            labels[node] = best
            for neighbor in ends[starts[node] : starts[node + 1]]:
                if labels[neighbor] != best and not queued[neighbor]:
                    queue[(head + waiting) % n], queued[neighbor] = neighbor, True
                    waiting += 1
    numbers, count = np.full(n, -1), 0
    for node in range(n):
        if numbers[labels[node]] < 0:
            numbers[labels[node]] = count
            count += 1
        labels[node] = numbers[labels[node]]
    return count


@native
def _contract(
    starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, labels: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the graph among the communities, as CSR arrays."""
    room = min(len(ends), count * count)
    new_starts, new_ends, new_weights = (
        np.zeros(count + 1, np.int64),
        np.empty(room, np.int32),
        np.zeros(room),
    )
    first, following = np.full(count, -1), np.empty(len(labels), np.int64)
    for node in range(len(labels)):
        following[node], first[labels[node]] = first[labels[node]], node
    slots, size = np.full(count, -1), 0
    for community in range(count):
        node = first[community]
        while node >= 0:
            for link in range(starts[node], starts[node + 1]):
                other = labels[ends[link]]
                if slots[other] < new_starts[community]:
                    slots[other], new_ends[size] = size, other
                    size += 1
                new_weights[slots[other]] += weights[link]
            node = following[node]
        new_starts[community + 1] = size
    return new_starts, new_ends[:size], new_weights[:size]


def _improve(graph: tuple[np.ndarray, ...], labels: np.ndarray, price: float) -> int:
    count = _move(*graph, labels, price)
    if count < len(labels):
        above = np.arange(count)
        if _improve(_contract(*graph, labels, count), above, price) < count:
            labels[:] = above[labels]
            count = _move(*graph, labels, price)
    return count


def sweep(graph: sparse.csr_array, resolutions: Iterable[float]) -> np.ndarray:
    """Return a row of labels for each resolution. The resolutions must be in falling order."""
    arrays = graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data.astype(float)
    labels, total, found, small = np.arange(graph.shape[0]), graph.data.sum() or 1.0, [], None
    for resolution in resolutions:
        price = resolution / total
        if small is None:
            small = _contract(*arrays, labels, _move(*arrays, labels, price))
        above = np.arange(len(small[0]) - 1)
        if _improve(small, above, price) < len(above):  # otherwise the whole graph need not be read again
            labels = above[labels]
            small = _contract(*arrays, labels, _move(*arrays, labels, price))
        found.append(labels.astype(np.int32))
    return np.array(found)


@native
def _merge_order(links: np.ndarray, distances: np.ndarray, sizes: np.ndarray, rounds: int) -> np.ndarray:
    """Return, for each round, the community that is removed and the one that absorbs it (rounds × 2)."""
    n, volumes = len(links), links.sum(axis=1) + 1e-300
    alive, merges = np.ones(n, np.bool_), np.empty((rounds, 2), np.int64)
    for merge in range(rounds):
        best, a, b = -np.inf, 0, 0
        for i in range(n):
            for j in range(i if alive[i] else 0):
                if alive[j]:
                    tie = links[i, j] / volumes[i] / volumes[j]
                    merit = tie if tie > 0 else -distances[i, j] / (1 / sizes[i] + 1 / sizes[j])
                    if merit > best:
                        best, a, b = merit, i, j
        share = sizes[a] / (sizes[a] + sizes[b])
        apart = share * distances[a] + (1 - share) * distances[b] - share * (1 - share) * distances[a, b]
        together = links[a] + links[b]
        distances[b], distances[:, b], links[b], links[:, b] = apart, apart, together, together
        volumes[b], sizes[b], alive[a] = volumes[a] + volumes[b], sizes[a] + sizes[b], False
        merges[merge, 0], merges[merge, 1] = a, b
    return merges


def merges(
    graph: sparse.csr_array, labels: np.ndarray, count: int, rows: np.ndarray, mass: np.ndarray
) -> np.ndarray:
    """Return the community that goes and the one that absorbs it, for each merge down to `count`.

    The most strongly linked merge first, and then the nearest by Ward's rule.
    """
    n, sizes = int(labels.max()) + 1, np.bincount(labels, mass)
    centres = dense(membership(labels, n, mass) @ rows) / sizes[:, None]
    return _merge_order(flows(graph, labels), squared_distances(centres, centres), sizes, n - count)


def joined(
    graph: sparse.csr_array, labels: np.ndarray, count: int, rows: np.ndarray, mass: np.ndarray
) -> np.ndarray:
    """Return the labels after the `merges` down to `count` communities."""
    if len(groups := np.arange(labels.max() + 1)) <= count:
        return labels
    for gone, kept in merges(graph, labels, count, rows, mass):
        groups[groups == gone] = kept
    return np.unique(groups, return_inverse=True)[1][labels]
