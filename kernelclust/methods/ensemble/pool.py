"""The partitions of all replicates and resolutions, and the numbers of clusters that they vote for."""

import statistics
from collections.abc import Iterator, Sequence

import numpy as np

from kernelclust.graphs.cuts import flows
from kernelclust.graphs.resampling import RESOLUTIONS
from kernelclust.methods.ensemble.consensus import agreements
from kernelclust.methods.ensemble.ensemble import Ensemble
from kernelclust.methods.ensemble.valleys import across_no_valley

DISTINCT = 0.9  # two partitions with a higher index are one level
# Modularity's own resolution is 1, and a noisy cloud stays whole below about 1/2. The vote centres between.
_VOTING = (RESOLUTIONS >= 0.25) & (RESOLUTIONS <= 2)
_INSISTENCE = 4  # what comes back with an index of 0.85 has half the vote of what always does
_LEADERS, _NEAR = 15, 0.97  # how many of the best partitions count, and how near the best their score is
_NO_CUT = 1e-3  # of the links
_FILLED = 20  # counts of a range


class Pool:
    """Distinct partitions, each scored by its agreement with those that persist."""

    def __init__(self, ensemble: Ensemble, allowed: Sequence[int]) -> None:
        self.ensemble, self.allowed, replicates = ensemble, allowed, ensemble.replicates
        swept = np.vstack([each.extended(each.partitions) for each in replicates])
        # A range that the communities skip over is filled in by joining them.
        met, bounded = set((swept.max(axis=1) + 1).tolist()), allowed[-1] < len(ensemble.rows)
        lacking = [replicates[0].with_count(k) for k in allowed[:_FILLED] if bounded and k not in met]
        found = np.vstack([swept, *lacking])
        keys = found @ np.random.default_rng(0).integers(1 << 40, size=found.shape[1])
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        self.partitions, drawn = found[firsts], which[: len(swept)].reshape(len(replicates), -1)
        self.agreements = agreements(self.partitions, ensemble.mass)
        self.counts = self.partitions.max(axis=1) + 1

        def times_drawn(resolutions: np.ndarray) -> np.ndarray:
            return (self.counts > 1) * np.bincount(drawn[:, resolutions].ravel(), minlength=len(firsts))

        # How well each partition comes back, at any resolution, in the replicates other than its own.
        best = np.column_stack([self.agreements[:, rows].max(axis=1) for rows in drawn])
        persistence = ((best.sum(axis=1) - best.max(axis=1)) / (len(drawn) - 1)).clip(min=0)
        # A coarse partition is stable at little risk, so the vote also grows with the number of clusters.
        merit = persistence**_INSISTENCE * np.sqrt(self.counts)
        # Where the range shuts out much of the usual vote, the levels inside it count at any resolution.
        usual, anywhere = merit * times_drawn(_VOTING), merit * times_drawn(RESOLUTIONS > 0)
        inside = np.array([int(count) in allowed for count in self.counts])
        if usual @ inside > usual.sum() / 2:
            votes = usual
        else:
            votes = anywhere * inside if anywhere @ inside else anywhere
        self.scores = self.agreements @ votes / (votes.sum() or 1.0)
        self._breadth = times_drawn(RESOLUTIONS <= 2)
        ranked = np.argsort(self.scores, kind="stable")
        self.typical = {k: row for row in ranked if (k := int(self.counts[row])) in allowed}
        """The best partition of each count that is allowed."""

    def _merged(self, labels: np.ndarray) -> np.ndarray:
        """Merge clusters that no valley parts, twice, as merging can remove a chance valley."""
        graphs, graph, flat = self.ensemble.graphs, self.ensemble.judges[0], self.ensemble.flat
        once = across_no_valley(graphs, graph, labels, flat)
        twice = across_no_valley(graphs, graph, once, flat) if 0 < once.max() < labels.max() else once
        return twice if twice.any() else once

    def _count_when_merged(self, leaders: np.ndarray) -> int | None:
        """Return the median count after merging where there is no valley; None unless most leaders change."""
        counts = np.array([self._merged(labels).max() + 1 for labels in self.partitions[leaders]])
        changed = counts < self.counts[leaders]
        if changed.mean() <= 0.5:
            return None
        if results := counts[changed & (counts > 1)].tolist():
            return statistics.median_low(results)
        # Too few samples to show any valley: the cheapest cut is the best guess.
        return min(self.typical, key=lambda k: self.ensemble.leakage(self.partitions[self.typical[k]]))

    def _cuts_nothing(self, row: int) -> bool:
        links = flows(self.ensemble.judges[0], self.partitions[row])
        return bool(np.trace(links) > (1 - _NO_CUT) * links.sum())

    def choice(self) -> tuple[int, bool]:
        """Return the best count, and whether it comes from merging the clusters that the vote preferred."""
        # The best few partitions differ by chance, and their middle count by less than the very best one's.
        leaders = np.argsort(-self.scores, kind="stable")[:_LEADERS]
        near = self.counts[leaders[self.scores[leaders] >= _NEAR * self.scores.max()]].tolist()
        near = [count for count in near if count in self.typical]
        best = statistics.median_low(near or [max(self.typical, key=lambda k: self.scores[self.typical[k]])])
        whole = self._count_when_merged(leaders)
        if whole is not None and whole < best and whole in self.allowed:
            return whole, True
        # Wide neighbourhoods reach out of many small clusters, however far apart those are.
        finer = (row for row in np.argsort(-self.counts, kind="stable") if self.counts[row] > best)
        finest = next((int(self.counts[row]) for row in finer if self._cuts_nothing(row)), best)
        return finest if finest in self.allowed else best, False

    def alternatives(self, first: int, counts: list[int]) -> Iterator[int]:
        """Yield some of these counts, each time the one whose partition adds most to those before it."""
        covered = self.agreements[self.typical.get(first, self.scores.argmax())]
        while counts := [k for k in counts if k != first and covered[self.typical[k]] < DISTINCT]:
            gains = (self.agreements[[self.typical[k] for k in counts]] - covered).clip(min=0) @ self._breadth
            count = counts.pop(int(gains.argmax()))
            covered = np.maximum(covered, self.agreements[self.typical[count]])
            yield count
