"""The built-in file readers. Every process loads this module, so each imports its format on demand."""

import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import attrs

from kernelclust import hookimpl
from kernelclust.protocols import FileReader, ReadRequest

if TYPE_CHECKING:
    import pandas as pd

    from kernelclust.io.options import Table


@attrs.define
class BuiltInReader(FileReader):
    """A reader that yields assembled tables, so that it can stream them and say what each is for."""

    function: ClassVar[str]
    """The `module:function` in `kernelclust.io.formats` that does the reading."""

    def read(self, path: Path, request: ReadRequest) -> Iterator["Table"]:
        return pkgutil.resolve_name(f"kernelclust.io.formats.{self.function}")(path, request)


class Text(BuiltInReader):
    """Delimited text, and the published formats that are written in it, such as GCT and GEO's."""

    name = "text"
    suffixes = (
        ".csv",
        ".tsv",
        ".txt",
        ".tab",
        ".dat",
        ".data",
        ".gct",
        ".counts",
        ".count",
        ".htseq",
        ".maf",
        "",
    )
    function = "delimited:read_delimited"
    has_parts = False

    def write_example(self, table: "pd.DataFrame", path: Path) -> None:
        table.to_csv(path)


class Excel(BuiltInReader):
    """Excel workbooks, with a view for each sheet."""

    name = "excel"
    suffixes = (".xlsx", ".xlsm")
    function = "excel:read_workbook"

    def write_example(self, table: "pd.DataFrame", path: Path) -> None:
        table.to_excel(path, engine="openpyxl")


class Parquet(BuiltInReader):
    """Parquet files."""

    name = "parquet"
    suffixes = (".parquet", ".pq")
    function = "parquet:read_parquet"
    has_parts = False

    def write_example(self, table: "pd.DataFrame", path: Path) -> None:
        table.to_parquet(path)


class Npy(BuiltInReader):
    """One NumPy array, memory-mapped."""

    name = "npy"
    suffixes = (".npy",)
    function = "arrays:read_npy"
    has_parts = False


class Npz(BuiltInReader):
    """Archives of NumPy arrays, and SciPy's sparse matrices."""

    name = "npz"
    suffixes = (".npz",)
    function = "arrays:read_npz"


class Matlab(BuiltInReader):
    """MATLAB files, up to version 7.3."""

    name = "matlab"
    suffixes = (".mat",)
    function = "matlab:read_matlab"


class R(BuiltInReader):
    """R's matrices and data frames, with the extra `r`."""

    name = "r"
    suffixes = (".rds", ".rda", ".rdata")
    function = "r_files:read_r_file"


class AnnData(BuiltInReader):
    """AnnData and MuData files, with the extra `anndata`."""

    name = "anndata"
    suffixes = (".h5ad", ".h5mu")
    function = "annotated:read_annotated"


class MatrixMarket(BuiltInReader):
    """Matrix Market files, with 10x's names if they lie beside the matrix."""

    name = "matrix_market"
    suffixes = (".mtx",)
    function = "tenx:read_mtx"


def matrices_in(folder: Path) -> list[Path]:
    """Return a folder's Matrix Market files. One that is there both packed and unpacked counts once."""
    return sorted(
        {
            path.name.removesuffix(".gz"): path for end in (".gz", "") for path in folder.glob(f"*.mtx{end}")
        }.values()
    )


class CellRanger(BuiltInReader):
    """10x Cell Ranger's output, as HDF5 or as a folder."""

    name = "cell_ranger"
    suffixes = (".h5",)
    function = "tenx:read_cell_ranger"


class Biom(BuiltInReader):
    """BIOM tables, also inside a QIIME 2 artifact, with the extra `biom`."""

    name = "biom"
    suffixes = (".biom", ".qza")
    function = "biom:read_biom"
    has_parts = False


class Spss(BuiltInReader):
    """SPSS files with their value labels, with the extra `spss`."""

    name = "spss"
    suffixes = (".sav", ".zsav")
    function = "labelled:read_spss"
    has_parts = False


class Stata(BuiltInReader):
    """Stata files with their value labels."""

    name = "stata"
    suffixes = (".dta",)
    function = "labelled:read_stata"
    has_parts = False

    def write_example(self, table: "pd.DataFrame", path: Path) -> None:
        table.to_stata(path, version=118)


@hookimpl
def kernelclust_parts() -> list[type]:
    return [Text, Excel, Parquet, Npy, Npz, Matlab, R, AnnData, MatrixMarket, CellRanger, Biom, Spss, Stata]
