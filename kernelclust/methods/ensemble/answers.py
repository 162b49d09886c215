"""Spreads the classes of a few nodes to all, and finds the nodes whose classes would teach most.

Both rest on one Gaussian process, whose kernel is learned from the answers.
"""

import itertools
from collections.abc import Sequence

import attrs
import numpy as np
from scipy import linalg, sparse, special
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import membership, reciprocal, row_blocks, squared_distances
from kernelclust.graphs.kmeans import matched, with_known
from kernelclust.methods.ensemble.mixtures import SHAPED, student_labels

_COMPONENTS = 60
_NOISE = 0.3  # of the kernel's diagonal; so a wrong answer is outvoted by a few right ones nearby
_LINEAR = 0.3  # its share in the kernel of a space, beside exp(−distance)
_SECOND_OPINION = 0.2  # what a mixture adds to the score of the class that it gives
_TOGETHER, _PARTITIONS = 1 / 4, 16  # the kernel's share for being in one cluster, in so many partitions
_DOUBT = 0.03  # the prior chance that the classes follow one view or feature, and not all of them
_FAINT = 0.02  # a view or feature with less chance than this is left out
_SPHERICAL = 0.3  # of a typical variance within classes, added to each
_MOST_ANSWERS, _MOST_WEIGHED, _CANDIDATES = 1000, 100, 600


def _of_unit_variance(rows: np.ndarray) -> float:
    """Return the factor that gives the rows a total variance of 1."""
    return float(reciprocal(np.sqrt(rows.var(axis=0).sum())))


@attrs.frozen(eq=False)
class Likeness:
    """What answers travel along. It holds for any answers."""

    rows: np.ndarray
    mass: np.ndarray
    views: list[np.ndarray]
    """Each view's columns."""
    walk: sparse.csr_array
    """One step of a random walk on the neighbour graph."""
    places: np.ndarray
    """The nodes' leading components, with a total variance of 1."""
    axes: np.ndarray
    """The leading principal axes of the rows."""

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        mass: np.ndarray,
        widths: Sequence[int],
        graph: sparse.csr_array,
        scores: np.ndarray,
    ) -> "Likeness":
        walk, places, centred = normalize(graph, "l1"), scores[:, :_COMPONENTS], rows - rows.mean(axis=0)
        views = np.split(np.arange(rows.shape[1]), np.cumsum(widths, dtype=int)[:-1])
        axes = linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :_COMPONENTS]
        return cls(centred, mass, views, walk, places * _of_unit_variance(places), axes)


def _in_space(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return (1 - _LINEAR) * np.exp(-np.sqrt(squared_distances(rows, columns))) + _LINEAR * rows @ columns.T


@attrs.frozen(eq=False)
class _Kernel:
    """A weighted sum of the kernels of several spaces. In the first, sharing a cluster counts too."""

    spaces: list[np.ndarray]
    weights: np.ndarray
    partitions: np.ndarray

    def __call__(self, rows: np.ndarray | slice, columns: np.ndarray) -> np.ndarray:
        first, *others = (_in_space(x[rows], x[columns]) for x in self.spaces)
        together = np.zeros(first.shape, dtype=np.uint8)
        for labels in self.partitions:
            together += labels[rows, None] == labels[columns]
        first += _TOGETHER * (together / len(self.partitions) - first)
        return np.tensordot(self.weights, [first, *others], 1)

    def scores(self, nodes: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the posterior means (N × classes), given the indicators of these nodes' classes."""
        mean = (targets.mean(axis=0) + 1 / targets.shape[1]) / 2  # the questions are no random sample
        dual = linalg.solve(self(nodes, nodes) + _NOISE * np.eye(len(nodes)), targets - mean, assume_a="pos")
        return mean + np.vstack(
            [self(block, nodes) @ dual for block in row_blocks(len(self.spaces[0]), len(nodes))]
        )


def _evidence(kernels: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the log marginal likelihood of the classes under each of the kernels, at its best scale."""
    (n, count), centred = targets.shape, targets - targets.mean(axis=0)
    kernels = kernels + _NOISE * np.eye(n)
    misfits = np.sum(centred * np.linalg.solve(kernels, centred[None]), axis=(1, 2)) + 1e-12
    return -(count - 1) / 2 * (n * np.log(misfits) + np.linalg.slogdet(kernels)[1])


def _relevant(
    likeness: Likeness, plain: _Kernel, nodes: np.ndarray, targets: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the views and single features that may explain the answers, as columns.

    Their posterior chances come second, after that of the `plain` kernel.
    """
    rows, views = likeness.rows, likeness.views if len(likeness.views) > 1 else []
    sets, nodes, targets = (
        [*views, *np.arange(rows.shape[1])[:, None]],
        nodes[:_MOST_WEIGHED],
        targets[:_MOST_WEIGHED],
    )
    variances, answered = rows.var(axis=0), rows[nodes]
    spaces = (answered[:, own] * reciprocal(np.sqrt(variances[own].sum())) for own in sets)
    kernels = [plain(nodes, nodes), *(_in_space(x, x) for x in spaces)]
    priors = np.r_[
        1 - _DOUBT,
        [_DOUBT / 2 / (len(views) or 1)] * len(views),
        _DOUBT / 2 * variances * reciprocal(variances.sum()),
    ]
    chances = special.softmax(np.log(priors + 1e-300) + _evidence(np.array(kernels), targets))
    chances[0] = max(chances[0], _FAINT)
    kept = chances >= _FAINT
    return list(itertools.compress(sets, kept[1:])), chances[kept] / chances[kept].sum()


def _discriminants(likeness: Likeness, labels: np.ndarray) -> np.ndarray:
    """Return Fisher's directions (d × r) between the classes of all the nodes, for a total variance of 1."""
    scores, count = likeness.rows @ likeness.axes, labels.max() + 1
    fitted = (normalize(membership(labels, count, np.ones(len(labels))), "l1") @ scores)[labels]
    within = (scores - fitted).T @ (scores - fitted)
    within += (_SPHERICAL * within.diagonal().mean() + 1e-9 * np.square(scores).sum() + 1e-300) * np.eye(
        len(within)
    )
    directions = linalg.eigh(fitted.T @ fitted, within)[1][:, ::-1][:, : max(count - 1, 1)]
    return likeness.axes @ directions * _of_unit_variance(scores @ directions)


@attrs.frozen(eq=False)
class Spread:
    """What some answers say of all the nodes."""

    scores: np.ndarray
    """N × classes, about from 0 to 1."""
    metric: np.ndarray
    """A map (d × r) of the features, under which near samples are of one class."""
    relevance: np.ndarray
    """Each feature's share of the variance in the learned kernel."""


def _plain_kernel(likeness: Likeness, partitions: np.ndarray) -> _Kernel:
    return _Kernel([likeness.places], np.ones(1), partitions[:_PARTITIONS])


def spread(likeness: Likeness, partitions: np.ndarray, nodes: np.ndarray, classes: np.ndarray) -> Spread:
    """Learn from the `classes`, numbered from 0, of some nodes. `partitions` are unguided ones of all."""
    targets, rows = np.eye(classes.max() + 1)[classes], likeness.rows
    # Each class's first answers lead, for where only so many are used.
    order = np.argsort((targets.cumsum(axis=0) * targets).sum(axis=1), kind="stable")[:_MOST_ANSWERS]
    nodes, targets, kernel = nodes[order], targets[order], _plain_kernel(likeness, partitions)
    sets, chances = _relevant(likeness, kernel, nodes, targets)
    factors, variances = np.full((len(chances), rows.shape[1]), _of_unit_variance(rows)), rows.var(axis=0)
    for own, columns in zip(factors[1:], sets, strict=True):
        own[:], own[columns] = 0, _of_unit_variance(rows[:, columns])
    spaces = [
        likeness.places,
        *(rows[:, own] * each[own] for own, each in zip(sets, factors[1:], strict=True)),
    ]
    kernel = attrs.evolve(kernel, spaces=spaces, weights=chances)
    # A first guess at every node shows the directions that part the classes, as a few answers cannot.
    directions = _discriminants(likeness, kernel.scores(nodes, targets).argmax(axis=1))
    spaces = [np.hstack([each, rows @ directions]) / np.sqrt(2) for each in spaces]
    scores = attrs.evolve(kernel, spaces=spaces).scores(nodes, targets)
    for _ in range(2):
        scores += chances[0] / 2 * (likeness.walk @ scores - scores)
    count, leading = targets.shape[1], likeness.places[:, : min(2 * targets.shape[1], SHAPED)]
    if 1 < count <= 2 * SHAPED and leading.any():  # it sees the shapes and sizes of the classes
        shaped = student_labels(leading, scores.argmax(axis=1), count, likeness.mass)
        scores += chances[0] * _SECOND_OPINION * np.eye(count)[shaped]
    squares = chances @ factors**2
    return Spread(scores, np.hstack([np.diag(np.sqrt(squares)), directions]), squares * variances)


def most_telling(
    likeness: Likeness,
    partitions: np.ndarray,
    labels: np.ndarray,
    doubt: np.ndarray,
    asked: np.ndarray,
    count: int,
    able: np.ndarray,
) -> list[int]:
    """Return up to `count` of the `able` nodes that were not `asked`, by how much variance they remove.

    The variance counts by each node's `doubt`. Each cluster is asked about once before any is twice.
    """
    fresh = np.setdiff1d(np.flatnonzero(able), asked)  # in random order, so the first are a fair sample
    firsts = fresh[np.unique(labels[fresh], return_index=True)[1]]
    some, kernel = (
        np.union1d(fresh[: max(_CANDIDATES, 2 * count)], firsts),
        _plain_kernel(likeness, partitions),
    )
    left, seen = kernel(some, some), asked[:_MOST_ANSWERS]
    if len(seen) and len(some):
        across = kernel(some, seen)
        left -= across @ linalg.solve(
            kernel(seen, seen) + _NOISE * np.eye(len(seen)), across.T, assume_a="pos"
        )
    chosen, is_open, is_new = [], np.ones(len(some), dtype=bool), ~np.isin(labels[some], labels[asked])
    for _ in range(min(count, len(some))):
        gains = (likeness.mass * doubt)[some] @ left**2 / (left.diagonal() + _NOISE) * doubt[some]
        best = int(np.where(is_new if is_new.any() else is_open, gains, -1).argmax())
        chosen.append(int(some[best]))
        is_open[best], is_new = False, is_new & (labels[some] != labels[some[best]])
        left -= np.outer(left[best], left[best] / (left[best, best] + _NOISE))
    return chosen


def around_known(
    likeness: Likeness, partitions: np.ndarray, labels: np.ndarray, known: np.ndarray, n_clusters: int
) -> np.ndarray:
    """Return the partition redone so that cluster j holds the nodes known as j; −1 is unknown.

    A cluster for which none is known stays where it was.
    """
    labels, nodes = matched(labels, known, n_clusters), np.flatnonzero(known >= 0)
    if not len(nodes):
        return labels
    classes, codes = np.unique(known[nodes], return_inverse=True)
    found = classes[spread(likeness, np.vstack([labels, partitions]), nodes, codes).scores.argmax(axis=1)]
    return with_known(np.where(np.isin(labels, classes), found, labels), known)
