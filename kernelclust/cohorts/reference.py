"""Some of the training samples, which a model keeps so that it can tell whether new ones resemble them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import attrs
import numpy as np
import pandas as pd

from kernelclust._numeric.arrays import row_blocks
from kernelclust.cohorts.correction import Batching, members_of, shifted
from kernelclust.cohorts.newcomers import are_among, directions, new_groups
from kernelclust.cohorts.resemblance import Neighborhoods
from kernelclust.cohorts.spaces import Lens, Pieces, Space, side_by_side
from kernelclust.data.table import View, Views
from kernelclust.protocols import Matrix

_ENTRIES, _FEWEST_ROWS, _MOST_ROWS = 4e6, 100, 1000
_OF_EACH = 10  # samples of each cluster in each batch, however rare it is
_LEAST = 5  # samples among which there is a usual distance
_NEWCOMER = 2.0  # the least strangeness in a group of a new kind, which halves the confidence


def _chosen_rows(order: np.ndarray, strata: np.ndarray, size: int) -> np.ndarray:
    """In random order."""
    if len(strata) <= size:
        return pd.unique(np.append(order, np.arange(len(strata))))
    ranks = pd.Series(order).groupby(strata[order]).cumcount().to_numpy()
    early = np.argsort(np.where(ranks < _OF_EACH, ranks, _OF_EACH), kind="stable")[: size // 2]
    return order[np.sort(pd.unique(np.append(early, np.arange(min(size, len(order)))))[:size])]


@attrs.frozen(eq=False, slots=False)
class Reference:
    """All but the fields is worked out on first use, as many fits are never asked to predict."""

    spaces: dict[str, Space]
    tables: dict[str, Matrix]
    """Each view's rows as they were given, or its features if it is no table of numbers."""
    are_features: list[str]
    presence: dict[str, np.ndarray]
    weights: dict[str, float]
    batching: Batching
    codes: np.ndarray
    """Each sample's batch, in a column for each kind of batch."""
    labels: np.ndarray

    @classmethod
    def of(
        cls,
        views: Views,
        spaces: Mapping[str, Space],
        weights: np.ndarray,
        batching: Batching,
        codes: np.ndarray,
        labels: np.ndarray,
        order: np.ndarray,
    ) -> tuple["Reference", np.ndarray]:
        """And which samples it holds. `order` is random, and may be a part of the samples."""
        size = int(np.clip(_ENTRIES / views.row_entries, _FEWEST_ROWS, _MOST_ROWS))
        strata = np.column_stack([labels, codes]) @ (batching.count + 1) ** np.arange(codes.shape[1], -1, -1)
        rows = _chosen_rows(order, strata, size)
        kept = [view for view in views.take(rows) if view.name in spaces and view.present.sum() >= _LEAST]
        derived = [view.name for view in kept if view.form in ("kernel", "objects")]
        tables = {
            view.name: spaces[view.name].features(view)
            if view.name in derived
            else view.data[view.source[view.present]]
            if view.leaders is None
            else view.read()
            for view in kept
            if view.source is not None
        }
        shares = dict(zip(views.names, weights.tolist(), strict=True))
        presence = {view.name: view.present for view in kept}
        return cls(dict(spaces), tables, derived, presence, shares, batching, codes[rows], labels[rows]), rows

    @cached_property
    def views(self) -> dict[str, View]:
        listed = [
            View(name, "mixed", self.tables[name], None, np.where(present, np.cumsum(present) - 1, -1))
            for name, present in self.presence.items()
        ]
        members = members_of(self.codes, self.batching.count)
        return {
            view.name: view for view in shifted(Views(listed), members, self.batching.offsets, self.spaces)
        }

    @cached_property
    def features(self) -> dict[str, Matrix]:
        return {
            name: self.tables[name] if name in self.are_features else self.spaces[name].features(view)
            for name, view in self.views.items()
        }

    @cached_property
    def _pieces(self) -> dict[str, Iterable[Matrix]]:
        """As `features`, which are as large as the tables and are needed whole only to align a cohort."""
        return {
            name: [self.tables[name]] if name in self.are_features else Pieces(self.spaces[name], view)
            for name, view in self.views.items()
        }

    @cached_property
    def lenses(self) -> dict[str, Lens]:
        return {name: Lens.fit(self.spaces[name], own) for name, own in self._pieces.items()}

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """Through the lenses, without the batches' effects."""
        return {name: self.lenses[name](self._pieces[name], view) for name, view in self.views.items()}

    @cached_property
    def used(self) -> list[str]:
        """The views that have a say in the clusters."""
        return [name for name in self.tables if self.weights[name] > 0]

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
    def _directions(self) -> np.ndarray:
        return directions(self._joined(self.rows, self.presence))

    @cached_property
    def _as_measured(self) -> Neighborhoods:
        rows = {name: self.lenses[name](self._pieces[name]) for name in self.used}
        return Neighborhoods(self._joined(rows, self.presence))

    def rows_of(self, view: View) -> np.ndarray:
        """As `rows`, for the new samples that are present."""
        lens = self.lenses[view.name]
        if not view.present.any():
            return np.empty((0, len(lens.columns)))
        return lens(Pieces(self.spaces[view.name], view), view)

    def _blocks(self, views: Views) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """New samples in the views side by side, and for each which of the views it has."""
        width = sum(len(self.lenses[name].columns) for name in self.used)
        for block in row_blocks(views.n_samples, 4 * max(width, len(self.codes)) + views.row_entries):
            some = [view for view in views.take(block) if view.name in self.used]
            rows, presence = {v.name: self.rows_of(v) for v in some}, {v.name: v.present for v in some}
            yield self._joined(rows, presence), np.column_stack([presence[name] for name in self.used])

    def strangeness(self, views: Views) -> np.ndarray:
        """Above 1 for a sample that is unlike all of these in the views that it has, or is a newcomer."""
        if not self.used:
            return np.zeros(views.n_samples)
        widths, found = [len(self.lenses[name].columns) for name in self.used], []
        for rows, presence in self._blocks(views):
            own = np.zeros(len(rows))
            for pattern in np.unique(presence, axis=0):
                alike, columns = (presence == pattern).all(axis=1), np.repeat(pattern, widths)
                if known := self._corrected.within(columns):
                    own[alike] = known.compare(rows[np.ix_(alike, columns)]).strangeness
            if views.newcomers is not None:
                members, others = views.newcomers
                among = are_among(rows, own, members, np.vstack([others, self._directions]))
                own[among] = own[among].clip(min=_NEWCOMER)
            found.append(own)
        return np.concatenate(found)

    def newcomers(self, views: Views, are_aligned: bool) -> tuple[np.ndarray, np.ndarray]:
        """Which of a few hundred new samples are in groups of a new kind, and the directions of them all."""
        pieces = [views.take(block) for block in row_blocks(views.n_samples, 1, _FEWEST_ROWS)]
        rows = np.vstack([directions(own) for piece in pieces for own, _ in self._blocks(piece)])

        def measure() -> np.ndarray:
            return np.concatenate([self.strangeness(piece) for piece in pieces])

        return new_groups(rows, self._directions, measure, are_aligned), rows

    def likeliest_batches(self, views: Views) -> np.ndarray:
        """The `codes` of each sample's nearest one here."""
        if not self.used or not self.batching.offsets:
            return np.full((views.n_samples, self.codes.shape[1]), -1)
        nearest = (self._as_measured.compare(rows).neighbors[:, 0] for rows, _ in self._blocks(views))
        return self.codes[np.concatenate(list(nearest))]
