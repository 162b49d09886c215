"""The data in an R file, as arrays and frames. Functions and environments are never looked into."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rdata import conversion, parser
from scipy import sparse

from kernelclust.data.annotated import NamedMatrix
from kernelclust.io.formats.frames import decoded
from kernelclust.io.limits import check_size, unpacked
from kernelclust.io.options import ReadOptions

_WORKSPACE = (b"RDX", b"RDA", b"RDB")
_ONE_OBJECT = (b"X\n", b"A\n", b"A\r\n", b"B\n")
_SAYS_NOTHING = ("unknown", "ANSI_X3.4-1968", "ASCII", "US-ASCII")
_TIME_UNITS = {"Date": "D", "POSIXct": "s"}
_BYTES_TO_EXPAND = 40  # of each member of a range such as 1:1e9, which the file holds as three numbers


def _deferred_strings(state: Any) -> Any:
    """Expand what `as.character` made of numbers. NA stays NA, which rdata would spell out."""
    numbers = np.ma.filled(np.ma.asarray(state.value[0].value).astype(float), np.nan)
    state.value[0].value = np.array([float(f"{number:.15g}") for number in numbers])  # R's digits
    info, strings = parser.DEFAULT_ALTREP_MAP[b"deferred_string"](state)
    for place in np.flatnonzero(np.isnan(numbers)):
        strings[place].value = None
    return info, strings


def _parsed(path: Path, max_size: Any) -> Any:
    content, expanded = unpacked(path, max_size), 0.0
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
    } | {b"deferred_string": _deferred_strings}
    extension = ".rda" if content.startswith(_WORKSPACE) else ".rds"
    return parser.parse_data(content, altrep_constructor_dict=known, extension=extension)


def _string(node: parser.RObject, encoding: str) -> str | None:
    """Return a string, or None for NA. `encoding` is for those that R has not marked with their own."""
    text = conversion.convert_char(node, default_encoding="bytes")
    return decoded(text, encoding) if isinstance(text, bytes) else text


def _pairs(node: parser.RObject | None, encoding: str) -> Iterator[tuple[str, parser.RObject]]:
    """Yield the named members of a pairlist: an object's attributes, or the variables of a workspace."""
    while node is not None and node.info.type is parser.RObjectType.LIST:
        if node.tag is not None:
            symbol = node.tag.referenced_object or node.tag
            yield str(_string(symbol.value, encoding)), node.value[0]
        node = node.value[1]


def _vector(node: parser.RObject | None, encoding: str) -> np.ndarray | None:
    """Return numbers, with NaN for NA, or strings, with None."""
    if node is None or node.info.type.name not in ("STR", "LGL", "INT", "REAL"):
        return None
    if node.info.type.name == "STR":
        return np.array([_string(each, encoding) for each in node.value], dtype=object)
    return np.ma.filled(node.value.astype(float), np.nan)


def _names(node: parser.RObject | None, count: int, encoding: str) -> pd.Index:
    """A RangeIndex if there are none. A data frame without row names holds just NA and their number."""
    names = _vector(node, encoding)
    if names is None or len(names) != count or (names.dtype != object and np.isnan(names).any()):
        return pd.RangeIndex(count)
    return pd.Index(names, dtype=object)


def _matrix(values: Any, dimnames: parser.RObject | None, encoding: str) -> NamedMatrix:
    rows, columns = (None, None) if dimnames is None else dimnames.value
    return NamedMatrix(
        values, _names(rows, values.shape[0], encoding), _names(columns, values.shape[1], encoding)
    )


def _sparse_matrix(slots: dict[str, parser.RObject], encoding: str) -> NamedMatrix:
    """Return a general matrix of the package Matrix, stored by column, by row or as triplets."""
    shape, where = tuple(slots["Dim"].value), {key: slots[key].value for key in "ijp" if key in slots}
    index = where["i" if "i" in where else "j"]
    values = _vector(slots["x"], encoding) if "x" in slots else np.ones(len(index))
    if "p" in where:
        matrix = (sparse.csc_array if "i" in where else sparse.csr_array)(
            (values, index, where["p"]), shape=shape
        )
        matrix.check_format()
    else:
        matrix = sparse.coo_array((values, (where["i"], where["j"])), shape=shape)
    return _matrix(matrix, slots["Dimnames"], encoding)


def _data_frame(
    members: list[tuple[str, Any]], row_names: parser.RObject | None, encoding: str
) -> pd.DataFrame | None:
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
    return frame.set_axis(_names(row_names, len(frame), encoding))


def _converted(node: parser.RObject, encoding: str) -> Any:
    """A NamedMatrix, a DataFrame, a Series, a list of names and members, or None for anything else."""
    attributes = dict(_pairs(node.attributes, encoding))
    classes = [_string(each, encoding) for each in attributes["class"].value] if "class" in attributes else []
    if any(re.fullmatch("[dln]g[CRT]Matrix", str(name)) for name in classes):
        return _sparse_matrix(attributes, encoding)
    if node.info.type is parser.RObjectType.VEC:
        names = _names(attributes.get("names"), len(node.value), encoding)
        members = [
            (name if name and isinstance(name, str) else str(position), _converted(member, encoding))
            for position, (name, member) in enumerate(zip(names, node.value, strict=True), 1)
        ]
        rows = attributes.get("row.names")
        return _data_frame(members, rows, encoding) if "data.frame" in classes else members
    values: Any = _vector(node, encoding)
    if values is None:
        return None
    if "integer64" in classes:  # the bits of whole numbers, kept in doubles
        whole = np.ascontiguousarray(np.ma.getdata(node.value), dtype=float).view(np.int64)
        values = pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
        values = values.to_numpy(float, na_value=np.nan) if "dim" in attributes else values
    if "dim" in attributes and len(shape := attributes["dim"].value) > 1:
        if len(shape) > 2 or values.dtype == object:
            return None
        return _matrix(values.reshape(shape, order="F"), attributes.get("dimnames"), encoding)
    if "factor" in classes:
        levels = np.append(np.array([None], dtype=object), _vector(attributes["levels"], encoding))  # type: ignore[arg-type]
        values = pd.Categorical(levels[np.nan_to_num(values).astype(int)])
    elif units := [unit for name, unit in _TIME_UNITS.items() if name in classes]:
        values = pd.to_datetime(values, unit=units[0])
    return pd.Series(values, _names(attributes.get("names"), len(values), encoding))


def read_objects(path: Path, options: ReadOptions) -> list[tuple[str, Any]]:
    """The variables of a workspace by name, or the one object of an .rds file under none."""
    parsed, asked = _parsed(path, options.max_size), options.encoding != ReadOptions().encoding
    # In the C locale R declares ASCII, and passes UTF-8 through.
    declared = None if asked or parsed.extra.encoding in _SAYS_NOTHING else parsed.extra.encoding
    root, encoding = parsed.object, declared or options.encoding
    return [(name, _converted(node, encoding)) for name, node in list(_pairs(root, encoding)) or [("", root)]]
