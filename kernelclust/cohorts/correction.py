"""Learns each batch's shift and each covariate's slope in each view, and keeps them for new samples."""

from collections.abc import Iterable, Iterator, Mapping

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._messages import Advised, examples, human_size, warn
from kernelclust._numeric.arrays import (
    dense,
    has_gaps,
    mapped,
    membership,
    reciprocal,
    without_nan,
)
from kernelclust.cohorts.evidence import differ, explained, has_inner_structure
from kernelclust.cohorts.matching import Matching
from kernelclust.cohorts.spaces import (
    MOST_COLUMNS,
    FeatureBlocks,
    FeatureSpace,
    Standardizer,
    as_blocks,
    reduced,
)
from kernelclust.data.batches import covariates_in
from kernelclust.data.resources import PEAK_COPIES, Resources, require_free
from kernelclust.data.table import Shift, View, Views
from kernelclust.protocols import Matrix

_FEWEST = 3  # samples from which a batch's shift can be told from their own peculiarities
_MOST_ROWS, _ROWS_OF_EACH = 4000, 30
MOST_BATCHES = 500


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
    """For each view that is corrected: batches and then covariates × the features of its `FeatureSpace`."""
    covariates: dict[str, tuple[float, float]] = attrs.field(factory=dict)
    """The mean and the standard deviation of each."""

    def members(self, codes: np.ndarray, values: np.ndarray | None) -> sparse.csr_array:
        """Return what multiplies the offsets, for samples of these batches and standardised covariates."""
        own = members_of(codes, self.count)
        return sparse.hstack([own, sparse.csr_array(values)], format="csr") if self.covariates else own

    def values(self, table: pd.DataFrame) -> np.ndarray:
        """Return the standardised covariates, with a gap at the mean."""
        columns = [(table[name] - mean) / spread for name, (mean, spread) in self.covariates.items()]
        return np.nan_to_num(np.reshape(columns, (len(columns), len(table))).T)

    @property
    def count(self) -> int:
        return sum(map(len, self.levels.values()))

    def codes(self, table: pd.DataFrame) -> np.ndarray:
        """Return each sample's batch in each column, or −1 for one that the fit never saw."""
        starts, found = np.cumsum([0, *map(len, self.levels.values())]), []
        for start, (name, levels) in zip(starts, self.levels.items(), strict=False):
            places = pd.Index(levels).get_indexer(table[name].cat.categories)[table[name].cat.codes]
            found.append(np.where(places >= 0, start + places, -1))
        return np.column_stack(found) if found else np.empty((len(table), 0), dtype=int)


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


def _estimators(
    name: str,
    levels: np.ndarray,
    seen: Mapping[str, np.ndarray],
    presence: Mapping[str, np.ndarray],
    batches: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return, for each view with batch effects, the batches × samples weights that give its shifts."""
    blocks = {view: reduced(rows) for view, rows in seen.items()}
    if not (affected := [view for view, rows in blocks.items() if differ(rows, batches[presence[view]])]):
        return {}
    estimators, doubted = {}, levels
    if any(has_inner_structure(rows, batches[presence[view]]) for view, rows in seen.items()):
        matching = Matching.find(
            joined([*blocks.values()], [*presence.values()], batches), batches, wary=True
        )
        doubted = levels[np.bincount(matching.pools)[matching.pools] > 1]
        if matching.pools.any():
            estimators = {view: matching.estimator(blocks[view], presence[view]) for view in affected}
    if len(doubted):
        warn(
            f"in {name!r}, the batches {examples(doubted)} differ, but nothing shows that they hold the "
            "same kinds of sample. So their difference was left in, and clusters that follow them may be "
            "technical"
        )
    return estimators


def with_every_batch(codes: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """Return the first `count` samples of `order`, and more of any batch that has few among those."""
    everyone = pd.unique(np.append(order, np.arange(len(codes))))
    each = [pd.Series(own).groupby(own).cumcount() for own in codes[everyone].T]
    ranks = np.min(each, axis=0) if each else _ROWS_OF_EACH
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


def _usable(covariates: pd.DataFrame) -> dict[str, tuple[float, float]]:
    """Return the mean and spread of each covariate that varies."""
    for name, column in covariates.items():
        if not column.std() > 0:
            warn(f"the covariate {name!r} has one value or none, so nothing was removed for it")
        elif column.hasnans:
            warn(
                f"the covariate {name!r} lacks {column.isna().sum():,} values, which are taken to be its mean"
            )
    return {str(name): (own.mean(), own.std()) for name, own in covariates.items() if own.std() > 0}


@attrs.frozen(eq=False)
class Correction:
    """The batch effects that were learned, and the training samples with them."""

    offsets: BatchOffsets
    views: Views
    """All the samples, with their shifts."""
    codes: np.ndarray
    rows: np.ndarray
    """The samples that were learned from, with some of every batch."""
    values: np.ndarray
    """All the samples' standardised covariates."""
    before: dict[str, float]
    """For each view, the share of its variance that the batches and covariates held."""
    corrected: dict[str, np.ndarray]
    """For each view, the features of those of the `rows` that it has."""

    def effects(self, labels: np.ndarray) -> pd.DataFrame:
        """Return each view's share `before`, and that of the variance inside these clusters which is left."""
        members, after = self.offsets.members(self.codes[self.rows], self.values[self.rows]).toarray(), {}
        for view in (view for view in self.views.take(self.rows) if view.name in self.corrected):
            rows, own, which = (
                self.corrected[view.name],
                labels[self.rows][view.present],
                members[view.present],
            )
            parts = [explained(rows[own == cluster], which[own == cluster]) for cluster in np.unique(own)]
            held, total = np.sum(parts, axis=0) if parts else (0.0, 0.0)
            after[view.name] = float(max(held, 0) / (total or 1.0))
        return pd.DataFrame({"before": self.before, "after": after}).rename_axis("view")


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
    _check_sizes(named := table.select_dtypes("category"))
    levels = {str(name): column.cat.categories.tolist() for name, column in named.items()}
    terms = BatchOffsets(levels, {}, _usable(covariates_in(table)))
    codes, values = terms.codes(table), terms.values(covariates_in(table))
    width = sum(MOST_COLUMNS if v.form == "objects" else min(v.data.shape[1], MOST_COLUMNS) for v in views)
    most = min(_MOST_ROWS, len(order), resources.rows_to_prepare(8 * width, PEAK_COPIES))
    count, rows = terms.count + values.shape[1], with_every_batch(codes, order, most)
    sample = [view for view in views.take(rows) if view.name in spaces and spaces[view.name].shifts]
    presence, members = {view.name: view.present for view in sample}, terms.members(codes[rows], values[rows])
    features = {view.name: FeatureBlocks(spaces[view.name], view) for view in sample}
    standardizers = {name: Standardizer.fit(spaces[name], own) for name, own in features.items()}
    widths = {name: next(iter(own)).shape[1] for name, own in features.items()}
    needed = 8 * PEAK_COPIES * (len(rows) * width + count * max(widths.values(), default=0))
    require_free(needed, f"removing the effects of {count:,} batches", "use fewer batches or columns")
    offsets = {name: np.zeros((count, own)) for name, own in widths.items()}
    measured = {name: standardizers[name](own) for name, own in features.items()}

    def seen(name: str) -> np.ndarray:
        return standardizers[name].corrected(measured[name], members[presence[name]], offsets[name])

    shares = {
        name: explained(without_nan(seen(name)), members[has].toarray(), False)
        for name, has in presence.items()
    }
    every = np.array([level for own in levels.values() for level in own], dtype=object)
    for view, present in presence.items() if values.size else ():
        # Measured within the batches, and first, so that those are matched without them.
        design = np.column_stack([members[present].toarray(), np.ones(present.sum())])
        estimator = np.linalg.pinv(design)[terms.count : count]
        offsets[view][terms.count :] = weighted_sums(
            estimator, features[view], np.zeros(len(design), dtype=int)
        )
    for name, column in zip(levels, codes[rows].T, strict=True):
        large = np.bincount(column)[column] >= _FEWEST
        numbers, batches = np.unique(column[large], return_inverse=True)
        inside = {view: present[large] for view, present in presence.items() if present[large].sum() > 1}
        blocks, titles = {view: seen(view)[large[presence[view]]] for view in inside}, every[numbers]
        for view, estimator in _estimators(name, titles, blocks, inside, batches).items():
            own = FeatureBlocks(spaces[view], features[view].view.take(np.flatnonzero(large)))
            earlier = members[large & presence[view]]
            sums = weighted_sums(estimator, own, batches[inside[view]])
            offsets[view][numbers] = sums - estimator @ earlier @ offsets[view]
    kept = {name: own for name, own in offsets.items() if own.any()}
    return Correction(
        attrs.evolve(terms, offsets=kept),
        shifted(views, terms.members(codes, values), kept, spaces),
        codes,
        rows,
        values,
        {name: held / (total or 1.0) for name, (held, total) in shares.items()},
        {name: reduced(seen(name)) for name, present in presence.items() if present.sum() > 1},
    )
