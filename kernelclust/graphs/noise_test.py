"""Do the data have clusters at all? A Monte Carlo test against one population that is like them."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import attrs
import numpy as np
from scipy import sparse, stats
from scipy.cluster.hierarchy import single, ward
from scipy.spatial.distance import squareform

from kernelclust._numeric.arrays import distinct_groups, squared_distances
from kernelclust._numeric.copula import Copula, principal, rotated
from kernelclust._numeric.neighbors import NeighborSearch
from kernelclust.graphs.communities import sweep
from kernelclust.graphs.cuts import leakage
from kernelclust.graphs.neighbor_graphs import FLAT, Resample, SampleGraphs
from kernelclust.graphs.resampling import RESOLUTIONS, Replicate

PROBE = 600  # samples
CLEAR = 2.0  # times less leakage than one population; a uniform one, which has no clusters, reaches 1.6
SMALLEST = 3  # samples in a cluster; two are a repeated measurement
_NEIGHBORS = 12
_FAINT = 0.02  # an island that stands so little apart is as good as none
_COUNTS = 2, 3, 4, 5, 6, 8, 11, 16
_DRAWS = range(4, 25)  # from the fewest, which serve for a ratio
_LEVEL = 0.005  # for each of three statistics; the draws stop once a p-value is 20 times less or more


class Population(Protocol):
    """Some samples' features, and draws of as many from one population that is like them."""

    rows: np.ndarray

    def draw(self, rng: np.random.Generator) -> np.ndarray: ...


class Unimodal:
    """The `Population` of features whose origin is unknown."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows, self._copula = rows, Copula(rows)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self._copula.table(rotated(self._copula.scores, rng))


def _distances(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(squareform(squared_distances(rows, rows), checks=False))


def ward_tree(rows: np.ndarray) -> np.ndarray:
    return ward(_distances(rows))


def with_spreads(rows: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Return centred rows, stretched along their principal axes to have the principal spreads of `model`."""
    (left, own, right), spreads = principal(rows), principal(model)[1]
    rank = min(len(own), len(spreads))
    right = right[:rank] if rows.shape == model.shape else np.eye(rank, model.shape[1])
    return left[:, :rank] * spreads[:rank] @ right


class _Cloud:
    """Some rows, and how easily they divide."""

    def __init__(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        # The slight blur breaks ties between distances at random, in the data and the draws alike.
        self.rows = (
            rows - rows.mean(axis=0) + rng.normal(0, 0.01 * rows.var(axis=0).mean() ** 0.5, rows.shape)
        )
        graphs = SampleGraphs(self.rows, np.ones(len(rows)), (_NEIGHBORS,))
        self.graph = graphs.with_neighbors(_NEIGHBORS)
        whole = Resample(np.arange(len(rows)), self.graph, None)
        self._communities = Replicate(graphs, whole, sweep(self.graph, RESOLUTIONS[:-4]))
        self.counts = [count for count in _COUNTS if count <= max(2, len(rows) // SMALLEST)]

    def log_cut(self, count: int) -> float:
        return float(np.log(leakage(self.graph, self._communities.with_count(count))))

    @cached_property
    def log_cuts(self) -> np.ndarray:
        return np.array([self.log_cut(count) for count in self.counts])

    @cached_property
    def island(self) -> tuple[float, list[int]]:
        """The group that stands farthest apart for its size, after a measure of that.

        The measure is the logarithm of the gap around the group over the widest gap in it, times its size.
        """
        n, best = len(self.rows), (0.0, [0])
        groups, widths = [[row] for row in range(n)], [0.0] * n
        for first, second, gap, _ in single(_distances(self.rows)).tolist():
            small, large = sorted((int(first), int(second)), key=lambda side: len(groups[side]))
            if len(own := groups[small]) >= SMALLEST and widths[small]:
                best = max(best, ((len(own) - 1) * np.log(gap / widths[small]), own))
            groups.append(groups[large] + own)
            widths.append(gap)
        return best

    @cached_property
    def summary(self) -> np.ndarray:
        """How well it divides by cuts, by Ward's variances and by a gap. Higher is better."""
        within = np.cumsum(ward_tree(self.rows)[:, 2] ** 2)[::-1]
        shares = within[np.array(self.counts) - 1] / (within[0] or 1.0)
        return np.array(
            [-self.log_cuts.mean(), -np.log(shares + 1e-12).mean(), np.log(self.island[0] + _FAINT)]
        )


def _unpaired(rows: np.ndarray) -> np.ndarray:
    """Return a mask without the second of any two rows that are twice as far from all others as apart."""
    if len(rows) < SMALLEST:
        return np.ones(len(rows), dtype=bool)
    near = NeighborSearch(rows).nearest(rows, 2, others_only=True)
    close, partner = CLEAR**2 * near.distances[:, 0] < near.distances[:, 1], near.indices[:, 0]
    return ~(close & close[partner] & (partner < np.arange(len(rows))))


@attrs.frozen(eq=False)
class Probe:
    """The graph of the samples that are tested, and the node of each."""

    graph: sparse.csr_array
    homes: np.ndarray

    def cut(self, labels: np.ndarray, noise_cut: float) -> float:
        """Return the leakage of the nodes' labels, or `noise_cut` if these samples are all in one cluster."""
        own = labels[self.homes]
        return leakage(self.graph, own) if own.min() < own.max() else noise_cut


class NoiseTest:
    """Compares up to `PROBE` samples, which are in random order, with draws from one population."""

    def __init__(self, population: Callable[[np.ndarray], Population], homes: np.ndarray, seed: int) -> None:
        """`homes` gives each sample's node, and `population` takes the positions of some samples."""
        self._given, self._rng = (population, homes, seed), np.random.default_rng(seed)
        self._population = own = population(chosen := np.arange(min(len(homes), PROBE)))
        # Repeated measurements count once, unless chance repeats samples too, or nothing else is left.
        kept = np.sort(np.unique(distinct_groups(own.rows), return_index=True)[1])
        if len(kept) < len(chosen) and (
            len(kept) <= _NEIGHBORS or len(np.unique(distinct_groups(own.draw(self._rng)))) < len(chosen)
        ):
            kept = chosen
        if len(kept := kept[_unpaired(own.rows[kept])]) < len(chosen):
            self._population = population(kept)
        self._homes, self._noise = homes[kept], list[_Cloud]()

    @cached_property
    def _data(self) -> _Cloud:
        return _Cloud(self._population.rows, self._rng)

    @property
    def probe(self) -> Probe:
        return Probe(self._data.graph, self._homes)

    @property
    def is_possible(self) -> bool:
        """Are there samples enough for two clusters, and do they differ?"""
        return len(self._homes) >= 2 * SMALLEST and bool(np.ptp(self._population.rows, axis=0).any())

    def _draws(self, count: int) -> list[_Cloud]:
        while len(self._noise) < count:
            rows = with_spreads(self._population.draw(self._rng), self._population.rows)
            self._noise.append(_Cloud(rows, self._rng))
        return self._noise[:count]

    def cuts(self, labels: np.ndarray, count: int) -> tuple[float, float]:
        """Return the leakage of the nodes' labels on the probe, and of one population cut into `count`."""
        noise = float(np.exp(np.mean([cloud.log_cut(count) for cloud in self._draws(_DRAWS[0])])))
        return self.probe.cut(labels, noise), noise

    def best_ratio(self) -> float:
        """Return how many times less the data leak than the draws, at the count where they lead most."""
        noise = np.mean([cloud.log_cuts for cloud in self._draws(_DRAWS[0])], axis=0)
        return float(np.exp((noise - self._data.log_cuts).max()))

    @cached_property
    def p_values(self) -> np.ndarray:
        """The chance that a draw divides as well as the data by cuts, by variances and by a gap."""
        for count in _DRAWS:
            noise = np.array([cloud.summary for cloud in self._draws(count)])
            errors = noise.std(axis=0, ddof=1) * np.sqrt(1 + 1 / count) + 1e-3
            chances = stats.t.sf((self._data.summary - noise.mean(axis=0)) / errors, count - 1)
            # In many dimensions, samples of unequal noise are easy to group by variance but hard to cut.
            if self._data.rows.shape[1] > FLAT and chances[0] > 0.5:
                chances[1] = 1
            if not _LEVEL / 20 < chances.min() < 20 * _LEVEL:
                break
        return chances

    def verdict(self, labels: np.ndarray) -> str:
        """Return "none" for one population; otherwise the nodes' `labels` are "clear" or "weak"."""
        own, (cut, noise_cut) = labels[self._homes], self.cuts(labels, labels.max() + 1)
        if self.p_values.min() > _LEVEL and noise_cut < CLEAR * cut:
            return "none"
        island = self._data.island[1]
        is_cluster = set(island) == set(np.flatnonzero(own == own[island[0]]))
        return "clear" if noise_cut >= CLEAR * cut or (is_cluster and self.p_values[2] <= _LEVEL) else "weak"

    def including(self, labels: np.ndarray) -> "NoiseTest":
        """Return a test whose probe holds a neighbourhood's worth of the rarest cluster."""
        population, homes, seed = self._given
        own = labels[homes]
        rare = np.flatnonzero(own == np.bincount(own).argmin())[:_NEIGHBORS]
        if rare.max(initial=0) < PROBE:
            return self
        order = np.union1d(rare, np.arange(PROBE - len(rare)))
        return NoiseTest(lambda some: population(order[some]), homes[order], seed)


def has_clusters(rows: np.ndarray, seed: int) -> bool:
    """Can some cut of these rows, which are in random order, be called clear?"""
    test = NoiseTest(lambda some: Unimodal(rows[some]), np.arange(len(rows)), seed)
    return test.is_possible and test.best_ratio() >= CLEAR
