"""The numbers of clusters at which the data have structure, best first."""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from kernelclust.engine.ensemble.consensus import agreements
from kernelclust.engine.ensemble.ensemble import Clustering, Ensemble
from kernelclust.engine.ensemble.resampling import RESOLUTIONS
from kernelclust.engine.ensemble.structure import CLEAR, NoiseTest, has_islands
from kernelclust.engine.ensemble.valleys import across_no_valley, sheds_rare_group

MOST_LEVELS = 5
# Modularity's own resolution is 1, and a noisy cloud stays whole below about 1/2. The vote centres between.
_VOTING = (RESOLUTIONS >= 0.25) & (RESOLUTIONS <= 2)
_INSISTENCE = 4  # a partition that comes back with an index of 0.85 has half the vote of one that always does
_DISTINCT = 0.9  # two partitions with a higher index are one level
_RARE = 0.98  # the index that is left when only a rare group is split off
_TIE = 0.95
_ABOVE_NOISE = 1.2  # about what two draws of noise differ by
_FEW, _REPEATED, _FEWEST = 10, 5, 6
_FILLED = 20  # counts of a range
_LEADERS, _NEAR = 15, 0.97  # how many of the best partitions are heard, and how near the best their score is

Curve = dict[int, tuple[float, ...]]
"""For each number of clusters that was weighed, its score, its cut and that of noise."""
Cluster = Callable[[int], Clustering]
Judge = Callable[[np.ndarray, int], tuple[float, float]]


@attrs.frozen(eq=False)
class Level:
    """A partition, and its evidence."""

    clustering: Clustering
    score: float
    """Its agreement with the pool of resampled partitions."""
    cut: float
    noise_cut: float

    @property
    def above_noise(self) -> float:
        return self.noise_cut / self.cut


@attrs.frozen(eq=False)
class Survey:
    levels: list[Level]
    curve: Curve
    structure: str
    """ "clear", "weak" or "none"."""

    @property
    def rival(self) -> Level | None:
        """A level that is nearly as good as the first."""
        best, *others = self.levels
        rival = max(others, key=lambda level: level.score, default=None)
        return rival if rival and self.structure != "none" and rival.score >= _TIE * best.score > 0 else None


@attrs.frozen(eq=False)
class _Pool:
    """Distinct partitions, with the vote that each has for the best level and for the others."""

    partitions: np.ndarray
    counts: np.ndarray
    agreements: np.ndarray
    votes: np.ndarray
    breadth: np.ndarray

    @classmethod
    def of(cls, ensemble: Ensemble, more: list[np.ndarray]) -> "_Pool":
        found = np.vstack([*(each.extended(each.partitions) for each in ensemble.replicates), *more])
        keys = found @ np.random.default_rng(0).integers(1 << 40, size=found.shape[1])
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        partitions = found[firsts]
        pairs, counts = agreements(partitions, ensemble.mass), partitions.max(axis=1) + 1
        drawn = which[: len(found) - len(more)].reshape(len(ensemble.replicates), -1)
        # How well each partition comes back, at any resolution, in the replicates other than its own.
        best = pairs[:, drawn].max(axis=2)
        persistence = ((best.sum(axis=1) - best.max(axis=1)) / (len(drawn) - 1)).clip(min=0)
        # A coarse partition is stable at little risk, so the vote also grows with the number of clusters.
        merit = (counts > 1) * persistence**_INSISTENCE * np.sqrt(counts)
        votes = merit * np.bincount(drawn[:, _VOTING].ravel(), minlength=len(partitions))
        if not votes.any():
            votes = merit * np.bincount(drawn.ravel(), minlength=len(partitions))
        breadth = (counts > 1) * np.bincount(drawn[:, RESOLUTIONS <= 2].ravel(), minlength=len(partitions))
        return cls(partitions, counts, pairs, votes / (votes.sum() or 1.0), breadth)


def _ranking(pool: _Pool, best: int, others: dict[int, int]) -> Iterator[int]:
    """The counts in `others`, each next one being that whose partition adds most to those before it."""
    covered = pool.agreements[best]
    while others := {count: row for count, row in others.items() if covered[row] < _DISTINCT}:
        count = max(others, key=lambda k: (pool.agreements[others[k]] - covered).clip(min=0) @ pool.breadth)
        covered = np.maximum(covered, pool.agreements[others.pop(count)])
        yield count


def _made_whole(ensemble: Ensemble, partitions: np.ndarray) -> np.ndarray | None:
    """The typical result of joining pieces that no valley parts; None unless most partitions have some."""
    joined = [
        across_no_valley(ensemble.graphs, ensemble.judges[0], labels, ensemble.flat) for labels in partitions
    ]
    changed = [new for new, old in zip(joined, partitions, strict=True) if new.max() < old.max()]
    # A chance thinning leaves one piece too many, and a shallow valley is sometimes missed.
    results = sorted((labels for labels in changed if labels.any()), key=np.max)
    return results[(len(results) - 1) // 2] if results and 2 * len(changed) > len(partitions) else None


def _weighed(ensemble: Ensemble, counts: Sequence[int], judge: Judge) -> tuple[Iterator[int], Curve]:
    """The counts from the best on, and the evidence on the most typical partition of each."""
    met = {int(count) for each in ensemble.replicates for count in each.partitions.max(axis=1) + 1}
    # A range that the communities skip over is filled in by joining them.
    lacking = [k for k in counts[:_FILLED] if k not in met] if counts[-1] < len(ensemble.rows) else []
    pool = _Pool.of(ensemble, [ensemble.replicates[0].with_count(count) for count in lacking])
    scores = pool.agreements @ pool.votes
    typical = {
        int(pool.counts[row]): row
        for row in np.argsort(scores, kind="stable")
        if int(pool.counts[row]) in counts
    }
    if not typical:
        return iter(counts[:1]), {}
    curve: Curve = {
        k: (float(scores[row]), *judge(pool.partitions[row], k)) for k, row in sorted(typical.items())
    }
    # The best few partitions differ by chance, and their middle count by less than the very best one's.
    leaders = np.argsort(-scores, kind="stable")[:_LEADERS]
    near = [k for k in pool.counts[leaders[scores[leaders] >= _NEAR * scores.max()]].tolist() if k in typical]
    best = statistics.median_low(near) if near else max(typical, key=lambda count: curve[count][0])
    curve[best] = (np.nextafter(max(score for score, *_ in curve.values()), 2), *curve[best][1:])
    row = typical.pop(best)
    whole = _made_whole(ensemble, pool.partitions[leaders])
    if whole is not None and (count := int(whole.max()) + 1) < best and count in counts:
        # The votes for its pieces were votes for this partition, and leave the others no rivals of it.
        curve = {k: (score / 2, *cuts) for k, (score, *cuts) in curve.items()}
        curve[count], best = (float(scores[row]), *judge(whole, count)), count
        row = typical.pop(count, row)
    if curve[best][2] >= CLEAR * curve[best][1]:  # beside a clear level, one that noise would match is none
        typical = {k: row for k, row in typical.items() if curve[k][2] > _ABOVE_NOISE * curve[k][1]}
    return itertools.chain([best], _ranking(pool, row, typical)), curve


def _with_rare_groups(ensemble: Ensemble, counts: Sequence[int], count: int, cluster: Cluster) -> int:
    """The count, raised for as long as one more cluster only sets a rare group free."""
    while count + 1 in counts:
        coarse, fine = cluster(count).labels, cluster(count + 1).labels
        alike = agreements(np.array([coarse, fine]), ensemble.mass)[0, 1] > _RARE
        if not (alike and sheds_rare_group(ensemble.graphs, coarse, fine)):
            break
        count += 1
    return count


def survey(ensemble: Ensemble, allowed: Sequence[int], cluster: Cluster) -> Survey:
    """The levels among the `allowed` counts, which rise. Without structure, one cluster leads if it may."""
    n, counts = len(ensemble.rows), allowed[1:] if allowed[0] == 1 else allowed
    # Too few distinct samples for a graph, but each met many times: those are the clusters.
    if n in counts and n <= _FEW and ensemble.mass.min() >= _REPEATED:
        return Survey([Level(cluster(n), 1.0, np.nan, np.nan)], {}, "clear")
    if not counts or n < _FEWEST:
        return Survey([Level(cluster(allowed[0]), np.nan, np.nan, np.nan)], {}, "none")
    rows, _, homes = ensemble.graphs.samples
    test = NoiseTest(rows, ensemble.seed)

    def judge(labels: np.ndarray, count: int) -> tuple[float, float]:
        return test.cuts(labels[homes], count)

    ranking, curve = _weighed(ensemble, counts, judge) if len(allowed) > 1 else (iter(counts), {})
    cluster, levels, first = functools.cache(cluster), list[Level](), next(ranking)
    if curve and (best := _with_rare_groups(ensemble, counts, first, cluster)) > first:
        # It agrees with the pool as well, but for a few samples.
        curve[best], first = (np.nextafter(curve[first][0], 2), *curve[first][1:]), best
    for count in [first, *itertools.islice(ranking, MOST_LEVELS - 1)]:
        found = cluster(count)
        partitions = np.array([found.labels, *(level.clustering.labels for level in levels)])
        if (agreements(partitions, ensemble.mass)[0, 1:] < _DISTINCT).all():
            levels.append(Level(found, curve[count][0] if curve else np.nan, *judge(found.labels, count)))
            curve = curve and curve | {count: (levels[-1].score, levels[-1].cut, levels[-1].noise_cut)}
    if levels[0].above_noise >= CLEAR or has_islands(
        ensemble.scores, ensemble.mass, levels[0].clustering.labels
    ):
        return Survey(levels, curve, "clear")
    if len(allowed) == 1 or test.is_clear() or test.is_real():
        return Survey(levels, curve, "weak")
    single = [Level(cluster(1), np.nan, 1.0, 1.0)] if allowed[0] == 1 else []
    return Survey((single + levels)[:MOST_LEVELS], curve, "none")
