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
def _move_nodes(
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    price: float,
    numbers: np.ndarray,
    places: np.ndarray,
) -> int:
    """Do what `_move` says. `numbers` (3 × n) and `places` (4 × n) are zeros to work in."""
    n, degrees, volumes, pull = len(labels), numbers[0], numbers[1], numbers[2]
    queue, queued, met, renamed = places[0], places[1], places[2], places[3]
    for node in range(n):
        degree = 0.0
        for link in range(starts[node], starts[node + 1]):
            degree += weights[link]
        degrees[node], queue[node], queued[node] = degree, node, 1
        volumes[labels[node]] += degree
    head, waiting = 0, n
    while waiting:
        node, head, waiting, n_met = queue[head], (head + 1) % n, waiting - 1, 0
        queued[node] = 0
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
        for place in range(n_met):
            other = met[place]
            offer = pull[other] - price * degrees[node] * volumes[other]
            if offer > gain:
                best, gain = other, offer
            pull[other] = 0
        volumes[best] += degrees[node]
        if best != own:
            labels[node] = best
            for link in range(starts[node], starts[node + 1]):
                neighbor = ends[link]
                if labels[neighbor] != best and not queued[neighbor]:
                    queue[(head + waiting) % n], queued[neighbor] = neighbor, 1
                    waiting += 1
    count = 0
    for node in range(n):
        if not renamed[labels[node]]:
            count += 1
            renamed[labels[node]] = count
        labels[node] = renamed[labels[node]] - 1
    return count


def _move(starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, labels: np.ndarray, price: float) -> int:
    """Move nodes to the community that raises modularity most, until none does. Return how many are left."""
    n = len(labels)
    return _move_nodes(starts, ends, weights, labels, price, np.zeros((3, n)), np.zeros((4, n), np.int64))


@native
def _add_links(
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    new_starts: np.ndarray,
    new_ends: np.ndarray,
    new_weights: np.ndarray,
    places: np.ndarray,
) -> int:
    """Fill the arrays of `_contract`, and return the number of links. `places` (3 × n) is −1 throughout."""
    first, following, slots, size = places[0], places[1], places[2], 0
    for node in range(len(labels)):
        following[node], first[labels[node]] = first[labels[node]], node
    for community in range(len(new_starts) - 1):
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
    return size


def _contract(
    starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, labels: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the graph among the communities, as CSR arrays."""
    room = min(len(ends), count * count)
    new = np.zeros(count + 1, np.int64), np.empty(room, np.int32), np.zeros(room)
    size = _add_links(starts, ends, weights, labels, *new, np.full((3, len(labels)), -1))
    return new[0], new[1][:size], new[2][:size]


def _improve(graph: tuple[np.ndarray, np.ndarray, np.ndarray], labels: np.ndarray, price: float) -> int:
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


def _merge_order(links: np.ndarray, distances: np.ndarray, sizes: np.ndarray, rounds: int) -> np.ndarray:
    """Return, for each round, the community that is removed and the one that absorbs it (rounds × 2)."""
    order = np.empty((rounds, 2), np.int64)
    _merge(links, distances, sizes, links.sum(axis=1) + 1e-300, order)
    return order


@native
def _merge(
    links: np.ndarray, distances: np.ndarray, sizes: np.ndarray, volumes: np.ndarray, order: np.ndarray
) -> None:
    """Fill `order`. A community that has gone gets the volume 0."""
    n = len(links)
    for merge in range(len(order)):
        best, a, b = -np.inf, 0, 0
        for i in range(n):
            for j in range(i if volumes[i] else 0):
                if volumes[j]:
                    tie = links[i, j] / volumes[i] / volumes[j]
                    merit = tie if tie > 0 else -distances[i, j] / (1 / sizes[i] + 1 / sizes[j])
                    if merit > best:
                        best, a, b = merit, i, j
        share = sizes[a] / (sizes[a] + sizes[b])
        between = share * (1 - share) * distances[a, b]
        for j in range(n):
            distances[b, j] = distances[j, b] = (
                share * distances[a, j] + (1 - share) * distances[b, j] - between
            )
            links[b, j] = links[j, b] = links[a, j] + links[b, j]
        volumes[b], sizes[b], volumes[a] = volumes[a] + volumes[b], sizes[a] + sizes[b], 0.0
        order[merge, 0], order[merge, 1] = a, b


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
