"""Preparations for what occurs in a sample, and in what proportions."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import (
    column_moments,
    column_sums,
    known_counts,
    mapped,
    reciprocal,
    scaled_rows,
    squared_norms,
    without_nan,
)
from kernelclust.parts.preparations.evidence import (
    CONSTRAINED,
    DISTINCT,
    LIKELY,
    ROWS,
    STRUCTURAL,
    UNSUITED,
    VOCABULARY,
    Glimpse,
    NonNegative,
)
from kernelclust.parts.preparations.measurements import scaling_field
from kernelclust.parts.preparations.scaling import fit_columns, scale_columns
from kernelclust.protocols import Matrix, State, TrainingView, ViewPreparation

_CONSTRAINED = 0.25  # of the variance that the totals of unrelated columns would have
_NEAR_ZERO = 0.25  # of the mean; normalised logarithms have equal totals too, but no small values
# In a typical sample. Among fewer, as in mutation tables, extra weight would let one rare event, which the
# sample shares with nobody, drown the recurrent ones.
_FEW_EVENTS = 10


def _rarity(rows: Matrix) -> np.ndarray:
    """The inverse document frequency."""
    return 1 + np.log((1 + known_counts(rows)) / (1 + (rows > 0).sum(axis=0)))


def _weighted_roots(rows: Matrix, rarity: np.ndarray) -> Matrix:
    weighted = mapped(rows, np.sqrt) @ sparse.diags_array(rarity)
    # What a gap hides would have had its share of the length.
    factors = known_counts(rows, axis=1) / rows.shape[1] * reciprocal(squared_norms(without_nan(weighted)))
    return scaled_rows(weighted, np.sqrt(factors))


@attrs.define
class Words(NonNegative, ViewPreparation):
    """Counts of words or other rare events: √count × inverse document frequency, in rows of unit length."""

    name = "counts"
    relative = True
    counts = True

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        seen = Glimpse.of(view)
        if seen is not None and seen.normalised_weights:
            return CONSTRAINED, "the values are sparse weights in rows of one length"
        if seen is None or not (seen.thin and seen.unbounded) or seen.rectified:
            return UNSUITED
        return LIKELY, f"the values are counts or weights, {seen.zeros:.0%} of them zero"

    def fit(self, view: TrainingView) -> State:
        return {"rarity": _rarity(view.rows)}

    def transform(self, rows: Matrix, state: State) -> Matrix:
        return _weighted_roots(rows, state["rarity"])

    def describe(self, state: State) -> str:
        return "square roots taken, rare columns given more weight, and each sample brought to one length"


@attrs.define
class Links(Words):
    """A network, with a row and a column for each sample: its own and its neighbours' links as words."""

    name = "links"
    counts = False

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        seen = Glimpse.of(view)
        if seen is None or not seen.thin or view.table.shape != (view.rows.shape[1],) * 2:
            return UNSUITED
        for part in view.table[:ROWS, :ROWS], view.table:  # the corner settles it cheaply for most tables
            links = sparse.csr_array(part != 0)
            if (links != links.T).nnz:
                return UNSUITED
        return STRUCTURAL, "the table is square and symmetric"

    def fit(self, view: TrainingView) -> State:
        if view.table.shape != (view.rows.shape[1],) * 2:
            raise ValueError(
                "links must be a square table, one row and one column per sample, with no n_features; "
                "prepare other tables of links as counts"
            )
        links = without_nan(sparse.csr_array(view.table).astype(float))
        return {
            "rarity": _rarity(view.rows),
            "steps": sparse.diags_array(reciprocal(links.sum(axis=1))) @ links,
        }

    def transform(self, rows: Matrix, state: State) -> Matrix:
        return _weighted_roots(rows + without_nan(rows) @ state["steps"], state["rarity"])

    def unmixed(self, rows: Matrix, state: State) -> Matrix:
        """Adding the neighbours' links would make any two halves of the columns agree."""
        return normalize(without_nan(rows))

    def examples(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        links = np.triu(rng.random((n_samples, n_samples)) < 0.2, 1)
        return links | links.T

    def describe(self, state: State) -> str:
        return "each sample described by its own links and its neighbours', the rare ones counting for more"


@attrs.define
class Binary(ViewPreparation):
    """Presence and absence: as words if nearly all is absent, otherwise on a common scale."""

    name = "binary"
    scaling: str = scaling_field("common")

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        seen = Glimpse.of(view)
        if seen is None or view.rows.shape[1] < VOCABULARY or not seen.two_valued:
            return UNSUITED
        return DISTINCT, "each cell is zero or one other value"

    def fit(self, view: TrainingView) -> State:
        seen = Glimpse.of(view)
        if seen is None or not seen.thin:
            return fit_columns(view.rows, self.scaling)
        few = np.median((view.rows[:ROWS] > 0).sum(axis=1)) < _FEW_EVENTS
        return {"rarity": np.ones(view.rows.shape[1]) if few else _rarity(view.rows)}

    def transform(self, rows: Matrix, state: State) -> Matrix:
        if "rarity" in state:
            return _weighted_roots(mapped(rows, np.abs), state["rarity"])
        return scale_columns(rows, state)

    def describe(self, state: State) -> str:
        if "rarity" not in state:
            return "compared cell by cell"
        weighted = bool(np.ptp(state["rarity"]))
        return "rare columns given more weight, and " * weighted + "each sample brought to one length"


@attrs.define
class Composition(NonNegative, ViewPreparation):
    """Shares of a whole: their square roots, whose distance is Hellinger's."""

    name = "composition"

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        seen = Glimpse.of(view)
        if seen is None or view.rows.shape[1] < 3 or not seen.equal_totals:
            return UNSUITED
        if np.nanmin(seen.values) > _NEAR_ZERO * np.nanmean(seen.values):
            return UNSUITED
        # Among very many columns the totals even out by themselves, but no further than the variances add up.
        if seen.known_totals.var() > _CONSTRAINED * column_moments(view.rows[:ROWS])[1].sum():
            return UNSUITED
        return CONSTRAINED, "every row has the same total"

    def fault(self, table: Any) -> tuple[int, int | None, str] | None:
        filled = (table != 0).sum(axis=1) if sparse.issparse(table) else table.any(axis=1)
        empty = np.flatnonzero(filled == 0)
        return super().fault(table) or (
            (int(empty[0]), None, "a row that sums to zero") if empty.size else None
        )

    def fit(self, view: TrainingView) -> State:
        totals = column_sums(view.rows) * reciprocal(known_counts(view.rows))
        return {"profile": totals / (totals.sum() or 1.0)}

    def transform(self, rows: Matrix, state: State) -> Matrix:
        known_share = 1 - mapped(rows, np.isnan) @ state["profile"]
        shares = (
            sparse.diags_array(known_share.clip(min=0) * reciprocal(without_nan(rows).sum(axis=1))) @ rows
        )
        return mapped(shares, np.sqrt)

    def describe(self, state: State) -> str:
        return "the square root of each share taken"
