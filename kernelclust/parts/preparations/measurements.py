"""Preparations for measurements, and for tables of unlike columns."""

import attrs
import numpy as np
from attrs.validators import in_
from scipy import sparse, stats

from kernelclust._numeric.arrays import dense
from kernelclust._numeric.scales import magnified
from kernelclust.parts.preparations import tables
from kernelclust.parts.preparations.evidence import CERTAIN, DISTINCT, FALLBACK, UNSUITED
from kernelclust.parts.preparations.scaling import ASSAY, describe_scaling, fit_columns, scale_columns
from kernelclust.protocols import Matrix, State, TrainingView, ViewPreparation

_COMPARED = 30  # columns whose correlations are looked at


def scaling_field(default: str) -> str:
    return attrs.field(default=default, validator=in_(("auto", "standard", "common")))


@attrs.define
class Measurements(ViewPreparation):
    """Numbers of any kind: a table column by column, and many like columns on one scale."""

    name = "continuous"
    scaling: str = scaling_field("auto")

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        return FALLBACK, "the values look like ordinary measurements"

    def fit(self, view: TrainingView) -> State:
        is_typed = set(view.types or ()) - {"auto", "vector"} and not sparse.issparse(view.rows)
        if (view.rows.shape[1] < ASSAY or is_typed) and self.scaling != "common":
            return tables.fit(attrs.evolve(view, rows=dense(view.rows)))
        return fit_columns(view.rows, self.scaling, view.indicators)

    def transform(self, rows: Matrix, state: State) -> Matrix:
        return tables.transform(dense(rows), state) if "types" in state else scale_columns(rows, state)

    def describe(self, state: State) -> str:
        return tables.describe(state) if "types" in state else describe_scaling(state)


@attrs.define
class Components(Measurements):
    """Scores on principal components or the like, whose differences in spread are kept."""

    name = "components"
    scaling: str = scaling_field("common")

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        scores = magnified(np.nan_to_num(dense(view.rows[:, :_COMPARED])))[0]
        (n, width), spreads = scores.shape, scores.std(axis=0)
        if width < 5 or n <= width or not spreads.all() or (np.abs(scores.mean(axis=0)) > spreads / 2).any():
            return UNSUITED
        # Independent columns correlate by 0.67 / √n at the median, and scores of these very samples by less.
        unrelated = np.median(np.abs(np.corrcoef(scores.T)[np.triu_indices(width, 1)])) < n**-0.5
        falling = np.ptp(spreads) > 0.1 * spreads[0] and stats.spearmanr(spreads, range(width))[0] < -0.9
        if unrelated and falling:
            return DISTINCT, "the columns are centred, uncorrelated and in falling order of spread"
        return UNSUITED


@attrs.define
class Mixed(Measurements):
    """Categories beside numbers, column by column."""

    name = "mixed"

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        if view.indicators is None or view.indicators.all():
            return UNSUITED
        return CERTAIN, "some columns hold categories"


@attrs.define
class Categorical(Measurements):
    """Every column as categories, whatever its type: an indicator for each level."""

    name = "categorical"

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        if view.indicators is None or not view.indicators.all():
            return UNSUITED
        return CERTAIN, "every column holds categories"
