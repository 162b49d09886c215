"""The number of clusters, and whether there are any."""

import attrs
import numpy as np
from scipy import linalg

from kernelclust.engine.cuts import conductances
from kernelclust.engine.ensemble.graphs import Candidate, sample_graphs, spectrum_of
from kernelclust.engine.ensemble.grouping import spectral_labels
from kernelclust.engine.ensemble.points import Points

_NULL_DRAWS = 4, 12  # the more the smaller they are, being then both cheap and erratic
_NULL_SAMPLES = 2400
_NULL_DIMENSIONS = 300
_LEAST_CLUSTER = 5
_MARGIN = 1.5  # a uniform cloud is cut almost this much more easily than a Gaussian one, and has no clusters
_STANDARD_ERRORS = 3.5
_NEGLIGIBLE = 0.05  # a separation


@attrs.frozen(eq=False)
class CountCurve:
    """For each number of clusters K tried, how good the best partition is."""

    n_clusters: np.ndarray
    separation: np.ndarray
    """λ_{K+1} / cut (Peng, Sun and Zanetti, 2015): how much harder one more split is than these."""
    cut: np.ndarray
    noise_cut: np.ndarray
    """The cut of Gaussian noise with the same covariance."""
    significant: np.ndarray
    score: np.ndarray
    """√K times the fall of the logarithm of the separation at K + 1."""

    def best(self, least: int = 1) -> int:
        """`least` when no partition from there up is better than one of noise."""
        able = self.significant & (self.n_clusters >= least)
        return int(self.n_clusters[able][self.score[able].argmax()]) if able.any() else least


def _scan(points: Points, mass: np.ndarray, judge: Candidate, counts: np.ndarray) -> np.ndarray:
    """The separation and the cut for each count."""
    (graph,) = sample_graphs([judge.kernel], points, mass)
    spectrum = spectrum_of(graph, judge.weighting, counts[-1] + 1)
    rows = []
    for count in counts:
        shares = conductances(graph, spectral_labels(spectrum.vectors[:, :count], mass), count)
        one_link = (
            count / len(points) / judge.kernel.n_neighbors
        )  # a smaller cut than this cannot be told from none
        typical = (shares.mean() + shares.max()) / 2
        rows.append((max(1 - spectrum.values[count], 0) / (typical + one_link), shares.mean() + one_link))
    return np.array(rows).T


def _principal_spreads(points: Points) -> np.ndarray:
    matrix = points.matrix()
    if isinstance(matrix, np.ndarray) and matrix.shape[1] < len(points):
        return linalg.svdvals(matrix - matrix.mean(axis=0))[:_NULL_DIMENSIONS]
    gram = points.gram()
    means = gram.mean(axis=0)
    values = linalg.eigvalsh(gram - means - means[:, None] + means.mean())
    return np.sqrt(values[::-1][:_NULL_DIMENSIONS].clip(min=0))


def count_curve(points: Points, mass: np.ndarray, judge: Candidate, most: int, seed: int) -> CountCurve:
    """Try 2 to `most` clusters of these distinct points, on the graph that `judge` makes."""
    top = min(most, max(len(points) // _LEAST_CLUSTER, 2), len(points) - 3)
    counts = np.arange(2, top + 2)  # one more, for the fall
    if top < 2:
        none = np.empty(0)
        return CountCurve(counts[:0], none, none, none, none > 0, none)
    separation, cut = _scan(points, mass, judge, counts)
    spreads, rng = _principal_spreads(points), np.random.default_rng(seed)
    draws = range(np.clip(_NULL_SAMPLES // len(points), *_NULL_DRAWS))
    clouds = (Points.complete([rng.standard_normal((len(points), len(spreads))) * spreads]) for _ in draws)
    noise = np.log([_scan(cloud, np.ones(len(points)), judge, counts)[1] for cloud in clouds])
    # A few draws tell one count's scatter poorly, so all counts', falling as 1 / √K, set a floor.
    scatter = noise.std(axis=0, ddof=1)
    scatter = np.maximum(scatter, np.sqrt(np.mean(scatter**2 * counts) / counts))
    usual = noise.mean(axis=0)
    significant = usual - np.log(cut) > np.maximum(np.log(_MARGIN), _STANDARD_ERRORS * scatter)
    score = -np.diff(np.log(separation + _NEGLIGIBLE)) * np.sqrt(counts[:-1])
    return CountCurve(counts[:-1], separation[:-1], cut[:-1], np.exp(usual[:-1]), significant[:-1], score)
