"""The numbers of clusters at which the data have structure, best first."""

import functools
import itertools
from collections.abc import Sequence

import attrs
import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from kernelclust.graphs.noise_test import CLEAR, NoiseTest
from kernelclust.methods.ensemble.consensus import agreements
from kernelclust.methods.ensemble.ensemble import Cluster, Clustering, Ensemble
from kernelclust.methods.ensemble.pool import DISTINCT, Pool

MOST_LEVELS = 5
_TIE, _DIFFERENT = 0.95, 0.25  # of the best score, as much as resampling moves it; and of the samples
_ABOVE_NOISE = 1.2  # about what two draws of noise differ by


@attrs.frozen(eq=False)
class Level:
    """A partition, and its evidence."""

    clustering: Clustering
    score: float
    """Its mean adjusted Rand index with the resampled partitions that vote."""
    cut: float
    noise_cut: float

    @property
    def above_noise(self) -> float:
        return self.noise_cut / self.cut


@attrs.frozen
class Rival:
    """Another level that scores nearly as well as the first, and yet differs much."""

    n_clusters: int
    moved: float
    """The share of the samples that are elsewhere, when the clusters of both are paired at best."""
    nested: bool
    """Does the finer of the two merely divide the clusters of the other?"""


@attrs.frozen(eq=False)
class Survey:
    levels: list[Level]
    curve: dict[int, tuple[float, float, float]] = attrs.field(factory=dict)
    """For each number of clusters that the resamples met: its score or NaN, its cut and that of noise."""
    structure: str = "none"
    """How much structure the data have: "clear", "weak" or "none"."""

    rival: Rival | None = None


def _judged(found: Clustering, test: NoiseTest, score: float = np.nan) -> Level:
    return Level(found, score, *test.cuts(found.labels, found.n_clusters))


def _rival(levels: list[Level], mass: np.ndarray) -> Rival | None:
    for level in sorted(levels[1:], key=lambda each: -each.score):
        pair = levels[0].clustering.labels, level.clustering.labels
        table = sparse.coo_array((mass / mass.sum(), pair)).toarray()
        moved = 1 - table[linear_sum_assignment(table, maximize=True)].sum()
        if level.score >= _TIE * levels[0].score > 0 and moved >= _DIFFERENT:
            nested = max(table.max(axis=0).sum(), table.max(axis=1).sum()) >= DISTINCT
            return Rival(level.clustering.n_clusters, float(moved), bool(nested))
    return None


def _best(tried: dict[int, Level], mass: np.ndarray) -> int:
    """Return the count that scores best, unless it only adds unsound clusters to a smaller one.

    The index hardly notices a few samples, so chance would decide between such twins.
    """
    found = [level.clustering for level in tried.values()]
    counts, sound = np.array([*tried]), np.array([each.sound(mass).sum() for each in found])
    twins = agreements(np.array([each.labels for each in found]), mass) >= DISTINCT
    padded = (twins & (counts < counts[:, None]) & (sound >= sound[:, None])).any(axis=1)
    return max(counts[~padded].tolist(), key=lambda count: tried[count].score)


def _levels(ensemble: Ensemble, counts: Sequence[int], cluster: Cluster, test: NoiseTest) -> Survey:
    """Return the level that scores best, and then the distinct ones that add most to it."""
    pool = Pool(ensemble, counts)
    if not pool.typical:
        return Survey([_judged(cluster(counts[0]), test)])

    def level(count: int) -> Level:
        return _judged(found := cluster(count), test, pool.score(found.labels))

    curve = {count: (np.nan, *test.cuts(labels, count)) for count, labels in pool.typical.items()}
    pool.admit_small_groups(max((cluster(count).labels for count in pool.proposals), key=pool.score), cluster)
    tried = {count: level(count) for count in pool.proposals}
    first = _best(tried, ensemble.mass)
    # Beside a clear level, an alternative must beat noise.
    least = _ABOVE_NOISE if tried[first].above_noise >= CLEAR else 0
    able = [count for count, (_, cut, noise_cut) in curve.items() if noise_cut > least * cut]
    others = list(itertools.islice(pool.alternatives(tried[first].clustering.labels, able), MOST_LEVELS - 1))
    tried |= {count: level(count) for count in others}
    levels = [tried[_best(tried, ensemble.mass)]]
    for each in (tried[count] for count in (first, *others)):
        partitions = np.array([own.clustering.labels for own in (each, *levels)])
        if each.above_noise > least and (agreements(partitions, ensemble.mass)[0, 1:] < DISTINCT).all():
            levels.append(each)
    return Survey(levels, curve | {count: (x.score, x.cut, x.noise_cut) for count, x in tried.items()})


def survey(ensemble: Ensemble, allowed: Sequence[int], cluster: Cluster, test: NoiseTest) -> Survey:
    """Find the levels among the rising `allowed` counts. Without structure, one cluster leads if allowed."""
    counts, cluster = allowed[1:] if allowed[0] == 1 else allowed, functools.cache(cluster)
    if not counts or not test.is_possible:
        return Survey([Level(cluster(allowed[0]), np.nan, np.nan, np.nan)])
    if len(allowed) > 1:
        found = _levels(ensemble, counts, cluster, test)
    else:
        found = Survey([_judged(cluster(counts[0]), test)])
    levels, labels = found.levels, found.levels[0].clustering.labels
    if (structure := test.verdict(labels)) == "none":  # a random probe may have missed a rare group
        structure = test.including(labels).verdict(labels)
    rival = None if structure == "none" else _rival(levels[:MOST_LEVELS], ensemble.mass)
    if structure == "none" and allowed[0] == 1:
        levels = [Level(cluster(1), np.nan, 1.0, 1.0), *levels]
    return Survey(levels[:MOST_LEVELS], found.curve, structure, rival)
