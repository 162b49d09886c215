"""The model file: a zip archive of `model.json` and NumPy arrays, with no pickle and no code."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import kernelclust
from kernelclust.methods.ensemble.nodes import NodeVote
from kernelclust.methods.plugins import NeighborVote
from kernelclust.model.model import Model
from kernelclust.model.store.codec import Reader, Writer, build
from kernelclust.model.store.migrations import migrate

FORMAT = "kernelclust model"
FORMAT_VERSION = 4
DOCUMENT = "model.json"
_LAST_UNSEALED = 2  # the last format that had no checksum


def checksum(document: Mapping[str, Any], archive: zipfile.ZipFile) -> str:
    """Return a digest of the document's values and the arrays' CRCs. It shows accidents, not forgery."""
    values = {key: value for key, value in document.items() if key != "checksum"}
    crcs = {
        m.filename: m.CRC
        for m in archive.infolist()
        if m.filename.startswith("arrays/") and m.filename.endswith(".npy")
    }
    return hashlib.sha256(json.dumps([values, crcs], sort_keys=True).encode()).hexdigest()


def write(archive: zipfile.ZipFile, entries: Mapping[str, Any]) -> None:
    """Write "estimator", "parameters", "model", "output", "requests" and "notes"."""
    writer = Writer()
    document = {"format": FORMAT, "version": FORMAT_VERSION, "kernelclust": kernelclust.__version__}
    document |= {key: writer.write(value, key) for key, value in entries.items()} | {
        "objects": writer.objects
    }
    # A bare ZipInfo has a fixed date, so that equal models give equal files.
    for number, array in enumerate(writer.arrays):
        with archive.open(zipfile.ZipInfo(f"arrays/{number}.npy"), "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)
    document["checksum"] = checksum(document, archive)
    archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document), zipfile.ZIP_DEFLATED)


def _check_indices(model: Model) -> None:
    """Refuse numbers that would lead compiled code, which trusts them, beyond the ends of its arrays."""
    solution, numbers = model.solution, []
    if isinstance(solution, NeighborVote):
        numbers = [(solution.labels, len(solution.labels))]
    elif isinstance(solution, NodeVote):
        n_nodes, n_clusters = solution.memberships.shape
        points, levels = solution.nodes.points, solution.levels
        partitions = [solution.labels, *(() if levels is None else [*levels.labels, *levels.resampled])]
        arrays = [
            *points.blocks,
            *partitions,
            *(() if solution.nodes.reach is None else [solution.nodes.reach]),
        ]
        if {len(points), *(each.shape[0] for each in arrays)} != {n_nodes}:
            raise ValueError("its nodes and their clusters differ in number")
        numbers = [(solution.labels, n_clusters), *((labels, n_nodes) for labels in partitions)]
        numbers += [(model.results.samples["homes"], n_nodes)] if levels else []
    if not all(0 <= values.min() <= values.max() < count for values, count in numbers):
        raise ValueError("it refers to a node or a cluster that it lacks")


def read(
    archive: zipfile.ZipFile, document: Mapping[str, Any], array: Callable[[str], np.ndarray]
) -> dict[str, Any]:
    """Return the entries that `write` takes, whatever the format. `array` reads a member of the archive."""
    version = document["version"]
    is_sealed = version > _LAST_UNSEALED or "checksum" in document or "requests" in document
    if is_sealed and document.get("checksum") != checksum(document, archive):
        raise ValueError("model.json or an array was edited after the model was saved")
    reader = Reader(document["objects"], lambda number: array(f"arrays/{number}.npy"))
    entries = {"notes": dict(reader.read(document["notes"]))}
    if version < FORMAT_VERSION:
        entries |= migrate(reader.read(document["model"]), reader.objects)
        entries["requests"] = document.get("requests", {})
    else:
        keys = "estimator", "parameters", "model", "output", "requests"
        entries |= {key: reader.read(document[key]) for key in keys}
    entries = build(entries)
    _check_indices(entries["model"])
    return entries
