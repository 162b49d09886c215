"""The types and shapes in a model of format 1 or 2, once it is converted.

Results that only the user reads, such as `labels_`, are left out: they may have been replaced before saving.
"""

import types
import typing
from collections.abc import Hashable, Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust.data.table import ViewLayout

_PLAIN: dict[Any, Any] = {int: Integral, float: Real, bool: bool | np.bool_}
_TYPES: dict[Any, str] = {
    int: "_donors _n_features_out _n_groups _seed _voters n_clusters_ n_features_in_ n_iter_",
    float: "C_ objective_",
    bool: "_joined _on_landmarks",
    str: "structure_",
    list: "_categories _features",
    list[ViewLayout]: "_layouts",
    list[str]: "kernel_names_ view_names_",
    dict: "kernel_selection_ recipe_",
    dict[str, str]: "_sklearn_output_config preparation_notes_ scalings_",
    Mapping | None: "views",
    dict[str, dict]: "preparation_",
    dict[str, pd.DataFrame]: "_excerpt",
    pd.DataFrame | None: "candidates_ levels_ markers_",
    pd.DataFrame | dict | None: "selection_",
}
# The kinds of number, then a name for each axis. Axes of one name are equally long; ? allows None.
_ARRAYS = {
    "_biases": "f pairs",
    "_center_norms": "f clusters",
    "_centers": "f clusters _",
    "_coefficients": "f pairs _",
    "_embedding": "f nodes _",
    "_excerpt_nodes": "iu _",
    "_homes": "iu samples homes",
    "_known": "i? samples",
    "_level_labels": "i _ nodes",
    "_memberships": "f nodes clusters",
    "_node_known": "i? nodes",
    "_node_labels": "i nodes",
    "_reference_mass": "if _",
    "_resampled": "i _ nodes",
    "_sample": "f? _ _",
    "_shares": "f samples homes",
    "eigenvalues_": "f _",
    "kernel_weights_": "f kernels",
    "landmarks_": "i? _",
    "view_weights_": "f views",
}
_LISTS = {
    "_categories": "views",
    "_features": "views",
    "_layouts": "views",
    "_nodes": "nodes",
    "kernel_names_": "kernels",
    "view_names_": "views",
}
_INDICES = {"_excerpt_nodes": "nodes", "_homes": "nodes", "_node_labels": "clusters"}
_POSITIVE = ("_donors", "_n_features_out", "_n_groups", "_voters", "n_clusters_", "n_features_in_")


def _fits(value: Any, expected: Any) -> bool:
    origin, arguments = typing.get_origin(expected), typing.get_args(expected)
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, each) for each in arguments)
    if origin is list:
        return isinstance(value, list) and all(_fits(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(all(map(_fits, item, arguments)) for item in value.items())
    return expected is Any or isinstance(value, _PLAIN.get(expected, origin or expected))


def check_type(place: str, value: Any, expected: Any) -> None:
    if not _fits(value, expected):
        raise ValueError(f"{place} is of the wrong type")


def _check_records(value: Any) -> None:
    """Each field against its annotation. Parts have checked their own parameters."""
    if attrs.has(type(value)) and not hasattr(value, "kind"):
        for field in attrs.fields(type(value)):
            check_type(f"{type(value).__name__}.{field.name}", getattr(value, field.name), field.type)
            _check_records(getattr(value, field.name))
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _check_records(item)


def _lengths(fields: Mapping[str, Any]) -> Iterator[tuple[str, str, int]]:
    """An attribute, the name of one of its axes, and its length."""
    if "n_clusters_" in fields:
        yield "n_clusters_", "clusters", fields["n_clusters_"]
    yield from ((name, axis, len(fields[name])) for name, axis in _LISTS.items() if name in fields)
    for name in (name for name in _ARRAYS if name in fields):
        value, (kinds, *axes) = fields[name], _ARRAYS[name].split()
        if value is None and "?" in kinds:
            continue
        is_array = isinstance(value, np.ndarray) or sparse.issparse(value)
        if not is_array or value.dtype.kind not in kinds or value.ndim != len(axes):
            raise ValueError(f"{name} is of the wrong type")
        yield from ((name, axis, n) for axis, n in zip(axes, value.shape, strict=True) if axis != "_")


def _check_layouts(layouts: list[ViewLayout], names: list[str]) -> None:
    if [layout.name for layout in layouts] != names:
        raise ValueError("the views' names disagree")
    for layout in layouts:
        check_type(f"a column's name in view {layout.name!r}", layout.columns, list[Hashable] | None)
        if layout.columns is not None and len(layout.columns) != layout.width:
            raise ValueError(f"view {layout.name!r} has {layout.width} columns, but not as many names")


def check_model(model: Any) -> None:
    fields = vars(model)
    for expected, names in _TYPES.items():
        for name in (name for name in names.split() if name in fields):
            check_type(name, fields[name], expected)
    for name in (name for name in _POSITIVE if fields.get(name, 1) < 1):
        raise ValueError(f"{name} is {fields[name]}")
    _check_records(list(fields.values()))
    _check_layouts(fields["_layouts"], fields["view_names_"])
    first: dict[str, tuple[str, int]] = {}
    for name, axis, length in _lengths(fields):
        other, expected = first.setdefault(axis, (name, length))
        if length != expected:
            raise ValueError(f"{other} has {expected} {axis}, but {name} has {length}")
    for name, axis in _INDICES.items():  # compiled code trusts these
        if (
            name in fields
            and axis in first
            and not 0 <= fields[name].min() <= fields[name].max() < first[axis][1]
        ):
            raise ValueError(f"{name} goes beyond the {first[axis][1]} {axis} of {first[axis][0]}")
