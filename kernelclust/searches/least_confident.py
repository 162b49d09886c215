"""The published search: chains of single flips (Tzortzis and Likas 2014)."""

import attrs
import numpy as np

from kernelclust._numeric.validators import counting
from kernelclust.protocols import LabelObjective, LabelSearch


def _least_confident(objective: LabelObjective, movable: np.ndarray) -> int:
    margins = objective.margins[movable]
    # Every free support vector has margin 1, so ties are the rule; |β| says which one strains most.
    tied = movable[margins <= margins.min() + objective.tolerance]
    return int(tied[np.abs(objective.beta[tied]).argmax()])


def follow_chains(objective: LabelObjective, limit: int, fixed: np.ndarray, length: int) -> None:
    """Build one chain for each direction of movement, and stop at the best labels on either."""
    start = best = objective.checkpoint()
    labels, best_value = objective.labels, objective.value
    for side in (1.0, -1.0):
        objective.restore(start)
        movable = np.flatnonzero((labels == side) & ~fixed)
        room = int(limit + side * labels.sum()) // 2
        for _ in range(min(length, room, len(movable))):
            sample = _least_confident(objective, movable)
            movable = movable[movable != sample]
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
