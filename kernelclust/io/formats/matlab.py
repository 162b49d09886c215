"""MATLAB files: up to version 7 through SciPy, and 7.3, which is HDF5, through h5py."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
from scipy import sparse

from kernelclust.io.formats.variables import tables_of
from kernelclust.io.limits import check_hdf5, check_size
from kernelclust.io.options import Request, Table

_COMPRESSED = 15  # the format's tag for a deflated variable


def _unpacked_size(path: Path) -> int:
    """The sum of the sizes that the variables declare. `whosmat` would not look into cell arrays."""
    total = 0
    with open(path, "rb") as file:
        layout = "<II" if file.read(128).endswith(b"IM") else ">II"
        while len(tag := file.read(8)) == 8:
            kind, size = struct.unpack(layout, tag)
            end = file.tell() + size
            if kind == _COMPRESSED:
                size = struct.unpack(layout, zlib.decompressobj().decompress(file.read(4096), 8))[1]
            total += size
            file.seek(end)
    return total


def _from_scipy(value: Any) -> Any:
    if sparse.issparse(value):
        if hasattr(value, "check_format"):
            value.check_format()
        return value
    if value.dtype.names:
        return {name: _from_scipy(value[name].flat[0]) for name in value.dtype.names if value.size}
    return [_from_scipy(item) for item in value.ravel(order="F")] if value.dtype == object else value


def _from_hdf5(node: Any, ancestors: tuple[Any, ...] = ()) -> Any:
    if node in ancestors:
        raise ValueError(f"{node.name} contains itself")
    ancestors = (*ancestors, node)
    if "MATLAB_sparse" in node.attrs:
        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        data, rows = (node[key][()] if key in node else np.empty(0, int) for key in ("data", "ir"))
        matrix = sparse.csc_array((data, rows.astype(int), node["jc"][()].astype(int)), shape=shape)
        matrix.check_format()
        return matrix
    if isinstance(node, h5py.Group):
        return {key: _from_hdf5(item, ancestors) for key, item in node.items() if not key.startswith("#")}
    if "MATLAB_empty" in node.attrs:
        return np.empty((0, 0))
    value = np.asarray(node[()]).T  # MATLAB stores columns first
    if h5py.check_ref_dtype(node.dtype):
        return [_from_hdf5(node.file[reference], ancestors) for reference in value.ravel(order="F")]
    if node.attrs.get("MATLAB_class") == b"char":
        return np.array(["".join(map(chr, row)).rstrip() for row in value])
    return value


def _flattened(variables: dict[str, Any]) -> dict[str, Any]:
    """The fields of a struct stand beside the other variables."""
    flat = {name: value for name, value in variables.items() if not isinstance(value, dict)}
    for name, value in variables.items():
        for field, member in _flattened(value).items() if isinstance(value, dict) else ():
            flat[f"{name}.{field}" if field in flat else field] = member
    return flat


def read_matlab(path: Path, request: Request) -> Iterator[Table]:
    version = scipy.io.matlab.matfile_version(path)[0]
    if version == 2:
        with h5py.File(path) as file:
            check_hdf5(path, file, request.options.max_size)
            variables = _from_hdf5(file)
    else:
        check_size(path, _unpacked_size(path) if version else path.stat().st_size, request.options.max_size)
        loaded = scipy.io.loadmat(path, spmatrix=False)
        variables = {name: _from_scipy(value) for name, value in loaded.items() if not name.startswith("__")}
    yield from tables_of(path, _flattened(variables), request)
