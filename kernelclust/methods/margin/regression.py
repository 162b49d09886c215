"""The label step of iterSVR: relabel by the sign of a regression on the current labels."""

from typing import Any

import numpy as np

from kernelclust.methods.margin.objective import MarginState
from kernelclust.methods.margin.starts import size_range, split_by_score
from kernelclust.protocols import LabelObjective


def best_threshold(scores: np.ndarray, limit: int, pinned: np.ndarray) -> float:
    """Return the threshold t between two scores that has the least Σ|f − t − y| within the limit.

    y is the sign of f − t, except where `pinned` is ±1.
    """
    free = np.sort(scores[pinned == 0])
    low, high = np.array(size_range(len(scores), limit)) - np.count_nonzero(pinned < 0)
    n_below = np.arange(max(low, 0), min(high, len(free)) + 1)
    edges = np.concatenate([[scores.min() - 1], free, [scores.max() + 1]])
    thresholds = (edges[n_below] + edges[n_below + 1]) / 2

    def deviation(values: np.ndarray, begin: Any, end: Any, centres: np.ndarray) -> np.ndarray:
        """Return Σ|value − centre| over the sorted values[begin:end], for each centre."""
        sums = np.append(0.0, np.cumsum(values))
        middle = np.clip(np.searchsorted(values, centres), begin, end)
        return centres * (2 * middle - begin - end) + sums[begin] + sums[end] - 2 * sums[middle]

    residuals = np.sort((scores - pinned)[pinned != 0])
    losses = (
        deviation(free, 0, n_below, thresholds - 1)
        + deviation(free, n_below, len(free), thresholds + 1)
        + deviation(residuals, 0, len(residuals), thresholds)
    )
    return float(thresholds[losses.argmin()])


def separating_bias(state: MarginState) -> float:
    """Return a bias under which the sign of f gives the labels, or failing that the regression's own."""
    scores = state.solution.kernel_beta / state.scale
    below, above = scores[state.labels < 0].max(), scores[state.labels > 0].min()
    return float(-(below + above) / 2) if below < above else state.solution.bias


class SignOfRegression:
    """A label search for the absolute loss, under which every label pulls on the hyperplane."""

    name = "sign of the regression"

    def search(
        self, objective: LabelObjective, limit: int, fixed: np.ndarray, rng: np.random.Generator
    ) -> None:
        while True:
            before, value, labels = objective.checkpoint(), objective.value, objective.labels
            scores = objective.margins * labels
            scores -= best_threshold(scores, limit, labels * fixed)
            scores[fixed] = np.inf * labels[fixed]
            moved = np.flatnonzero(split_by_score(scores, limit) != labels)
            if not len(moved) or objective.flip(moved) >= value:
                objective.restore(before)
                return
