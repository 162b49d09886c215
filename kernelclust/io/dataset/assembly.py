"""Several files as one data set."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust._messages import examples, warn
from kernelclust.data.annotated import sparse_frame
from kernelclust.data.columns.column import NUMERIC
from kernelclust.data.columns.views import checked_types
from kernelclust.data.convert import is_sparse_frame as is_sparse_frame
from kernelclust.io.dataset.labels import (
    columns_named,
    find_labels,
    read_annotations,
    read_batch,
    sheets_named,
    with_own_annotations,
)
from kernelclust.io.dataset.loading import Loaded, Reading, load_all
from kernelclust.io.dataset.matching import for_samples, in_every_view, match_samples
from kernelclust.io.dataset.sources import Source
from kernelclust.io.options import ReadOptions, Request, as_names

_LIKE_LABELS = re.compile(r"(?i)(true[ _]?)?(labels?|class|cluster|target|truth|diagnosis|subtype)")


@attrs.frozen(eq=False)
class Dataset:
    """What `read_views` found. Labels and annotations are text, indexed by `sample_ids`, NaN if unknown."""

    views: dict[str, Any]
    """By name, ready for `fit`: DataFrames where a file has names, else arrays or sparse matrices."""
    sample_ids: pd.Index
    """The first view's samples, then the others as met; row numbers from 0 if no file names them."""
    precomputed: list[str]
    """The views that are kernels."""
    labels: pd.Series | None = None
    known_labels: pd.Series | None = None
    annotations: pd.DataFrame | None = None
    batch: pd.DataFrame | None = None
    """A column for each batch that was named, and one for each covariate with ~ before its name."""
    groups: pd.Series | None = None

    @property
    def rows(self) -> dict[str, np.ndarray]:
        """Each view's row for each sample, or −1."""
        every = np.arange(len(self.sample_ids))
        return {
            name: view.index.get_indexer(self.sample_ids) if isinstance(view, pd.DataFrame) else every
            for name, view in self.views.items()
        }

    def only(self, views: Iterable[str], kept: np.ndarray) -> "Dataset":
        """Return some of the views, for the samples in a mask, which all those views must have."""
        rows = self.rows
        tables = {
            name: take_samples(self.views[name], rows[name][kept], name in self.precomputed) for name in views
        }
        about = (self.labels, self.known_labels, self.annotations, self.batch, self.groups)
        kernels = [name for name in self.precomputed if name in tables]
        samples = self.sample_ids[kept]
        if isinstance(self.sample_ids, pd.RangeIndex) and not kept.all():  # rows still go by position
            samples = pd.RangeIndex(len(samples))
            tables = {n: t.set_axis(samples) if isinstance(t, pd.DataFrame) else t for n, t in tables.items()}
        return Dataset(
            tables, samples, kernels, *(None if own is None else own[kept].set_axis(samples) for own in about)
        )


def take_samples(view: Any, rows: np.ndarray, is_kernel: bool) -> Any:
    """Some rows of a view; of a kernel, the same samples' columns too."""
    if len(rows) == view.shape[0] and (np.diff(rows) == 1).all():
        return view
    if not isinstance(view, pd.DataFrame):
        return view[rows][:, rows] if is_kernel else view[rows]
    if is_kernel and view.shape[0] == view.shape[1]:
        by_name = view.columns.is_unique and view.index.isin(view.columns).all()
        return view.iloc[rows, view.columns.get_indexer(view.index[rows]) if by_name else rows]
    if is_sparse_frame(view):  # pandas would go column by column
        matrix = view.sparse.to_coo().tocsr()[rows]
        return sparse_frame(matrix, view.index[rows], view.columns)
    return view.iloc[rows]


def _with_categories(table: Loaded, typed: Collection[str]) -> Any:
    """Return the table with the columns that were named as categorical marked so."""
    if not isinstance(table.data, pd.DataFrame):
        return table.data
    named = table.data.columns[table.data.columns.isin(table.columns_met.difference(typed))]
    return table.data.astype(dict.fromkeys(named, "category")) if len(named) else table.data


def _non_numeric(column_types: Mapping[str, Any]) -> Iterator[str]:
    for name, kind in column_types.items():
        yield from _non_numeric(kind) if isinstance(kind, Mapping) else [str(name)] * (kind not in NUMERIC)


def _check_pattern(tables: Sequence[Loaded]) -> None:
    cut = [table for table in tables if table.uncut is not None]
    if cut and not any(
        re.search(str(table.id_pattern), str(each)) for table in cut for each in pd.Index(table.uncut)
    ):
        raise ValueError(
            f"--id-pattern {cut[0].id_pattern!r} matches no identifier; they are like "
            f"{examples(cut[0].uncut, 3)}"
        )


def _check_columns(tables: Sequence[Loaded], sheets: Sequence[Loaded], reading: Reading) -> None:
    """A misspelt --drop would leave the column among the features."""
    met = {name for table in (*tables, *sheets) for name in table.columns_met}
    for settings in (reading.common, *reading.per_file.values()):
        options = ReadOptions(**settings)
        named_ids = [name for name in options.id_column if not name.isdecimal()]
        for option, names in (
            ("drop", options.drop),
            ("categorical", options.categorical),
            ("id-column", named_ids),
        ):
            if unknown := [name for name in names if name not in met]:
                raise ValueError(f"--{option}: no view has a column called {examples(unknown)}")
    for table in (table for table in tables if table.role == "view"):
        for name in getattr(table.data, "columns", ()):
            if _LIKE_LABELS.fullmatch(str(name)) and name not in table.columns_met:
                warn(f"{table.place}: column {name!r} is used as a feature; see --labels or --drop")


def _spelt_out(files: Iterable[Any]) -> Iterator[Any]:
    for given in files:
        if isinstance(given, Mapping):
            yield from (f"{name}={file}" for name, own in given.items() for file in as_names(own))
        else:
            yield given


def read_views(
    *files: Any,
    labels: Any = None,
    known_labels: Any = None,
    annotations: Any = None,
    batch: Any = None,
    covariates: Any = None,
    groups: Any = None,
    shared_only: bool = False,
    column_types: Mapping[str, Any] | None = None,
    per_file: Mapping[str, Mapping[str, Any]] | None = None,
    **options: Any,
) -> Dataset:
    """Read files, each written as `[NAME=]FILE[:PART]`, and match their samples by identifier.

    Files under one name are stacked. A dict from names to files, or to lists of files, says the same.
    `labels`, `known_labels`, `groups`, and `batch` and `covariates` (one, or a list) each name a column of
    the views, which is then no feature, a column of the `annotations` file, or a file.
    `column_types` is as in the estimators, and keeps those columns as text that are not to be numbers.
    `options` are the command line's reading options (`transpose=True`, `id_column="patient"`), and
    `per_file` maps a file's name to options for it alone. Raises ValueError naming the file and the place.
    """
    reading, files = Reading(options, per_file or {}), tuple(_spelt_out(files))
    batch, covariates = (() if each is None else as_names(each) for each in (batch, covariates))
    named = [given for given in (labels, known_labels, groups, *batch, *covariates) if given is not None]
    extras = named if annotations is None else [*named, annotations]
    sources = [*map(Source.parse, files), *filter(None, map(Source.find, extras))]
    reading.check_files(sources)
    label_columns = columns_named(named, files)
    sheets = sheets_named(named, annotations, files, reading)
    typed = frozenset(_non_numeric(checked_types(column_types)))
    request = Request(ReadOptions(), label_columns=label_columns, typed=typed)
    tables = load_all(files, reading, request, described=sheets)
    # A sheet that was named as labels or annotations is not a view as well.
    described = {f"{source.path}:{source.part}" for source in sources[len(files) :]}
    views = [table for table in tables if table.is_view and table.place not in described]
    if not views:
        raise ValueError(f"{files[0]} holds nothing but labels")
    _check_columns(tables, sheets, reading)
    _check_pattern([*views, *sheets])
    samples, rows = match_samples(views)
    found: dict[str, Any] = {}
    given_annotations = None if annotations is None else read_annotations(annotations, reading, samples)
    if (all_annotations := with_own_annotations(given_annotations, tables, samples)) is not None:
        found["annotations"] = all_annotations
    for key, given in ("labels", labels), ("known_labels", known_labels), ("groups", groups):
        if given is not None:
            option = "--group" if key == "groups" else f"--{key.replace('_', '-')}"
            found[key] = find_labels(option, str(given), tables, reading, samples, all_annotations)
    if batch or covariates:
        found["batch"] = read_batch(batch, reading, samples, tables, all_annotations, covariates)
    for table in tables:
        if table.role == "labels" and "labels" not in found and table.name not in label_columns:
            found["labels"] = for_samples(table, samples).iloc[:, 0]
        elif (
            table.role == "aside"
            and table.data.shape == (len(samples), 1)
            and table.data.columns[0] not in label_columns
        ):
            warn(f"{table.place} is a single column and is left out; to make it a view, add {table.place}")
    data = {view.name: _with_categories(view, typed) for view in views}
    kernels = [view.name for view in views if view.role == "kernel"]
    if not isinstance(samples, pd.RangeIndex):
        for view in (view for view in views if view.ids is None and isinstance(view.data, pd.DataFrame)):
            data[view.name] = data[view.name].set_axis(samples)
    whole = Dataset(data, samples, kernels, **found)
    return whole.only(data, in_every_view(samples, rows)) if shared_only else whole
