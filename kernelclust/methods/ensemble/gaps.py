"""Corrects modularity by the gaps in the data, so that a ring stays whole and a small group stands alone.

Along a curve or in a plane every cut is cheap, so modularity divides even what has no gap. And it gains so
little from a small cluster that it joins one to a neighbour, whatever lies between them.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from kernelclust._numeric.arrays import members_of, membership, reciprocal, squared_norms
from kernelclust.graphs.communities import sweep
from kernelclust.graphs.cuts import flows
from kernelclust.graphs.neighbor_graphs import FLAT, Graphs

_WINDOW = 0.2  # of the way from one centre to the other, on each side of a place where samples are counted
_SHALLOW = 0.6  # among very many samples any dip is significant; two Gaussians 3.5 deviations apart have 0.54
FEWEST = 5  # samples in a group; fewer are outliers
_APART = 2.0  # standard errors, or sums of two groups' deviations; slices of one Gaussian do not get there
_SMALL = 0.05  # of the samples; modularity sees a larger group by itself
_CHEAP = 0.1  # of the links; cutting a round cloud of many dimensions costs more
_THIN = 0.85  # of the variance, in a few directions

Recurs = Callable[[np.ndarray, float], bool]
"""Does any of the clusters 1, 2, … come back in the resamples, with at least this Jaccard index?"""


def separation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the distance between two groups' centres, over the sum of their deviations along that line.

    Each row is left out of its own centre, or any two groups in many dimensions would look apart.
    """
    centres, places = (first.mean(axis=0), second.mean(axis=0)), []
    for rows, own, other in (first, *centres), (second, *centres[::-1]):
        rest = own + (own - rows) / max(len(rows) - 1, 1)
        line = rest - other
        places.append(
            np.sum((rows - (rest + other) / 2) * line, axis=1) * reciprocal(np.sqrt(squared_norms(line)))
        )
    return float(
        sum(each.mean() for each in places)
        / (sum(each.std() for each in places) or np.finfo(float).tiny ** 0.5)
    )


def small_groups(graphs: Graphs, graph: sparse.csr_array) -> np.ndarray:
    """Return 1, 2, … for the nodes of each small community that stands apart from the nearest, and else 0.

    The more of its links leave it, the farther apart it must be.
    """
    (rows, mass, homes), groups = graphs.samples, np.zeros(len(graphs.rows), dtype=int)
    for labels in sweep(graph, [32.0, 8.0, 2.0]):
        count, own, links = labels.max() + 1, labels[homes], flows(graph, labels)
        sizes, closed = (
            np.bincount(own, minlength=count),
            (links.diagonal() * reciprocal(links.sum(axis=1))) ** 2,
        )
        centres = membership(own, count, np.ones(len(own))) @ rows * reciprocal(sizes)[:, None]
        able, members = np.flatnonzero(sizes >= FEWEST), [rows[each] for each in members_of(own)]
        small = (np.bincount(own, mass, count) < _SMALL * mass.sum()) & (closed > 0.5)
        for group in able[small[able]]:
            others = able[able != group]
            rivals = others[np.argsort(squared_norms(centres[others] - centres[group]))[:FLAT]]
            apart = (closed[group] * separation(members[group], members[rival]) > _APART for rival in rivals)
            if rivals.size and not groups[labels == group].any() and all(apart):
                groups[labels == group] = groups.max() + 1
    return groups


def beside(groups: np.ndarray, labels: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Return the partition with each of the groups 1, 2, … as a cluster of its own.

    A group that is nearly all of a cluster takes the rest too, which would else be a sliver.
    """
    shared = sparse.coo_array((mass, (labels, groups))).toarray()
    whole = shared.max(axis=1) > (1 - _SMALL) * shared.sum(axis=1)
    groups = np.where((groups == 0) & whole[labels], shared.argmax(axis=1)[labels], groups)
    return np.unique(np.where(groups > 0, groups + labels.max(), labels), return_inverse=True)[1]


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
    return bool(peak - pass_ >= _APART * np.sqrt(peak + pass_) and pass_ <= _SHALLOW * peak)


def flatness(rows: np.ndarray) -> float:
    """Return the share of the variance that a few directions hold."""
    variances = linalg.eigvalsh(np.atleast_2d(np.cov(rows.T)))
    return float(variances[-FLAT:].sum() / variances.sum()) if variances.any() else 1.0


def across_no_valley(
    graphs: Graphs, graph: sparse.csr_array, labels: np.ndarray, flat: bool, recurs: Recurs
) -> np.ndarray:
    """Merge clusters that no valley parts.

    Unless the data are `flat`, real clusters overlap without one. Then only the pieces of a thin shape that
    stands alone are merged, and only if resamples cut it in other places. The thinner it is, the better even
    a chance gap recurs, so a piece must come back more exactly than the shape is flat.
    """
    n, (first, second), (rows, mass, homes) = labels.max() + 1, graphs.touching, graphs.samples
    crossing, own = labels[first] < labels[second], labels[homes]
    first, second, links = first[crossing], second[crossing], flows(graph, labels)
    codes, level = labels[first] * n + labels[second], np.zeros((n, n), dtype=bool)
    cheap = flat | (links.diagonal() > (1 - 2 * _CHEAP) * links.sum(axis=1))
    for a, b in (divmod(code, n) for code in np.unique(codes)):
        if cheap[a] and cheap[b]:
            both, border = (own == a) | (own == b), np.append(first, second)[np.tile(codes == a * n + b, 2)]
            level[a, b] = not _has_valley(
                rows[both], mass[both], own[both] == b, graphs.rows[border].mean(axis=0)
            )
    count, groups = connected_components(sparse.csr_array(level), directed=False)

    def is_thin(inside: np.ndarray) -> bool:
        within = links[np.ix_(inside, inside)]
        alone = links[inside].sum() - within.sum() < _CHEAP * (within.sum() - np.trace(within))
        share = flatness(rows[inside[own]]) if alone else 0.0
        return share >= _THIN and not recurs(inside[labels] * (labels + 1), share)

    joinable = np.array([flat or is_thin(groups == group) for group in range(count)])
    groups = np.where(joinable[groups], groups, count + np.arange(n))
    return np.unique(groups, return_inverse=True)[1][labels]
