"""Learns each batch's shift in each view, and keeps it for new samples."""

from collections.abc import Iterable, Iterator, Mapping

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._messages import Advised, examples, human_size, warn
from kernelclust._numeric.arrays import (
    column_moments,
    dense,
    has_gaps,
    mapped,
    membership,
    reciprocal,
    without_nan,
)
from kernelclust._numeric.neighbors import own_neighbors
from kernelclust.cohorts.matching import Matching, differ, share_of_variance
from kernelclust.cohorts.spaces import (
    MOST_COLUMNS,
    FeatureBlocks,
    FeatureSpace,
    Standardizer,
    as_blocks,
    reduced,
)
from kernelclust.data.resources import PEAK_COPIES, Resources, require_free
from kernelclust.data.table import Shift, View, Views
from kernelclust.graphs.noise_test import has_clusters
from kernelclust.protocols import Matrix

_FEWEST = 3  # samples from which a batch's shift can be told from their own peculiarities
_MOST_ROWS, _ROWS_OF_EACH = 4000, 30
MOST_BATCHES = 500
_ASKED = 4  # batches, for clusters of their own
_APART = 0.7  # of the way from mixed batches to separate ones


def members_of(codes: np.ndarray, count: int) -> sparse.csr_array:
    """Return samples × batches indicators, from a column of numbers for each kind of batch; −1 is none."""
    known = codes >= 0
    cells = np.ones(known.sum()), codes[known], np.append(0, np.cumsum(known.sum(axis=1)))
    return sparse.csr_array(cells, shape=(len(codes), count))


@attrs.frozen(eq=False)
class BatchOffsets:
    """The batches of a fit, numbered through one column after another."""

    levels: dict[str, list[str]]
    offsets: dict[str, np.ndarray]
    """For each view that is corrected: batches × the features of its `FeatureSpace`."""

    @property
    def count(self) -> int:
        return sum(map(len, self.levels.values()))

    def codes(self, table: pd.DataFrame) -> np.ndarray:
        """Return each sample's batch in each column, or −1 for one that the fit never saw."""
        starts, found = np.cumsum([0, *map(len, self.levels.values())]), []
        for start, (name, levels) in zip(starts, self.levels.items(), strict=False):
            places = pd.Index(levels).get_indexer(table[name].cat.categories)[table[name].cat.codes]
            found.append(np.where(places >= 0, start + places, -1))
        return np.column_stack(found)


def shifted(
    views: Views,
    members: sparse.csr_array,
    offsets: Mapping[str, np.ndarray],
    spaces: Mapping[str, FeatureSpace],
) -> Views:
    shifts = {name: Shift(members, own, spaces[name].preparation is None) for name, own in offsets.items()}
    return attrs.evolve(views, views=[attrs.evolve(view, shift=shifts.get(view.name)) for view in views])


def weighted_sums(
    estimator: np.ndarray, features: Matrix | Iterable[Matrix], batches: np.ndarray
) -> np.ndarray:
    """Return `estimator @ features`, with a missing value at its batch's mean. Blocks may be read twice."""
    members = membership(batches, batches.max() + 1, np.ones(len(batches))).tocsc()
    sums, totals, counts = 0.0, 0.0, members.sum(axis=1)[:, None]

    def placed() -> Iterator[tuple[slice, Matrix]]:
        start = 0
        for block in as_blocks(features):
            yield slice(start, start := start + block.shape[0]), block

    incomplete = False
    for rows, block in placed():
        if has_gaps(block):
            incomplete, counts = True, counts - dense(members[:, rows] @ mapped(block, np.isnan))
        sums += estimator[:, rows] @ (known := without_nan(block))
        totals += dense(members[:, rows] @ known)
    if incomplete:
        overall = np.sum(totals, axis=0) * reciprocal(counts.sum(axis=0))
        means = np.where(counts > 0, totals * reciprocal(counts), overall)
        for rows, block in placed():
            gaps = sparse.coo_array(mapped(block, np.isnan))
            filling = gaps.data * means[batches[rows][gaps.row], gaps.col]
            sums += estimator[:, rows] @ sparse.csr_array((filling, gaps.coords), shape=gaps.shape)
    return np.asarray(sums)


def joined(blocks: list[np.ndarray], presence: list[np.ndarray], batches: np.ndarray) -> np.ndarray:
    """Return the views side by side, each of unit variance within batches. Absent rows are batch means."""
    scaled = []
    for block, present in zip(blocks, presence, strict=True):
        means = pd.DataFrame(block).groupby(batches[present]).mean().reindex(batches).fillna(0).to_numpy()
        whole = means.copy()
        whole[present] = block
        within, total = np.square(whole - means).sum(), np.square(block).sum()
        scaled.append(whole * np.sqrt(len(block) / (max(within, 1e-3 * total) or 1.0)))
    return np.hstack(scaled)


def _are_apart(rows: np.ndarray, batches: np.ndarray) -> bool:
    counts = np.bincount(batches)
    alike = np.mean(batches[own_neighbors(rows, 1).indices[:, 0]] == batches)
    chance = counts @ (counts - 1) / len(batches) / (len(batches) - 1)
    return bool(alike - chance > _APART * (1 - chance))


def _share_clusters(rows: np.ndarray, batches: np.ndarray) -> bool:
    """Have the corrected rows clear clusters, which most of the batches show by themselves?"""
    largest = np.argsort(-np.bincount(batches), kind="stable")[:_ASKED]
    return has_clusters(rows, 0) and 2 * sum(has_clusters(rows[batches == one], 0) for one in largest) >= len(
        largest
    )


def _warn_if_confounded(name: str, before: np.ndarray, after: np.ndarray, batches: np.ndarray) -> None:
    if _are_apart(before, batches) and not _share_clusters(after, batches):
        warn(
            Advised.of(
                f"the batches in {name!r} are nearly the same as the clusters, as each is mostly one group "
                "of its own, so a batch effect can hardly be told from real clusters. The differences "
                "between the batches were removed; if they may be real, compare with a fit without ",
                "batch",
                "--batch",
            )
        )


def _estimators(
    name: str, blocks: Mapping[str, np.ndarray], presence: Mapping[str, np.ndarray], batches: np.ndarray
) -> dict[str, np.ndarray]:
    """Return, for each view with batch effects, the batches × samples weights that give its shifts."""
    affected = [view for view, rows in blocks.items() if differ(rows, batches[presence[view]])]
    if not affected:
        return {}
    before = joined(list(blocks.values()), list(presence.values()), batches)
    matching = Matching.find(before, batches)
    after = before - (matching.estimator(before, np.ones(len(before), dtype=bool)) @ before)[batches]
    _warn_if_confounded(name, before, after, batches)
    return {view: matching.estimator(blocks[view], presence[view]) for view in affected}


def with_every_batch(codes: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """Return the first `count` samples of `order`, and more of any batch that has few among those."""
    everyone = pd.unique(np.append(order, np.arange(len(codes))))
    ranks = np.min([pd.Series(own).groupby(own).cumcount() for own in codes[everyone].T], axis=0)
    return everyone[(np.arange(len(everyone)) < count) | (ranks < _ROWS_OF_EACH)]


def _check_sizes(table: pd.DataFrame) -> None:
    for name, column in table.items():
        sizes = column.value_counts(sort=False)
        if len(sizes) > MOST_BATCHES:
            raise ValueError(
                f"{name!r} has {len(sizes):,} batches, more than the limit of {MOST_BATCHES}; a batch is a "
                "group of samples, not an identifier or a measurement"
            )
        if (small := sizes.index[sizes < _FEWEST]).size:
            warn(
                f"in {name!r}, batch {examples(small)} has fewer than {_FEWEST} samples, too few to measure "
                "its effect, so those samples are left as they are"
            )


@attrs.frozen(eq=False)
class Correction:
    """The batch effects that were learned, and the training samples with them."""

    offsets: BatchOffsets
    views: Views
    """All the samples, with their shifts."""
    codes: np.ndarray
    effects: pd.DataFrame
    """For each view, the share of its variance that the batches hold, before and after."""


def _refuse_dense(view: View, n_rows: int, resources: Resources) -> None:
    if sparse.issparse(view.data) and not resources.holds(needed := 8 * n_rows * view.data.shape[1]):
        raise ValueError(
            Advised.of(
                f"view {view.name!r} is sparse, and taking batch effects off its columns would fill "
                f"{human_size(needed)}; raise memory_budget, or fit with ",
                'preparation="auto"',
                "--preparation auto",
            )
        )


def _check_spaces(
    views: Views, spaces: Mapping[str, FeatureSpace], n_rows: int, resources: Resources
) -> None:
    if fixed := [name for name in views.names if name not in spaces or not spaces[name].shifts]:
        problem = f"the kernels of view {examples(fixed)} take it as it is, so batches cannot be corrected; "
        message = Advised.of(problem, "AutoCluster can do that", "--method auto can do that")
        if fixed == views.names:
            raise ValueError(message)
        warn(message)
    for view in views:
        if view.name not in fixed and spaces[view.name].preparation is None:
            _refuse_dense(view, n_rows, resources)


def correct(
    views: Views,
    table: pd.DataFrame,
    spaces: Mapping[str, FeatureSpace],
    order: np.ndarray,
    resources: Resources,
) -> Correction:
    """Learn the batch effects from the samples in `order`, which is random; one column after another."""
    _check_spaces(views, spaces, len(order), resources)
    _check_sizes(table)
    levels = {str(name): column.cat.categories.tolist() for name, column in table.items()}
    codes = BatchOffsets(levels, {}).codes(table)
    width = sum(MOST_COLUMNS if v.form == "objects" else min(v.data.shape[1], MOST_COLUMNS) for v in views)
    most = min(_MOST_ROWS, len(order), resources.rows_to_prepare(8 * width, PEAK_COPIES))
    count, rows = codes.max() + 1, with_every_batch(codes, order, most)
    sample = [view for view in views.take(rows) if view.name in spaces and spaces[view.name].shifts]
    presence, members = {view.name: view.present for view in sample}, members_of(codes[rows], count)
    features = {view.name: FeatureBlocks(spaces[view.name], view) for view in sample}
    standardizers = {name: Standardizer.fit(spaces[name], own) for name, own in features.items()}
    widths = {name: next(iter(own)).shape[1] for name, own in features.items()}
    needed = 8 * PEAK_COPIES * (len(rows) * width + count * max(widths.values(), default=0))
    require_free(needed, f"removing the effects of {count:,} batches", "use fewer batches or columns")
    offsets = {name: np.zeros((count, own)) for name, own in widths.items()}
    measured = {name: standardizers[name](own) for name, own in features.items()}

    def seen(name: str) -> np.ndarray:
        return standardizers[name].corrected(measured[name], members[presence[name]], offsets[name])

    def shares() -> list[float]:
        pairs = ((seen(name), members[present].toarray()) for name, present in presence.items())
        return [share_of_variance(without_nan(own - column_moments(own)[0]), which) for own, which in pairs]

    before = shares()
    for name, column in zip(levels, codes[rows].T, strict=True):
        large = np.bincount(column)[column] >= _FEWEST
        numbers, batches = np.unique(column[large], return_inverse=True)
        inside = {view: present[large] for view, present in presence.items() if present[large].sum() > 1}
        blocks = {view: reduced(seen(view)[large[presence[view]]]) for view in inside}
        for view, estimator in _estimators(name, blocks, inside, batches).items():
            own = FeatureBlocks(spaces[view], features[view].view.take(np.flatnonzero(large)))
            earlier = members[large & presence[view]]
            sums = weighted_sums(estimator, own, batches[inside[view]])
            offsets[view][numbers] = sums - estimator @ earlier @ offsets[view]
    effects = pd.DataFrame({"before": before, "after": shares()}, index=pd.Index(list(presence), name="view"))
    kept = {name: own for name, own in offsets.items() if own.any()}
    return Correction(
        BatchOffsets(levels, kept), shifted(views, members_of(codes, count), kept, spaces), codes, effects
    )
