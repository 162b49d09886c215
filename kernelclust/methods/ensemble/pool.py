"""The partitions of the replicates at all resolutions, and the vote that scores each number of clusters."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import attrs
import numpy as np

from kernelclust.graphs.resampling import RESOLUTIONS
from kernelclust.methods.ensemble.consensus import agreements, best_overlaps
from kernelclust.methods.ensemble.ensemble import Cluster, Ensemble
from kernelclust.methods.ensemble.gaps import FEWEST, across_no_valley, beside

DISTINCT = 0.9  # two partitions with a higher index are one level
# Modularity's own resolution is 1, and a noisy cloud stays whole below about 1/2. The vote centres there.
_VOTING = (RESOLUTIONS >= 0.1) & (RESOLUTIONS <= 2)
_INSISTENCE = 6  # what comes back with an index of 0.9 has half the vote of what always does
_VOTERS, _PROPOSED = 24, 3
_RARE, _UNEVEN = 0.02, 0.25  # of all samples, and of its cluster; the index hardly notices so small a group


def _across_no_valley(ensemble: Ensemble, labels: np.ndarray) -> np.ndarray:
    """Merge what no valley parts. A second round can remove a valley that chance made."""

    def recurs(pieces: np.ndarray, least: float) -> bool:
        return bool(np.nanmax(ensemble.recurrence(pieces)[1:]) >= max(least, DISTINCT))

    once = across_no_valley(ensemble.graphs, ensemble.judge, labels, ensemble.flat, recurs)
    if not 0 < once.max() < labels.max():
        return once
    twice = across_no_valley(ensemble.graphs, ensemble.judge, once, ensemble.flat, recurs)
    return twice if twice.any() else once


def _count(labels: np.ndarray, mass: np.ndarray) -> int:
    """Return the number of clusters, less any slivers."""
    sizes = np.bincount(labels, mass)
    return int(np.sum(sizes >= min(FEWEST, np.median(sizes))))


@attrs.frozen(eq=False)
class Voters:
    """Partitions of nodes that have these masses, and each one's share of the vote."""

    labels: np.ndarray
    shares: np.ndarray
    mass: np.ndarray

    def score(self, labels: np.ndarray) -> float:
        """Return a partition's mean adjusted Rand index with them."""
        return float(agreements(np.vstack([labels, self.labels]), self.mass)[0, 1:] @ self.shares)


class Pool:
    """Scores each allowed number of clusters by a vote of the partitions that persist under resampling."""

    def __init__(self, ensemble: Ensemble, allowed: Sequence[int]) -> None:
        replicates, mass = ensemble.replicates, ensemble.mass
        swept = ensemble.swept.reshape(-1, len(mass))
        # A range that the communities skip over is filled in by joining them.
        met, bounded = set((swept.max(axis=1) + 1).tolist()), allowed[-1] < len(ensemble.rows)
        lacking = [replicates[0].with_count(k) for k in allowed[:_VOTERS] if bounded and k not in met]
        found = np.vstack([swept, *lacking])
        keys = found @ np.random.default_rng(0).integers(1 << 40, size=found.shape[1])
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        partitions, drawn = found[firsts], which[: len(swept)].reshape(len(replicates), -1)
        among, counts = agreements(partitions, mass), partitions.max(axis=1) + 1
        voting = drawn[ensemble.made_in("shared")]

        def times_drawn(resolutions: np.ndarray) -> np.ndarray:
            return (counts > 1) * np.bincount(voting[:, resolutions].ravel(), minlength=len(firsts))

        # How well each partition comes back, at any resolution, in the replicates other than its own.
        best = np.column_stack([among[:, rows].max(axis=1) for rows in drawn])
        persistence = ((best.sum(axis=1) - best.max(axis=1)) / (len(drawn) - 1)).clip(min=0)
        # A coarse partition is stable at little risk, so the vote also grows with the number of clusters.
        merit = persistence**_INSISTENCE * np.sqrt(counts)
        # Where the range shuts out much of the usual vote, the levels inside it count at any resolution.
        votes, anywhere = merit * times_drawn(_VOTING), merit * times_drawn(RESOLUTIONS > 0)
        inside = np.array([int(count) in allowed for count in counts])
        if votes @ inside <= votes.sum() / 2:
            votes = anywhere * inside if anywhere @ inside else anywhere

        # The voters stand at evenly spaced quantiles of the vote, from coarse to fine.
        order = np.lexsort((among @ votes, counts))
        places = np.searchsorted(np.cumsum(votes[order]), (np.arange(_VOTERS) + 0.5) / _VOTERS * votes.sum())
        rows, shares = np.unique(order[places], return_counts=True)
        voters = np.array([_across_no_valley(ensemble, labels) for labels in partitions[rows]])
        # One that shows no gap abstains. If all do, the cheapest cut is the guess.
        if not (parted := voters.any(axis=1)).any():
            cheapest = min(partitions[counts > 1], key=ensemble.leakage, default=voters[0])
            voters, shares, parted = cheapest[None], np.ones(1, dtype=int), np.ones(1, dtype=bool)
        voters, weights = voters[parted], shares[parted] / shares[parted].sum()

        central = {int(counts[row]): row for row in np.argsort(among @ votes, kind="stable")}
        offered = np.vstack([voters, partitions[[*central.values()]]])
        scores = agreements(offered, mass)[:, : len(voters)] @ weights
        sized = {_count(offered[row], mass): row for row in np.argsort(scores, kind="stable")}
        self.typical = {k: offered[row] for k, row in sized.items() if k in allowed}
        """The best partition of each count that is allowed."""
        self._central = {count: among[row] for count, row in central.items()}
        self._breadth, self._mass = times_drawn(RESOLUTIONS <= 2), mass
        self._ensemble, self._allowed, self.voters = ensemble, allowed, Voters(voters, weights, mass)
        self.proposals = sorted(self.typical, key=lambda k: -scores[sized[k]])[:_PROPOSED]
        """The counts that are most likely to score best, the likeliest first."""

    def _rare_groups(self, count: int, cluster: Cluster) -> np.ndarray:
        """Return 1, 2, … for the groups that peel off, one by one, as the clusters go beyond `count`."""
        nodes, mass = self._ensemble, self._mass
        coarse, groups = cluster(count).labels, np.zeros(len(mass), dtype=int)
        for finer in takewhile(self._allowed.__contains__, range(count + 1, 2 * count + 1)):
            labels = (found := cluster(finer)).labels
            new = labels == best_overlaps(labels, [coarse], mass, finer).argmin()
            parent = coarse == np.bincount(coarse[new], mass[new], 1).argmax()
            if not 2 * FEWEST <= mass[new].sum() < min(_RARE * mass.sum(), _UNEVEN * mass[parent].sum()):
                break
            if not found.sound(mass)[labels[new][0]] or _across_no_valley(nodes, labels).max() < labels.max():
                break
            coarse, groups = labels, np.where(new, groups.max() + 1, groups)
        return groups

    def admit_small_groups(self, labels: np.ndarray, cluster: Cluster) -> list[int]:
        """Give the voters the groups that are too small for modularity.

        Return the number of clusters that `labels` has with those groups, in a list, if it is allowed.
        Groups that stand apart are the classes if they hold most samples, and else knots within classes.
        """
        groups = self._ensemble.small_groups
        if self._mass[groups > 0].sum() <= self._mass.sum() / 2:
            groups = self._rare_groups(labels.max() + 1, cluster)
        given = np.array([beside(groups, each, self._mass) for each in self.voters.labels])
        self.voters = attrs.evolve(self.voters, labels=given)
        count = _count(beside(groups, labels, self._mass), self._mass)
        return [count] if count in self._allowed else []

    def _reach(self, count: int) -> np.ndarray:
        """Return how well about this many clusters stand for each partition in the pool."""
        return self._central[min(self._central, key=lambda own: abs(own - count))]

    def alternatives(self, first: np.ndarray, counts: list[int]) -> Iterator[int]:
        """Yield some of these counts, each time the one that adds most to `first` and those before it."""
        offered = [self.typical[k] for k in counts]
        among = agreements(np.array([first, *offered]), self._mass)
        reach = np.array([self._reach(k) for k in (first.max() + 1, *counts)])
        left, covered = (among[0] < DISTINCT) & (np.array([0, *counts]) != first.max() + 1), reach[0]
        while left[1:].any():
            gains = (reach - covered).clip(min=0) @ self._breadth
            best = 1 + int(np.where(left, gains, -1)[1:].argmax())
            left, covered = left & (among[best] < DISTINCT), np.maximum(covered, reach[best])
            left[best] = False
            yield counts[best - 1]
