"""Predicts for files of any length, holding their identifiers and one block of samples in memory."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import IO, Any

import attrs
import numpy as np
import pandas as pd

from kernelclust._messages import examples
from kernelclust._numeric.arrays import row_blocks
from kernelclust.cohorts.admission import Cohort, studied_rows
from kernelclust.data.batches import batch_table
from kernelclust.data.columns.cells import composed
from kernelclust.data.convert import is_sparse_frame
from kernelclust.data.schema import Schema
from kernelclust.data.table import ViewLayout, Views
from kernelclust.io.dataset.assembly import Dataset, take_samples
from kernelclust.io.dataset.labels import columns_named, read_annotations, read_batch, sheets_named
from kernelclust.io.dataset.loading import Loaded, Reading, load_all
from kernelclust.io.dataset.matching import in_every_view, match_samples
from kernelclust.io.dataset.sources import Source
from kernelclust.io.formats.features import numbered
from kernelclust.io.options import ReadOptions, Request
from kernelclust.model.model import COLUMNS, model_of, score_columns

_BLOCK_CELLS = 1_000_000


class Spool:
    """A table whose numbers wait in a scratch file, so that its rows can be fetched in another's order."""

    def __init__(self, chunks: Iterator[pd.DataFrame], file: IO[bytes]) -> None:
        self._file, texts = file, []
        self._start = file.seek(0, 2)
        for chunk in chunks:
            self.columns, self._numeric = chunk.columns, (chunk.dtypes == np.float64).to_numpy()
            file.write(np.ascontiguousarray(chunk.loc[:, self._numeric], dtype=float).tobytes())
            texts.append(chunk.loc[:, ~self._numeric].copy())
        self._texts = pd.concat(texts)
        self.index = self._texts.index
        self.shape = len(self.index), len(self.columns)

    def take(self, rows: np.ndarray) -> pd.DataFrame:
        numbers = np.empty((len(rows), self._numeric.sum()))
        edges = [0, *(np.flatnonzero(np.diff(rows) != 1) + 1), len(rows)]
        for start, stop in itertools.pairwise(edges):
            self._file.seek(self._start + int(rows[start]) * numbers[0].nbytes)
            self._file.readinto(numbers[start:stop])  # type: ignore[attr-defined]
        texts = self._texts.iloc[rows].set_axis(np.flatnonzero(~self._numeric), axis=1)
        frame = pd.DataFrame(numbers, texts.index, np.flatnonzero(self._numeric), copy=False)
        return pd.concat([frame, texts], axis=1).sort_index(axis=1).set_axis(self.columns, axis=1)


def _share(table: Loaded, layout: ViewLayout) -> float:
    """How much of the view's columns the table has."""
    columns = getattr(table.data, "columns", None)
    if layout.columns is None or columns is None or isinstance(columns, pd.RangeIndex):
        return float(layout.width in (None, table.data.shape[1]))
    return float(pd.Index(layout.columns, dtype=object).isin(_as_fitted(columns, layout.columns)).mean())


def _as_read(heading: str) -> str:
    """Return a heading as a file may give it: composed, and if it is a number, without zeros at its end."""
    return re.sub(r"^(-?\d+\.\d+?)0+$", r"\1", composed(heading))


def _as_fitted(columns: pd.Index, fitted: Sequence[Any]) -> pd.Index:
    """The columns under the model's names, which may be numbers, or repeat, or be composed otherwise."""
    texts = [str(name) for name in fitted]
    if columns.tolist() == numbered(texts):
        return pd.Index(fitted, dtype=object)
    own = dict(zip(map(_as_read, texts), fitted, strict=True)) | dict(zip(texts, fitted, strict=True))
    return pd.Index([own.get(name, name) for name in columns], dtype=object)


def _name_as_fitted(tables: list[Loaded], layouts: Sequence[ViewLayout]) -> None:
    """Give each table the name of its view: by its name, else by its columns, else by part of its name."""
    free = {layout.name: layout for layout in layouts}
    waiting = [table for table in tables if not free.pop(table.name, None)]
    while waiting:
        choices = {}
        for table in waiting:
            shares = {name: _share(table, layout) for name, layout in free.items() if not table.asked_name}
            fitting = [name for name, share in shares.items() if share == 1]
            partly = [name for name, share in shares.items() if share > 0]
            alike = [name for name in free if name in table.name and not table.asked_name]
            choices[table] = [name for name in fitting if name in alike] or fitting or alike or partly
            if len(layouts) == len(tables) == 1:
                choices[table] = list(free)
        settled = next((table for table in waiting if len(choices[table]) == 1), None)
        if settled is None and list(free) == [f"view{position}" for position in range(len(tables))]:
            for table, name in zip(tables, free, strict=True):  # fitted on a list: there is only the order
                table.name = name
            return
        if settled is None:
            raise ValueError(
                f"{waiting[0].place} is {'not clearly one' if choices[waiting[0]] else 'none'} of the "
                f"model's views ({examples([layout.name for layout in layouts], 20)}), by its name or by its "
                "columns; say which it is, as in NAME=FILE"
            )
        settled.name = free.pop(choices[settled][0]).name
        waiting.remove(settled)


@attrs.frozen(eq=False)
class NewSamples:
    """Files that have been matched to a model's views and to one another."""

    model: Any
    tables: list[Loaded]
    samples: pd.Index
    rows: dict[str, np.ndarray]
    wide: bool
    batch: pd.DataFrame | None = None
    """As `Dataset.batch`."""
    annotations: pd.DataFrame | None = None

    @classmethod
    def read(
        cls,
        model: Any,
        files: Sequence[Any],
        reading: Reading,
        shared_only: bool,
        scratch: IO[bytes],
        batch: Sequence[Any] = (),
        covariates: Sequence[Any] = (),
        annotations: Any = None,
    ) -> "NewSamples":
        def collect(place: str, chunks: Iterator[Any], options: ReadOptions) -> Any:
            first = list(itertools.islice(chunks, 2))
            return first[0] if len(first) == 1 else Spool(itertools.chain(first, chunks), scratch)

        aside = [*batch, *covariates]
        extras = aside if annotations is None else [*aside, annotations]
        reading.check_files([*map(Source.parse, files), *filter(None, map(Source.find, extras))])
        schema = model_of(model).features.schema
        columns = [
            (str(name), layout.types.special.get(place))
            for layout in schema.layouts
            for place, name in enumerate(layout.columns or ())
        ]
        features = frozenset(name for name, own in columns if not own or own.type != "identifier")
        typed = frozenset(name for name, own in columns if own and own.type not in ("identifier", "number"))
        labels = columns_named(aside, files)
        request = Request(ReadOptions(), label_columns=labels, features=features, typed=typed)
        loaded = load_all(files, reading, request, collect, sheets_named(aside, annotations, files, reading))
        tables = [table for table in loaded if table.is_view]
        wide = schema.groups is not None and len(tables) == 1  # fitted on column groups of one table
        if wide:
            tables = [attrs.evolve(tables[0], name=layout.name) for layout in schema.inputs]
        _name_as_fitted(tables, schema.inputs)
        samples, rows = match_samples(tables)
        if shared_only:
            shared = in_every_view(samples, rows)
            samples, rows = samples[shared], {name: at[shared] for name, at in rows.items()}
        if not schema.allows_absent:
            if lacking := [layout.name for layout in schema.inputs if layout.name not in rows]:
                raise ValueError(f"the model also needs a file for the view {examples(lacking)}")
            for name, at in ((name, at) for name, at in rows.items() if (at < 0).any()):
                raise ValueError(
                    f"view {name!r} lacks the samples {examples(samples[at < 0])}, and this model needs "
                    "every view; pass --shared-only to keep those that all views have, or fit with "
                    "--preparation auto"
                )
        notes = None if annotations is None else read_annotations(annotations, reading, samples)
        return cls(
            model,
            tables,
            samples,
            rows,
            wide,
            read_batch(batch, reading, samples, loaded, notes, covariates),
            notes,
        )

    @property
    def schema(self) -> Schema:
        return model_of(self.model).features.schema

    def _block_of(self, table: Loaded, block: slice | np.ndarray) -> Any:
        rows = self.rows[table.name][block]
        present, data = rows >= 0, table.data
        part = (
            data.take(rows[present]) if isinstance(data, Spool) else take_samples(data, rows[present], False)
        )
        fitted = next(layout.columns for layout in self.schema.layouts if layout.name == table.name)
        by_name = (
            fitted is not None
            and isinstance(part, pd.DataFrame)
            and pd.api.types.is_string_dtype(part.columns.dtype)
        )
        if by_name:
            part = part.set_axis(_as_fitted(part.columns, fitted or ()), axis=1)
        if self.wide and by_name and part.columns.isin(fitted).any():  # even if it lacks some of them
            part = part.loc[:, part.columns.isin(fitted)]
        elif self.wide:
            part = self.schema.split(part)[0][table.name]
        return part.set_axis(self.samples[block][present]) if isinstance(part, pd.DataFrame) else part

    def _block(
        self, block: slice | np.ndarray, diagonals: pd.DataFrame | None
    ) -> tuple[Views, pd.DataFrame | None]:
        """Return some samples as the model reads them, and their batches."""
        present = {table.name: self.rows[table.name][block] >= 0 for table in self.tables}
        tables = {
            table.name: self._block_of(table, block) for table in self.tables if present[table.name].any()
        }
        own = None
        if diagonals is not None:
            own = {
                name: diagonals[name].to_numpy()[block][present[name]] for name in diagonals if name in tables
            }
        views = model_of(self.model).features.read(tables, True, own)
        return views, batch_table(
            None if self.batch is None else self.batch.iloc[block],
            views.ids,
            views.n_samples,
            model_of(self.model).features.covariates,
        )

    def assess(self, diagonals: pd.DataFrame | None = None, all_new: bool = False) -> Cohort:
        """Decide how to take the samples. With `all_new`, even a known batch is a new cohort."""
        features, n = model_of(self.model).features, len(self.samples)
        studied = studied_rows(batch_table(self.batch, np.asarray(self.samples), n, features.covariates), n)
        return features.assess(*self._block(studied, diagonals), all_new)

    def whole(self, cohort: Cohort, diagonals: pd.DataFrame | None) -> tuple[Dataset, Views]:
        """Return all the samples in memory: as they were read, and as the model takes them."""
        tables = {table.name: self._block_of(table, slice(None)) for table in self.tables}
        kernels = [layout.name for layout in self.schema.inputs if layout.form == "kernel"]
        views = model_of(self.model).features.admit(*self._block(slice(None), diagonals), cohort)
        return Dataset(tables, self.samples, kernels, annotations=self.annotations), views

    def predictions(self, cohort: Cohort, diagonals: pd.DataFrame | None = None) -> Iterator[pd.DataFrame]:
        """Yield blocks of `sample`, `cluster`, and whatever else the model says of each sample."""
        model = model_of(self.model)
        wanted = model.outputs & {"labels", *COLUMNS}
        dense = [t.data for t in self.tables if not is_sparse_frame(t.data) and not hasattr(t.data, "nnz")]
        for block in row_blocks(len(self.samples), max(1, sum(d.shape[1] for d in dense)), _BLOCK_CELLS):
            ids = self.samples[block]
            views = model.features.admit(*self._block(block, diagonals), cohort)
            scores = model.score(views, wanted, cohort, self.model.n_jobs)
            frame = pd.DataFrame(score_columns(self.model, scores), ids if views.ids is None else views.ids)
            yield frame.loc[ids].rename_axis("sample").reset_index()
