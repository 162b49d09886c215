"""The numbers of clusters at which the data have structure, best first."""

import functools
import itertools
from collections.abc import Mapping, Sequence

import attrs
import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from kernelclust.graphs.noise_test import CLEAR, NoiseTest, Probe
from kernelclust.methods.ensemble.consensus import agreements
from kernelclust.methods.ensemble.ensemble import Cluster, Clustering, Ensemble
from kernelclust.methods.ensemble.pool import DISTINCT, Pool, Voters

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
class Alternatives:
    """The numbers of clusters that would add most to the first level, and what their levels are judged by."""

    typical: dict[int, np.ndarray]
    """A resampled partition for each, which stands in for it until the members have voted."""
    least: float
    """The lead over noise that a level needs."""
    probe: Probe
    voters: Voters


@attrs.frozen(eq=False)
class Survey:
    """The levels that are known so far. Each costs a vote, so those after the first wait for `whole`."""

    levels: list[Level]
    curve: dict[int, tuple[float, float, float]] = attrs.field(factory=dict)
    """For each number of clusters that the resamples met: its score or NaN, its cut and that of noise."""
    structure: str = "none"
    """How much structure the data have: "clear", "weak" or "none"."""
    rival: Rival | None = None
    waiting: Alternatives | None = None

    @property
    def partitions(self) -> np.ndarray:
        """The labels of the levels, and stand-ins for those that wait."""
        others = () if self.waiting is None else self.waiting.typical.values()
        return np.array([*(level.clustering.labels for level in self.levels), *others])

    def whole(self, cluster: Cluster) -> "Survey":
        """Return it with the waiting levels that turn out distinct, and beat noise if they must."""
        if (waiting := self.waiting) is None:
            return self
        levels, curve = list(self.levels), dict(self.curve)
        for count in waiting.typical:
            found, noise_cut = cluster(count), curve[count][2]
            curve[count] = (
                waiting.voters.score(found.labels),
                waiting.probe.cut(found.labels, noise_cut),
                noise_cut,
            )
            partitions = np.array([found.labels, *(each.clustering.labels for each in levels)])
            distinct = (agreements(partitions, waiting.voters.mass)[0, 1:] < DISTINCT).all()
            if (level := Level(found, *curve[count])).above_noise > waiting.least and distinct:
                levels.append(level)
        return attrs.evolve(self, levels=levels[:MOST_LEVELS], curve=curve, waiting=None)


def _judged(found: Clustering, test: NoiseTest, score: float = np.nan) -> Level:
    return Level(found, score, *test.cuts(found.labels, found.n_clusters))


def _rival(first: Level, others: Mapping[int, np.ndarray], voters: Voters) -> Rival | None:
    """Return the best near tie among the `others`, which are labels by their number of clusters."""
    scores, mass = {count: voters.score(labels) for count, labels in others.items()}, voters.mass
    for count in sorted(others, key=lambda each: -scores[each]):
        table = sparse.coo_array((mass / mass.sum(), (first.clustering.labels, others[count]))).toarray()
        moved = 1 - table[linear_sum_assignment(table, maximize=True)].sum()
        if scores[count] >= _TIE * first.score > 0 and moved >= _DIFFERENT:
            nested = max(table.max(axis=0).sum(), table.max(axis=1).sum()) >= DISTINCT
            return Rival(count, float(moved), bool(nested))
    return None


def _with_rival(found: Survey, cluster: Cluster) -> Survey:
    """Return the survey with any near tie. Only if a stand-in suggests one must the other levels be found."""
    first, waiting = found.levels[0], found.waiting
    if waiting is None or _rival(first, waiting.typical, waiting.voters) is None:
        return found
    whole = found.whole(cluster)
    others = {each.clustering.n_clusters: each.clustering.labels for each in whole.levels[1:]}
    return attrs.evolve(whole, rival=_rival(first, others, waiting.voters))


def _best(found: list[Clustering], voters: Voters) -> Clustering:
    """Return the partition that scores best, unless it only adds unsound clusters to a coarser one.

    The index hardly notices a few samples, so chance would decide between such twins.
    """
    counts, sound = np.array([(each.n_clusters, each.sound(voters.mass).sum()) for each in found]).T
    twins = agreements(np.array([each.labels for each in found]), voters.mass) >= DISTINCT
    padded = (twins & (counts < counts[:, None]) & (sound >= sound[:, None])).any(axis=1)
    return max(itertools.compress(found, ~padded), key=lambda each: voters.score(each.labels))


def contenders(pool: Pool, cluster: Cluster) -> list[Clustering]:
    """Return the members' votes at the counts that could come first, the best first.

    A count gets no vote if its best resampled partition scores below an earlier vote, since its own vote
    would seldom score higher.
    """
    found, score = list[Clustering](), pool.voters.score
    for count in pool.proposals:
        if all(score(pool.typical[count]) >= score(each.labels) for each in found):
            found.append(cluster(count))
    found += map(cluster, pool.admit_small_groups(max((each.labels for each in found), key=score), cluster))
    best = _best(found, pool.voters)
    return [best, *(each for each in found if each.n_clusters != best.n_clusters)]


def _levels(ensemble: Ensemble, counts: Sequence[int], cluster: Cluster, test: NoiseTest) -> Survey:
    pool = Pool(ensemble, counts)
    if not pool.typical:
        return Survey([_judged(cluster(counts[0]), test)])
    tried = [_judged(each, test, pool.voters.score(each.labels)) for each in contenders(pool, cluster)]
    first = tried[0]
    curve = {count: (np.nan, *test.cuts(labels, count)) for count, labels in pool.typical.items()}
    # Beside a clear level, an alternative must beat noise.
    least = _ABOVE_NOISE if first.above_noise >= CLEAR else 0
    able = [count for count, (_, cut, noise_cut) in curve.items() if noise_cut > least * cut]
    others = itertools.islice(pool.alternatives(first.clustering.labels, able), MOST_LEVELS - 1)
    waiting = Alternatives({k: pool.typical[k] for k in others}, least, test.probe, pool.voters)
    curve |= {each.clustering.n_clusters: (each.score, each.cut, each.noise_cut) for each in tried}
    return Survey([first], curve, waiting=waiting if waiting.typical else None)


def survey(ensemble: Ensemble, allowed: Sequence[int], cluster: Cluster, test: NoiseTest) -> Survey:
    """Find the levels among the rising `allowed` counts. Without structure, one cluster leads if allowed."""
    counts, cluster = allowed[1:] if allowed[0] == 1 else allowed, functools.cache(cluster)
    if not counts or not test.is_possible:
        return Survey([Level(cluster(allowed[0]), np.nan, np.nan, np.nan)])
    if len(allowed) > 1:
        found = _levels(ensemble, counts, cluster, test)
    else:
        found = Survey([_judged(cluster(counts[0]), test)])
    labels = found.levels[0].clustering.labels
    if (structure := test.verdict(labels)) == "none":  # a random probe may have missed a rare group
        structure = test.including(labels).verdict(labels)
    if structure != "none":
        return _with_rival(attrs.evolve(found, structure=structure), cluster)
    if allowed[0] == 1:
        return attrs.evolve(found, levels=[Level(cluster(1), np.nan, 1.0, 1.0), *found.levels])
    return found
