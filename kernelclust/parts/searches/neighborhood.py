"""A search that moves whole groups of samples, to leave the optima that single flips cannot."""

import attrs
import numpy as np

from kernelclust._numeric.validators import counting
from kernelclust.parts.searches.least_confident import follow_chains
from kernelclust.protocols import LabelObjective, LabelSearch

_PROGRESS = 1e-3  # a relative fall in J that is worth another pair of chains


def _descend(objective: LabelObjective, limit: int, fixed: np.ndarray, length: int) -> None:
    before = np.inf
    while objective.value < before * (1 - _PROGRESS):
        before = objective.value
        follow_chains(objective, limit, fixed, length)


def _kick(objective: LabelObjective, limit: int, fixed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return samples to flip: a random one's neighbours in its cluster, and some of the other for balance."""
    side = rng.choice([-1.0, 1.0])
    imbalance = side * objective.labels.sum()
    groups: list[np.ndarray] = []
    for direction in (side, -side):
        members = np.flatnonzero((objective.labels == direction) & ~fixed)
        if direction == side:
            size = int(np.ceil(len(members) * rng.uniform(0.05, 0.6)))
        else:
            size = max(0, int(np.ceil((2 * len(groups[0]) - imbalance - limit) / 2)))
        if size > len(members) or not len(members):
            return np.empty(0, dtype=int)
        distances = objective.distances(int(rng.choice(members)))[members]
        groups.append(members[np.argsort(distances, kind="stable")[:size]])
    return np.concatenate(groups)


@attrs.define
class Neighborhood(LabelSearch):
    """Moves a sample's neighbourhood `kicks` times, and mends the border by chains of `length` moves."""

    name = "neighborhood"
    kicks: int = attrs.field(default=10, validator=counting)
    length: int = attrs.field(default=30, validator=counting)

    def search(
        self, objective: LabelObjective, limit: int, fixed: np.ndarray, rng: np.random.Generator
    ) -> None:
        _descend(objective, limit, fixed, self.length)
        for _ in range(self.kicks):
            best, best_value = objective.checkpoint(), objective.value
            group = _kick(objective, limit, fixed, rng)
            if len(group):
                objective.flip(group)
                _descend(objective, limit, fixed, self.length)
            if objective.value >= best_value:
                objective.restore(best)
