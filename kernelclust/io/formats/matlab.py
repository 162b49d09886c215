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
from scipy.io.matlab import MatlabFunction, MatlabObject, MatlabOpaque, varmats_from_mat

from kernelclust._messages import examples, warn
from kernelclust.io.formats.frames import as_text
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


def _across_elements(values: list[Any]) -> Any:
    """One field of a struct array. Where each element holds a row of numbers, the rows make a matrix."""
    rows = all(
        isinstance(each, np.ndarray) and each.ndim == 2 and each.shape == (1, values[0].size)
        for each in values
    )
    return np.vstack(values) if rows else values


def _from_scipy(value: Any) -> Any:
    """None for a string, a table or another object."""
    if isinstance(value, MatlabOpaque | MatlabFunction | MatlabObject):
        return None
    if sparse.issparse(value):
        if hasattr(value, "check_format"):
            value.check_format()
        return value
    if value is None:  # a struct without fields
        return {}
    if value.dtype.names:
        fields = {name: _from_scipy(value[name]) for name in value.dtype.names if value.size}
        return {name: each[0] if value.size == 1 else _across_elements(each) for name, each in fields.items()}
    return [_from_scipy(item) for item in value.ravel(order="F")] if value.dtype == object else value


def _from_hdf5(node: Any, ancestors: tuple[Any, ...] = ()) -> Any:
    if node in ancestors:
        raise ValueError(f"{node.name} contains itself")
    ancestors = (*ancestors, node)
    if "MATLAB_object_decode" in node.attrs:  # its numbers only point into MATLAB's own records
        return None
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
        members = [_from_hdf5(node.file[reference], ancestors) for reference in value.ravel(order="F")]
        is_field = "MATLAB_class" not in node.attrs and node.parent.attrs.get("MATLAB_class") == b"struct"
        return _across_elements(members) if is_field else members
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


def _loaded(path: Path, version: int, encoding: str) -> Iterator[tuple[str, Any]]:
    """One variable at a time, because SciPy calls every object "None" and would keep only the last."""
    with open(path, "rb") as file:
        parts = [part for _, part in varmats_from_mat(file)] if version else [file]
        while parts:
            for name, value in scipy.io.loadmat(parts.pop(0), spmatrix=False).items():
                if isinstance(value, MatlabOpaque):
                    yield as_text([value[0][0]], encoding)[0] if name == "None" else name, None
                elif not name.startswith("__"):
                    yield name, _from_scipy(value)


def _without_objects(path: Path, variables: dict[str, Any], select: str | None) -> dict[str, Any]:
    objects = [
        name
        for name, value in variables.items()
        if value is None or (isinstance(value, list) and value and all(each is None for each in value))
    ]
    remedy = "strings, tables and other objects are not read; save them with cellstr() or table2array()"
    if select in objects:
        raise ValueError(f"{path}:{select}: {remedy}")
    if objects:
        warn(f"{path}: skipped {examples(objects)}, as {remedy}")
    return {name: value for name, value in variables.items() if name not in objects}


def read_matlab(path: Path, request: Request) -> Iterator[Table]:
    version = scipy.io.matlab.matfile_version(path)[0]
    if version == 2:
        with h5py.File(path) as file:
            check_hdf5(path, file, request.options.max_size)
            variables = _from_hdf5(file)
    else:
        check_size(path, _unpacked_size(path) if version else path.stat().st_size, request.options.max_size)
        variables = dict(_loaded(path, version, request.options.encoding))
    yield from tables_of(path, _without_objects(path, _flattened(variables), request.select), request)
