"""The data in an R file, as arrays and frames. Functions and environments are never looked into."""

import bz2
import gzip
import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rdata import conversion, parser
from scipy import sparse

from kernelclust.data.annotated import NamedMatrix
from kernelclust.io.limits import check_expansion, check_size

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_WORKSPACE = (b"RDX", b"RDA", b"RDB")
_ONE_OBJECT = (b"X\n", b"A\n", b"A\r\n", b"B\n")
_TIME_UNITS = {"Date": "D", "POSIXct": "s"}
_BYTES_TO_EXPAND = 40  # of each member of a range such as 1:1e9, which the file holds as three numbers


def _unpacked(path: Path, max_size: Any) -> bytes:
    """R's own choice of compression shows in the first bytes, not in the file's name."""
    check_size(path, path.stat().st_size, max_size)
    with open(path, "rb") as packed:
        opener = next((each for magic, each in _OPENERS.items() if packed.peek().startswith(magic)), None)
        if opener is None:
            return packed.read()
        pieces = []
        with opener(packed) as stream:
            while piece := stream.read(1 << 22):
                check_expansion(path, packed.tell(), stream.tell())
                check_size(path, stream.tell(), max_size)
                pieces.append(piece)
    return b"".join(pieces)


def _parsed(path: Path, max_size: Any) -> Any:
    content, expanded = _unpacked(path, max_size), 0.0
    if not content.startswith(_WORKSPACE + _ONE_OBJECT):
        raise ValueError(f"{path} was not written by R's save() or saveRDS()")

    def limited(expand: Any) -> Any:
        def expand_if_small(state: Any) -> Any:
            nonlocal expanded
            check_size(path, expanded := expanded + _BYTES_TO_EXPAND * abs(state.value[0]), max_size)
            return expand(state)

        return expand_if_small

    known = {
        name: limited(each) if name.startswith(b"compact_") else each
        for name, each in parser.DEFAULT_ALTREP_MAP.items()
    }
    extension = ".rda" if content.startswith(_WORKSPACE) else ".rds"
    return parser.parse_data(content, altrep_constructor_dict=known, extension=extension).object


def _pairs(node: Any) -> Iterator[tuple[str, Any]]:
    """The named members of a pairlist: an object's attributes, or the variables of a workspace."""
    while node is not None and node.info.type is parser.RObjectType.LIST:
        if node.tag is not None:
            yield str(conversion.convert(node.tag, default_encoding="utf-8")), node.value[0]
        node = node.value[1]


def _vector(node: Any) -> np.ndarray | None:
    """Numbers, with NaN for NA, or strings, with None."""
    kind = node.info.type.name if node is not None else None
    if kind == "STR":
        return np.array(
            [conversion.convert_char(each, default_encoding="utf-8") for each in node.value], dtype=object
        )
    return np.ma.filled(node.value.astype(float), np.nan) if kind in ("LGL", "INT", "REAL") else None


def _names(node: Any, count: int) -> pd.Index:
    """A RangeIndex if there are none. A data frame without row names holds just NA and their number."""
    names = _vector(node)
    if names is None or len(names) != count or (names.dtype != object and np.isnan(names).any()):
        return pd.RangeIndex(count)
    return pd.Index(names, dtype=object)


def _matrix(values: Any, dimnames: Any) -> NamedMatrix:
    rows, columns = (None, None) if dimnames is None else dimnames.value
    return NamedMatrix(values, _names(rows, values.shape[0]), _names(columns, values.shape[1]))


def _sparse_matrix(slots: dict[str, Any]) -> NamedMatrix:
    matrix = sparse.csc_array(tuple(slots[key].value for key in "xip"), shape=tuple(slots["Dim"].value))
    matrix.check_format()
    return _matrix(matrix, slots["Dimnames"])


def _data_frame(members: list[tuple[str, Any]], row_names: Any) -> pd.DataFrame | None:
    columns = []
    for name, value in members:
        if isinstance(value, NamedMatrix):  # as the pls package keeps its spectra
            columns.append(value.to_frame().reset_index(drop=True).add_prefix(f"{name}."))
        elif isinstance(value, pd.Series):
            columns.append(value.reset_index(drop=True).to_frame(name))
        else:
            return None
    if not columns:
        return None
    frame = pd.concat(columns, axis=1)
    return frame.set_axis(_names(row_names, len(frame)))


def _converted(node: Any) -> Any:
    """A NamedMatrix, a DataFrame, a Series, a list of names and members, or None for anything else."""
    attributes = dict(_pairs(node.attributes))
    classes = (
        []
        if "class" not in attributes
        else conversion.convert(attributes["class"], default_encoding="utf-8").tolist()
    )
    if "dgCMatrix" in classes:
        return _sparse_matrix(attributes)
    if node.info.type is parser.RObjectType.VEC:
        names = _names(attributes.get("names"), len(node.value))
        members = [
            (name if name and isinstance(name, str) else str(position), _converted(member))
            for position, (name, member) in enumerate(zip(names, node.value, strict=True), 1)
        ]
        return _data_frame(members, attributes.get("row.names")) if "data.frame" in classes else members
    values: Any = _vector(node)
    if values is None:
        return None
    if "dim" in attributes and len(shape := attributes["dim"].value) > 1:
        if len(shape) > 2 or values.dtype == object:
            return None
        return _matrix(values.reshape(shape, order="F"), attributes.get("dimnames"))
    if "factor" in classes:
        levels = np.append(np.array([None], dtype=object), _vector(attributes["levels"]))  # type: ignore[arg-type]
        values = pd.Categorical(levels[np.nan_to_num(values).astype(int)])
    elif units := [unit for name, unit in _TIME_UNITS.items() if name in classes]:
        values = pd.to_datetime(values, unit=units[0])
    return pd.Series(values, _names(attributes.get("names"), len(values)))


def read_objects(path: Path, max_size: Any) -> list[tuple[str, Any]]:
    """The variables of a workspace by name, or the one object of an .rds file under none."""
    root = _parsed(path, max_size)
    return [(name, _converted(node)) for name, node in list(_pairs(root)) or [("", root)]]
