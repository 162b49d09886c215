"""Reads several files, names their views, and sets aside the columns that are no features."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import pandas as pd

from kernelclust.io.dataset.sources import Source, open_tables
from kernelclust.io.limits import check_size
from kernelclust.io.options import ReadOptions, Request, Table
from kernelclust.registry import unknown_name


@attrs.frozen
class Reading:
    """Options for all files, and exceptions for some."""

    common: Mapping[str, Any]
    per_file: Mapping[str, Mapping[str, Any]]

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
    renamed: bool = False
    """Did the user give it its name?"""

    @property
    def ids(self) -> pd.Index | None:
        index = getattr(self.data, "index", None)
        return None if isinstance(index, pd.RangeIndex) or not isinstance(index, pd.Index) else index


Collector = Callable[[str, Iterator[Any], ReadOptions], Any]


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
            if isinstance(chunk, pd.DataFrame) and table.role in ("view", "kernel") and not request.describes:
                met.update(chunk.columns[chunk.columns.isin(request.verbatim)], [str(chunk.index.name)])
                if (unwanted := chunk.columns.isin(request.set_aside)).any():
                    labels.append(chunk.loc[:, chunk.columns.isin(request.label_columns)])
                    chunk = chunk.loc[:, ~unwanted]
                if not table.has_header:
                    chunk.columns = pd.RangeIndex(chunk.shape[1])
            yield chunk

    data = collect(table.place, features(), request.options)
    role = "kernel" if table.role == "view" and request.options.precomputed else table.role
    aside = pd.concat(labels) if labels else data if role in ("labels", "aside") else None
    if not data.shape[1]:  # a sheet of nothing but labels
        role = "aside"
    return Loaded(table.name or source.stem, table.place, role, data, aside, met)


def load_source(source: Source, request: Request, collect: Collector = in_memory) -> list[Loaded]:
    return [_load(table, source, request, collect) for table in open_tables(source, request)]


def load_all(
    files: Sequence[Any], reading: Reading, request: Request, collect: Collector = in_memory
) -> list[Loaded]:
    """Every table of every file, the views under distinct names."""
    if not files:
        raise ValueError("no file was given; name one for each view")
    tables, views = [], []
    for source in map(Source.parse, files):
        loaded = load_source(source, attrs.evolve(request, options=reading.for_source(source)), collect)
        own = [table for table in loaded if table.role in ("view", "kernel")]
        if not own:
            raise ValueError(f"{source.path} holds no table of features")
        for table in own if source.name else ():
            table.name, table.renamed = source.name + (f".{table.name}" if len(own) > 1 else ""), True  # type: ignore[operator]
        tables += loaded
        views += [(source, table) for table in own]
    counts = Counter(table.name for _, table in views)
    for source, table in views:
        if counts[table.name] > 1 and not table.renamed:
            prefix = source.stem if source.stem != table.name else source.path.absolute().parent.name
            table.name = f"{prefix}.{table.name}"
    for name, count in Counter(table.name for _, table in views).items():
        if count > 1:
            places = " and ".join(table.place for _, table in views if table.name == name)
            raise ValueError(f"{places} would be views of the same name; name each, as in NAME=FILE")
    return tables
