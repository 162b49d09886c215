"""Runs a preparation on a view: the options that any of them takes, the part itself, then denoising."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
from attrs.validators import in_, instance_of, optional
from scipy import sparse

from kernelclust._messages import Advised, examples, human_size, warn
from kernelclust._numeric.arrays import (
    column_ends,
    column_moments,
    dense,
    has_gaps,
    mapped,
    reciprocal,
    row_blocks,
    squared_norms,
    stack_into,
    without_nan,
)
from kernelclust._numeric.denoise import WIDE, Denoiser
from kernelclust._numeric.threads import stream_all
from kernelclust._numeric.validators import counting
from kernelclust.cohorts.local import LocalShifts, local_shifts
from kernelclust.data.columns.table import Origins
from kernelclust.data.resources import Resources, require_free
from kernelclust.data.table import Shift, View
from kernelclust.features.detection import DetectionLimits
from kernelclust.protocols import (
    Matrix,
    State,
    TrainingView,
    ViewPreparation,
    blaming,
    checked,
    describe,
    offers,
    takes_text,
)

_GLIMPSE = 200  # rows
_BLOCK = 1 << 18  # numbers, few enough to stay in cache through a part's several passes
_SPARSE_BLOCK = 1 << 20  # SciPy spends about a millisecond on a block, however small
_DENSE_COLUMNS = 4000
COPIES = 3  # of the rows that a part learns from, at the peak of its fit
FEWER_COLUMNS = "keep fewer columns, as with the option n_features"
_MOST_GAIN = 5.0  # or a column that holds little but the batch would become pure noise
_FULL_ROW = 10  # so many cells that are otherwise seldom zero are not all zero by chance
_SINGLES = 0.1  # of the non-zero cells
_FAR_BELOW = 2.0  # in central ranges of a column's other values


@attrs.frozen
class Options:
    """What can be asked of any preparation."""

    log: bool = attrs.field(default=False, validator=instance_of(bool))
    n_features: int | None = attrs.field(default=None, validator=optional(counting))
    zeros: str = attrs.field(default="auto", validator=in_(("auto", "measured", "missing", "absent")))
    denoise: bool = attrs.field(default=True, validator=instance_of(bool))
    impute: str = attrs.field(default="auto", validator=in_(("auto", "neighbors", "low")))


def signed_log(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.log1p(np.abs(values))


def _stored(rows: Matrix, as_sparse: bool) -> Matrix:
    if not as_sparse:
        return dense(rows)
    rows = sparse.csr_array(rows)
    if not rows.has_canonical_format or not rows.data.all():
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    return rows


def zero_rows(table: Any) -> np.ndarray:
    """Return a mask of the rows that hold nothing but zeros."""
    if sparse.issparse(table):
        return np.diff((table if table.data.all() else table != 0).indptr) == 0
    empty, suspects = np.zeros(len(table), dtype=bool), np.flatnonzero(table[:, 0] == 0)
    for block in row_blocks(len(suspects), table.shape[1]):
        empty[suspects[block]] = ~table[suspects[block]].any(axis=1)
    return empty


def texts_of(view: View) -> np.ndarray:
    """Return the texts of the samples that are present."""
    assert view.texts is not None
    return view.texts if view.source is None else view.texts[view.source[view.present]]


def _without(view: View, empty: np.ndarray) -> View:
    """Return the view with the `empty` rows of its data marked as absent."""
    source = np.arange(view.n_samples) if view.source is None else view.source
    return attrs.evolve(view, source=np.where(empty[source], -1, source))


def without_blanks(view: View) -> View:
    """Return a view of words with its blank texts marked as absent."""
    return view if view.texts is None else _without(view, view.texts == "")


def _n_filled(rows: Matrix, columns: np.ndarray) -> int:
    """Return the number of cells in a mask of columns that are not zero."""
    if sparse.issparse(rows):
        return int(np.count_nonzero((rows.data != 0) & columns[rows.indices]))
    return sum(int(np.count_nonzero((rows[block] != 0) & columns)) for block in row_blocks(*rows.shape))


@attrs.frozen(eq=False)
class InputFilter:
    """What happens to a view's rows before a part sees them."""

    options: Options
    as_sparse: bool
    """Are they handed over as CSR? The values decide, so that the user's storage never matters."""
    kept: np.ndarray | None = None
    """The columns that are used, if some are constant, only describe, or are left out by `n_features`."""
    floor: float | None = None
    """If set, as in models of format 1, missing values become 0 and lower values are raised to this."""
    constant: np.ndarray | None = None
    """The constant columns that are not zero, if there are any."""

    @classmethod
    def fit(
        cls, rows: Matrix, options: Options, origins: Origins | None = None, square: bool = False
    ) -> "InputFilter":
        """A `square` table keeps its constant columns, which may be the lone samples of a network."""
        used = np.array([not (own and own.describes) for _, own in origins or ()] or [True] * rows.shape[1])
        least, most = column_ends(rows)
        constant = used & ~(most > least)
        constant &= not square and (used & ~constant).any()
        kept = None if (used := used & ~constant).all() else np.flatnonzero(used)
        constant &= np.abs(most) > 0
        width, filled = int(used.sum()), _n_filled(rows, used)
        mostly_zero = 2 * filled < rows.shape[0] * width
        # Categories stay dense, as they are prepared column by column.
        as_sparse = mostly_zero and width > WIDE and options.zeros != "missing"
        inputs = cls(
            options,
            as_sparse
            and not any(own and own.has_indicators and not own.describes for _, own in origins or ()),
            kept,
            constant=np.flatnonzero(constant) if constant.any() else None,
        )
        if options.n_features is None or options.n_features >= width:
            return inputs
        best = np.sort(np.argsort(-column_moments(inputs(rows))[1], kind="stable")[: options.n_features])
        as_sparse, kept = inputs.as_sparse and len(best) > WIDE, np.flatnonzero(used)[best]
        return attrs.evolve(inputs, as_sparse=as_sparse, kept=kept)

    def without_constants(self, view: View) -> View:
        """Return the view in which faults and rows of zeros are sought. Its columns keep their names."""
        if self.constant is None or not view.present.any():
            return view
        others = np.delete(np.arange(view.data.shape[1]), self.constant).tolist()
        names = others if view.columns is None else [view.columns[column] for column in others]
        return View(view.name, view.form, view.clustered[:, others], names, view.source)

    def __call__(self, rows: Matrix) -> Matrix:
        rows = _stored(rows if self.kept is None else rows[:, self.kept], self.as_sparse)
        if self.options.zeros == "missing":
            rows = np.where(rows == 0, np.nan, rows)
        if (floor := self.floor) is not None:
            rows = mapped(rows, lambda values: np.nan_to_num(values).clip(min=floor))
        return mapped(rows, signed_log) if self.options.log else rows

    def training_view(self, view: View, rows: Matrix, origins: Origins | None) -> TrainingView:
        kept = range(rows.shape[1]) if self.kept is None else self.kept
        columns = view.columns and [view.columns[column] for column in kept]
        if origins is None:
            return TrainingView(self(rows), view.data, columns)
        sources, own = zip(*(origins[column] for column in kept), strict=True)
        indicators = np.array([each is not None and each.has_indicators for each in own])
        types = [each.type if each and (each.asked or each.type != "number") else "auto" for each in own]
        return TrainingView(
            self(rows), view.data, columns, indicators if indicators.any() else None, types, np.array(sources)
        )


def find_fault(part: Any, view: View, skip_zero_rows: bool = False) -> tuple[int, int | None, str] | None:
    checks = hasattr(part, "fault") and not takes_text(part)
    fault = part.fault(view.clustered) if checks and view.present.any() else None
    if fault is None or not skip_zero_rows or not (empty := zero_rows(view.clustered))[fault[0]]:
        return fault
    others = np.flatnonzero(~empty)
    fault = part.fault(view.clustered[others]) if others.size else None
    return fault and (int(others[fault[0]]), fault[1], fault[2])


def refuse_faults(part: ViewPreparation, view: View, ids: np.ndarray | None, options: Options) -> None:
    """Name the first cell that the part cannot take."""
    if (fault := find_fault(part, view, options.zeros == "absent")) is None:
        return
    row, column, reason = fault
    samples = np.array([row]) if view.source is None else np.flatnonzero(view.source == row)
    place = f"row {row}" if ids is None or not samples.size else f"sample {examples(ids[samples[:1]])}"
    if column is not None:
        place += f", column {column if view.columns is None else view.columns[column]!r}"
    problem = f"view {view.name!r} has {reason}, so {describe(part)} cannot take it: see {place}"
    if not zero_rows(view.clustered[[row]])[0]:
        raise ValueError(problem)
    raise ValueError(
        Advised.of(
            f"{problem}; if such a row means that the view is absent, fit with ",
            f"preparation={{{view.name!r}: {{'zeros': 'absent'}}}}",
            f"--set preparation.{view.name}.zeros=absent",
        )
    )


def _has_single_counts(values: np.ndarray) -> bool:
    """However counts were scaled or logged, a row's least value is a count of 1, which many cells share."""
    least = values.min(axis=1, where=values > 0, initial=np.inf, keepdims=True)
    return bool(np.count_nonzero(values == least) - len(values) > _SINGLES * np.count_nonzero(values > 0))


def warn_of_unmeasured_zeros(name: str, rows: Matrix) -> None:
    """Zeros that lie far below all of a column's other values were probably written for "not measured"."""
    values = dense(rows[:_GLIMPSE, : 10 * WIDE])
    values = values[values.any(axis=1)]  # a whole row of zeros is an absent view
    counts = np.count_nonzero(values > 0, axis=0)
    suspects = (counts >= 10) & (values == 0).any(axis=0) & ~(values < 0).any(axis=0)
    if 2 * suspects.sum() <= values.shape[1] or _has_single_counts(values):
        return
    ordered = np.sort(np.where(values > 0, values, np.nan)[:, suspects], axis=0)
    marks = np.rint(np.outer([0, 0.1, 0.9], counts[suspects] - 1)).astype(int)
    least, low, high = np.take_along_axis(ordered, marks, axis=0)
    varied = np.count_nonzero(np.diff(ordered, axis=0) > 0, axis=0) >= 5
    if np.mean(varied & (least > _FAR_BELOW * (high - low))) > 0.5:
        warn(
            Advised.of(
                f"view {name!r}: {np.mean(values == 0):.0%} of the cells are zero, far below all other "
                'values, as if zero meant "not measured". They are taken as they stand; ',
                f"say preparation={{{name!r}: {{'zeros': 'missing'}}}} to treat them as gaps, or 'measured'",
                f"say --set preparation.{name}.zeros=missing to treat them as gaps, or =measured",
            )
        )


def features_of(name: str, part: ViewPreparation, state: State, rows: Matrix) -> Matrix:
    """Return the part's features for these rows, once their shape and values are checked."""
    with blaming(part, name):
        features = part.transform(rows, state)
    width = features.shape[-1] if getattr(features, "ndim", 0) == 2 else 1
    features = sparse.csr_array(features) if sparse.issparse(features) else features
    known = without_nan(features) if getattr(features, "dtype", None) == np.float64 else features
    checked(part, "features", known, (rows.shape[0], max(width, 1)), f" on view {name!r}")
    return features.astype(float, copy=False)


def checked_suitability(part: ViewPreparation, training: TrainingView) -> tuple[float, str]:
    answer = part.suitability(training)
    if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], str)):
        raise ValueError(f"its suitability must be a score and the evidence in words, not {answer!r}")
    if not 0 <= answer[0] <= 1:
        raise ValueError(f"its suitability is {answer[0]!r}, and not from 0 to 1")
    return float(answer[0]), answer[1]


def fit_part(name: str, part: ViewPreparation, training: TrainingView) -> State:
    with blaming(part, name):
        state = part.fit(training)
    if not isinstance(state, dict):
        raise ValueError(f"{describe(part)} must return a dict from fit, not {type(state).__name__}")
    return state


def is_dense(part: ViewPreparation | None) -> bool:
    return bool(getattr(part, "makes_dense", False))


def _refuse_undenoised(name: str, n: int, width: int, resources: Resources) -> None:
    problem = f"holding {n:,} samples of view {name!r} in {width:,} dense columns, without denoising,"
    needed = 8 * COPIES * n * width
    if n > resources.rows_to_prepare(8 * width, COPIES):
        raise ValueError(
            f"{problem} needs {human_size(needed)}, more than "
            f"memory_budget={resources.memory_budget!r}; raise that, "
            f"allow denoising, or {FEWER_COLUMNS}"
        )
    require_free(needed, problem, f"allow denoising, or {FEWER_COLUMNS}")


@attrs.frozen(eq=False)
class PreparedView:
    """The fitted preparation of a view of numbers, or of texts."""

    inputs: InputFilter
    part: ViewPreparation
    state: State
    denoiser: Denoiser | None
    zero_rows_are_absent: bool
    keeps_rows: bool = False
    """Do the features keep their rows' lengths and, without a denoiser, their storage? Format 1's did."""
    undetected: DetectionLimits | None = None
    gains: np.ndarray | None = None
    """What standardises each feature again, once the batches' share of its variance is gone."""
    local: LocalShifts | None = None

    @classmethod
    def fit(
        cls, name: str, inputs: InputFilter, part: ViewPreparation, training: TrainingView
    ) -> "PreparedView":
        """Fit the part. Denoising is a later step, by which time the training rows need not be held."""
        rows, zeros = training.rows, inputs.options.zeros
        empty = np.isnan(rows).all(axis=1) if zeros == "missing" else zero_rows(rows)
        others = np.flatnonzero(~empty)[:_GLIMPSE]
        every = np.ones(rows.shape[1], dtype=bool)
        filled = sum(
            _n_filled(rows[others[some]], every) for some in row_blocks(len(others), len(every), _BLOCK)
        )
        full = rows.shape[1] >= _FULL_ROW and filled > 0.9 * len(others) * rows.shape[1]
        absent = not empty.all() and (bool(part.relative or full) if zeros == "auto" else zeros != "measured")
        if absent and empty.any():
            training = attrs.evolve(training, rows=rows[~empty])
        undetected = DetectionLimits.find(training, inputs.options.impute)
        if undetected is not None:
            training = attrs.evolve(training, rows=undetected.fill(training.rows))
        return cls(inputs, part, fit_part(name, part, training), None, absent, undetected=undetected)

    @classmethod
    def fit_texts(cls, view: View, options: Options, part: ViewPreparation) -> "PreparedView":
        """Fit a part that takes text to the samples that are present."""
        state = fit_part(view.name, part, TrainingView(texts_of(view), view.texts))
        return cls(InputFilter(options, as_sparse=False), part, state, None, zero_rows_are_absent=False)

    @property
    def takes_text(self) -> bool:
        return takes_text(self.part)

    @property
    def used(self) -> np.ndarray | None:
        """The columns that the features come from, or None for all."""
        kept, genes = self.inputs.kept, self.state.get("genes")
        return kept if genes is None else genes if kept is None else kept[genes]

    def rows(self, view: View) -> Matrix:
        """Return the samples that are present, as the part takes them."""
        if self.takes_text:
            return texts_of(view)
        rows = self.inputs(view.read())
        return rows if self.undetected is None else self.undetected.fill(rows)

    def refuses(self, view: View) -> bool:
        """Does the part reject some of the view's values?"""
        view = self.inputs.without_constants(view)
        return (
            self.inputs.floor is None and find_fault(self.part, view, self.zero_rows_are_absent) is not None
        )

    def without_zero_rows(self, view: View) -> View:
        """Return the view with its all-zero rows marked as absent, if this preparation treats them so."""
        if self.takes_text:  # a text still has a meaning if none of its words is known
            return without_blanks(view)
        if not (self.zero_rows_are_absent and view.present.any()):
            return view
        if not (empty := zero_rows(table := self.inputs.without_constants(view).clustered)).any():
            return view
        if self.inputs.options.zeros != "absent" and find_fault(
            self.part, View(view.name, view.form, table[[empty.argmax()]])
        ):
            return view  # to be refused
        return _without(view, empty)

    def denoised(self, view: View, resources: Resources) -> "PreparedView":
        """Return it with a denoiser, if the features are wide, learned from the view's first samples."""
        present = np.flatnonzero(view.present)
        first = next(self._pieces(view.take(present[:_GLIMPSE])))[0]
        n, width = len(present), first.shape[1]
        if width <= WIDE:
            return self
        if not self.inputs.options.denoise:
            _refuse_undenoised(view.name, n, width, resources)
            return self
        # Single precision takes half the room; sparse rows have indices too, and are copied when stacked.
        entries, copies = (first.nnz / first.shape[0], 4) if sparse.issparse(first) else (width, 0.6)
        n = min(n, resources.rows_to_prepare(8 * entries, copies))
        needed = 8 * (n * entries * copies + width * min(n, WIDE // 2))
        require_free(needed, f"denoising view {view.name!r}", FEWER_COLUMNS)
        pieces = (features for features, _ in self._pieces(view.take(present[:n])))
        return attrs.evolve(self, denoiser=Denoiser.fit(pieces, n))

    def _over_blocks(self, view: View, function: Callable[[View], Any]) -> Iterator[Any]:
        """Yield `function` of the samples that are present, a block at a time."""
        present = np.flatnonzero(view.present)
        # A part may make a sparse row dense, but then only a few thousand of its columns.
        as_sparse = self.inputs.as_sparse and not is_dense(self.part)
        columns = min(view.data.shape[1], _DENSE_COLUMNS if as_sparse else view.data.shape[1])
        width = max(view.row_entries, columns)
        blocks = [*row_blocks(len(present), width, _SPARSE_BLOCK if self.inputs.as_sparse else _BLOCK)]
        whole = blocks == [slice(0, view.n_samples)]
        return stream_all(lambda block: function(view if whole else view.take(present[block])), blocks)

    def _piece(self, some: View, rows: Matrix) -> tuple[Matrix, Shift | None]:
        """Return the part's features, and any shift that would have made them dense."""
        features = features_of(some.name, self.part, self.state, rows)
        if some.shift is None or (sparse.issparse(features) and self.denoiser is not None):
            return features, some.shift
        return dense(features) - some.shift.members @ some.shift.offsets, None

    def _pieces(self, view: View) -> Iterator[tuple[Matrix, Shift | None]]:
        return self._over_blocks(view, lambda some: self._piece(some, self.rows(some)))

    def _scores(self, some: View) -> Matrix:
        rows, part = self.rows(some), self.part
        if (
            self.denoiser is None
            or not sparse.issparse(rows)
            or not offers(part, "project", "transform")
            or has_gaps(rows)
        ):
            return self._reduced(*self._piece(some, rows))
        with blaming(part, some.name):
            return self.denoiser.of_products(part.project(rows, self.state, self.denoiser.axes), some.shift)  # type: ignore[attr-defined]

    def plain(self, view: View, columns: np.ndarray | None = None) -> Matrix:
        """Return the features of the samples that are present, or some `columns`, before denoising."""
        pieces = (rows if columns is None else dense(rows[:, columns]) for rows, _ in self._pieces(view))
        return stack_into(pieces, int(view.present.sum()))

    def transform(self, view: View) -> np.ndarray:
        """Return the features of the samples that are present."""
        rows = stack_into(self._over_blocks(view, self._scores), int(view.present.sum()))
        rows = rows if self.gains is None else rows * self.gains
        if self.local is None or view.shift is None:
            return rows
        return self.local(rows, view.shift.members[view.present][:, : self.local.batches.max() + 1].toarray())

    def within_batches(self, view: View, codes: np.ndarray) -> "PreparedView":
        """Return it with what the view's common shifts leave to do. `codes` are its samples' batches."""
        if view.shift is None or not view.present.any():
            return self
        before, after = (without_nan(self.transform(each)) for each in (attrs.evolve(view, shift=None), view))
        own = self
        if self.denoiser is None and self.state.get("scaling") == "standard":
            usual = np.minimum(
                spreads := before.std(axis=0), np.median(spreads[spreads > 0]) if spreads.any() else 0
            )
            gains = (usual * reciprocal(after.std(axis=0))).clip(1, _MOST_GAIN)
            own, before, after = attrs.evolve(self, gains=gains), before * gains, after * gains
        return attrs.evolve(own, local=local_shifts(after, before - after, codes[view.present]))

    def _reduced(self, features: Matrix, shift: Shift | None) -> Matrix:
        if self.denoiser is None:
            return features if self.keeps_rows else dense(features)
        scores = self.denoiser.transform(features, shift)
        if self.keeps_rows:
            scores *= np.sqrt(squared_norms(features) * reciprocal(squared_norms(scores)))[:, None]
        return scores
