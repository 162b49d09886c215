"""Do the data have clusters at all, and how far does a partition stand above structureless data?

Two kinds of noise stand in for "nothing": a Gaussian cloud with the data's own covariance, and the data with
each column shuffled by itself, which keeps skew and bounds.
"""

from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.cluster.hierarchy import ward
from scipy.spatial.distance import squareform

from kernelclust._numeric.arrays import squared_distances, squared_norms
from kernelclust._numeric.neighbors import NeighborSearch
from kernelclust.graphs.communities import sweep
from kernelclust.graphs.cuts import leakage
from kernelclust.graphs.neighbor_graphs import FLAT, Resample, SampleGraphs
from kernelclust.graphs.resampling import RESOLUTIONS, Replicate

PROBE = 600  # samples
CLEAR = 2.0  # times less leakage than a Gaussian cloud; a uniform one, which has no clusters, reaches 1.6
_NEIGHBORS = 12
_COUNTS = 2, 3, 4, 5, 6, 8, 11, 16
_FEW_DRAWS, _DRAWS = 3, 12  # for a ratio; for a standard error
_STANDARD_ERRORS = 3.0
_DIMENSIONS = 100
_ISLAND = 4.0  # times a cluster's own radius


def ward_tree(rows: np.ndarray) -> np.ndarray:
    return ward(np.sqrt(squareform(squared_distances(rows, rows), checks=False)))


class _Cloud:
    """Some rows, and the best cuts that communities find in them."""

    def __init__(self, rows: np.ndarray) -> None:
        graphs = SampleGraphs(rows, np.ones(len(rows)), (_NEIGHBORS,))
        self.rows, self.graph = rows, graphs.with_neighbors(_NEIGHBORS)
        whole = Resample(np.arange(len(rows)), self.graph, None)
        self._communities = Replicate(graphs, whole, sweep(self.graph, RESOLUTIONS[:-4]))
        self.counts = [count for count in _COUNTS if count <= max(2, len(rows) // 3)]

    def log_cut(self, count: int) -> float:
        return float(np.log(leakage(self.graph, self._communities.with_count(count))))

    @cached_property
    def log_cuts(self) -> np.ndarray:
        return np.array([self.log_cut(count) for count in self.counts])

    @cached_property
    def summary(self) -> np.ndarray:
        """The mean logarithms of the leakage, and of the share of the variance within Ward's clusters."""
        within = np.cumsum(ward_tree(self.rows)[:, 2] ** 2)[::-1]
        shares = within[np.array(self.counts) - 1] / (within[0] or 1.0)
        return np.array([self.log_cuts.mean(), np.log(shares + 1e-12).mean()])


class NoiseTest:
    """Compares the first `PROBE` of some distinct rows, which are in random order, with noise."""

    def __init__(self, rows: np.ndarray, seed: int, homes: np.ndarray | None = None) -> None:
        """`homes` gives each row's node, if the nodes are not the rows themselves."""
        rows = rows[:PROBE]
        self._homes = np.arange(len(rows)) if homes is None else homes[:PROBE]
        self._data, self._rng = _Cloud(rows - rows.mean(axis=0)), np.random.default_rng(seed)
        self._spreads = linalg.svdvals(self._data.rows)[: min(_DIMENSIONS, len(rows) - 1)]
        self._gaussian = [self._gaussian_cloud() for _ in range(_FEW_DRAWS)]

    def _gaussian_cloud(self) -> _Cloud:
        """Draw a cloud with exactly the data's spreads, so the test is exact for any Gaussian data."""
        draw = self._rng.standard_normal((len(self._data.rows), len(self._spreads)))
        return _Cloud(linalg.qr(draw - draw.mean(axis=0), mode="economic")[0] * self._spreads)

    def cuts(self, labels: np.ndarray, count: int) -> tuple[float, float]:
        """Return the leakage of the nodes' labels on the first rows, and of noise cut into `count` parts."""
        own = labels[self._homes]
        noise = float(np.exp(np.mean([cloud.log_cut(count) for cloud in self._gaussian])))
        return leakage(self._data.graph, own) if own.min() < own.max() else noise, noise

    def is_clear(self) -> bool:
        noise = np.mean([cloud.log_cuts for cloud in self._gaussian], axis=0)
        return bool((noise - self._data.log_cuts).max() > np.log(CLEAR))

    def _beats(self, clouds: list[_Cloud]) -> bool:
        noise = np.array([cloud.summary for cloud in clouds])
        leads = (noise.mean(axis=0) - self._data.summary) / (noise.std(axis=0, ddof=1) + 1e-3)
        # In many dimensions, samples of unequal noise are easy to group by variance but hard to cut.
        able = leads.min() > 0 or self._data.rows.shape[1] <= FLAT
        return bool(able and leads.sum() / np.sqrt(2) > _STANDARD_ERRORS)

    def is_real(self) -> bool:
        """Are the data easier to divide than both kinds of noise, beyond doubt if not by much?"""
        more = [self._gaussian_cloud() for _ in range(_DRAWS - _FEW_DRAWS)]
        return self._beats(self._gaussian + more) and self._beats(
            [_Cloud(self._rng.permuted(self._data.rows, axis=0)) for _ in range(_DRAWS)]
        )


def is_island(rows: np.ndarray, mass: np.ndarray, inside: np.ndarray) -> bool:
    """Are these samples more than a pair, and far from all the others?"""
    own = rows[inside][:PROBE]
    if len(own) < 3 or inside.all():
        return False
    radius = np.average(squared_norms(own - own.mean(axis=0)), weights=mass[inside][:PROBE])
    return bool(NeighborSearch(rows[~inside]).nearest(own, 1).distances.min() > _ISLAND**2 * radius)


def has_islands(scores: np.ndarray, mass: np.ndarray, labels: np.ndarray) -> bool:
    """Is any cluster isolated? Cuts miss this when a cluster is small, or the samples are few.

    `scores` are principal components. Among few samples with many features, only the first show a gap.
    """
    clusters, leading = labels == np.unique(labels)[:, None], scores[:, : max(labels.max(), 1)]
    return any(is_island(scores, mass, inside) for inside in clusters) or all(
        is_island(leading, mass, inside) for inside in clusters
    )


def has_clusters(rows: np.ndarray, seed: int) -> bool:
    return len(rows) > 5 and NoiseTest(rows, seed).is_clear()
