"""Corrects modularity by the gaps in the data, so that a ring stays whole and a rare group stands alone.

Along a curve or in a plane every cut is cheap, so modularity divides even what has no gap. And it gains so
little from a small cluster that it joins one to a neighbour, whatever lies between them.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path

from kernelclust._numeric.arrays import membership
from kernelclust.engine.ensemble.graphs import Graphs

_WINDOW = 0.2  # of the way from one centre to the other, on each side of a place where samples are counted
_STANDARD_ERRORS = 2.0
_SHALLOW, _DEEP = 0.7, 0.2  # among very many samples any dip is significant, and among a dozen none is
_GROUP = 5  # fewer samples are outliers
_APART = (
    2.0  # times the sum of two groups' deviations, which only the outermost slice of one Gaussian reaches
)
_CHAIN = 4  # steps between the farthest pieces; overlapping round clusters all touch, or nearly


def _has_valley(rows: np.ndarray, mass: np.ndarray, second: np.ndarray, border: np.ndarray) -> bool:
    """Are there clearly fewer samples at the border than at either centre, along the line between those?"""
    direction = rows[second].mean(axis=0) - rows[~second].mean(axis=0)
    places = rows @ direction
    centres = np.median(places[~second]), np.median(places[second])
    *peaks, pass_ = (
        mass[np.abs(places - place) <= _WINDOW * abs(centres[1] - centres[0])].sum()
        for place in (*centres, border @ direction)
    )
    peak = min(peaks)
    significant = peak - pass_ >= _STANDARD_ERRORS * np.sqrt(peak + pass_)
    return bool(pass_ <= (_SHALLOW if significant else _DEEP) * peak)


def across_no_valley(graphs: Graphs, labels: np.ndarray, flat: bool) -> np.ndarray:
    """Unless the data are `flat`, only chains are joined: in many dimensions real clusters often overlap."""
    n, (first, second) = labels.max() + 1, graphs.touching()
    crossing = labels[first] < labels[second]
    first, second = first[crossing], second[crossing]
    codes, touch, level = labels[first] * n + labels[second], np.zeros((n, n)), np.zeros((n, n))
    for code in np.unique(codes):
        a, b = divmod(code, n)
        both, border = (labels == a) | (labels == b), np.append(first[codes == code], second[codes == code])
        valley = _has_valley(
            graphs.rows[both], graphs.mass[both], labels[both] == b, graphs.rows[border].mean(axis=0)
        )
        touch[a, b], level[a, b] = 1, not valley
    count, groups = connected_components(sparse.csr_array(level), directed=False)
    if not flat:
        steps = shortest_path(sparse.csr_array(touch), directed=False)
        short = [steps[np.ix_(groups == group, groups == group)].max() < _CHAIN for group in range(count)]
        groups = np.where(np.array(short)[groups], count + np.arange(n), groups)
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
