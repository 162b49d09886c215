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
from kernelclust.io.output import staging_beside, writing
from kernelclust.model.store import integrity, requests
from kernelclust.model.store.compat import unsealed
from kernelclust.model.store.state import check_state
from kernelclust.model.store.tree import MissingPartError, Reader, Writer

FORMAT = "kernelclust model"
FORMAT_VERSION = 3
_LAST_UNSEALED = 2  # the last format that was released without a checksum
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
        "model": writer.write(requests.without(model), type(model).__name__),
        "requests": requests.of(model),
        "notes": writer.write(notes, "notes"),
        "objects": writer.objects,
    }
    with writing(Path(path)), staging_beside(Path(path)) as folder:
        with zipfile.ZipFile(folder / "model", "w") as archive:
            # A bare ZipInfo has a fixed date, so that equal models give equal files.
            for number, array in enumerate(writer.arrays):
                with archive.open(zipfile.ZipInfo(f"arrays/{number}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
            document["checksum"] = integrity.checksum(document, archive)
            archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document), zipfile.ZIP_DEFLATED)
        os.replace(folder / "model", path)


def _document(path: Any, archive: zipfile.ZipFile, max_size: Any) -> dict[str, Any]:
    if _DOCUMENT not in archive.namelist():
        if integrity.arrays(archive) or not archive.namelist():  # one wrong length hides all later entries
            raise zipfile.BadZipFile(f"it lacks {_DOCUMENT}")
        raise ValueError(f"{path} is not a kernelclust model: it is a zip archive without {_DOCUMENT}")
    check_archive(path, archive, max_size)
    check_size(path, _JSON_GROWTH * archive.getinfo(_DOCUMENT).file_size, max_size)
    integrity.check_contents(archive)
    try:
        document = json.loads(archive.read(_DOCUMENT))
    except (ValueError, RuntimeError) as error:
        raise zipfile.BadZipFile(error) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a kernelclust model: its {_DOCUMENT} is of another kind")
    if type(version := document.get("version")) is not int or version < 1:
        raise zipfile.BadZipFile(f"its format version is {version!r}")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} is in a newer format (version {version}, from kernelclust "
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
        if "checksum" in document or "requests" in document or document["version"] > _LAST_UNSEALED:
            integrity.check_unchanged(document, archive)
            requests.restore(model, document["requests"])
        else:
            unsealed.check(model, notes, document, len(integrity.arrays(archive)))
    except MissingPartError as error:
        raise ValueError(f"{path} {error}") from None
    except MemoryError:
        raise
    except KeyError as error:
        raise zipfile.BadZipFile(f"it lacks {error}") from error
    except Exception as error:  # NumPy, SciPy and pandas each have their own ways to refuse nonsense
        raise zipfile.BadZipFile(error) from error
    return model, notes


def read_model(path: Any, max_size: Any = MAX_SIZE) -> tuple[Any, dict[str, Any]]:
    """The model and its notes."""
    with open(path, "rb") as file:
        if not integrity.SIGNATURE.startswith(file.read(4)) and not zipfile.is_zipfile(file):
            raise ValueError(f"{path} is not a kernelclust model (pickles, too, are never loaded)")
        try:
            with zipfile.ZipFile(file) as archive:
                integrity.check_directory(archive, file)
                return _build(path, archive, _document(path, archive, max_size))
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
            UnicodeError,
        ) as error:
            raise ValueError(f"{path} is truncated or damaged: {error}") from None


def save(model: Any, path: Any) -> None:
    """Write a fitted estimator to a file, whole or not at all. The file contains training data."""
    write_model(model, path, {})


def load(path: Any, *, max_size: Any = MAX_SIZE) -> Any:
    """Read an estimator that `save` wrote. Nothing in the file is run or imported.

    Raises ValueError if the file is damaged or edited, is in a newer format, needs a plugin that is not
    installed, or unpacks to more than `max_size` (bytes, or a text such as "8GB").
    """
    return read_model(path, max_size)[0]
