"""The true optimum, by trying every labelling."""

import attrs
import numpy as np

from kernelclust._numeric.validators import counting
from kernelclust.protocols import LabelObjective, LabelSearch


@attrs.define
class Exhaustive(LabelSearch):
    """Tries every labelling; refuses more than `max_samples` movable samples."""

    name = "exhaustive"
    max_samples: int = attrs.field(default=16, validator=counting)

    def search(
        self, objective: LabelObjective, limit: int, fixed: np.ndarray, rng: np.random.Generator
    ) -> None:
        movable = np.flatnonzero(~fixed)
        if len(movable) > self.max_samples:
            raise ValueError(
                f"the 'exhaustive' label search takes at most {self.max_samples} samples and got "
                f"{len(movable)}, as its time doubles with each; use 'least_confident' or 'neighborhood'"
            )
        if not fixed.any():
            movable = movable[1:]  # y and −y have the same J
        best, best_value = objective.checkpoint(), objective.value
        labels = objective.labels.copy()
        for count in range(1, 2 ** len(movable)):
            # In Gray-code order each labelling is one flip from the last, which suits warm starts.
            labels[movable[(count & -count).bit_length() - 1]] *= -1
            if abs(labels.sum()) > limit:
                continue
            if objective.flip(np.flatnonzero(labels != objective.labels)) < best_value:
                best, best_value = objective.checkpoint(), objective.value
        objective.restore(best)
