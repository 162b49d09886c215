"""The partitions of all replicates and resolutions, and the voters that are drawn from them."""

from collections.abc import Iterator, Sequence

import numpy as np

from kernelclust.graphs.resampling import RESOLUTIONS
from kernelclust.methods.ensemble.consensus import agreements
from kernelclust.methods.ensemble.ensemble import Ensemble
from kernelclust.methods.ensemble.gaps import FEWEST, across_no_valley

DISTINCT = 0.9  # two partitions with a higher index are one level
# Modularity's own resolution is 1, and a noisy cloud stays whole below about 1/2. The vote centres between.
_VOTING = (RESOLUTIONS >= 0.2) & (RESOLUTIONS <= 2)
_INSISTENCE = 6  # what comes back with an index of 0.9 has half the vote of what always does
_VOTERS = 24


class Pool:
    """Distinct partitions, and some that were drawn by how well they persist, to score any other."""

    def __init__(self, ensemble: Ensemble, allowed: Sequence[int]) -> None:
        self.ensemble, self.allowed, replicates = ensemble, allowed, ensemble.replicates
        swept = np.vstack([each.extended(each.partitions) for each in replicates])
        # A range that the communities skip over is filled in by joining them.
        met, bounded = set((swept.max(axis=1) + 1).tolist()), allowed[-1] < len(ensemble.rows)
        lacking = [replicates[0].with_count(k) for k in allowed[:_VOTERS] if bounded and k not in met]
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
        votes = (
            usual
            if usual @ inside > usual.sum() / 2
            else anywhere * inside
            if anywhere @ inside
            else anywhere
        )
        self._breadth = times_drawn(RESOLUTIONS <= 2)
        self._central = self.agreements @ votes
        self.typical = {
            k: row
            for row in np.argsort(self._central, kind="stable")
            if (k := int(self.counts[row])) in allowed
        }
        """The most central partition of each count that is allowed."""
        # Evenly spaced quantiles of the vote, from coarse to fine.
        order = np.lexsort((self._central, self.counts))
        places = np.searchsorted(np.cumsum(votes[order]), (np.arange(_VOTERS) + 0.5) / _VOTERS * votes.sum())
        rows, votes = np.unique(order[places], return_counts=True)
        voters = np.array([self._by_gaps(labels) for labels in self.partitions[rows]])
        # One that shows no gap abstains. If all do, too few samples show any, and the cheapest cut is the guess.
        if not (parted := voters.any(axis=1)).any():
            cheapest = min(self.partitions[self.counts > 1], key=ensemble.leakage, default=voters[0])
            voters, votes, parted = cheapest[None], np.ones(1), np.ones(1, dtype=bool)
        self._voters, self._votes = voters[parted], votes[parted] / votes[parted].sum()

    def _by_gaps(self, labels: np.ndarray) -> np.ndarray:
        """Set the small groups apart, and merge what no valley parts: twice, as that can remove a chance valley."""
        ensemble, groups = self.ensemble, self.ensemble.small_groups
        labels = np.unique(np.where(groups > 0, groups + labels.max(), labels), return_inverse=True)[1]
        once = across_no_valley(ensemble.graphs, ensemble.judge, labels, ensemble.flat)
        if not 0 < once.max() < labels.max():
            return once
        twice = across_no_valley(ensemble.graphs, ensemble.judge, once, ensemble.flat)
        return twice if twice.any() else once

    def scores(self, partitions: np.ndarray) -> np.ndarray:
        """Return each partition's mean adjusted Rand index with the voters."""
        indices = agreements(np.vstack([partitions, self._voters]), self.ensemble.mass)
        return indices[: len(partitions), len(partitions) :] @ self._votes

    def proposals(self) -> list[int]:
        """Return the count of the best voter, less any slivers, and that of the most central partition."""
        sizes = np.bincount(self._voters[self.scores(self._voters).argmax()], self.ensemble.mass)
        voted = int(np.sum(sizes >= min(FEWEST, np.median(sizes))))
        central = max(self.typical, key=lambda count: self._central[self.typical[count]])
        return [count for count in dict.fromkeys([voted, central]) if count in self.allowed]

    def alternatives(self, first: np.ndarray, counts: list[int]) -> Iterator[int]:
        """Yield some of these counts, each time the one whose partition adds most to `first` and those before."""
        typical = [*self.typical.values()]
        nearest = agreements(np.vstack([first, self.partitions[typical]]), self.ensemble.mass)[0, 1:].argmax()
        covered = self.agreements[typical[nearest]]
        while counts := [k for k in counts if k != first.max() + 1 and covered[self.typical[k]] < DISTINCT]:
            gains = (self.agreements[[self.typical[k] for k in counts]] - covered).clip(min=0) @ self._breadth
            count = counts.pop(int(gains.argmax()))
            covered = np.maximum(covered, self.agreements[self.typical[count]])
            yield count
