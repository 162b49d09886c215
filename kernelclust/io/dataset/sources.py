"""From what the user typed, `[NAME=]FILE[:PART]`, to the tables in that file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import attrs

from kernelclust.io.options import Request, Table

# Imported on demand: a CSV file should not wait for h5py and openpyxl.
_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".tab", ".dat", ".data", ""], ("delimited", "read_delimited")),
    **dict.fromkeys([".xlsx", ".xlsm"], ("excel", "read_workbook")),
    **dict.fromkeys([".parquet", ".pq"], ("parquet", "read_parquet")),
    **dict.fromkeys([".h5ad", ".h5mu"], ("annotated", "read_annotated")),
    ".npy": ("arrays", "read_npy"),
    ".npz": ("arrays", "read_npz"),
    ".mtx": ("arrays", "read_matrix_market"),
    ".mat": ("matlab", "read_matlab"),
}
_WITH_PARTS = (".xlsx", ".xlsm", ".npz", ".mat", ".h5ad", ".h5mu")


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
            if os.path.isfile(location):
                return cls(Path(location), label)
            if os.path.isfile(file):
                return cls(Path(file), label, part)
        return None

    @classmethod
    def parse(cls, given: Any) -> "Source":
        if source := cls.find(given):
            return source
        raise ValueError(f"{given}: {'not a regular file' if os.path.exists(given) else 'no such file'}")

    @property
    def _unzipped(self) -> Path:
        return self.path.with_suffix("") if self.path.suffix.lower() == ".gz" else self.path

    @property
    def stem(self) -> str:
        return self._unzipped.stem

    @property
    def format(self) -> str:
        return self._unzipped.suffix.lower()

    @property
    def has_parts(self) -> bool:
        return self.format in _WITH_PARTS

    def is_called(self, name: str) -> bool:
        return name in (self.name, self.part, self.stem, self.path.name) or Path(name) == self.path


@contextmanager
def _blaming(source: Source) -> Iterator[None]:
    """Libraries answer a damaged file with exceptions of every kind; make each name the file."""
    try:
        yield
    except (MemoryError, Warning):
        raise
    except Exception as error:
        if type(error) is ValueError and str(error).startswith(str(source.path)):
            raise
        kind = f"a {source.format} file" if source.format else "text"
        raise ValueError(
            f"{source.path} cannot be read as {kind}: {error or type(error).__name__}"
        ) from error


def _guarded(source: Source, items: Iterable[Any]) -> Iterator[Any]:
    with _blaming(source):
        yield from items


def open_tables(source: Source, request: Request) -> Iterator[Table]:
    if source.format not in _READERS:
        known = ", ".join(sorted(filter(None, _READERS)))
        raise ValueError(f"{source.path}: {source.format} files are not read; save it as one of {known}")
    if source.part is not None and not source.has_parts:
        raise ValueError(f"{source.path} holds one table, so :{source.part} chooses nothing")
    module, function = _READERS[source.format]
    reader = getattr(import_module(f"kernelclust.io.formats.{module}"), function)
    for table in _guarded(source, reader(source.path, attrs.evolve(request, select=source.part))):
        yield attrs.evolve(table, chunks=_guarded(source, table.chunks))
