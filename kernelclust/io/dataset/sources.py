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
from kernelclust.io.limits import check_size, checked_tail
from kernelclust.io.options import Request, Table, as_names
from kernelclust.io.readers import BuiltInReader, CellRanger, Text, matrices_in
from kernelclust.protocols import FileReader, describe

Item = TypeVar("Item")

_TENX_FILES = ("*.mtx*", "*barcodes*", "*features*", "*genes*", "*peaks*")


def _members(path: Path) -> list[Path]:
    """The files that a 10x folder holds, or that lie beside its matrix."""
    folder = path if path.is_dir() else path.parent if path.match(_TENX_FILES[0]) else None
    return [member for name in _TENX_FILES for member in folder.glob(name)] if folder else []


def _is_readable(location: str, named: bool) -> bool:
    """Only 10x's folders count without a name, so that `--labels kind` is not taken for one called kind."""
    return named or bool(_members(Path(location))) if os.path.isdir(location) else os.path.isfile(location)


@attrs.frozen
class Source:
    """A file, perhaps with a name for its view and one sheet or variable to take from it."""

    path: Path
    name: str | None = None
    part: str | None = None
    folder: Path | None = None
    """The folder that was given, if this is one of its files."""

    @classmethod
    def find(cls, given: Any) -> "Source | None":
        """None if no reading of the text leads to a file."""
        text = os.fspath(given)
        name, _, rest = text.partition("=")
        for label, location in ((None, text), (name, rest)):
            file, _, part = location.rpartition(":")
            if _is_readable(location, label is not None):
                return cls(Path(location), label)
            if _is_readable(file, label is not None):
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
            advice = (
                f"did you mean {inner[0]}?"
                if inner
                else f"name the files in it, or stack them with NAME={given}"
            )
            raise ValueError(f"{given}: not a regular file, nor a folder with a 10x matrix.mtx; {advice}")
        raise ValueError(f"{given}: {'not a regular file' if os.path.exists(given) else 'no such file'}")

    def expanded(self) -> list["Source"]:
        """Return the runs or files of a folder that holds several; else this source alone."""
        if not self.path.is_dir():
            return [self]
        inner = matrices_in(self.path)
        if len(inner) == 1 or (not inner and self.name is None):
            return [self]
        inner = inner or sorted(path for path in self.path.iterdir() if not path.name.startswith("."))
        for folder in (path for path in inner if path.is_dir() and not matrices_in(path)):
            raise ValueError(
                f"{self.path} holds the folder {folder.name}, which is no 10x run; name the files to stack"
            )
        if not inner:
            raise ValueError(f"{self.path} is an empty folder")
        return [attrs.evolve(self, path=path, folder=self.path) for path in inner]

    @property
    def _unzipped(self) -> Path:
        return self.path.with_suffix("") if self.path.suffix.lower() == ".gz" else self.path

    @property
    def stem(self) -> str:
        if self.path.is_dir():
            return self.path.resolve().name
        return self._unzipped.stem if self.suffix in known_suffixes() else self._unzipped.name

    @property
    def suffix(self) -> str:
        return self._unzipped.suffix.lower()

    @property
    def reader(self) -> FileReader:
        if self.path.is_dir():
            return CellRanger()
        try:
            entry = reader_for(self.suffix if self.suffix in known_suffixes() else "")
            return registry.part("reader", f"{entry.package}:{entry.cls.name}")
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None

    def is_called(self, name: str) -> bool:
        return name in (self.name, self.part, self.stem, self.path.name) or Path(name) in (
            self.path,
            self.folder,
        )


def _readers() -> list[registry.Entry]:
    return [entry for entry in registry.installed().entries if entry.cls.kind == "reader"]


def known_suffixes() -> set[str]:
    return {suffix for entry in _readers() for suffix in as_names(entry.cls.suffixes)}


def reader_for(suffix: str) -> registry.Entry:
    """Return the reader of the files that end so. A built-in one keeps its suffixes against any plugin."""
    claims = [entry for entry in _readers() if suffix in as_names(entry.cls.suffixes)]
    claims = [entry for entry in claims if entry.package == registry.GROUP] or claims
    if len(claims) > 1:
        rivals = " and ".join(f"{describe(entry.cls)} of {entry.package}" for entry in claims)
        raise ValueError(f"{suffix} files are claimed by {rivals}; keep only one of them installed")
    if not claims:
        raise ValueError(f"no reader takes {suffix} files")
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
    checked_tail(path, request.options.max_size)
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
        try:
            with blaming(path, kind, _members(path)):
                yield from items
        except ValueError as error:
            if not isinstance(reader, Text) or source.suffix in known_suffixes():
                raise
            known = ", ".join(sorted(suffix for suffix in known_suffixes() if suffix.startswith(".")))
            notes = "".join(f". Note that {problem}" for problem in registry.installed().problems)
            tried = (
                f"No reader knows {source.suffix} files, so it was tried as delimited text; they know {known}"
            )
            raise ValueError(f"{error}. {tried}{notes}") from error

    for table in guarded(_tables(reader, path, attrs.evolve(request, select=source.part))):
        yield attrs.evolve(table, chunks=guarded(table.chunks))
