"""SPSS's and Stata's files, whose codes are read as their value labels."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from kernelclust.io.formats.damage import extra
from kernelclust.io.formats.frames import read_in_memory
from kernelclust.io.limits import check_size
from kernelclust.io.options import Request, Table


def read_spss(path: Path, request: Request) -> Iterator[Table]:
    check_size(path, path.stat().st_size, request.options.max_size)
    library = extra("pyreadstat", "spss", path)
    about = library.read_sav(path, metadataonly=True)[1]
    check_size(path, 8 * (about.number_rows or 0) * about.number_columns, request.options.max_size)
    yield read_in_memory(str(path), library.read_sav(path, apply_value_formats=True)[0], request)


def read_stata(path: Path, request: Request) -> Iterator[Table]:
    check_size(path, path.stat().st_size, request.options.max_size)
    yield read_in_memory(str(path), pd.read_stata(path, order_categoricals=False), request)
