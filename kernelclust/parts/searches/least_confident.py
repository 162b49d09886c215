"""The published search: chains of single flips (Tzortzis and Likas 2014)."""

import attrs
import numpy as np

from kernelclust._numeric.jit import brief_native
from kernelclust._numeric.validators import counting
from kernelclust.protocols import LabelObjective, LabelSearch


@brief_native
def _least_confident(margins: np.ndarray, beta: np.ndarray, movable: np.ndarray, tolerance: float) -> int:
    lowest = np.inf
    for t in movable:
        lowest = min(lowest, margins[t])
    # Every free support vector has margin 1, so ties are the rule; |β| says which one strains most,
    # and among those at the bound the margin decides again, so that the order of rows never does.
    best, best_key = 0, (-1.0, 0.0)
    for place, t in enumerate(movable):
        if margins[t] <= lowest + tolerance and (abs(beta[t]), -margins[t]) > best_key:
            best, best_key = place, (abs(beta[t]), -margins[t])
    return best


def follow_chains(objective: LabelObjective, limit: int, fixed: np.ndarray, length: int) -> None:
    """Build one chain for each direction of movement, and stop at the best labels on either."""
    labels = objective.labels
    movables = [np.flatnonzero((labels == side) & ~fixed) for side in (1, -1)]
    rooms = [int(limit + side * labels.sum()) // 2 for side in (1, -1)]
    lengths = tuple(max(0, min(length, room, len(each))) for room, each in zip(rooms, movables, strict=True))
    if hasattr(objective, "delegate_chains") and objective.delegate_chains(fixed, lengths):
        return
    start = best = objective.checkpoint()
    best_value = objective.value
    for movable, n_moves in zip(movables, lengths, strict=True):
        objective.restore(start)
        for _ in range(n_moves):
            place = _least_confident(objective.margins, objective.beta, movable, float(objective.tolerance))
            sample, movable[place] = movable.item(place), movable[-1]
            movable = movable[:-1]
            if objective.flip(sample) < best_value:
                best, best_value = objective.checkpoint(), objective.value
    objective.restore(best)


@attrs.define
class LeastConfident(LabelSearch):
    """Moves the sample that the hyperplane is least sure of, `length` times over, and keeps the best."""

    name = "least_confident"
    length: int = attrs.field(default=30, validator=counting)

    def search(
        self, objective: LabelObjective, limit: int, fixed: np.ndarray, rng: np.random.Generator
    ) -> None:
        follow_chains(objective, limit, fixed, self.length)
