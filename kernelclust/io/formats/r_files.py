"""R's .rds and .RData files: which of their objects are views, and which describe the samples."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import pandas as pd

from kernelclust._messages import examples, warn
from kernelclust.io.formats.frames import as_cells, as_text, read_frames, read_matrix
from kernelclust.io.formats.orientation import say_turned
from kernelclust.io.options import Orientation, Request, Table
from kernelclust.registry import unknown_name
from kernelclust.views.align import is_row_numbers
from kernelclust.views.annotated import NamedMatrix

Route = tuple[str, ...]
"""The names that lead to an object through nested lists."""

_SAMPLE_SHEET = re.compile(
    r"(?i)samples?([._]?(info|sheet|data|table))?|targets|design|(pheno|meta|col|p)[._]?data|pheno(types?)?|meta|"
    r"annot(ations?)?"
)


def _flattened(members: list[tuple[str, Any]], above: Route = ()) -> Iterator[tuple[Route, Any]]:
    for name, value in members:
        route = (*above, name) if name else above
        yield from _flattened(value, route) if isinstance(value, list) else [(route, value)]


def _by_name(objects: list[tuple[Route, Any]]) -> dict[str, tuple[Route, Any]]:
    """Each object under its own name, or under its whole route if others share that."""
    counts = Counter(route[-1:] for route, _ in objects)
    return {
        ".".join(route[-1:] if counts[route[-1:]] == 1 else route): (route, value) for route, value in objects
    }


def _is_table(value: Any) -> bool:
    return isinstance(value, NamedMatrix | pd.DataFrame) and min(value.shape) > 0


def _describes(name: str, value: Any) -> bool:
    """Beside other tables, a sample sheet is no view: it would give away the groups that are sought."""
    if not isinstance(value, pd.DataFrame):
        return False
    return (
        bool(_SAMPLE_SHEET.fullmatch(name))
        or sum(dtype.kind != "f" for dtype in value.dtypes) > value.shape[1] / 2
    )


def _groups_samples(route: Route, value: Any) -> bool:
    """Is it a factor or a sample sheet? Other vectors are as often about the features."""
    if isinstance(value, pd.DataFrame):
        return bool(_SAMPLE_SHEET.fullmatch("".join(route[-1:])))
    return value.nunique() <= len(value) / 2


def _names(index: pd.Index) -> list[str] | None:
    return None if is_row_numbers(index) else as_cells(index)


def _table(place: str, value: Any, request: Request) -> Table:
    if isinstance(value, NamedMatrix):
        return read_matrix(place, value.values, _names(value.index), _names(value.columns), request)
    named = not is_row_numbers(value.index)
    frame = value.reset_index(names="", allow_duplicates=True) if named else value
    table = read_frames(place, iter([frame]), request, int(named))
    return attrs.evolve(table, chunks=list(table.chunks))


def _view(place: str, value: Any, lengths: set[int], request: Request) -> Table:
    """The samples lie along the length that the factors and sample sheets beside the table have."""
    table = _table(place, value, request)
    rows, columns = value.shape
    undecided = table.orientation in (Orientation.ASSUMED, Orientation.SUSPECT)
    if undecided and isinstance(value, NamedMatrix) and columns in lengths and rows not in lengths:
        say_turned(place, f"the file describes {columns:,} samples")
        return _table(place, value, request.with_options(transpose=True))
    return table


def _annotations(place: str, name: str, value: Any, samples: pd.Index | None, request: Request) -> Table:
    """`samples` are the names of the view that it stands beside, for values that have none of their own."""
    if isinstance(value, pd.DataFrame):
        (frame,) = _table(
            place, value, attrs.evolve(request.with_options(transpose=False), describes=True)
        ).chunks
    else:
        names = _names(value.index)
        frame = pd.DataFrame({name: as_text(value)}, names and pd.Index(names, dtype=object), dtype=object)
    if samples is not None and not frame.index.isin(samples).any():
        frame = frame.set_axis(samples)
    return Table(place, [frame], name or None, "annotations")


def read_r_file(path: Path, request: Request) -> Iterator[Table]:
    """`select` names a variable, or a member of a list, or a list within it."""
    try:
        from kernelclust.io.formats.r_objects import read_objects
    except ImportError:
        raise ValueError(f"{path} needs an extra: pip install 'kernelclust[r]'") from None
    select = request.select
    objects = _by_name(list(_flattened(read_objects(path, request.options.max_size))))
    tables = {name: value for name, (_, value) in objects.items() if _is_table(value)}
    if select is not None:
        tables = {name: value for name, value in tables.items() if select in (name, *objects[name][0])}
        if not tables and select not in objects:
            raise ValueError(f"{path}: {unknown_name('object', select, objects)}")
    views = {name: value for name, value in tables.items() if not _describes(name, value) or name == select}
    views = views or tables
    if not views and not request.describes:
        held = f", only {examples(list(objects))}" if any(objects) and select is None else ""
        raise ValueError(
            f"{path}{f':{select}' * bool(select)} holds no matrix of numbers and no data frame{held}"
        )
    about = {
        name: (route, value)
        for name, (route, value) in objects.items()
        if isinstance(value, pd.Series | pd.DataFrame) and (name not in views or request.describes)
    }
    samples: dict[tuple[Route, int], pd.Index] = {}
    for name, value in views.items():
        if request.describes and name in about:
            continue
        beside = objects[name][0][:-1]
        lengths = {
            len(each)
            for route, each in about.values()
            if route[:-1] == beside and _groups_samples(route, each)
        }
        place = f"{path}:{name}" if name else str(path)
        table = _view(place, value, lengths, attrs.evolve(request, describes=False))
        (frame,) = table.chunks
        samples.setdefault((beside, len(frame)), frame.index)
        if not request.describes:
            yield attrs.evolve(table, name=name if len(views) > 1 or select else None)
    skipped = [name for name, (_, value) in objects.items() if value is None and select is None]
    for name, (route, value) in about.items():
        own = samples.get((route[:-1], len(value)))
        if own is not None or (request.describes and not samples and len(value) > 1):
            yield _annotations(f"{path}:{name}" if name else str(path), name, value, own, request)
        elif name in tables:
            skipped.append(name)
    if skipped and not request.describes:
        warn(f"{path}: skipped {examples(skipped)}, which are no tables of these samples")
