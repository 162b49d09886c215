"""R's .rds and .RData files: which of their objects are views, and which describe the samples."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust._messages import examples, warn
from kernelclust.data.align import is_row_numbers
from kernelclust.data.annotated import NamedMatrix
from kernelclust.io.formats.damage import extra
from kernelclust.io.formats.frames import as_cells, as_text, read_in_memory
from kernelclust.io.formats.orientation import by_length
from kernelclust.io.options import Orientation, Request, Table
from kernelclust.registry import unknown_name

_SAMPLE_SHEET = re.compile(
    r"(?i)samples?([._]?(info|sheet|data|table))?|targets|design|(pheno|meta|col|p)[._]?data|pheno(types?)?|meta|"
    r"annot(ations?)?"
)


@attrs.frozen(eq=False)
class _Object:
    route: tuple[str, ...]
    """The names that lead to it through nested lists."""
    value: Any
    name: str = ""

    @property
    def is_table(self) -> bool:
        return isinstance(self.value, NamedMatrix | pd.DataFrame) and min(self.value.shape) > 0

    @property
    def is_named_as_a_sheet(self) -> bool:
        return bool(self.route and _SAMPLE_SHEET.fullmatch(self.route[-1]))

    @property
    def describes(self) -> bool:
        """Beside other tables, a sample sheet is no view: it would give away the groups that are sought."""
        if not isinstance(self.value, pd.DataFrame):
            return False
        return self.is_named_as_a_sheet or np.mean([dtype.kind != "f" for dtype in self.value.dtypes]) > 0.5

    @property
    def groups_samples(self) -> bool:
        """Is it a factor or a sample sheet? Other vectors are as often about the features."""
        if isinstance(self.value, pd.DataFrame):
            return self.is_named_as_a_sheet
        return self.value.nunique() <= len(self.value) / 2

    def is_chosen_by(self, select: str | None) -> bool:
        return select in (None, *self.route, ".".join(self.route))

    def is_beside(self, other: "_Object") -> bool:
        return self.route[:-1] == other.route[:-1]

    def place(self, path: Path) -> str:
        return f"{path}:{'.'.join(self.route)}" if self.route else str(path)


def _flattened(members: list[tuple[str, Any]], above: tuple[str, ...] = ()) -> Iterator[_Object]:
    for name, value in members:
        route = (*above, name) if name else above
        yield from _flattened(value, route) if isinstance(value, list) else [_Object(route, value)]


def _objects(path: Path, request: Request) -> list[_Object]:
    """Those that `select` chooses and those beside them, named by their whole route only where need be."""
    extra("rdata", "r", path)
    from kernelclust.io.formats.r_objects import read_objects

    objects = list(_flattened(read_objects(path, request.options)))
    lists = {each.route[:-1] for each in objects if each.is_chosen_by(request.select)}
    if request.select is not None and not lists:
        known = {name for each in objects for name in each.route}
        raise ValueError(f"{path}: {unknown_name('object', request.select, known)}")
    objects = [each for each in objects if each.route[:-1] in lists]
    counts = Counter(each.route[-1:] for each in objects)
    return [
        attrs.evolve(each, name=".".join(each.route[-1:] if counts[each.route[-1:]] == 1 else each.route))
        for each in objects
    ]


def _table(place: str, value: NamedMatrix | pd.DataFrame, request: Request) -> Table:
    table = read_in_memory(place, value, request)
    return attrs.evolve(table, chunks=list(table.chunks))


def _view(place: str, value: Any, lengths: set[int], request: Request) -> Table:
    """The samples lie along the length that the factors and sample sheets beside the table have."""
    table = _table(place, value, request)
    if table.orientation not in (Orientation.ASSUMED, Orientation.UNKNOWN):
        return table
    # A data frame has a type for each column, so it is transposed only on other evidence.
    lengths = lengths if isinstance(value, NamedMatrix) else lengths & {len(value)}
    transposed = by_length(place, value.shape, lengths)
    return table if transposed is None else _table(place, value, request.with_options(transpose=transposed))


def _annotations(place: str, name: str, value: Any, samples: pd.Index | None, request: Request) -> Table:
    """`samples` are those of the view beside it. R matches by position what does not name them."""
    frame = value.to_frame(name) if isinstance(value, pd.Series) else value
    request = attrs.evolve(request.with_options(transpose=False), describes=True)
    if samples is not None:
        encoding = request.options.encoding
        known = set(as_cells(samples, encoding))
        naming = (
            own
            for own in (frame.index, *(column for _, column in frame.items()))
            if set(as_cells(own, encoding)) == known
        )
        ids = pd.Index(as_text(next(naming, samples), encoding), dtype=object)
        frame = frame.set_axis(samples if is_row_numbers(samples) else ids)
        request = request.with_options(no_ids=is_row_numbers(samples), id_column="1")
    return attrs.evolve(_table(place, frame, request), name=name, role="annotations")


def read_r_file(path: Path, request: Request) -> Iterator[Table]:
    """`select` names a variable, a member of a list, or a list within a list."""
    select, objects = request.select, _objects(path, request)
    chosen = [each for each in objects if each.is_chosen_by(select)]
    tables = [each for each in chosen if each.is_table]
    views = [each for each in tables if not each.describes] or tables
    if request.describes:  # a matrix is read only for the names of its samples
        views = [each for each in objects if each.is_table and isinstance(each.value, NamedMatrix)]
    elif not views:
        names = [each.name for each in chosen if each.name]
        raise ValueError(
            f"{path} holds no matrix of numbers and no data frame" + f", only {examples(names)}" * bool(names)
        )
    about = [
        each for each in objects if isinstance(each.value, pd.Series | pd.DataFrame) and each not in views
    ]
    read = {}
    for view in views:
        lengths = {len(each.value) for each in about if each.is_beside(view) and each.groups_samples}
        read[view] = _view(view.place(path), view.value, lengths, attrs.evolve(request, describes=False))
    settled = [frame for t in read.values() if t.orientation is not Orientation.ASSUMED for frame in t.chunks]
    of_features = {frame.shape[1] for frame in settled} - {frame.shape[0] for frame in settled}
    skipped = [each.name for each in chosen if each.value is None]
    for view, table in list(read.items()):
        if table.orientation is Orientation.ASSUMED and view.value.shape[0] in of_features - {
            view.value.shape[1]
        }:
            skipped += [view.name] * bool(read.pop(view))
    samples = [(view, frame.index) for view, table in read.items() for frame in table.chunks]
    for view, table in () if request.describes else read.items():
        yield attrs.evolve(table, name=view.name if len(read) > 1 or select else None)
    for each in about:
        own = next(
            (ids for view, ids in samples if view.is_beside(each) and len(ids) == len(each.value)), None
        )
        stands_alone = request.describes and len(each.value) > 1 and (each.is_table or not samples)
        if (own is not None or stands_alone) and (each in chosen or not request.describes):
            yield _annotations(each.place(path), each.name or "value", each.value, own, request)
        elif each in tables:
            skipped.append(each.name)
    if skipped and not request.describes:
        warn(f"{path}: skipped what is no table of these samples: {examples(skipped)}")
