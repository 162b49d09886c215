"""NumPy's and Matrix Market's files."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import scipy.io
from scipy import sparse

from kernelclust.io.formats.variables import tables_of
from kernelclust.io.limits import check_archive, check_size, read_member_array, unpacked
from kernelclust.io.options import Request, Table


def read_single(path: Path, matrix: np.ndarray, request: Request) -> Iterator[Table]:
    name = path.name.partition(".")[0]
    if matrix.ndim == 2 and not request.describes and min(matrix.shape) == 1:  # one sample or one feature
        yield Table(str(path), [matrix.T if request.options.transpose else matrix])
        return
    for table in tables_of(path, {name: matrix}, attrs.evolve(request, select=name)):
        yield attrs.evolve(table, place=str(path))


def read_npy(path: Path, request: Request) -> Iterator[Table]:
    array = np.lib.format.open_memmap(path, mode="r")  # mapped, not loaded, so it may be of any size
    if array.dtype.kind == "U" and array.ndim == 1 and not request.describes:
        yield Table(str(path), [np.array(array, dtype=object)[:, None]])
    else:
        yield from read_single(path, array, request)


def read_npz(path: Path, request: Request) -> Iterator[Table]:
    with zipfile.ZipFile(path) as archive:
        check_archive(path, archive, request.options.max_size)
        arrays = {name.removesuffix(".npy"): read_member_array(archive, name) for name in archive.namelist()}
    if {"format", "shape", "data"} <= arrays.keys():  # from scipy.sparse.save_npz
        check_size(path, 8 * int(arrays["shape"].sum()), request.options.max_size)
        matrix = sparse.load_npz(path)
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        yield from read_single(path, matrix, request)
    else:
        yield from tables_of(path, arrays, request)


def load_matrix_market(path: Path, request: Request) -> tuple[Any, bool]:
    """Return the matrix, and whether Cell Ranger wrote it."""
    content = unpacked(path, request.options.max_size)
    rows, columns, entries, *_ = scipy.io.mminfo(io.BytesIO(content))
    check_size(path, 8 * (rows + columns + entries), request.options.max_size)
    return scipy.io.mmread(io.BytesIO(content), spmatrix=False), b"%metadata_json" in content[:200]
