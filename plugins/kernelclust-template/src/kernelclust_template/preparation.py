"""A preparation: turns one view into features between which distance means something."""

import attrs
import numpy as np
from scipy import sparse

from kernelclust.protocols import Matrix, State, TrainingView, ViewPreparation


@attrs.define
class Angles(ViewPreparation):
    """Angles, bearings or times of day as points on a circle, so that 359° lies beside 1°."""

    name = "angles"
    period: float = attrs.field(default=360.0, converter=float, validator=attrs.validators.gt(0))

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        # Every default fit asks this, so claim a view only on evidence that other data will not give.
        if view.columns and all(str(column).endswith("_degrees") for column in view.columns):
            return 0.8, "every column's name ends in _degrees"
        return 0.0, ""

    def transform(self, rows: Matrix, state: State) -> np.ndarray:
        radians = 2 * np.pi / self.period * (rows.toarray() if sparse.issparse(rows) else rows)
        return np.hstack([np.cos(radians), np.sin(radians)])  # a gap stays NaN

    def describe(self, state: State) -> str:
        return "each angle placed on a circle"
