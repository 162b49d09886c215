"""Leaves out the directions that hold nothing but isotropic noise, which many samples can show beyond doubt.

Such directions say nothing about the clusters, yet they decide which samples are neighbours.
"""

import numpy as np
from scipy import linalg, stats

from kernelclust._numeric.arrays import squared_norms
from kernelclust.features.points import Points

_PER_COLUMN = 25  # samples; with fewer, chance spreads the variances so widely that any spectrum looks flat
_LEAST_COLUMNS, _LEAST_SAMPLES = 10, 2000
_LEAST_KEPT = 6  # in fewer directions the data would pass as low-dimensional, and split only at gaps
_SLACK = 1.05
_STRAYS = 2  # more samples than this that stand out in those directions may be a small cluster


def signal_axes(points: Points) -> np.ndarray | None:
    """Return the principal axes (d × r) above a noise floor, or None unless most directions are noise."""
    n, width = len(points), sum(block.shape[1] for block in points.blocks)
    if width < _LEAST_COLUMNS or n < max(_LEAST_SAMPLES, _PER_COLUMN * width):
        return None
    rows = points.matrix()
    rows -= rows.mean(axis=0)
    variances, axes = linalg.eigh(rows.T @ rows / n)
    # Marchenko and Pastur's bounds on the variances that isotropic noise shows.
    low, high = np.median(variances) * (1 + np.array([-1, 1]) * (width / n) ** 0.5) ** 2
    signal = variances > _SLACK * high
    if not signal.any() or not np.quantile(variances, 0.1) > low / _SLACK:
        return None
    signal[-_LEAST_KEPT:] = True
    noise, kept = variances[~signal], axes[:, signal][:, ::-1]
    lengths = (squared_norms(rows) - squared_norms(rows @ kept)) / noise.mean()
    if np.sum(lengths > _SLACK * stats.chi2.isf(0.1 / n, len(noise))) > _STRAYS:
        return None
    return kept * np.sign(kept[np.abs(kept).argmax(axis=0), np.arange(kept.shape[1])])


def projected(points: Points, axes: np.ndarray | None) -> Points:
    """Project points that have no missing values on the axes, if there are any."""
    return points if axes is None else Points.complete([points.matrix() @ axes])
