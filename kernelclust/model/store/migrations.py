"""Turns what formats 1 to 3 saved into format 4, as plain data. It imports nothing else from the package.

Those formats held an estimator's own attributes. Each step below changes records in place.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

Fields = dict[str, Any]

_RENAMED_PARTS = {
    "words": "counts",
    "measurements": "continuous",
    "categories": "categorical",
    "nearest_neighbors": "neighbors",
    "regularised": "regularized",
}


@dataclasses.dataclass(eq=False)
class Record:
    """An object that has not been built: a part, an old estimator, or one of the package's own records."""

    tag: str
    fields: Fields
    origin: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Its node in the file, which for a part has its kind, name, package and version."""


def _record(tag: str, /, **fields: Any) -> Record:
    return Record(tag, fields)


def _preparation(name: str, **parameters: Any) -> Record:
    return Record(
        "part", parameters, {"kind": "preparation", "name": name, "package": "kernelclust", "version": ""}
    )


def _projected(features: Record, axes: np.ndarray) -> Record:
    denoiser = _record(
        "denoiser", means=np.zeros(len(axes)), axes=axes, shrinkage=np.ones(axes.shape[1]), unit_rows=False
    )
    return Record("prepared_view", features.fields | {"denoiser": denoiser})


def _column_features(decided: Any, kept: np.ndarray | None, step: Record) -> Fields:
    """Return a preparation of format 1 as the fields of a `prepared_view` that gives the same features."""
    floor: float | None
    own, log = step.fields, getattr(decided, "fields", decided)["log"]
    if step.tag == "frequencies":
        part, as_sparse, floor = _preparation("counts" if own["steps"] is None else "links"), own["thin"], 0.0
    else:
        part, as_sparse = _preparation("continuous"), own["fences"] is None
        floor = -np.inf if as_sparse else None
    options = _record("preparation_options", log=log, zeros="measured")
    return {
        "inputs": _record("intake", options=options, as_sparse=as_sparse, kept=kept, floor=floor),
        "part": part,
        "state": {key: value for key, value in own.items() if value is not None and key != "thin"},
        "denoiser": None,
        "zero_rows_are_absent": False,
        "keeps_rows": True,
    }


def _reference(old: Fields) -> Fields:
    views = {}
    for name, table in old.pop("tables").items():
        own = {"space": old["spaces"][name], "table": table, "is_table": name not in old["are_features"]}
        views[name] = _record("view_samples", name=name, groups=np.arange(table.shape[0]), **own)
    del old["are_features"]
    return {"batches": old.pop("batching"), "views": views, **old}


def _update(record: Record) -> None:
    """Bring one record up to date. Those that it refers to are so already."""
    fields = record.fields
    match record.tag:
        case "column_features":
            record.tag, record.fields = "prepared_view", _column_features(**fields)
        case "projected":
            record.tag, record.fields = "prepared_view", _projected(**fields).fields
        case "view_features" if (axes := fields.pop("axes", None)) is not None:
            fields["preparation"] = _projected(fields["preparation"], axes)
        case "kernel_features":
            fields.pop("decided", None)
        case "intake":
            fields["as_sparse"] = fields.pop("thin")
        case "prepared_view":
            fields["inputs"] = fields.pop("intake")
        case "view_inputs":
            state = fields.pop("scaler").fields
            fields |= {"preparation": _preparation("scaled"), "state": state | {"scaling": state["method"]}}
        case "reference":
            record.fields = _reference(fields)


def _renamed(spec: Any) -> Any:
    """Return a parameter that names parts, with their present names. A dict's keys are left alone."""
    if isinstance(spec, dict):
        return {key: _renamed(value) for key, value in spec.items()}
    if isinstance(spec, list | tuple):
        return type(spec)(map(_renamed, spec))
    return _RENAMED_PARTS.get(spec, spec) if isinstance(spec, str) else spec


def _node_vote(old: Fields, samples: Fields) -> Record:
    on_landmarks, levels = old["_on_landmarks"], None
    nodes = _record(
        "nodes",
        points=old["_nodes"],
        mass=old["_reference_mass"],
        seed=old["_seed"],
        voters=old.get("_voters", 3 if on_landmarks else 8),
        axes=old.get("_axes"),
        known=old.get("_node_known"),
        on_landmarks=on_landmarks,
        sample=old.get("_sample"),
        districts=old["_districts"],
        smooth=old.get("_smooth", False),
    )
    if "_level_labels" in old:
        homes = old["_excerpt_nodes"]
        excerpt = _record(
            "excerpt", tables=old["_excerpt"], spreads=None, nodes=homes, pools=np.arange(len(homes))
        )
        levels = _record("levels", labels=old["_level_labels"], resampled=old["_resampled"], excerpt=excerpt)
        samples |= {
            name: old[f"_{name}"] for name in ("homes", "shares", "known") if old[f"_{name}"] is not None
        }
    own = {"labels": old["_node_labels"], "memberships": old["_memberships"], "embedding": old["_embedding"]}
    return _record("node_vote", nodes=nodes, levels=levels, **own)


def _kernel_solution(old: Fields) -> Record:
    centring = np.stack([old["_means"], old["_squared_lengths"]], axis=1) if "_means" in old else None
    kernel = _record(
        "learned_kernel",
        basis=old["_basis"],
        combiner=old["_combiner"],
        theta=old["kernel_weights_"],
        centring=centring,
    )
    if "_biases" in old:
        own = {"coefficients": old["_coefficients"], "biases": old["_biases"], "n_clusters": old["_n_groups"]}
        return _record("hyperplanes", kernel=kernel, **own)
    if "_spectrum" in old:
        own = {name: old[f"_{name}"] for name in ("spectrum", "partition", "familiarity")}
        return _record("spectral_map", kernel=kernel, width=old["_n_features_out"], **own)
    own = {"centers": old["_centers"], "norms": old["_center_norms"], "projection": old.get("_projection")}
    return _record("centres", kernel=kernel, **own)


def _features(name: str, old: Fields) -> Record:
    layouts, imputer = old["_layouts"], None
    if "_features" in old:
        imputer = _record("imputer", donors=old["_reference"], count=old.get("_donors", 5))
    schema = _record(
        "schema",
        layouts=layouts,
        categories=old.get("_categories", [_record("categories", levels=[])] * len(layouts)),
        groups=old["views"],
        takes_absent=name in ("AutoCluster", "WeightedKernelPCA"),
        estimator=name,
    )
    output = "weighted" if name == "AutoCluster" else "joined" if old.get("_joined") else "separate"
    steps = old.get("_features", [_record("view_features")] * len(layouts))
    return _record(
        "features", schema=schema, steps=steps, imputer=imputer, output=output, reference=old.get("_examples")
    )


def _parameters(old: Fields) -> Fields:
    parameters = {key: value for key, value in old.items() if key[0] != "_" != key[-1]}
    for key in parameters.keys() & {"kernels", "preparation", "weighting", "candidates"}:
        parameters[key] = _renamed(parameters[key])
    if "_spectrum" in old and (weights := parameters.pop("weights")) is not None:
        given = {str(name): weight for name, weight in weights.items()}
        parameters["view_weights"] = {name: given.get(name, 1.0) for name in old["view_names_"]}
        if not old.get("_joined"):  # or a new fit would put one graph on the views side by side
            parameters["kernels"] = parameters["kernels"] or "neighbors"
    return parameters


def migrate(estimator: Record, objects: list[Any]) -> Fields:
    """Return the entries of format 4 for an old estimator. `objects` are all its file's, in order."""
    for record in (each for each in objects if isinstance(each, Record)):
        _update(record)
    name, old = estimator.origin["type"], estimator.fields
    attributes = {key[:-1]: value for key, value in old.items() if key[0] != "_" == key[-1]}
    samples: Fields = {
        key: attributes.pop(key)
        for key in ("labels", "confidence", "membership", "embedding")
        if key in attributes
    }
    ids, _ = attributes.pop("sample_ids"), attributes.pop("view_names")
    if "labels" in samples and "n_clusters" not in attributes:
        attributes["n_clusters"] = int(old["n_clusters"])
    if isinstance(scores := attributes.get("selection"), dict):
        counts = pd.Index(list(scores), dtype=int, name="n_clusters")
        attributes["selection"] = pd.DataFrame({"score": list(scores.values())}, counts) if scores else None
    if name == "AutoCluster":
        del attributes["kernel_names"], attributes["kernel_weights"]
        notes = {
            view: f"Prepared as {options['kind']}." for view, options in attributes["preparation"].items()
        }
        attributes.setdefault("preparation_notes", notes)
    solution = _node_vote(old, samples) if name == "AutoCluster" else _kernel_solution(old)
    has_ids = ids.dtype.kind != "i" or not np.array_equal(ids, np.arange(len(ids)))
    results = _record(
        "results", n_samples=len(ids), ids=ids if has_ids else None, samples=samples, attributes=attributes
    )
    return {
        "estimator": name,
        "parameters": _parameters(old),
        "model": _record("model", features=_features(name, old), solution=solution, results=results),
        "output": old.get("_sklearn_output_config", {}),
    }
