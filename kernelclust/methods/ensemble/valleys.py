"""Corrects modularity by the gaps in the data, so that a ring stays whole and a rare group stands alone.

Along a curve or in a plane every cut is cheap, so modularity divides even what has no gap. And it gains so
little from a small cluster that it joins one to a neighbour, whatever lies between them.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from kernelclust._numeric.arrays import membership
from kernelclust.graphs.cuts import flows
from kernelclust.graphs.neighbor_graphs import FLAT, Graphs
from kernelclust.protocols import Matrix

_WINDOW = 0.2  # of the way from one centre to the other, on each side of a place where samples are counted
_STANDARD_ERRORS = 2.0
_SHALLOW = 0.6  # among very many samples any dip is significant; two Gaussians 3.5 deviations apart have 0.54
_GROUP = 5  # fewer samples are outliers
_APART = 2.0  # times the sum of two groups' deviations; in one Gaussian only the outermost slice gets there
_LOW_DIMENSIONAL = 0.85  # the share of the variance that the `FLAT` leading directions must hold
_CHEAP = 0.1  # of the links; cutting a round cloud of many dimensions costs more


def _has_valley(rows: np.ndarray, mass: np.ndarray, second: np.ndarray, border: np.ndarray) -> bool:
    """Are there clearly fewer samples at the border than at either centre, along the line between those?"""
    if second.all() or not second.any():  # a landmark that no sample is nearest to
        return False
    direction = rows[second].mean(axis=0) - rows[~second].mean(axis=0)
    places = rows @ direction
    centres = np.median(places[~second]), np.median(places[second])
    *peaks, pass_ = (
        mass[np.abs(places - place) <= _WINDOW * abs(centres[1] - centres[0])].sum()
        for place in (*centres, border @ direction)
    )
    peak = min(peaks)
    return bool(peak - pass_ >= _STANDARD_ERRORS * np.sqrt(peak + pass_) and pass_ <= _SHALLOW * peak)


def _is_flat(rows: np.ndarray, links: np.ndarray, inside: np.ndarray) -> bool:
    """Are these clusters low-dimensional, cheap to cut from each other and far cheaper from the rest?"""
    volume, within = links[inside].sum(), links[np.ix_(inside, inside)]
    between = within.sum() - np.trace(within)
    if not (between < _CHEAP * volume and volume - within.sum() < _CHEAP * between):
        return False
    variances = linalg.eigvalsh(np.cov(rows.T))
    return bool(variances[-FLAT:].sum() > _LOW_DIMENSIONAL * variances.sum())


def across_no_valley(graphs: Graphs, graph: Matrix, labels: np.ndarray, flat: bool) -> np.ndarray:
    """Merge clusters that no valley parts; unless `flat`, only low-dimensional ones, as real ones overlap."""
    n, (first, second), (rows, mass, homes) = labels.max() + 1, graphs.touching, graphs.samples
    crossing, own = labels[first] < labels[second], labels[homes]
    first, second = first[crossing], second[crossing]
    codes, level = labels[first] * n + labels[second], np.zeros((n, n), dtype=bool)
    for code in np.unique(codes):
        a, b = divmod(code, n)
        both, border = (own == a) | (own == b), np.append(first[codes == code], second[codes == code])
        level[a, b] = not _has_valley(
            rows[both], mass[both], own[both] == b, graphs.rows[border].mean(axis=0)
        )
    count, groups = connected_components(sparse.csr_array(level), directed=False)
    if not flat:
        links = flows(graph, labels)
        joinable = np.array(
            [_is_flat(rows[groups[own] == group], links, groups == group) for group in range(count)]
        )
        groups = np.where(joinable[groups], groups, count + np.arange(n))
    return np.unique(groups, return_inverse=True)[1][labels]


def sheds_rare_group(graphs: Graphs, coarse: np.ndarray, fine: np.ndarray) -> bool:
    """Is the one more cluster of `fine` a group that stands well apart from its host in `coarse`?"""
    shared = membership(fine, fine.max() + 1, graphs.mass) @ np.eye(coarse.max() + 1)[coarse]
    sizes, hosts = shared.sum(axis=1), shared.argmax(axis=1)
    sharing = np.flatnonzero(np.bincount(hosts)[hosts] > 1)
    if len(sharing) != 2 or sizes[sharing].min() < _GROUP:
        return False
    rare, host = (graphs.rows[fine == cluster] for cluster in sharing)
    direction = rare.mean(axis=0) - host.mean(axis=0)
    return bool(direction @ direction > _APART * ((rare @ direction).std() + (host @ direction).std()))
