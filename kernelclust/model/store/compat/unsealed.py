"""Finds edits in the files of formats 1 and 2, which have no checksum, by what they make inconsistent."""

from collections.abc import Iterator, Mapping
from typing import Any

from kernelclust.model.store.compat import shapes, trial

_NOTES = {
    "names": list[str],
    "label_columns": list[str],
    "common": dict[str, Any],
    "per_file": dict[str, dict[str, Any]],
}


def _nodes(node: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node:
        if isinstance(child, dict | list):
            yield from _nodes(child)


def _check_references(nodes: list[Mapping[str, Any]], tag: str, count: int) -> None:
    """Nothing was saved that the model did not use."""
    if {node["number"] for node in nodes if node.get("tag") == tag} != set(range(count)):
        raise ValueError(f"its {tag}s are not those that it refers to")


def check(model: Any, notes: Mapping[str, Any], document: Mapping[str, Any], n_arrays: int) -> None:
    nodes = list(_nodes(document))
    try:
        shapes.check_model(model)
        for name in _NOTES.keys() & notes.keys():
            shapes.check_type(f"the note {name}", notes[name], _NOTES[name])
        _check_references(nodes, "object", len(document["objects"]))
        _check_references(nodes, "array", n_arrays)
        # A plugin's code is not run on loading, and may well refuse a made-up sample.
        if all(node["package"] == "kernelclust" for node in nodes if node.get("tag") == "part"):
            trial.check_predicts(model)
    except ValueError as error:
        raise ValueError(f"model.json seems to have been edited: {error}") from error
