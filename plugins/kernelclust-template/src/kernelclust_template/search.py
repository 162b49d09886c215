"""A label search: lowers J by moving samples between the two clusters."""

import operator

import attrs
import numpy as np

from kernelclust.protocols import LabelObjective, LabelSearch


def _least_sure(objective: LabelObjective, allowed: np.ndarray) -> int:
    # Support vectors tie at a margin of 1; of those, take the one that strains the hyperplane most.
    margins = objective.margins
    tied = np.flatnonzero(allowed & (margins <= margins[allowed].min() + objective.tolerance))
    return int(tied[np.lexsort((margins[tied], -np.abs(objective.beta[tied])))[0]])


@attrs.define
class Exchange(LabelSearch):
    """Moves the least certain sample, and one the other way whenever the balance limit demands it.

    So it still works at balance=0, where a search by single moves cannot take a step.
    """

    name = "exchange"
    length: int = attrs.field(default=30, converter=operator.index, validator=attrs.validators.ge(1))

    def search(
        self, objective: LabelObjective, limit: int, fixed: np.ndarray, rng: np.random.Generator
    ) -> None:
        best, best_value = objective.checkpoint(), objective.value
        unmoved = ~fixed
        for _ in range(self.length):
            if not unmoved.any():
                break
            labels, move = objective.labels, [_least_sure(objective, unmoved)]
            if abs(labels.sum() - 2 * labels[move[0]]) > limit:
                partners = unmoved & (labels != labels[move[0]])
                if not partners.any():
                    break
                move.append(_least_sure(objective, partners))
            unmoved[move] = False
            if objective.flip(np.array(move)) < best_value:
                best, best_value = objective.checkpoint(), objective.value
        objective.restore(best)
