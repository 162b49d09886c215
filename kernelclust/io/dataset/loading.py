"""Reads several files, names their views, and sets aside the columns that are no features."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import pandas as pd

from kernelclust.data.annotated import NamedMatrix
from kernelclust.io.dataset.sources import Source, open_tables
from kernelclust.io.dataset.spellings import cut
from kernelclust.io.dataset.stacking import StackSizes, stacked
from kernelclust.io.dataset.turning import settle
from kernelclust.io.limits import check_size
from kernelclust.io.options import Orientation, ReadOptions, Request, Table
from kernelclust.registry import unknown_name


@attrs.frozen
class Reading:
    """Options for all files, and exceptions for some."""

    common: Mapping[str, Any]
    per_file: Mapping[str, Mapping[str, Any]]
    sheets: dict[Any, list["Loaded"]] = attrs.field(factory=dict, init=False, eq=False, repr=False)
    """The files of labels and annotations that have been read, as each is consulted more than once."""

    def for_source(self, source: Source, inherited: Iterable[str] | None = None) -> ReadOptions:
        """`inherited` limits the common options that apply."""
        settings = {key: value for key, value in self.common.items() if key in (inherited or self.common)}
        for name, own in self.per_file.items():
            settings.update(own if source.is_called(name) else {})
        known = attrs.fields_dict(ReadOptions)
        for key, value in settings.items():
            if key not in known:
                raise ValueError(unknown_name("reading option", key, known))
            if known[key].type in (bool, bool | None) and not isinstance(value, bool | None):
                raise ValueError(f"the reading option {key} must be true or false, not {value!r}")
        return ReadOptions(**settings)

    def check_files(self, sources: Sequence[Source]) -> None:
        sources = [each for source in sources for each in (source, *source.expanded())]
        for name in self.per_file:
            if not any(source.is_called(name) for source in sources):
                raise ValueError(f"--for: {unknown_name('file', name, [s.path.name for s in sources])}")


@attrs.define(eq=False)
class Loaded:
    """A table that has been read."""

    name: str
    place: str
    role: str
    data: Any
    aside: pd.DataFrame | None
    """Its columns of labels."""
    columns_met: set[str]
    """The names that options referred to and that it has."""
    asked_name: str | None = None
    """The name that the user gave its file."""
    id_pattern: str | None = None
    uncut: pd.Index | None = None
    """The identifiers as the file has them, if `id_pattern` has cut them."""
    orientation: Orientation = Orientation.UPRIGHT
    run_of: str | None = None
    of_patients: bool = False
    numbered: bool = False
    """These four are as in `Table`."""

    @property
    def is_view(self) -> bool:
        return self.role in ("view", "kernel")

    def set_ids(self, ids: pd.Index) -> None:
        if isinstance(self.data, NamedMatrix):
            self.data = attrs.evolve(self.data, index=ids)
        for frame in (self.data, self.aside):
            if frame is not None and not isinstance(frame, NamedMatrix):
                frame.index = ids

    @property
    def ids(self) -> pd.Index | None:
        index = getattr(self.data, "index", None)
        return None if isinstance(index, pd.RangeIndex) or not isinstance(index, pd.Index) else index


Collector = Callable[[str, Iterator[Any], ReadOptions], Any]


def as_frame(data: Any) -> Any:
    return data.to_frame() if isinstance(data, NamedMatrix) else data


def in_memory(place: str, chunks: Iterator[Any], options: ReadOptions) -> Any:
    """Joins the chunks of a table."""
    kept = [next(chunks)]
    for chunk in chunks:
        kept.append(chunk)
        check_size(place, 8 * sum(each.size for each in kept), options.max_size)
    return kept[0] if len(kept) == 1 else pd.concat(kept)


def _load(table: Table, source: Source, request: Request, collect: Collector) -> Loaded:
    labels, met = [], set(table.dropped)

    def features() -> Iterator[Any]:
        for chunk in table.chunks:
            if request.describes and isinstance(chunk, pd.DataFrame):
                met.add(str(chunk.index.name))
            elif isinstance(chunk, pd.DataFrame) and table.role in ("view", "kernel"):
                named = chunk.columns.isin(request.verbatim.union(table.categorical))
                met.update(chunk.columns[named], [str(chunk.index.name)])
                if (unwanted := chunk.columns.isin(request.set_aside)).any():
                    labels.append(chunk.loc[:, chunk.columns.isin(request.label_columns)])
                    chunk = chunk.loc[:, ~unwanted]
                if not table.has_header:
                    chunk.columns = pd.RangeIndex(chunk.shape[1])
            yield chunk

    data = collect(table.place, features(), request.options)
    role = "kernel" if table.role == "view" and request.options.precomputed else table.role
    aside = pd.concat(labels) if labels else data if role in ("labels", "aside") else None
    if not data.shape[1] and role != "annotations":  # a sheet of nothing but labels
        role = "aside"
    facts = {key: getattr(table, key) for key in ("orientation", "run_of", "of_patients", "numbered")}
    pattern = request.options.id_pattern
    loaded = Loaded(
        table.name or source.stem,
        table.place,
        role,
        data,
        aside,
        met,
        source.name,
        id_pattern=pattern,
        **facts,
    )
    if pattern is not None and (ids := loaded.ids) is not None:
        loaded.uncut = ids
        loaded.set_ids(cut(ids, pattern))
        if role == "kernel" and pd.api.types.is_string_dtype(data.columns.dtype):
            loaded.data = as_frame(loaded.data).set_axis(cut(data.columns, pattern), axis=1)
    return loaded


def load_source(source: Source, request: Request, collect: Collector = in_memory) -> list[Loaded]:
    return [_load(table, source, request, collect) for table in open_tables(source, source.reader, request)]


def load_all(
    files: Sequence[Any],
    reading: Reading,
    request: Request,
    collect: Collector = in_memory,
    described: Sequence[Loaded] = (),
) -> list[Loaded]:
    """Every table of every file, the right way round, and the views under distinct names.

    `described` are the files of labels and annotations, which show what the samples are called.
    """
    if not files:
        raise ValueError("no file was given; name one for each view")

    def load(source: Source, transposed: Mapping[str, bool]) -> list[Loaded]:
        return load_source(
            source, attrs.evolve(request, options=reading.for_source(source), transposed=transposed), collect
        )

    read, sizes = [], StackSizes()
    for source in (each for given in files for each in Source.parse(given).expanded()):
        read.append((source, load(source, {})))
        sizes.add(read[-1][1], reading.for_source(source).max_size)
    transposed = settle([table for _, loaded in read for table in loaded if table.is_view], described)
    for source, loaded in read:
        if any(table.place in transposed for table in loaded):
            loaded[:] = []  # it may be large
            loaded += load(source, transposed)
        if not any(table.is_view for table in loaded):
            raise ValueError(f"{source.path} holds no table of features")
    tables = stacked([(source, table) for source, loaded in read for table in loaded])
    del read
    views = [(source, table) for source, table in tables if table.is_view]
    parts = Counter(table.asked_name for _, table in views)
    for _, table in views:
        table.data = as_frame(table.data)
        if (asked := table.asked_name) is not None:
            table.name = f"{asked}.{table.name}" if parts[asked] > 1 else asked
    counts = Counter(table.name for _, table in views)
    for source, table in views:
        if counts[table.name] > 1 and table.asked_name is None:
            prefix = source.stem if source.stem != table.name else source.path.absolute().parent.name
            table.name = f"{prefix}.{table.name}"
    for name, count in Counter(table.name for _, table in views).items():
        if count > 1:
            places = " and ".join(table.place for _, table in views if table.name == name)
            raise ValueError(
                f"{places} would be views of the same name; give each its own, as in NAME=FILE, or one "
                "name to stack them"
            )
    return [table for _, table in tables]
