"""The model file: a zip archive of `model.json` and NumPy arrays, with no pickle and no code."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import kernelclust
from kernelclust.io.limits import MAX_SIZE, check_archive, check_size, read_member_array
from kernelclust.io.model.state import check_state
from kernelclust.io.model.tree import MissingPartError, Reader, Writer
from kernelclust.io.output import staging_beside

FORMAT = "kernelclust model"
FORMAT_VERSION = 2
_DOCUMENT = "model.json"
_JSON_GROWTH = 8  # parsed JSON takes about this many times the memory of its text


def write_model(model: Any, path: Any, notes: Mapping[str, Any]) -> None:
    """`notes` are what the command line wants to remember about the training files."""
    check_state(model)
    writer = Writer()
    document = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "kernelclust": kernelclust.__version__,
        "model": writer.write(model, type(model).__name__),
        "notes": writer.write(notes, "notes"),
        "objects": writer.objects,
    }
    with staging_beside(Path(path)) as folder:
        with zipfile.ZipFile(folder / "model", "w") as archive:
            # A bare ZipInfo has a fixed date, so that equal models give equal files.
            archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document), zipfile.ZIP_DEFLATED)
            for number, array in enumerate(writer.arrays):
                with archive.open(zipfile.ZipInfo(f"arrays/{number}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        os.replace(folder / "model", path)


def _document(path: Any, archive: zipfile.ZipFile, max_size: Any) -> dict[str, Any]:
    if _DOCUMENT not in archive.namelist():
        raise ValueError(f"{path} is not a kernelclust model: it is a zip archive without {_DOCUMENT}")
    check_archive(path, archive, max_size)
    check_size(path, _JSON_GROWTH * archive.getinfo(_DOCUMENT).file_size, max_size)
    try:
        document = json.loads(archive.read(_DOCUMENT))
    except (ValueError, RuntimeError) as error:
        raise zipfile.BadZipFile(error) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a kernelclust model: its {_DOCUMENT} is of another kind")
    if document.get("version") not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{path} is in a newer format (version {document.get('version')}, from kernelclust "
            f"{document.get('kernelclust')}); this release reads up to version {FORMAT_VERSION}: upgrade it"
        )
    return document


def _build(path: Any, archive: zipfile.ZipFile, document: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    try:
        reader = Reader(
            document["objects"],
            lambda number: read_member_array(archive, f"arrays/{number}.npy"),
            document["version"],
        )
        model, notes = reader.read(document["model"]), dict(reader.read(document["notes"]))
        check_state(model)
    except MissingPartError as error:
        raise ValueError(f"{path} {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError, OverflowError) as error:
        raise zipfile.BadZipFile(error) from error
    return model, notes


def read_model(path: Any, max_size: Any = MAX_SIZE) -> tuple[Any, dict[str, Any]]:
    """The model and its notes."""
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise ValueError(f"{path} is not a kernelclust model (pickles, too, are never loaded)")
        try:
            with zipfile.ZipFile(file) as archive:
                return _build(path, archive, _document(path, archive, max_size))
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            NotImplementedError,
            UnicodeError,
        ) as error:
            raise ValueError(f"{path} is truncated or damaged: {error}") from None


def save(model: Any, path: Any) -> None:
    """Write a fitted estimator to a file, whole or not at all. The file contains training data."""
    write_model(model, path, {})


def load(path: Any, *, max_size: Any = MAX_SIZE) -> Any:
    """Read an estimator that `save` wrote. Nothing in the file is run or imported.

    Raises ValueError if the file is truncated, is in a newer format, needs a plugin that is not installed,
    or unpacks to more than `max_size` (bytes, or a text such as "8GB").
    """
    return read_model(path, max_size)[0]
