"""Tells views, kernels and labels apart among the named arrays of a MATLAB or NumPy file."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._messages import warn
from kernelclust.data.annotated import sparse_frame
from kernelclust.data.names import natural_key
from kernelclust.io.formats.frames import as_text
from kernelclust.io.limits import check_size
from kernelclust.io.options import Request, Table
from kernelclust.registry import unknown_name

_LABELS = re.compile(r"(?i)y|gt|gnd|(ground_?)?truth|(true_?)?labels?|class(es)?|targets?|y_?true")
_IDENTIFIERS = re.compile(r"(?i)ids?|samples|sample_?(ids?|names)|obs_names")
_VIEW_NAMES = re.compile(r"(?i)view_?names")
_KERNEL = re.compile(r"(?i)kernels?_?\d*|KH")


def _vector(value: Any) -> np.ndarray | None:
    """The value as a flat array, if it has one entry per sample."""
    if isinstance(value, list):  # a cell array: of strings, or of the same labels once for each view
        parts = [_vector(item) for item in value]
        if not parts or any(part is None for part in parts):
            return None
        if all(np.size(part) == 1 for part in parts):  # type: ignore[arg-type]
            return np.concatenate(parts)  # type: ignore[arg-type]
        return parts[0] if all(np.array_equal(part, parts[0]) for part in parts) else None  # type: ignore[arg-type]
    return (
        value.ravel() if isinstance(value, np.ndarray) and value.size == max(value.shape, default=1) else None
    )


def _one_hot(value: Any) -> np.ndarray | None:
    if isinstance(value, np.ndarray) and value.ndim == 2 and np.isin(value, (0, 1)).all():
        tall = value if len(value) > value.shape[1] else value.T
        return tall.argmax(axis=1) if (tall.sum(axis=1) == 1).all() else None
    return None


def _is_matrix(value: Any) -> bool:
    return getattr(value, "ndim", 0) == 2 and value.dtype.kind in "fiubc" and max(value.shape) > 1


def _kernel_layers(place: str, stack: np.ndarray, request: Request) -> list[np.ndarray]:
    if stack.shape[0] != stack.shape[1] == stack.shape[2] and request.features is None:
        return list(stack)
    if stack.shape[0] != stack.shape[1] and request.features is None:
        raise ValueError(
            f"{place} has shape {stack.shape}; three dimensions must be a stack of square kernels, "
            "so flatten images to one row per sample"
        )
    return list(np.moveaxis(stack, 2, 0))


def _oriented(place: Path, views: dict[str, Any], n_samples: int | None, request: Request) -> dict[str, Any]:
    """Samples in rows. They lie along the one length that the labels and all views have in common."""
    if request.options.transpose:
        return {name: view.T for name, view in views.items()}
    shared = set.intersection(*(set(view.shape) for view in views.values()))
    if n_samples not in shared:
        rows = {view.shape[0] for view in views.values()}
        if len(rows) == 1:
            return views
        if len(shared) != 1:
            shapes = ", ".join(f"{name} is {view.shape[0]} × {view.shape[1]}" for name, view in views.items())
            raise ValueError(f"{place}: {shapes}, so they are not all views; choose them as {place}:NAME")
        (n_samples,) = shared
    return {name: view if view.shape[0] == n_samples else view.T for name, view in views.items()}


def _with_ids(view: Any, ids: pd.Index | None, is_kernel: bool) -> Any:
    view = sparse.csr_array(view) if sparse.issparse(view) else view
    if ids is None or len(ids) != view.shape[0]:
        return view
    if sparse.issparse(view):
        return sparse_frame(view, ids)
    return pd.DataFrame(
        view, index=ids, columns=ids if is_kernel and len(ids) == view.shape[1] else None, copy=False
    )


def tables_of(path: Path, variables: Mapping[str, Any], request: Request) -> Iterator[Table]:
    """`variables` holds arrays, sparse matrices, and lists of those for cell arrays."""
    select, encoding = request.select, request.options.encoding
    if select is not None and select not in variables:
        raise ValueError(f"{path}: {unknown_name('variable', select, variables)}")
    views: dict[str, Any] = {}
    kernels: set[str] = set()
    vectors: dict[str, np.ndarray] = {}
    for name in sorted(variables, key=natural_key):
        value = variables[name]
        vector = _vector(value)
        if vector is None and _LABELS.fullmatch(name):
            vector = _one_hot(value)
        if vector is not None and (name != select or request.describes):
            if vector.size > 1 or _VIEW_NAMES.fullmatch(name):
                vectors[name] = vector
        elif select in (None, name):
            value = value if vector is None else vector[:, None]
            stacked = getattr(value, "ndim", 0) == 3
            members = _kernel_layers(f"{path}:{name}", value, request) if stacked else value
            numbered = isinstance(members, list)
            found = (
                {f"{name}{i + 1}": member for i, member in enumerate(members)} if numbered else {name: value}
            )
            views.update({key: member for key, member in found.items() if _is_matrix(member)})
            kernels.update(found if stacked or _KERNEL.fullmatch(name) else ())
            first = members[0] if numbered and members else value
            if not all(map(_is_matrix, found.values())) and (
                len(first) if isinstance(first, list) else np.size(first)
            ):
                warn(f"{path}: skipped what is not a matrix of numbers in {name!r}")

    def special(pattern: re.Pattern[str]) -> np.ndarray | None:
        return next((vectors.pop(name) for name in list(vectors) if pattern.fullmatch(name)), None)

    keys, titles = special(_IDENTIFIERS), special(_VIEW_NAMES)
    ids = None if keys is None else pd.Index(as_text(keys, encoding), dtype=object)
    labelled = [name for name in vectors if _LABELS.fullmatch(name)]
    lengths = [len(each) for each in (ids, *(vectors[name] for name in labelled)) if each is not None]
    if views and not request.describes:
        for name, view in views.items():  # even an empty sparse matrix costs memory by its shape
            check_size(f"{path}:{name}", 8 * sum(view.shape), request.options.max_size)
        views = _oriented(path, views, lengths[0] if lengths else None, request)
        named = [] if titles is None or len(titles) != len(views) else as_text(titles, encoding).tolist()
        for (name, view), title in zip(views.items(), named or views, strict=True):
            own_name = title if len(views) > 1 or select or named else None
            role: Any = "kernel" if name in kernels else "view"
            yield Table(f"{path}:{name}", [_with_ids(view, ids, name in kernels)], own_name, role)
    for name, vector in vectors.items():
        if not request.describes or select in (None, name):
            frame = pd.DataFrame({name: as_text(vector, encoding)}, dtype=object)
            if ids is not None and len(ids) == len(frame):
                frame.index = ids
            yield Table(f"{path}:{name}", [frame], name, "labels" if name in labelled[:1] else "aside")
