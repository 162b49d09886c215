"""Finds a model's two files, in a folder or on the Hugging Face hub."""

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path

import attrs

_NETWORKS = ("onnx/model.onnx", "model.onnx")
_NEEDS = "a model needs tokenizer.json, and onnx/model.onnx or model.onnx"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


@attrs.frozen
class Files:
    """The files of a model, and a hash of their contents."""

    tokenizer: Path
    network: Path
    digest: str
    commit: str | None
    """None for a folder."""


@functools.lru_cache(maxsize=32)
def _digest(path: Path, *stamp: int) -> str:
    """Return the hash of a file. The `stamp` tells the cache when the file has changed."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files(fetch: Callable[[str], Path], on_hub: bool) -> Files:
    tokenizer = fetch("tokenizer.json")
    try:
        network = fetch(_NETWORKS[0])
    except Exception as error:
        try:
            network = fetch(_NETWORKS[1])
        except Exception:
            raise error from None
    digests = (_digest(path, path.stat().st_mtime_ns, path.stat().st_size) for path in (tokenizer, network))
    # The hub's cache keeps the files in a folder that is named after their commit.
    return Files(tokenizer, network, " ".join(digests), tokenizer.parent.name if on_hub else None)


@functools.lru_cache(maxsize=32)
def _from_hub(name: str, revision: str) -> Files:
    from huggingface_hub import hf_hub_download

    try:
        return _files(lambda file: Path(hf_hub_download(name, file, revision=revision)), on_hub=True)
    except Exception as error:  # the client's errors have no common base
        reason = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"the model {name!r} is no folder, and could not be fetched from the Hugging Face hub at "
            f"revision {revision!r}. Check the name and the connection; {_NEEDS}. "
            f"The hub's client says: {reason}"
        ) from error


def is_folder(model: str) -> bool:
    return Path(model).expanduser().is_dir()


def locate(model: str, revision: str) -> Files:
    """Return the files in the folder `model` or, if there is none, those of that name on the hub."""
    if not is_folder(model):
        if Path(model).is_file() or not _HUB_NAME.fullmatch(model):
            raise ValueError(f"the model {model!r} is neither a folder nor a name such as 'owner/model'")
        return _from_hub(model, revision)
    try:
        return _files(lambda file: Path(model, file).expanduser().resolve(strict=True), on_hub=False)
    except OSError as error:
        raise ValueError(
            f"the folder {model!r} holds no model that can be read: {_NEEDS} ({error})"
        ) from None
