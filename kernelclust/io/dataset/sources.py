"""From what the user typed, `[NAME=]FILE[:PART]`, to the tables in that file."""

import os
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import attrs

from kernelclust.io.formats.damage import blaming
from kernelclust.io.options import Request, Table

_TEXT = ("delimited", "read_delimited")
_FOLDER = "10x"
# Imported on demand: a CSV file should not wait for h5py and openpyxl.
_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".tab", ".dat", ".data", ""], _TEXT),
    **dict.fromkeys([".gct", ".counts", ".count", ".htseq"], _TEXT),
    **dict.fromkeys([".rds", ".rda", ".rdata"], ("r_files", "read_r_file")),
    **dict.fromkeys([".biom", ".qza"], ("biom", "read_biom")),
    **dict.fromkeys([".xlsx", ".xlsm"], ("excel", "read_workbook")),
    **dict.fromkeys([".parquet", ".pq"], ("parquet", "read_parquet")),
    **dict.fromkeys([".h5ad", ".h5mu"], ("annotated", "read_annotated")),
    ".npy": ("arrays", "read_npy"),
    ".npz": ("arrays", "read_npz"),
    ".mtx": ("tenx", "read_mtx"),
    ".h5": ("tenx", "read_h5"),
    _FOLDER: ("tenx", "read_folder"),
    ".mat": ("matlab", "read_matlab"),
}
_WITH_PARTS = (
    ".xlsx",
    ".xlsm",
    ".npz",
    ".mat",
    ".h5ad",
    ".h5mu",
    ".rds",
    ".rda",
    ".rdata",
    ".mtx",
    ".h5",
    _FOLDER,
)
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
    def format(self) -> str:
        return _FOLDER if self.path.is_dir() else self._unzipped.suffix.lower()

    @property
    def has_parts(self) -> bool:
        return self.format in _WITH_PARTS

    def is_called(self, name: str) -> bool:
        return name in (self.name, self.part, self.stem, self.path.name) or Path(name) == self.path


def _guarded(source: Source, items: Iterable[Any]) -> Iterator[Any]:
    kind = {"": "text", _FOLDER: "a 10x folder"}.get(source.format, f"a {source.format} file")
    with blaming(source.path, kind, _members(source.path)):
        yield from items


def open_tables(source: Source, request: Request) -> Iterator[Table]:
    if source.format not in _READERS:
        known = ", ".join(sorted(name for name in _READERS if name.startswith(".")))
        raise ValueError(f"{source.path}: {source.format} files are not read; save it as one of {known}")
    if source.part is not None and not source.has_parts:
        raise ValueError(f"{source.path} holds one table, so :{source.part} chooses nothing")
    module, function = _READERS[source.format]
    reader = getattr(import_module(f"kernelclust.io.formats.{module}"), function)
    for table in _guarded(source, reader(source.path, attrs.evolve(request, select=source.part))):
        yield attrs.evolve(table, chunks=_guarded(source, table.chunks))
