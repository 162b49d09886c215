"""Saves estimators to files, and loads them."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import attrs
import pandas as pd

from kernelclust.estimators import requests
from kernelclust.estimators.base import Estimator
from kernelclust.estimators.making import ESTIMATORS
from kernelclust.io.limits import MAX_SIZE, check_archive, check_size, read_member_array
from kernelclust.io.output import replacing
from kernelclust.model import privacy
from kernelclust.model.model import model_of
from kernelclust.model.store import archive as store
from kernelclust.model.store.codec import MissingPartError

_JSON_GROWTH = 8  # parsed JSON takes about this many times the memory of its text
_MOST_DEFLATED = 1032  # the greatest ratio that deflate can reach


def write_model(
    estimator: Estimator, path: str | PathLike[str], identifiers: bool, notes: Mapping[str, Any]
) -> None:
    """As `save`. `notes` are what the command line wants to remember about the training files."""
    cls = next((cls for cls in type(estimator).__mro__ if cls in ESTIMATORS.values()), None)
    if cls is None:
        raise ValueError(f"only kernelclust's own estimators can be saved, not a {type(estimator).__name__}")
    model = model_of(estimator) if identifiers else privacy.anonymous(model_of(estimator))
    parameters = {name: getattr(estimator, name) for name in attrs.fields_dict(cls)}
    if isinstance(parameters.get("init"), pd.Series):  # its index names the samples
        parameters["init"] = parameters["init"].to_numpy()
    entries = {
        "estimator": cls.__name__,
        "parameters": parameters,
        "model": privacy.summarised(model),
        "output": getattr(estimator, "_sklearn_output_config", {}),
        "requests": requests.of(estimator),
        "notes": notes,
    }
    with replacing(Path(path)) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        store.write(archive, entries)


def _document(path: Any, archive: zipfile.ZipFile, max_size: Any) -> dict[str, Any]:
    if store.DOCUMENT not in (names := archive.namelist()):
        # One wrong length in the archive's directory hides its later entries.
        if not names or any(name.startswith("arrays/") for name in names):
            raise zipfile.BadZipFile(f"it lacks {store.DOCUMENT}")
        raise ValueError(f"{path} is not a kernelclust model: it is a zip archive without {store.DOCUMENT}")
    if any(member.file_size > _MOST_DEFLATED * member.compress_size for member in archive.infolist()):
        raise zipfile.BadZipFile("it declares a size that no compression gives")
    check_archive(path, archive, max_size)
    check_size(path, _JSON_GROWTH * archive.getinfo(store.DOCUMENT).file_size, max_size)
    try:
        if name := archive.testzip():  # the reader of a damaged array may never reach its CRC
            raise zipfile.BadZipFile(f"{name!r} fails its CRC")
        document = json.loads(archive.read(store.DOCUMENT))
    except ValueError as error:
        raise zipfile.BadZipFile(error) from None
    if not isinstance(document, dict) or document.get("format") != store.FORMAT:
        raise ValueError(f"{path} is not a kernelclust model: its {store.DOCUMENT} is of another kind")
    if type(version := document.get("version")) is not int or version < 1:
        raise zipfile.BadZipFile(f"its format version is {version!r}")
    if version > store.FORMAT_VERSION:
        raise ValueError(
            f"{path} is in a newer format (version {version}, from kernelclust "
            f"{document.get('kernelclust')}); "
            f"this release reads up to version {store.FORMAT_VERSION}: upgrade it"
        )
    return document


def _estimator(entries: Mapping[str, Any]) -> Estimator:
    if entries["estimator"] not in ESTIMATORS:
        raise ValueError(f"unknown estimator {entries['estimator']!r}")
    estimator = ESTIMATORS[entries["estimator"]]()  # a parameter added since keeps its default
    for name in (name for name in entries["parameters"] if name[0] == "_" or hasattr(type(estimator), name)):
        raise ValueError(f"it tries to replace {entries['estimator']}.{name}")
    for name, value in {**entries["parameters"], "_model": entries["model"]}.items():
        setattr(estimator, name, value)
    if entries["output"]:
        estimator.set_output(**entries["output"])
    requests.restore(estimator, entries["requests"])
    return estimator


def _opened(
    path: Any, archive: zipfile.ZipFile, document: dict[str, Any]
) -> tuple[Estimator, dict[str, Any]]:
    try:
        entries = store.read(archive, document, lambda name: read_member_array(archive, name))
        return _estimator(entries), entries["notes"]
    except MissingPartError as error:
        raise ValueError(f"{path} {error}") from None
    except MemoryError:
        raise
    except KeyError as error:
        raise zipfile.BadZipFile(f"it lacks {error}") from error
    except Exception as error:  # NumPy, SciPy and pandas each have their own ways to refuse nonsense
        raise zipfile.BadZipFile(error) from error


def read_model(path: str | PathLike[str], max_size: Any = MAX_SIZE) -> tuple[Any, dict[str, Any]]:
    """Return the estimator and its notes."""
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)) and not zipfile.is_zipfile(file):
            raise ValueError(f"{path} is not a kernelclust model (pickles, too, are never loaded)")
        try:
            with zipfile.ZipFile(file) as archive:
                return _opened(path, archive, _document(path, archive, max_size))
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeError) as error:
            raise ValueError(f"{path} is truncated or damaged: {error}") from None


def save(model: Any, path: str | PathLike[str], *, identifiers: bool = False) -> None:
    """Write a fitted estimator to a file, whole or not at all.

    The file holds the prepared features of training samples, but not their values as they were given, and
    their identifiers only if `identifiers` is true.
    """
    write_model(model, path, identifiers, {})


def load(path: str | PathLike[str], *, max_size: Any = MAX_SIZE) -> Any:
    """Read an estimator that `save` wrote. Nothing in the file is run or imported.

    Raises ValueError if the file is damaged or edited, is in a newer format, needs a plugin that is not
    installed, or unpacks to more than `max_size` (bytes, or a text such as "8GB").
    """
    return read_model(path, max_size)[0]
