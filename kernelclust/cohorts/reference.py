"""Some of the training samples, by which a model tells whether new ones resemble them."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import TypeVar

import attrs
import numpy as np
import pandas as pd

from kernelclust._numeric.arrays import reciprocal, row_blocks, without_nan
from kernelclust.cohorts.correction import BatchOffsets, Correction, members_of
from kernelclust.cohorts.resemblance import Neighborhoods
from kernelclust.cohorts.spaces import FeatureBlocks, FeatureSpace, side_by_side
from kernelclust.cohorts.view_summary import ViewSamples, ViewSummary
from kernelclust.data.pooling import large_groups
from kernelclust.data.table import View, Views
from kernelclust.protocols import Matrix

_ENTRIES, _FEWEST_ROWS, _MOST_ROWS = 4e6, 100, 1000
_OF_EACH = 10  # samples of each cluster in each batch, however rare it is
_LEAST = 5  # samples among which there is a usual distance

Value = TypeVar("Value")


def _strata(labels: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return a number for each sample, which those of one cluster and batch share."""
    return np.column_stack([labels, codes]) @ (codes.max(initial=0) + 1) ** np.arange(codes.shape[1], -1, -1)


def _chosen_rows(order: np.ndarray, strata: np.ndarray, size: int) -> np.ndarray:
    """Return `size` samples in random order, with some of every stratum."""
    if len(strata) <= size:
        return pd.unique(np.append(order, np.arange(len(strata))))
    ranks = pd.Series(order).groupby(strata[order]).cumcount().to_numpy()
    early = np.argsort(np.where(ranks < _OF_EACH, ranks, _OF_EACH), kind="stable")[: size // 2]
    return order[np.sort(pd.unique(np.append(early, np.arange(min(size, len(order)))))[:size])]


@attrs.frozen(eq=False, slots=False)
class ReferenceSet:
    """Up to 1,000 training samples. All but the fields is worked out on first use."""

    spaces: dict[str, FeatureSpace]
    views: dict[str, ViewSummary | ViewSamples]
    presence: dict[str, np.ndarray]
    weights: dict[str, float]
    batches: BatchOffsets
    codes: np.ndarray
    """Each sample's batch, in a column for each kind of batch."""
    labels: np.ndarray
    values: np.ndarray | None = None
    """Their standardised covariates."""
    view_by_view: bool = False
    """Is novelty judged in each view and its components? Format 3 judged all the views' columns at once."""

    @classmethod
    def of(
        cls,
        views: Views,
        spaces: Mapping[str, FeatureSpace],
        weights: np.ndarray,
        correction: Correction | None,
        labels: np.ndarray,
        order: np.ndarray,
    ) -> "ReferenceSet":
        """Draw it from the samples in `order`, which is random, with some of every cluster and batch."""
        batches = BatchOffsets({}, {}) if correction is None else correction.offsets
        codes = np.empty((views.n_samples, 0), dtype=int) if correction is None else correction.codes
        size = int(np.clip(_ENTRIES / views.row_entries, _FEWEST_ROWS, _MOST_ROWS))
        rows = _chosen_rows(order, strata := _strata(labels, codes), size)
        kept: dict[str, ViewSummary | ViewSamples] = {}
        presence = {}
        for view in views.take(rows):
            if view.name in spaces and view.source is not None and view.present.sum() >= _LEAST:
                space, is_table = spaces[view.name], spaces[view.name].is_table(view)
                if is_table and view.leaders is None:
                    table = view.data[view.source[view.present]]  # in its own type, which may be narrow
                else:
                    table = view.read() if is_table else space.features(view)
                groups = large_groups(strata[rows[view.present]])
                kept[view.name] = ViewSamples(view.name, space, table, is_table, groups)
                presence[view.name] = view.present
        shares = dict(zip(views.names, weights.tolist(), strict=True))
        values = None if correction is None else correction.values[rows]
        return cls(dict(spaces), kept, presence, shares, batches, codes[rows], labels[rows], values, True)

    def summarised(self, unused: Collection[str]) -> "ReferenceSet":
        """Return it as it is saved: with no values as they were given, and nothing of the `unused` views."""

        def kept(by_view: Mapping[str, Value]) -> dict[str, Value]:
            return {name: value for name, value in by_view.items() if name not in unused}

        strata = _strata(self.labels, self.codes)
        return attrs.evolve(
            self,
            spaces=kept(self.spaces),
            views={n: v.summary(large_groups(strata[self.presence[n]])) for n, v in kept(self.views).items()},
            presence=kept(self.presence),
            batches=attrs.evolve(self.batches, offsets=kept(self.batches.offsets)),
        )

    def members(self, name: str) -> Matrix:
        """Return the batch indicators and covariates of the samples that a view has."""
        return self.batches.members(self.codes, self.values)[self.presence[name]]

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """Each view's standardised features, without the batch effects."""
        return {
            name: view.standardizer.corrected(view.rows, self.members(name), self.batches.offsets.get(name))
            for name, view in self.views.items()
        }

    @cached_property
    def used(self) -> list[str]:
        """The views that have a say in the clusters."""
        return [name for name in self.views if self.weights[name] > 0]

    @cached_property
    def by_view(self) -> dict[str, Neighborhoods]:
        return {name: Neighborhoods(self.rows[name]) for name in self.used}

    def _joined(self, rows: Mapping[str, np.ndarray], presence: Mapping[str, np.ndarray]) -> np.ndarray:
        blocks = [rows[name] * np.sqrt(self.weights[name]) for name in self.used]
        return side_by_side(blocks, [presence[name] for name in self.used], np.nan)

    @cached_property
    def _corrected(self) -> Neighborhoods:
        return Neighborhoods(self._joined(self.rows, self.presence))

    @cached_property
    def _as_measured(self) -> Neighborhoods:
        return Neighborhoods(self._joined({name: self.views[name].rows for name in self.used}, self.presence))

    def rows_of(self, view: View) -> np.ndarray:
        """Return the features of the new samples that are present, as `rows` has the reference's."""
        standardizer = self.views[view.name].standardizer
        if not view.present.any():
            return np.empty((0, len(standardizer.columns)))
        rows, shift = standardizer(FeatureBlocks(self.spaces[view.name], view)), view.shift
        return (
            rows
            if shift is None
            else standardizer.corrected(rows, shift.members[view.present], shift.offsets)
        )

    def _blocks(self, views: Views) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of new samples with the views side by side, and which views each sample has."""
        width = sum(self.rows[name].shape[1] for name in self.used)
        for block in row_blocks(views.n_samples, 4 * max(width, len(self.codes)) + views.row_entries):
            some = [view for view in views.take(block) if view.name in self.used]
            rows, presence = {v.name: self.rows_of(v) for v in some}, {v.name: v.present for v in some}
            yield self._joined(rows, presence), np.column_stack([presence[name] for name in self.used])

    def _view_by_view(self, views: Views) -> np.ndarray:
        """Return the root mean square of each sample's strangeness in the views that it has."""
        squares, weights = np.zeros((2, views.n_samples))
        for view in (view for view in views if view.name in self.used):
            present, known = np.flatnonzero(view.present), self.by_view[view.name]
            for block in row_blocks(len(present), 4 * max(known.rows.shape) + view.row_entries):
                own = known.strangeness(self.rows_of(view.take(present[block])))
                squares[present[block]] += self.weights[view.name] * own.clip(min=0) ** 2
            weights[present] += self.weights[view.name]
        return np.sqrt(squares * reciprocal(weights))

    def strangeness(self, views: Views) -> np.ndarray:
        """Return a number for each sample, above 1 if it is unlike all of these. No other has a say."""
        if self.view_by_view or not self.used:
            return self._view_by_view(views)
        widths, found = [self.rows[name].shape[1] for name in self.used], []
        for rows, presence in self._blocks(views):
            own = np.zeros(len(rows))
            for pattern in np.unique(presence, axis=0):
                alike, columns = (presence == pattern).all(axis=1), np.repeat(pattern, widths)
                if known := self._corrected.within(columns):
                    own[alike] = known.compare(rows[np.ix_(alike, columns)]).strangeness
            found.append(own)
        return np.concatenate(found)

    def likeliest(self, views: Views) -> tuple[np.ndarray, np.ndarray]:
        """Return the `codes` of each new sample's nearest reference sample, and its fitted `values`."""
        codes, count = np.full((views.n_samples, self.codes.shape[1]), -1), len(self.batches.covariates)
        if not set(self.used) & set(self.batches.offsets):
            return codes, np.zeros((views.n_samples, count))
        every = np.eye(self.batches.count + count)
        each = {name: self.views[name].standardizer for name in self.used}
        moves = {
            name: -own.corrected(
                np.zeros((len(every), len(own.columns))), every, self.batches.offsets.get(name)
            )
            for name, own in each.items()
        }
        effects = self._joined(moves, dict.fromkeys(moves, np.ones(len(every), dtype=bool)))
        offsets, slopes = np.split(effects, [self.batches.count])
        found, values = [], []
        for rows, _ in self._blocks(views):
            found.append(own := self.codes[self._as_measured.compare(rows).neighbors[:, 0]])
            left = without_nan(rows - members_of(own, self.batches.count) @ offsets)
            products = np.einsum("nd,ad,bd->nab", ~np.isnan(rows), slopes, slopes) + 1e-9 * np.eye(count)
            values.append(np.linalg.solve(products, (left @ slopes.T)[..., None])[..., 0])
        return np.vstack(found), np.vstack(values)
