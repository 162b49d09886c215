"""Aligns a cohort that the fit never saw with the training samples.

If its columns spread as the training columns do, a shift is all that it needs. Otherwise each column is first
mapped by rank. Both steps count only the kinds of sample that both sides have: a cohort may lack a cluster.
"""

from functools import cached_property

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import has_gaps, known_counts, reciprocal, row_blocks, stack, without_nan
from kernelclust.cohorts.correction import joined, weighted_sums
from kernelclust.cohorts.matching import Matching, differ
from kernelclust.cohorts.mixtures import likeliest_mixture
from kernelclust.cohorts.quantiles import QuantileMap
from kernelclust.cohorts.reference import Reference
from kernelclust.cohorts.spaces import reduced, side_by_side
from kernelclust.data.table import View, Views
from kernelclust.features.prepare import PreparedView, find_fault
from kernelclust.protocols import Matrix

FEWEST_TO_ALIGN = 10
_SAME_SPREAD = 0.1  # the typical column's log ratio of spreads, beyond what chance gives
_ASIDE = 0.02  # of the greatest weight; what the other side lacks still gives a map its range
_ONE_BATCH = 30  # samples of a training batch that are enough to map onto


def is_refused(reference: Reference, view: View) -> bool:
    """Does the view's preparation reject some of these values?"""
    present = np.flatnonzero(view.present)
    blocks = row_blocks(len(present), view.row_entries, 1 << 19)
    return any(_is_block_refused(reference, view.take(present[block])) for block in blocks)


def _is_block_refused(reference: Reference, view: View) -> bool:
    space = reference.spaces[view.name]
    own, view = space.preparation, view if view.form in ("kernel", "objects") else view.with_rows(view.read())
    if isinstance(own, PreparedView) and find_fault(own.part, view, own.zero_rows_are_absent):
        return True
    try:
        space.features(view)
    except ValueError:
        return True
    return False


@attrs.frozen(eq=False)
class Alignment:
    """By view name: a map of the values, and a shift of the features that follows it."""

    maps: dict[str, QuantileMap]
    offsets: dict[str, np.ndarray]


def _spreads(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    shares = reciprocal(weights @ ~np.isnan(rows)) if has_gaps(rows) else 1 / weights.sum()
    deviations = without_nan(rows - weights @ without_nan(rows) * shares)
    return np.sqrt(weights @ deviations**2 * shares)


def _sides(weights: np.ndarray | None, old: np.ndarray, new: np.ndarray) -> list[np.ndarray]:
    """The weights of the reference samples that are present in a view, and of the cohort's."""
    every = np.ones(len(old) + len(new)) if weights is None else weights
    return [own + _ASIDE * own.max() + 1e-12 for own in (every[: len(old)][old], every[len(old) :][new])]


class _Meeting:
    """The reference as batch 0 and the cohort as batch 1, in the views that are given."""

    def __init__(self, reference: Reference, views: list[View]) -> None:
        self.reference = reference
        self.batches = np.repeat([0, 1], [len(reference.codes), views[0].n_samples])
        self.features = {view.name: reference.spaces[view.name].features(view) for view in views}
        self.rows = {name: reference.lenses[name](own) for name, own in self.features.items()}
        self.presence = {view.name: np.append(reference.presence[view.name], view.present) for view in views}
        self.new_presence = {view.name: view.present for view in views}

    def _stacked(self, name: str) -> np.ndarray:
        """Both sides, in the columns that the cohort has."""
        seen = known_counts(self.rows[name]) > 0
        return np.vstack([self.reference.rows[name], self.rows[name]])[:, seen | ~seen.any()]

    @cached_property
    def blocks(self) -> dict[str, np.ndarray]:
        return {name: reduced(self._stacked(name)) for name in self.rows}

    @cached_property
    def matching(self) -> Matching:
        points = joined(list(self.blocks.values()), list(self.presence.values()), self.batches)
        return Matching.find(points, self.batches)

    @property
    def weights(self) -> np.ndarray:
        return self.matching.overlap()

    def weights_by_correlation(self) -> np.ndarray:
        blocks = [self._stacked(name) for name in self.rows]
        rows = without_nan(side_by_side(blocks, list(self.presence.values()), 0.0))
        old = likeliest_mixture(rows[self.batches == 0], self.reference.labels, rows[self.batches == 1])
        return np.append(old, np.ones(self.batches.sum()))

    def spreads_agree(self, name: str) -> bool:
        old, new = _sides(self.weights, self.reference.presence[name], self.new_presence[name])
        usual, own = _spreads(self.reference.rows[name], old), _spreads(self.rows[name], new)
        seen = (usual > 0) & (own > 0)
        chance = np.sqrt(sum(weights @ weights / weights.sum() ** 2 for weights in (old, new)) / 2)
        misfits = np.abs(np.log(own[seen] / usual[seen]))
        return not seen.any() or bool(
            np.average(misfits, weights=(usual**2 + own**2)[seen]) < _SAME_SPREAD + chance
        )

    def offset(self, name: str) -> np.ndarray | None:
        present, old = self.presence[name], self.reference.views[name]
        if not (self.reference.spaces[name].shifts and differ(self.blocks[name], self.batches[present])):
            return None
        estimator = self.matching.estimator(self.blocks[name], present, base=0)[1:]
        sides = [self.reference.features[name], self.features[name]]
        features = stack(
            [sparse.csr_array(side) for side in sides] if any(map(sparse.issparse, sides)) else sides
        )
        sums = weighted_sums(estimator, features, self.batches[present])
        if old.shift is not None:
            sums -= estimator[:, : sides[0].shape[0]] @ old.shift.members[old.present] @ old.shift.offsets
        return sums[0]


def _one_batch(reference: Reference, name: str) -> np.ndarray:
    """Which of a view's reference samples to map onto: several batches together spread too widely."""
    codes = reference.codes[reference.presence[name]]
    if name in reference.batching.offsets:
        _, groups, sizes = np.unique(codes, axis=0, return_inverse=True, return_counts=True)
        if sizes.max() >= _ONE_BATCH:
            return groups.ravel() == sizes.argmax()
    return np.ones(len(codes), dtype=bool)


def align(reference: Reference, cohort: Views) -> Alignment:
    views = [v for v in cohort if v.name in reference.tables and v.present.sum() >= FEWEST_TO_ALIGN]
    views = [v for v in views if v.name in reference.used or is_refused(reference, v)]
    if not views:
        return Alignment({}, {})
    tables: dict[str, Matrix] = {v.name: v.read() for v in views if v.name not in reference.are_features}
    # A view that cannot be shifted can still be mapped, which keeps its values in their range.
    foreign = [v.name for v in views if is_refused(reference, v) or not reference.spaces[v.name].shifts]
    maps: dict[str, QuantileMap] = {}
    presence = {view.name: view.present for view in views}

    def meet(weights: np.ndarray | None = None) -> _Meeting:
        """With the foreign views mapped under these weights, of the reference samples and then the new."""
        for name in foreign:
            old, new = _sides(weights, reference.presence[name], presence[name])
            maps[name] = QuantileMap.fit(
                tables[name], new, reference.tables[name], old * _one_batch(reference, name)
            )
        mapped = [v.with_rows(maps[v.name](tables[v.name])) if v.name in maps else v for v in views]
        return _Meeting(reference, mapped)

    meeting = meet()
    if spread := [name for name in tables if name not in foreign and not meeting.spreads_agree(name)]:
        foreign += spread
        meeting = meet()
    if foreign:
        meeting = meet(meeting.weights_by_correlation())
    offsets = {view.name: meeting.offset(view.name) for view in views}
    return Alignment(maps, {name: own for name, own in offsets.items() if own is not None})
