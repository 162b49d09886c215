"""From what the user typed, `[NAME=]FILE[:PART]`, to the tables in that file."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import attrs
import pandas as pd

from kernelclust import registry
from kernelclust.io.formats.damage import blaming
from kernelclust.io.formats.frames import read_in_memory
from kernelclust.io.limits import check_size, check_text_file
from kernelclust.io.options import Request, Table, as_names
from kernelclust.io.readers import BuiltInReader, CellRanger
from kernelclust.protocols import FileReader, describe

Item = TypeVar("Item")

_TENX_FILES = ("*matrix.mtx*", "*barcodes.tsv*", "*features.tsv*", "*genes.tsv*")


def _members(path: Path) -> list[Path]:
    """The files that a 10x folder holds, or that lie beside its matrix."""
    folder = path if path.is_dir() else path.parent if path.match(_TENX_FILES[0]) else None
    return [member for name in _TENX_FILES for member in folder.glob(name)] if folder else []


def _is_readable(location: str) -> bool:
    """A folder counts only if it is 10x's, so that `--labels kind` is not taken for one called kind."""
    return bool(_members(Path(location))) if os.path.isdir(location) else os.path.isfile(location)


@attrs.frozen
class Source:
    """A file, perhaps with a name for its view and one sheet or variable to take from it."""

    path: Path
    name: str | None = None
    part: str | None = None

    @classmethod
    def find(cls, given: Any) -> "Source | None":
        """None if no reading of the text leads to a file."""
        text = os.fspath(given)
        name, _, rest = text.partition("=")
        for label, location in ((None, text), (name, rest)):
            file, _, part = location.rpartition(":")
            if _is_readable(location):
                return cls(Path(location), label)
            if _is_readable(file):
                return cls(Path(file), label, part)
        return None

    @classmethod
    def parse(cls, given: Any) -> "Source":
        if source := cls.find(given):
            return source
        if os.path.isdir(given):
            inner = sorted(
                path.parent for depth in ("*/", "*/*/") for path in Path(given).glob(depth + _TENX_FILES[0])
            )
            advice = f"did you mean {inner[0]}?" if inner else "name the files in it"
            raise ValueError(f"{given}: not a regular file, nor a folder with a 10x matrix.mtx; {advice}")
        raise ValueError(f"{given}: {'not a regular file' if os.path.exists(given) else 'no such file'}")

    @property
    def _unzipped(self) -> Path:
        return self.path.with_suffix("") if self.path.suffix.lower() == ".gz" else self.path

    @property
    def stem(self) -> str:
        return self.path.resolve().name if self.path.is_dir() else self._unzipped.stem

    @property
    def suffix(self) -> str:
        return self._unzipped.suffix.lower()

    @property
    def reader(self) -> FileReader:
        if self.path.is_dir():
            return CellRanger()
        try:
            entry = reader_for(self.suffix)
            return registry.part("reader", f"{entry.package}:{entry.cls.name}")
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None

    def is_called(self, name: str) -> bool:
        return name in (self.name, self.part, self.stem, self.path.name) or Path(name) == self.path


def reader_for(suffix: str) -> registry.Entry:
    """Return the reader of the files that end so. A built-in one keeps its suffixes against any plugin."""
    installed = registry.installed()
    readers = [entry for entry in installed.entries if entry.cls.kind == "reader"]
    claims = [entry for entry in readers if suffix in as_names(entry.cls.suffixes)]
    claims = [entry for entry in claims if entry.package == registry.GROUP] or claims
    if len(claims) > 1:
        rivals = " and ".join(f"{describe(entry.cls)} of {entry.package}" for entry in claims)
        raise ValueError(f"{suffix} files are claimed by {rivals}; keep only one of them installed")
    if not claims:
        known = {each for entry in readers for each in as_names(entry.cls.suffixes) if each.startswith(".")}
        notes = "".join(f". Note that {problem}" for problem in installed.problems)
        raise ValueError(f"{suffix} files are not read; save it as one of {', '.join(sorted(known))}{notes}")
    return claims[0]


def has_parts(reader: FileReader) -> bool:
    """Can its files hold several tables, for FILE:PART to choose among?"""
    return getattr(reader, "has_parts", True)


def _plugin_frames(reader: FileReader, path: Path, request: Request) -> dict[str, pd.DataFrame]:
    """Return what a plugin's reader finds in the file, or raise one error that names both."""
    culprit = f"{path}: {describe(reader)}"
    try:
        found = reader.read(path, request)
        frames = dict(found) if isinstance(found, Mapping) else None
    except (MemoryError, Warning):
        raise
    except (Exception, SystemExit) as error:
        raise ValueError(f"{culprit} failed: {type(error).__name__}: {error}") from error
    wanted = "it must return a dict from names to DataFrames"
    if frames is None:
        raise ValueError(f"{culprit} returned {type(found).__name__}; {wanted}")
    for name, frame in frames.items():
        if not isinstance(name, str) or not isinstance(frame, pd.DataFrame):
            raise ValueError(f"{culprit} returned {type(frame).__name__} under {name!r}; {wanted}")
    if request.select is not None:
        if request.select not in frames:
            raise ValueError(f"{culprit}: {registry.unknown_name('table', request.select, frames)}")
        frames = {request.select: frames[request.select]}
    if not frames:
        raise ValueError(f"{culprit} found no table")
    if empty := [name for name, frame in frames.items() if frame.empty]:
        raise ValueError(f"{culprit} found no values in the table {empty[0]!r}")
    return frames


def _tables(reader: FileReader, path: Path, request: Request) -> Iterator[Table]:
    if isinstance(reader, BuiltInReader):
        yield from reader.read(path, request)
        return
    check_text_file(path, request.options.max_size)
    frames = _plugin_frames(reader, path, request)
    check_size(path, sum(frame.memory_usage().sum() for frame in frames.values()), request.options.max_size)
    named = len(frames) > 1 or request.select is not None
    for name, frame in frames.items():
        table = read_in_memory(f"{path}:{name}" if named else str(path), frame, request)
        yield attrs.evolve(table, name=name if named else None)


def open_tables(source: Source, reader: FileReader, request: Request) -> Iterator[Table]:
    """Yield the file's tables. Whatever fails, now or as their chunks are read, names the file."""
    path = source.path
    if source.part is not None and not has_parts(reader):
        raise ValueError(f"{path} holds one table, so :{source.part} chooses nothing")
    kind = "a 10x folder" if path.is_dir() else f"a {source.suffix} file" if source.suffix else "text"
    if not isinstance(reader, BuiltInReader):
        kind += f" by {describe(reader)}"

    def guarded(items: Iterable[Item]) -> Iterator[Item]:
        with blaming(path, kind, _members(path)):
            yield from items

    for table in guarded(_tables(reader, path, attrs.evolve(request, select=source.part))):
        yield attrs.evolve(table, chunks=guarded(table.chunks))
