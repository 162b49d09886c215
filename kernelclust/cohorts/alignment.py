"""Aligns a cohort that the fit never saw with the training samples, by the smallest move that will do.

That is none, unless the cohort shows several of the known kinds; or else a shift; or, if it is still unlike
the training samples, a map of each column by rank and then a shift. Each counts only the kinds on both sides.
"""

from functools import cached_property

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import column_moments, known_counts, row_blocks, without_nan
from kernelclust.cohorts.correction import joined, weighted_sums
from kernelclust.cohorts.drift import FEWEST_TO_ALIGN, OTHER_SCALE, is_unlike
from kernelclust.cohorts.evidence import differ, holds_known_kinds
from kernelclust.cohorts.matching import Matching
from kernelclust.cohorts.mixtures import likeliest_mixture
from kernelclust.cohorts.quantiles import QuantileMap
from kernelclust.cohorts.reference import ReferenceSet
from kernelclust.cohorts.spaces import reduced, side_by_side
from kernelclust.cohorts.view_summary import feature_sums
from kernelclust.data.table import Shift, View, Views
from kernelclust.protocols import Matrix

_ASIDE = 0.02  # of the greatest weight; what the other side lacks still gives a map its range
_ONE_BATCH = 30  # samples of a training batch that are enough to map onto


def is_refused(reference: ReferenceSet, view: View) -> bool:
    """Does the view's preparation reject some of these values?"""
    present = np.flatnonzero(view.present)
    blocks = row_blocks(len(present), view.row_entries, 1 << 19)
    return any(_is_block_refused(reference, view.take(present[block])) for block in blocks)


def _is_block_refused(reference: ReferenceSet, view: View) -> bool:
    space = reference.spaces[view.name]
    own, view = space.preparation, view.with_rows(view.read()) if space.is_table(view) else view
    if own is not None and own.refuses(view):
        return True
    try:
        space.features(view)
    except ValueError:
        return True
    return False


@attrs.frozen(eq=False)
class Alignment:
    """How one cohort is aligned. By view name, a map of its values, and then a shift of its features."""

    maps: dict[str, QuantileMap]
    offsets: dict[str, np.ndarray]
    is_founded: bool = True
    """False if the cohort shows no known kinds to go by. Then only values that are refused are mapped."""


def _sides(weights: np.ndarray | None, old: np.ndarray, new: np.ndarray) -> list[np.ndarray]:
    """Return the weights of the reference samples that are present in a view, and of the cohort's."""
    every = np.ones(len(old) + len(new)) if weights is None else weights
    return [own + _ASIDE * own.max() + 1e-12 for own in (every[: len(old)][old], every[len(old) :][new])]


class _Pooled:
    """The reference as batch 0 and the cohort as batch 1, in the views that are given."""

    def __init__(self, reference: ReferenceSet, views: list[View]) -> None:
        self.reference, self.views = reference, views
        self.batches = np.repeat([0, 1], [len(reference.labels), views[0].n_samples])
        self.features = {view.name: reference.spaces[view.name].features(view) for view in views}
        self.rows = {name: reference.views[name].standardizer(own) for name, own in self.features.items()}
        self.presence = {view.name: np.append(reference.presence[view.name], view.present) for view in views}

    def _stacked(self, name: str) -> np.ndarray:
        """Return the rows of both sides, in the columns that the cohort has."""
        seen = known_counts(self.rows[name]) > 0
        return np.vstack([self.reference.rows[name], self.rows[name]])[:, seen | ~seen.any()]

    @cached_property
    def blocks(self) -> dict[str, np.ndarray]:
        return {name: reduced(self._stacked(name)) for name in self.rows}

    @cached_property
    def matching(self) -> Matching:
        points = joined(list(self.blocks.values()), list(self.presence.values()), self.batches)
        return Matching.find(points, self.batches)

    def weights_by_correlation(self) -> np.ndarray:
        blocks = [self._stacked(name) for name in self.rows]
        rows = without_nan(side_by_side(blocks, list(self.presence.values()), 0.0))
        old = likeliest_mixture(rows[self.batches == 0], self.reference.labels, rows[self.batches == 1])
        return np.append(old, np.ones(self.batches.sum()))

    def is_on_scale(self, name: str) -> bool:
        """Does the typical column spread about as in the reference?"""
        usual, own = (column_moments(rows)[1] for rows in (self.reference.rows[name], self.rows[name]))
        seen = (usual > 0) & (own > 0)
        return not seen.any() or bool(
            abs(np.log(np.median(own[seen] / usual[seen]))) < 2 * np.log(OTHER_SCALE)
        )

    def has_known_kinds(self, is_needed: bool) -> bool:
        points = joined(list(self.blocks.values()), list(self.presence.values()), self.batches)
        return holds_known_kinds(
            points[self.batches == 0], self.reference.labels, points[self.batches == 1], is_needed
        )

    def offset(self, name: str) -> np.ndarray | None:
        """Return the cohort's shift in each feature of a view; None if it must not be shifted."""
        reference, present, new = self.reference, self.presence[name], self.features[name]
        if not (reference.spaces[name].shifts and differ(self.blocks[name], self.batches[present])):
            return None
        weights = self.matching.estimator(self.blocks[name], present, base=0)[1]
        old, own = np.split(weights, [len(weights) - new.shape[0]])
        sums, means = feature_sums(reference.views[name], np.array([old, np.full(len(old), 1 / len(old))]))
        # The reference's means come first, with no weight, to stand in for features that the cohort lacks.
        rows = [sparse.csr_array(means[None]) if sparse.issparse(new) else means[None], new]
        sums += weighted_sums(np.append(0, own)[None], rows, np.append(0, np.ones(len(own), dtype=int)))[0]
        offsets = reference.batches.offsets.get(name)
        return sums if offsets is None else sums - old @ reference.members(name) @ offsets

    @cached_property
    def offsets(self) -> dict[str, np.ndarray]:
        return {name: own for name in self.rows if (own := self.offset(name)) is not None}

    def is_unlike(self, view: View) -> bool:
        """Is one of its views still unlike the reference, once it is shifted?"""
        if view.name in self.offsets:
            members, own = sparse.csr_array(np.ones((view.n_samples, 1))), self.reference.spaces[view.name]
            view = attrs.evolve(
                view, shift=Shift(members, self.offsets[view.name][None], own.preparation is None)
            )
        return view.name in self.reference.used and is_unlike(self.reference, view)


def _one_batch(reference: ReferenceSet, name: str) -> np.ndarray:
    """Return a mask of the reference samples to map onto, as all batches together spread too widely."""
    codes = reference.codes[reference.presence[name]]
    if name in reference.batches.offsets:
        _, groups, sizes = np.unique(codes, axis=0, return_inverse=True, return_counts=True)
        if sizes.max() >= _ONE_BATCH:
            return groups.ravel() == sizes.argmax()
    return np.ones(len(codes), dtype=bool)


def _quantile_map(
    reference: ReferenceSet, name: str, rows: Matrix, old: np.ndarray, new: np.ndarray
) -> QuantileMap:
    view = reference.views[name]
    known = view.quantiles
    assert known is not None
    weights = np.bincount(view.groups, old * _one_batch(reference, name))[known.groups] * known.shares
    return QuantileMap.fit(rows, new, known.values, weights)


def align(reference: ReferenceSet, cohort: Views) -> Alignment:
    views = [v for v in cohort if v.name in reference.views and v.present.sum() >= FEWEST_TO_ALIGN]
    views = [v for v in views if v.name in reference.used or is_refused(reference, v)]
    if not views:
        return Alignment({}, {})
    tables: dict[str, Matrix] = {v.name: v.read() for v in views if reference.spaces[v.name].is_table(v)}
    # A view that cannot be shifted can still be mapped, which keeps its values in their range.
    foreign = [v.name for v in views if is_refused(reference, v) or not reference.spaces[v.name].shifts]
    foreign = [name for name in foreign if name in tables]
    maps: dict[str, QuantileMap] = {}
    named = {view.name: view for view in views}

    def pool(weights: np.ndarray | None = None) -> _Pooled:
        """Return both sides, with the foreign views mapped under the reference's and the cohort's weights."""
        for name in foreign:
            old, new = _sides(weights, reference.presence[name], named[name].present)
            maps[name] = _quantile_map(reference, name, tables[name], old, new)
        mapped = [v.with_rows(maps[v.name](tables[v.name])) if v.name in maps else v for v in views]
        return _Pooled(reference, mapped)

    pooled, needed = pool(), [*foreign]
    witness = pooled  # a map by rank can spread one kind over several, so it is heard only if it must be
    if unlike := [
        v.name for v in pooled.views if v.name in tables and v.name not in foreign and pooled.is_unlike(v)
    ]:
        foreign += unlike
        pooled = pool()
        witness = witness if all(map(witness.is_on_scale, unlike)) else pooled
    if not witness.has_known_kinds(
        bool(foreign) or any(v.name in reference.used and is_unlike(reference, v) for v in views)
    ):
        return Alignment(
            {name: maps[name] for name in needed if is_refused(reference, named[name])}, {}, False
        )
    if foreign:
        pooled = pool(pooled.weights_by_correlation())
    return Alignment(maps, pooled.offsets)
