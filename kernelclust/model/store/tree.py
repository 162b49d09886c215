"""A fitted model as a tagged tree of JSON values and plain arrays, and back.

Only the tables here, in `state` and in `compat` decide which classes a file can bring to life. A tag, once
released, is never reused: when a class moves or is renamed, its entry here changes and its tag stays.
"""

import datetime
import functools
import math
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

import kernelclust
from kernelclust import registry
from kernelclust.model.store import compat
from kernelclust.model.store.state import STATE

RECORDS = {
    "basis": "features.basis.Basis",
    "batching": "cohorts.correction.Batching",
    "categories": "data.categories.Categories",
    "column_features": "model.store.compat.features.ColumnFeatures",
    "denoiser": "_numeric.denoise.Denoiser",
    "districts": "methods.ensemble.landmarks.Districts",
    "familiarity": "methods.spectral.novelty.Familiarity",
    "fitted_kernel": "features.basis.FittedKernel",
    "frequencies": "model.store.compat.features.Frequencies",
    "intake": "features.prepare.Intake",
    "kernel_features": "features.kernel_features.KernelFeatures",
    "kernel_rows": "protocols.KernelRows",
    "measurements": "model.store.compat.features.Measurements",
    "partition": "methods.spectral.prototypes.Partition",
    "points": "features.points.Points",
    "preparation_options": "features.prepare.Options",
    "prepared_view": "features.prepare.PreparedView",
    "projected": "model.store.compat.features.Projected",
    "reference": "cohorts.reference.Reference",
    "scaler": "features.scaling.Scaler",
    "space": "cohorts.spaces.Space",
    "spectrum": "methods.spectral.spectrum.Spectrum",
    "view_features": "features.pipeline.ViewFeatures",
    "view_inputs": "features.basis.ViewInputs",
    "view_layout": "data.table.ViewLayout",
}

_RECORD_TAGS = {f"kernelclust.{home}": tag for tag, home in RECORDS.items()}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_SPANS = {"slice": slice, "range": range}
_BIT_GENERATORS = {
    cls.__name__: cls
    for cls in (np.random.MT19937, np.random.PCG64, np.random.PCG64DXSM, np.random.Philox, np.random.SFC64)
}


class MissingPartError(ValueError):
    """The file is sound, but a part that it uses is not installed."""


class Writer:
    """Collects `arrays`, and `objects`, in which each entry refers only to earlier ones."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.objects: list[Any] = []
        self._written: dict[int, tuple[int, Any]] = {}  # holds the value too, so that its id stays its own

    def write(self, value: Any, where: str) -> Any:
        if isinstance(value, np.generic):
            return {"tag": "scalar", "dtype": value.dtype.str, "value": self._scalar(value, where)}
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"tag": "float", "value": repr(value)}
        if isinstance(value, list):
            return [self.write(item, where) for item in value]
        if isinstance(value, Mapping) and not sparse.issparse(value):
            return {"tag": "dict", "items": self.write([[key, item] for key, item in value.items()], where)}
        for tag, collection in _COLLECTIONS.items():
            if isinstance(value, collection):
                return {"tag": tag, "items": self.write(list(value), where)}
        if isinstance(value, slice | range):
            return {
                "tag": type(value).__name__,
                "items": self.write([value.start, value.stop, value.step], where),
            }
        if value is pd.NA or value is pd.NaT:
            return None
        if isinstance(value, datetime.date):
            return {
                "tag": "time" if isinstance(value, datetime.datetime) else "date",
                "value": value.isoformat(),
            }
        if isinstance(value, bytes):
            return {"tag": "bytes", "value": value.hex()}
        if id(value) not in self._written:
            self.objects.append(self._object(value, where))
            self._written[id(value)] = len(self.objects) - 1, value
        return {"tag": "object", "number": self._written[id(value)][0]}

    def _scalar(self, value: np.generic, where: str) -> Any:
        return self.write(str(value) if value.dtype.kind == "M" else value.item(), where)

    def _fields(self, values: Mapping[str, Any], where: str) -> dict[str, Any]:
        return {name: self.write(value, f"{where}.{name}") for name, value in values.items()}

    def _object(self, value: Any, where: str) -> dict[str, Any]:
        def node(tag: str, **fields: Any) -> dict[str, Any]:
            return {"tag": tag, "fields": self._fields(fields, where)}

        cls = type(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
            return node("objects", shape=list(value.shape), items=list(value.flat))
        if isinstance(value, np.ndarray):
            self.arrays.append(value)
            return {"tag": "array", "number": len(self.arrays) - 1}
        if sparse.issparse(value):
            rows = sparse.csr_array(value)
            arrays = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
            return node(
                "sparse",
                shape=list(rows.shape),
                format=value.format,
                matrix=sparse.isspmatrix(value),
                **arrays,
            )
        if isinstance(value, pd.Index):
            return node("index", values=value.to_numpy(), names=list(value.names))
        if isinstance(value, pd.Series):
            return node("series", values=value.to_numpy(), index=value.index, name=value.name)
        if isinstance(value, pd.DataFrame):
            values = [column.to_numpy() for _, column in value.items()]
            return node("frame", values=values, index=value.index, columns=value.columns)
        if isinstance(value, np.random.RandomState):
            return node("random_state", state=value.get_state(legacy=False))
        if isinstance(value, np.random.Generator):
            return node("generator", state=value.bit_generator.state)
        if tag := _RECORD_TAGS.get(f"{cls.__module__}.{cls.__qualname__}"):
            return {
                "tag": "record",
                "type": tag,
                "fields": self._fields(registry.parameters_of(value), where),
            }
        if cls.__name__ in STATE and cls is getattr(kernelclust, cls.__name__):
            return {"tag": "estimator", "type": cls.__name__, "fields": self._fields(vars(value), where)}
        if found := registry.installed().identify(value):
            name, entry = found
            origin = {"name": name.rpartition(":")[2], "package": entry.package, "version": entry.version}
            parameters = self._fields(registry.parameters_of(value), where)
            return {"tag": "part", "kind": value.kind, **origin, "fields": parameters}
        advice = (
            "register it with kernelclust.register"
            if attrs.has(cls)
            else "a model file holds only plain data"
        )
        raise ValueError(f"cannot save {where}, which is a {cls.__module__}.{cls.__qualname__}: {advice}")


def _objects(shape: list[int], items: list[Any]) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _sparse(shape: list[int], format: str, matrix: bool, data: Any, indices: Any, indptr: Any) -> Any:
    rows = (sparse.csr_matrix if matrix else sparse.csr_array)((data, indices, indptr), shape=tuple(shape))
    rows.check_format()  # compiled code trusts the indices
    return rows.tocsc() if format == "csc" else rows.tocoo() if format == "coo" else rows


def _index(values: np.ndarray, names: list[Any]) -> pd.Index:
    return (
        pd.MultiIndex.from_tuples(values, names=names) if len(names) > 1 else pd.Index(values, name=names[0])
    )


def _frame(values: list[np.ndarray], index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(values)), index=index).set_axis(columns, axis=1)


def _random(wrapper: Any, state: dict[str, Any]) -> Any:
    source = wrapper(_BIT_GENERATORS[state["bit_generator"]]())
    if wrapper is np.random.RandomState:
        source.set_state(state)
    else:
        source.bit_generator.state = state
    return source


_BUILDERS: dict[str, Callable[..., Any]] = {
    "objects": _objects,
    "sparse": _sparse,
    "index": _index,
    "series": lambda values, index, name: pd.Series(values, index=index, name=name),
    "frame": _frame,
    "random_state": functools.partial(_random, np.random.RandomState),
    "generator": functools.partial(_random, np.random.Generator),
}
_PARSERS: dict[str, Callable[[str], Any]] = {
    "float": float,
    "time": pd.Timestamp,
    "date": datetime.date.fromisoformat,
    "bytes": bytes.fromhex,
}


def _estimator(name: str, fields: dict[str, Any]) -> Any:
    if name not in STATE:
        raise ValueError(f"unknown estimator {name!r}")
    model = getattr(kernelclust, name)()  # a parameter added since the file was written keeps its default
    for attribute in fields:
        if attribute.startswith("__") or callable(getattr(type(model), attribute, None)):
            raise ValueError(f"it tries to replace {name}.{attribute}")
    vars(model).update(fields)
    return model


def _part(node: Mapping[str, Any], parameters: dict[str, Any]) -> Any:
    kind, name, package = node["kind"], node["name"], node["package"]
    try:
        return registry.part(kind, f"{package}:{name}", **parameters)
    except ValueError as error:
        remedy = (
            "it was registered at run time; pass its class to kernelclust.register before loading"
            if package == registry.RUN_TIME
            else f"install the package {package}, version {node['version']} or later"
        )
        raise MissingPartError(
            f"needs the {kind} {name!r}, which is not available: {remedy} ({error})"
        ) from None


class Reader:
    """Builds the `objects` of a `Writer` of format `version` again. `array` fetches an array by number."""

    def __init__(self, objects: list[Any], array: Callable[[int], np.ndarray], version: int) -> None:
        self._array, self._version = functools.cache(array), version
        self._objects: list[Any] = []
        for node in objects:
            self._objects.append(self._object(node))

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        tag = node["tag"]
        if tag == "object":
            return self._objects[node["number"]]
        if tag == "scalar":
            if (dtype := np.dtype(node["dtype"])).kind in "SU":
                return dtype.type(self.read(node["value"]))
            if dtype.kind in "biufM":
                return np.array(self.read(node["value"]), dtype=dtype)[()]
        if tag in _PARSERS:
            return _PARSERS[tag](node["value"])
        if tag in _SPANS:
            return _SPANS[tag](*self.read(node["items"]))
        if tag in _COLLECTIONS or tag == "dict":
            return _COLLECTIONS.get(tag, dict)(self.read(node["items"]))
        raise ValueError(f"unknown tag {tag!r}")

    def _object(self, node: Mapping[str, Any]) -> Any:
        tag = node["tag"]
        if tag == "array":
            return self._array(int(node["number"]))
        fields = {name: self.read(value) for name, value in node["fields"].items()}
        if tag in ("estimator", "record"):
            fields = compat.upgraded(node["type"], fields, self._version)
        if tag == "estimator":
            return _estimator(node["type"], fields)
        if tag == "part":
            return _part(node, fields)
        if tag == "record" and node["type"] in RECORDS:
            module, _, name = RECORDS[node["type"]].rpartition(".")
            return getattr(import_module(f"kernelclust.{module}"), name)(**fields)
        if tag == "record" and node["type"] in compat.RETIRED:
            return compat.RETIRED[node["type"]](**fields)
        if tag in _BUILDERS:
            return _BUILDERS[tag](**fields)
        raise ValueError(f"unknown tag {node.get('type', tag)!r}")
