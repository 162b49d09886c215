"""Refuses input that is too large, judging by what a file declares before any of it is loaded."""

import bz2
import gzip
import lzma
import math
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np

from kernelclust._messages import human_size
from kernelclust.data.resources import budget_bytes

MAX_SIZE = "4GB"
MAX_LINE = 64_000_000  # characters
MAX_COLUMNS = 2_000_000
# Real tables, even of nothing but zeros and a few counts, shrink by less than this.
MAX_EXPANSION = 400
_HARMLESS = 50_000_000
_TAIL = 1 << 20


def _zstd(file: IO[bytes]) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(file, "zstd")


_OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"(\xb5/\xfd": _zstd,
}


def max_bytes(max_size: Any) -> float:
    try:
        return budget_bytes(max_size)
    except ValueError:
        raise ValueError(f"--max-size must be a size such as 8GB, not {max_size!r}") from None


def check_size(place: Any, n_bytes: float, max_size: Any) -> None:
    if n_bytes > max_bytes(max_size):
        raise ValueError(
            f"{place} holds at least {human_size(n_bytes)} once unpacked, over the limit of "
            f"{human_size(max_bytes(max_size))}; raise --max-size if there is memory for it"
        )


def check_width(place: Any, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"{place} has more than {MAX_COLUMNS:,} columns, which is the limit")


def check_expansion(place: Any, packed: int, unpacked: int) -> None:
    """For compressed text, which costs far more to parse than to unpack."""
    if unpacked > max(_HARMLESS, MAX_EXPANSION * packed):
        raise ValueError(
            f"{place} unpacks to over {MAX_EXPANSION} times its size, which is the limit for compressed "
            "text; if it is genuine, save it uncompressed"
        )


def _pieces(path: Path, max_size: Any) -> Iterator[bytes]:
    """Yield a file's content, unpacked. No recorded size can be trusted, so it is counted."""
    check_size(path, path.stat().st_size, max_size)
    with open(path, "rb") as packed:
        opener = next(
            (each for magic, each in _OPENERS.items() if packed.peek().startswith(magic)), nullcontext
        )
        with opener(packed) as stream:
            size = 0
            while piece := stream.read(1 << 22):
                check_expansion(path, packed.tell(), size := size + len(piece))
                check_size(path, size, max_size)
                yield piece


def unpacked(path: Path, max_size: Any) -> bytes:
    return b"".join(_pieces(path, max_size))


def checked_tail(path: Path, max_size: Any) -> bytes:
    """Return the end of a file's content, once its size has passed the limits."""
    if path.suffix.lower() == ".gz":
        return b"".join(deque(_pieces(path, max_size), 2))[-_TAIL:]
    check_size(path, size := path.stat().st_size, max_size)
    with open(path, "rb") as file:
        file.seek(max(size - _TAIL, 0))
        return file.read()


def check_archive(place: Any, archive: zipfile.ZipFile, max_size: Any) -> None:
    """zipfile never reads past a member's declared size, so the declaration can be trusted."""
    check_size(place, sum(member.file_size for member in archive.infolist()), max_size)
    for member in archive.infolist():
        if not member.filename.endswith(".npy"):
            check_expansion(place, member.compress_size, member.file_size)


def check_hdf5(place: Any, file: Any, max_size: Any) -> None:
    sizes: list[int] = []
    file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    check_size(place, sum(sizes), max_size)


def _declared_bytes(stream: IO[bytes]) -> int:
    oldest = np.lib.format.read_magic(stream) == (1, 0)
    shape, _, dtype = (
        np.lib.format.read_array_header_1_0 if oldest else np.lib.format.read_array_header_2_0
    )(stream)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are never loaded; save numbers or strings")
    return math.prod(shape) * max(dtype.itemsize, 1)


def read_member_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """An .npy member. NumPy would allocate whatever its header claims, so that is checked first."""
    with archive.open(name) as stream:
        if _declared_bytes(stream) > archive.getinfo(name).file_size:
            raise ValueError(f"{name} is shorter than its header says")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)
