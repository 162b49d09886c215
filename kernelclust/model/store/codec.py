"""Values as a tagged tree of JSON and plain arrays, and back.

Reading has two steps. `Reader` gives plain data, in which every object of ours is still a `Record` of its tag
and fields; that is what migrations work on. `build` then makes the objects, from the table here alone.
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

from kernelclust import registry
from kernelclust.methods.ensemble.members import sklearn_clusterers
from kernelclust.model.store.migrations import Record

# When a class moves or is renamed, its entry changes and its tag stays.
RECORDS = {
    "basis": "features.basis.Basis",
    "batching": "cohorts.correction.BatchOffsets",
    "centres": "methods.centres.kernel_kmeans.Centres",
    "column": "data.columns.column.Column",
    "columns": "data.columns.table.Columns",
    "denoiser": "_numeric.denoise.Denoiser",
    "districts": "methods.ensemble.landmarks.Districts",
    "edits": "model.model.Edits",
    "excerpt": "explain.excerpt.Excerpt",
    "familiarity": "methods.spectral.novelty.Familiarity",
    "features": "features.pipeline.Features",
    "fingerprint": "data.identifiers.Fingerprint",
    "fitted_kernel": "features.basis.FittedKernel",
    "hyperplanes": "methods.margin.method.Hyperplanes",
    "imputer": "features.pipeline.Imputer",
    "intake": "features.prepare.InputFilter",
    "kernel_features": "features.kernel_features.KernelFeatures",
    "kernel_rows": "protocols.KernelRows",
    "learned_kernel": "methods.solution.LearnedKernel",
    "levels": "methods.ensemble.nodes.Levels",
    "local_shifts": "cohorts.local.LocalShifts",
    "model": "model.model.Model",
    "neighbor_vote": "methods.plugins.NeighborVote",
    "node_vote": "methods.ensemble.nodes.NodeVote",
    "nodes": "methods.ensemble.nodes.Nodes",
    "detection_limits": "features.detection.DetectionLimits",
    "partition": "methods.spectral.prototypes.Partition",
    "points": "features.points.Points",
    "preparation_options": "features.prepare.Options",
    "prepared_view": "features.prepare.PreparedView",
    "quantiles": "cohorts.view_summary.Quantiles",
    "reference": "cohorts.reference.ReferenceSet",
    "results": "model.model.Results",
    "schema": "data.schema.Schema",
    "space": "cohorts.spaces.FeatureSpace",
    "spectral_map": "methods.spectral.method.SpectralMap",
    "spectrum": "methods.spectral.spectrum.Spectrum",
    "standardizer": "cohorts.spaces.Standardizer",
    "view_features": "features.pipeline.ViewFeatures",
    "view_inputs": "features.basis.ViewInputs",
    "view_layout": "data.table.ViewLayout",
    "view_samples": "cohorts.view_summary.ViewSamples",
    "view_summary": "cohorts.view_summary.ViewSummary",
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
            items = [self.write([key, item], f"{where}.{key}") for key, item in value.items()]
            return {"tag": "dict", "items": items}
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
        if sklearn_clusterers().get(cls.__name__) is cls:
            return {
                "tag": "sklearn",
                "type": cls.__name__,
                "fields": self._fields(value.get_params(False), where),
            }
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


def build(value: Any, built: dict[int, Any] | None = None) -> Any:
    """Return the value with each `Record` in it made the object that it stands for."""
    built = {} if built is None else built  # a record that is shared gives one object
    if isinstance(value, dict):
        return {key: build(item, built) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(build(item, built) for item in value)
    if not isinstance(value, Record):
        return value
    if id(value) not in built:
        fields = build(value.fields, built)
        if value.tag == "part":
            built[id(value)] = _part(value.origin, fields)
        elif value.tag == "sklearn":
            built[id(value)] = sklearn_clusterers()[value.origin["type"]](**fields)
        elif value.tag in RECORDS:
            module, _, name = RECORDS[value.tag].rpartition(".")
            built[id(value)] = getattr(import_module(f"kernelclust.{module}"), name)(**fields)
        else:
            raise ValueError(f"unknown tag {value.tag!r}")
    return built[id(value)]


class Reader:
    """Reads the `objects` of a `Writer` as plain data. `array` fetches an array by its number."""

    def __init__(self, objects: list[Any], array: Callable[[int], np.ndarray]) -> None:
        self._array = functools.cache(array)
        self.objects: list[Any] = []
        for node in objects:
            self.objects.append(self._object(node))

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        tag = node["tag"]
        if tag == "object":
            return self.objects[node["number"]]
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
        if tag in _BUILDERS:
            return _BUILDERS[tag](**fields)
        return Record(node["type"] if tag == "record" else tag, fields, node)
