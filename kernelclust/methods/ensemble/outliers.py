"""Finds the samples that belong to no cluster, so that the nodes can do without them.

A sample's *span* is its squared distance to the tenth nearest of some random samples. That is a width of the
cluster around it, which does not shrink as the samples grow in number. Its *reach* is a multiple of that.
"""

import attrs
import numpy as np

from kernelclust._numeric.neighbors import SMOOTHING, NeighborSearch
from kernelclust.features.points import Points

_PROBE, _NEIGHBORS = 300, 10  # so a span covers a thirtieth of the samples
_GROUP = 5  # samples; so many together are a rare cluster
_DIFFUSE = 0.9  # the quantile of the spans that holds everywhere, so that a tight cluster sets no standard


@attrs.frozen(eq=False)
class Reach:
    """How far, in squared distance, a sample may lie from a point and still belong with it."""

    probe: NeighborSearch
    least: float

    @classmethod
    def among(cls, points: Points) -> "Reach":
        """Measure it among distinct points in random order."""
        some = points.take(slice(_PROBE))
        probe = NeighborSearch(some.blocks)
        return cls(probe, float(np.quantile(cls(probe, 0.0)(some), _DIFFUSE)))

    def __call__(self, points: Points) -> np.ndarray:
        spans = self.probe.nearest(points.blocks, _NEIGHBORS + 1).distances[:, -1]
        return np.maximum(SMOOTHING * spans, self.least)


def find_outliers(points: Points, mass: np.ndarray, reach: Reach) -> np.ndarray:
    """Return a mask of the distinct points that are in no group, and beyond the reach of those around them.

    `mass` says how many samples each point stands for.
    """
    reaches, outliers = reach(points), np.zeros(len(points), dtype=bool)
    suspects = np.flatnonzero(reaches > SMOOTHING * reach.least)  # the others have many samples in reach
    if not suspects.size:
        return outliers
    around = NeighborSearch(points.blocks).nearest(points.take(suspects).blocks, 2 * _NEIGHBORS + 1)
    near = around.distances <= np.median(reaches[around.indices], axis=1, keepdims=True)
    outliers[suspects] = (mass[around.indices] * near).sum(axis=1) < _GROUP
    if outliers.any():  # a new sample is judged by its nearest node alone, and both ways must agree
        nearest = NeighborSearch(points.take(~outliers).blocks).nearest(points.take(outliers).blocks, 1)
        outliers[outliers] = nearest.distances[:, 0] > reaches[~outliers][nearest.indices[:, 0]]
    return outliers
