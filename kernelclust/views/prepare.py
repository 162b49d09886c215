"""Runs a preparation on a view: the options that any of them takes, the part itself, then denoising."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from attrs.validators import in_, instance_of, optional
from scipy import sparse

from kernelclust._messages import Advised, examples, warn
from kernelclust._numeric.arrays import cells, column_moments, dense, mapped, row_blocks, stack, without_nan
from kernelclust._numeric.validators import counting
from kernelclust.protocols import Matrix, State, TrainingView, checked, describe
from kernelclust.views.basis import blaming
from kernelclust.views.denoise import WIDE, Denoiser
from kernelclust.views.table import Shift, View

_GLIMPSE = 200  # rows
_BLOCK = 1 << 20  # numbers, few enough to stay in cache through a part's several passes
_DENSE_COLUMNS = 4000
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


def signed_log(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.log1p(np.abs(values))


def _stored(rows: Matrix, thin: bool) -> Matrix:
    if not thin:
        return dense(rows)
    rows = sparse.csr_array(rows)
    if not rows.has_canonical_format or not rows.data.all():
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    return rows


def zero_rows(table: Any) -> np.ndarray:
    """Which rows hold nothing but zeros."""
    if sparse.issparse(table):
        return np.diff((table if table.data.all() else table != 0).indptr) == 0
    empty, suspects = np.zeros(len(table), dtype=bool), np.flatnonzero(table[:, 0] == 0)
    for block in row_blocks(len(suspects), table.shape[1]):
        empty[suspects[block]] = ~table[suspects[block]].any(axis=1)
    return empty


@attrs.frozen(eq=False)
class Intake:
    """What happens to a view's rows before a part sees them."""

    options: Options
    thin: bool
    """Are they handed over as CSR? The values decide, so that the user's storage never matters."""
    kept: np.ndarray | None = None
    """The columns that `n_features` lets through."""

    @classmethod
    def fit(cls, rows: Matrix, options: Options) -> "Intake":
        mostly_zero = 2 * np.count_nonzero(cells(rows)) < rows.shape[0] * rows.shape[1]
        intake = cls(options, bool(mostly_zero and rows.shape[1] > WIDE and options.zeros != "missing"))
        if options.n_features is None or options.n_features >= rows.shape[1]:
            return intake
        kept = np.argsort(-column_moments(intake(rows))[1], kind="stable")[: options.n_features]
        return cls(options, intake.thin and len(kept) > WIDE, np.sort(kept))

    def __call__(self, rows: Matrix) -> Matrix:
        rows = _stored(rows if self.kept is None else rows[:, self.kept], self.thin)
        if self.options.zeros == "missing":
            rows = np.where(rows == 0, np.nan, rows)
        return mapped(rows, signed_log) if self.options.log else rows

    def training_view(self, view: View, rows: Matrix, indicators: np.ndarray | None) -> TrainingView:
        if self.kept is None:
            return TrainingView(self(rows), view.data, view.columns, indicators)
        columns = view.columns and [view.columns[column] for column in self.kept]
        return TrainingView(
            self(rows), view.data, columns, None if indicators is None else indicators[self.kept]
        )


def find_fault(part: Any, view: View, skip_zero_rows: bool = False) -> tuple[int, int | None, str] | None:
    fault = part.fault(view.data) if hasattr(part, "fault") and view.present.any() else None
    if fault is None or not skip_zero_rows or not (empty := zero_rows(view.data))[fault[0]]:
        return fault
    others = np.flatnonzero(~empty)
    fault = part.fault(view.data[others]) if others.size else None
    return fault and (int(others[fault[0]]), fault[1], fault[2])


def refuse_faults(part: Any, view: View, ids: np.ndarray | None, options: Options) -> None:
    """Name the first cell that the part cannot take."""
    if (fault := find_fault(part, view, options.zeros == "absent")) is None:
        return
    row, column, reason = fault
    samples = np.array([row]) if view.source is None else np.flatnonzero(view.source == row)
    place = f"row {row}" if ids is None or not samples.size else f"sample {examples(ids[samples[:1]])}"
    if column is not None:
        place += f", column {column if view.columns is None else view.columns[column]!r}"
    problem = f"view {view.name!r} has {reason}, so {describe(part)} cannot take it: see {place}"
    if not zero_rows(view.data[[row]])[0]:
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


def features_of(name: str, part: Any, state: State, rows: Matrix) -> Matrix:
    """The part's own result, checked."""
    with blaming(part, name):
        features = part.transform(rows, state)
    width = features.shape[-1] if getattr(features, "ndim", 0) == 2 else 1
    features = sparse.csr_array(features) if sparse.issparse(features) else features
    known = without_nan(features) if getattr(features, "dtype", None) == np.float64 else features
    checked(part, "features", known, (rows.shape[0], max(width, 1)), f" on view {name!r}")
    return features.astype(float, copy=False)


def checked_suitability(part: Any, training: TrainingView) -> tuple[float, str]:
    answer = part.suitability(training)
    if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], str)):
        raise ValueError(f"its suitability must be a score and the evidence in words, not {answer!r}")
    if not 0 <= answer[0] <= 1:
        raise ValueError(f"its suitability is {answer[0]!r}, and not from 0 to 1")
    return float(answer[0]), answer[1]


def fit_part(name: str, part: Any, training: TrainingView) -> State:
    with blaming(part, name):
        state = part.fit(training)
    if not isinstance(state, dict):
        raise ValueError(f"{describe(part)} must return a dict from fit, not {type(state).__name__}")
    return state


@attrs.frozen(eq=False)
class PreparedView:
    """The fitted preparation of a view of numbers."""

    intake: Intake
    part: Any
    state: State
    denoiser: Denoiser | None
    zero_rows_are_absent: bool

    @classmethod
    def fit(cls, name: str, intake: Intake, part: Any, training: TrainingView) -> "PreparedView":
        rows, zeros = training.rows, intake.options.zeros
        empty = np.isnan(rows).all(axis=1) if zeros == "missing" else zero_rows(rows)
        others = rows[np.flatnonzero(~empty)[:_GLIMPSE]]
        full = rows.shape[1] >= _FULL_ROW and np.count_nonzero(cells(others)) > 0.9 * np.prod(others.shape)
        absent = not empty.all() and (bool(part.relative or full) if zeros == "auto" else zeros != "measured")
        if absent and empty.any():
            training = attrs.evolve(training, rows=rows[~empty])
        state = fit_part(name, part, training)
        rows, width = training.rows, features_of(name, part, state, training.rows[:1]).shape[1]
        if not intake.options.denoise or width <= WIDE:
            return cls(intake, part, state, None, absent)
        blocks = row_blocks(rows.shape[0], min(width, _DENSE_COLUMNS) if intake.thin else width, _BLOCK)
        pieces = (features_of(name, part, state, rows[block]) for block in blocks)
        return cls(intake, part, state, Denoiser.fit(pieces, rows.shape[0]), absent)

    def _pieces(self, view: View) -> Iterator[tuple[Matrix, Shift | None]]:
        """The part's features, a block at a time, and any shift that would have made them dense."""
        present = np.flatnonzero(view.present)
        # A part may make a sparse row dense, but then only a few thousand of its columns.
        width = min(view.data.shape[1], _DENSE_COLUMNS) if self.intake.thin else view.data.shape[1]
        for block in row_blocks(len(present), width, _BLOCK):
            some = view if block == slice(0, view.n_samples) else view.take(present[block])
            features = features_of(view.name, self.part, self.state, self.intake(some.read()))
            if some.shift is None or (sparse.issparse(features) and self.denoiser is not None):
                yield features, some.shift
            else:
                yield dense(features) - some.shift.members @ some.shift.offsets, None

    def plain(self, view: View) -> Matrix:
        """The features of the samples that are present, before denoising."""
        return stack([features for features, _ in self._pieces(view)])

    def without_batches(self, view: View) -> "PreparedView":
        """Denoised afresh, so that no component is spent on the shifts that the view now has."""
        if view.shift is None or self.denoiser is None:
            return self
        pieces = (features for features, _ in self._pieces(view))
        return attrs.evolve(self, denoiser=Denoiser.fit(pieces, int(view.present.sum())))

    def transform(self, view: View) -> np.ndarray:
        """The features of the samples that are present."""
        pieces = [
            dense(features) if self.denoiser is None else self.denoiser.transform(features, shift)
            for features, shift in self._pieces(view)
        ]
        return pieces[0] if len(pieces) == 1 else stack(pieces)
