"""The global alignment kernel: a soft, positive definite relative of dynamic time warping."""

import math

import attrs
import numba
import numpy as np
from attrs.validators import gt, optional
from scipy.spatial.distance import pdist

from kernelclust.protocols import Samples, State
from kernelclust_timeseries.series import SeriesKernel, read_series

_PROBE_STEPS = 1000  # enough to estimate the median distance


@numba.njit(nogil=True)
def _log_alignments(a: np.ndarray, b: np.ndarray) -> float:
    """The logarithm of the sum over alignments, which itself overflows beyond 400 steps."""
    sums = np.full(len(b) + 1, -np.inf)
    for i in range(len(a)):
        corner = 0.0 if i == 0 else -np.inf
        for j in range(len(b)):
            cost = 0.0
            for channel in range(a.shape[1]):
                cost += 0.5 * (a[i, channel] - b[j, channel]) ** 2
            left, above = sums[j], sums[j + 1]
            top = max(left, above, corner)
            ways = math.exp(left - top) + math.exp(above - top) + math.exp(corner - top)
            sums[j + 1], corner = top - cost + math.log(ways / (2 - math.exp(-cost))), above
    return sums[-1]


@attrs.define
class GlobalAlignment(SeriesKernel):
    """Sums, over every way of aligning two series in time, how well their steps match.

    Two steps match by g / (2 − g), with g = exp(−‖a − b‖² / 2σ²). Without `sigma`, it is the median
    distance between steps times √(median length) / 8. A wide σ blurs the alignments together, and the
    kernel then compares little but length and level.
    """

    name = "global_alignment"
    aliases = ("gak",)
    sigma: float | None = attrs.field(default=None, validator=optional(gt(0)))

    def fit(self, training: Samples) -> State:
        (series,) = read_series(training)
        steps, length = np.concatenate(series), float(np.median([len(each) for each in series]))
        # Sorted, so that the order of the samples does not decide which steps are looked at.
        distances = pdist(steps[np.lexsort(steps.T)][:: 1 + len(steps) // _PROBE_STEPS])
        typical = np.median(distances[distances > 0]) if distances.any() else 1.0
        return {"sigma": float(self.sigma or typical * math.sqrt(length) / 8)}

    def block(self, rows: Samples, training: Samples, state: State) -> np.ndarray:
        new, known = ([x / state["sigma"] for x in group] for group in read_series(rows, training))
        logs = np.empty((len(new), len(known)))
        for i, a in enumerate(new):
            first = i if rows is training else 0  # the training block is symmetric
            logs[i, :first] = logs[:first, i] if first else 0.0
            logs[i, first:] = [_log_alignments(a, b) for b in known[first:]]
        own = ([_log_alignments(x, x) for x in group] for group in (new, known))
        return np.exp(logs - np.add.outer(*own) / 2)
