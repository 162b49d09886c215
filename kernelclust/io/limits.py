"""Refuses input that is too large, judging by what a file declares before any of it is loaded."""

import gzip
import math
import zipfile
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


def check_text_file(path: Path, max_size: Any) -> None:
    check_size(path, path.stat().st_size, max_size)
    if path.suffix.lower() == ".gz":  # gzip records its size only modulo 4 GB, so count
        with open(path, "rb") as packed, gzip.open(packed) as stream:
            while stream.read(1 << 22):
                check_expansion(path, packed.tell(), stream.tell())
                check_size(path, stream.tell(), max_size)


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
