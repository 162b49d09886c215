"""The one door through which users' data enter: split, check, align."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._messages import Advised, examples, warn
from kernelclust.data.align import align, is_row_numbers
from kernelclust.data.annotated import NamedMatrix
from kernelclust.data.columns.column import Cells
from kernelclust.data.columns.table import Columns, as_frame, is_numeric
from kernelclust.data.columns.views import TypedView
from kernelclust.data.convert import Unprepared, as_numbers, as_objects, check_finite, empty_rows, identifiers
from kernelclust.data.identifiers import Fingerprint
from kernelclust.data.precomputed import training_rows
from kernelclust.data.table import View, ViewLayout, Views
from kernelclust.protocols import KernelRows

_LEAST_SHARED = 0.1  # of a view's features


def by_identifier(values: pd.Series, ids: np.ndarray | None, n_samples: int) -> bool:
    """Are a series' values matched to the samples by its index, and not by position?"""
    return len(values) != n_samples or (ids is not None and not is_row_numbers(values.index))


def name_samples(ids: np.ndarray | None, mask: np.ndarray) -> str:
    """Return words for some samples in a message: their identifiers, or their rows if they have none."""
    return f"row {examples(np.flatnonzero(mask))}" if ids is None else f"sample {examples(ids[mask])}"


def _columns(table: Any) -> list[Any] | None:
    named = isinstance(table, pd.DataFrame | NamedMatrix) and not is_row_numbers(table.columns)
    return table.columns.tolist() if named else None


def _with_columns(name: str, frame: pd.DataFrame, wanted: list[Any]) -> pd.DataFrame:
    if frame.columns.tolist() == wanted:
        return frame
    if frame.columns.has_duplicates:
        repeated = examples(frame.columns[frame.columns.duplicated()])
        raise ValueError(f"view {name!r}: columns cannot be matched by name, as some repeat: {repeated}")
    return frame[wanted]


def _shared_columns(layout: ViewLayout, table: Any) -> np.ndarray:
    """Return a mask of the model's columns that the table has."""
    wanted = pd.Index(layout.columns, tupleize_cols=False)
    shared = wanted.isin(table.columns)
    needed = np.ones(len(wanted), dtype=bool) if shared.all() else layout.types.needed(len(wanted))
    if layout.used is not None:
        needed &= np.isin(np.arange(len(wanted)), layout.used)
    if not (lacking := needed & ~shared).any():
        return shared
    problem = (
        f"view {layout.name!r} lacks columns that the model was fitted on: {examples(wanted[lacking])} "
        f"({lacking.sum():,} of {needed.sum():,})"
    )
    if shared[needed].mean() < _LEAST_SHARED and layout.source is None:
        raise ValueError(
            f"{problem}. It needs a tenth of them, under the same names; its own columns are "
            f"{examples(table.columns, 3)}"
        )
    if layout.form == "numbers":
        remedy = "; a model that was fitted with {} would take them for gaps"
        raise Unprepared(problem, remedy.format('preparation="auto"'), remedy.format("--preparation auto"))
    if layout.form != "mixed":
        raise ValueError(problem)
    warn(f"{problem}. They are taken for gaps")
    return shared


def _in_hidden_order(name: str, fingerprint: Fingerprint, table: Any) -> Any:
    if (positions := fingerprint.positions(table.columns)) is None:
        raise ValueError(
            Advised.of(
                f"view {name!r} needs a column for each of {len(fingerprint.order):,} training samples and "
                "no other, as the model was saved without their identifiers. To match only some columns, ",
                "save it with identifiers=True",
                "fit it with --identifiers",
            )
        )
    return table[table.columns[positions].tolist()]


def _widened(view: View, shared: np.ndarray, columns: list[Any]) -> View:
    """Return the view with all these columns, of which those that are not `shared` are missing."""
    rows, places = view.data, np.flatnonzero(shared)
    if sparse.issparse(rows):
        rows = sparse.csr_array((rows.data, places[rows.indices], rows.indptr), (rows.shape[0], len(shared)))
        return attrs.evolve(view, data=rows, columns=columns, lacking=np.flatnonzero(~shared))
    wide = np.full((len(rows), len(shared)), np.nan, dtype=np.result_type(rows.dtype, np.float32))
    wide[:, places] = rows
    return attrs.evolve(view, data=wide, columns=columns)


def _read_view(name: str, form: str, table: Any, training: bool) -> View:
    """Convert one view; its `source` marks the rows that are empty."""
    if form == "kernel" and training and isinstance(table, pd.DataFrame):
        same_names = set(table.index) == set(table.columns)
        table = _with_columns(name, table, table.index.tolist()) if same_names else table
    columns = None if form == "objects" else _columns(table)
    values = as_objects(name, table) if form == "objects" else as_numbers(name, table)
    empty = empty_rows(values)
    data = values
    if form in ("numbers", "mixed"):
        check_finite(name, values, identifiers(table), columns, empty, allow_nan=form == "mixed")
    elif form == "kernel":
        if training and values.shape[0] != values.shape[1]:
            raise ValueError(f"view {name!r}: a precomputed kernel must be square, not {values.shape}")
        # An absent training sample leaves a column of NaN as well as a row.
        absent = empty if training else empty_rows(values.T)
        known = np.where(absent, 0.0, values) if absent.any() else values
        check_finite(name, known, identifiers(table), columns, empty)
        data = training_rows(name, known, ~empty) if training and not empty.all() else KernelRows(values)
    return View(
        name, form, data, columns, np.where(empty, -1, np.arange(len(empty))) if empty.any() else None
    )


def _read_typed(name: str, types: Columns, frame: pd.DataFrame, known: Mapping[int, Cells] | None) -> View:
    """Convert a view that is more than plain numbers."""
    found = (types.relearned(frame) if types.forgotten else types).encode(name, frame, known)
    check_finite(name, found.values, frame.index, found.names, found.empty, allow_nan=True)
    source = np.where(found.empty, -1, np.arange(len(frame))) if found.empty.any() else None
    view = View(name, "mixed", found.values, found.names, source, leaders=found.leaders, texts=found.texts)
    return attrs.evolve(view, describing=np.array(found.describing)) if any(found.describing) else view


def _aligned(views: list[View], tables: Mapping[str, Any], training: bool) -> Views:
    ids, sources = align(
        {view.name: identifiers(tables[view.name]) for view in views},
        {view.name: view.n_samples for view in views},
        must_overlap=training,
        order=next((table.order for table in tables.values() if isinstance(table, NamedMatrix)), None),
    )
    aligned = []
    for view in views:
        source = sources[view.name]
        if source is not None:
            own = source if view.source is None else np.where(source >= 0, view.source[source], -1)
            view = attrs.evolve(view, source=own)
        aligned.append(view)
    return Views(aligned, ids)


def _checked_presence(views: Views, training: bool, allow_absent: bool) -> Views:
    """Refuse absent samples that are neither allowed nor imputed, as those of "mixed" views are."""
    ids = views.ids
    for view in views:
        if not (view.present.all() or allow_absent or view.form == "mixed"):
            problem = (
                f"view {view.name!r} has no data (absent, or NaN throughout) for "
                f"{name_samples(ids, ~view.present)}; keep the samples that all views share"
            )
            raise Unprepared(
                problem,
                ', or fit with preparation="auto"',
                " (--shared-only), or fit with --preparation auto",
            )
        if training and not view.present.any():
            raise ValueError(f"view {view.name!r} is empty (NaN) for every sample")
    if (nowhere := ~np.any([view.present for view in views], axis=0)).any():
        problem = f"no view has data (all are absent or NaN) for {name_samples(ids, nowhere)}"
        raise ValueError(Advised.of(problem, '; leave such rows out, as with dropna(how="all")', ""))
    return views


def read_training_views(
    tables: Mapping[str, Any], typed: Mapping[str, TypedView], forms: Mapping[str, str], allow_absent: bool
) -> tuple[Views, list[ViewLayout]]:
    """Return the views of the training samples, and what those of new samples must look like."""
    views, layouts, tables = [], [], {name: tables[own.source] for name, own in typed.items()}
    for name, own in typed.items():
        if own.columns.special:
            frame = as_frame(name, tables[name])
            view, width, columns = (
                _read_typed(name, own.columns, frame, own.cells),
                frame.shape[1],
                _columns(frame),
            )
        else:
            view = _read_view(name, forms[name], tables[name], training=True)
            width, columns = None if view.form == "objects" else view.data.shape[1], view.columns
        source = None if own.source == name else own.source
        views.append(view)
        layouts.append(ViewLayout(name, view.form, width, columns, types=own.columns, source=source))
    return _checked_presence(_aligned(views, tables, True), True, allow_absent), layouts


def _named_as_fitted(
    tables: Mapping[str, Any], named: bool, layouts: list[ViewLayout], allow_absent: bool
) -> dict[str, Any]:
    names = [layout.name for layout in layouts if layout.source is None]
    if not named and len(tables) == len(names):
        return dict(zip(names, tables.values(), strict=True))
    if named and (set(tables) == set(names) or (allow_absent and set(tables) < set(names))):
        return {name: tables[name] for name in names if name in tables}
    given = examples(list(tables), 20) if named else f"{len(tables)} unnamed"
    raise ValueError(f"the model was fitted on the views {examples(names, 20)}, but X has {given}")


def _with_diagonals(views: list[View], diagonals: Any) -> list[View]:
    names = [view.name for view in views if view.form == "kernel"]
    if not isinstance(diagonals, Mapping):
        if isinstance(diagonals, np.ndarray) and diagonals.ndim == 2:
            diagonals = diagonals.T  # n × V, as the stack is n × N × V
        listed = [diagonals] if np.ndim(diagonals[0]) == 0 else list(diagonals)
        diagonals = dict(zip(names, listed, strict=True)) if len(listed) == len(names) else {}
    if not names or set(diagonals) != set(names):
        needs = f"needs one array for each precomputed view: {examples(names) or 'none'}"
        raise ValueError(Advised.of("", f"diagonals= {needs}", f"--diagonals {needs}"))
    completed = []
    for view in views:
        if view.form == "kernel":
            diagonal = np.asarray(diagonals[view.name], dtype=float)
            if diagonal.shape != (view.n_samples,) or not np.isfinite(diagonal[view.present]).all():
                where, needs = f"view {view.name!r}: ", f"needs {view.n_samples} finite numbers"
                raise ValueError(Advised.of(where, f"diagonals= {needs}", f"--diagonals {needs}"))
            view = attrs.evolve(view, data=KernelRows(view.data.values, diagonal))
        completed.append(view)
    return completed


def _new_view(layout: ViewLayout, table: Any, model_name: str) -> View:
    """Read one view, with its columns matched to the training ones by name if both have names."""
    shared = None
    if layout.hidden_columns is not None and _columns(table) is not None:
        table = _in_hidden_order(layout.name, layout.hidden_columns, table)
    if layout.columns is not None and _columns(table) is not None:
        shared = _shared_columns(layout, table)
        table = _with_columns(layout.name, table, [*itertools.compress(layout.columns, shared)])
        shared = None if shared.all() else shared
    if is_typed := bool(layout.types.special) or (layout.form == "mixed" and not is_numeric(table)):
        view = table = as_frame(layout.name, table)
    else:
        view = _read_view(layout.name, layout.form, table, training=False)
    width = None if layout.width is None else (table if is_typed else view.data).shape[1]
    if shared is None and width != layout.width:
        raise ValueError(
            f"view {layout.name!r}: X has {width} features, but {model_name} is expecting "
            f"{layout.width} features as input" + ", one per training sample" * (layout.form == "kernel")
        )
    if is_typed:
        table = table if shared is None else table.reindex(columns=layout.columns)
        return _read_typed(layout.name, layout.types, table, None)
    return view if shared is None else _widened(view, shared, layout.columns or [])


def read_new_views(
    tables: Mapping[str, Any],
    named: bool,
    layouts: list[ViewLayout],
    allow_absent: bool,
    model_name: str,
    diagonals: Any = None,
    unused: Collection[str] = (),
) -> Views:
    """Read views for prediction, matched to the training ones by name. The `unused` come back absent."""
    imputes = any(layout.form == "mixed" for layout in layouts)
    tables = _named_as_fitted(tables, named, layouts, allow_absent or imputes)
    tables |= {layout.name: tables[layout.source] for layout in layouts if layout.source in tables}
    views = [
        View(layout.name, "mixed", np.empty((len(table), 0)))  # only its identifiers count
        if layout.name in unused and layout.types.special
        else _new_view(layout, table, model_name)
        for layout in layouts
        if (table := tables.get(layout.name)) is not None
    ]
    joined = _aligned(views if diagonals is None else _with_diagonals(views, diagonals), tables, False)
    given = {view.name: view for view in joined}
    every = Views([given.get(each.name) or each.absent(joined.n_samples) for each in layouts], joined.ids)
    pairs = zip(layouts, _checked_presence(every, False, allow_absent), strict=True)
    return Views(
        [own.absent(every.n_samples) if own.name in unused else view for own, view in pairs], every.ids
    )
