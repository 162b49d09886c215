"""Writes results whole or not at all, and keeps users' text from turning into formulas."""

import csv
import errno
import os
import platform
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from kernelclust.io.signals import before_termination, held_signals

_FORMULA = re.compile(r"(?![+-]?\d+\.?\d*\Z)[\s\x00-\x1f\ufeff]*[=+\-@]|[\t\r]")
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_STAGING = ".kernelclust-" + "[0-9a-f]" * 16
# On Windows, what is made in a private folder stays closed to other users when it is moved out.
_PRIVATE = 0o777 if sys.platform == "win32" else 0o700


def _about(path: Path, error: OSError) -> OSError:
    return OSError(error.errno, error.strerror or str(error), str(path))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name this file in any failure: the system names none once a file is open, or a scratch one."""
    try:
        yield
    except OSError as error:
        raise _about(path, error) from None


def _lock(file: BinaryIO) -> None:
    """Lock the file until it is closed or the process dies. Raise OSError if it is locked already."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove(staging: Path) -> None:
    """Remove the data before the lock file, so that a later run can finish an interrupted removal."""
    for folder in staging / "result", staging:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(folder: Path) -> None:
    """Remove the staging folders whose process has died. Another machine's locks may not show here."""
    for staging in folder.glob(_STAGING):
        with suppress(OSError):
            with open(staging / "lock", "r+b") as lock:
                if staging.is_symlink() or lock.read() != f"host {platform.node()}".encode():
                    continue
                _lock(lock)
            _remove(staging)


@contextmanager
def staging_beside(target: Path, inside: Path | None = None) -> Iterator[Path]:
    """Yield a folder that no other user can reach, on the target's own disk, so that a rename is atomic."""
    staging = (inside or target.parent) / f".kernelclust-{secrets.token_hex(8)}"
    try:
        try:
            staging.mkdir(_PRIVATE)
            (staging / "result").mkdir()
        except OSError as error:
            raise OSError(error.errno, f"cannot write there ({error.strerror})", str(target)) from None
        with open(staging / "lock", "wb", buffering=0) as lock:
            with suppress(OSError):  # on a disk without locks the file stays empty, and no run removes it
                _lock(lock)
                lock.write(f"host {platform.node()}".encode())
            yield staging / "result"
    finally:
        _remove(staging)


def _copy_permissions(old: Path, new: Path) -> None:
    """Give `new`, and all that it holds, the mode and group of its counterpart in `old`, if there is one."""
    if not (old.exists() and new.exists()):
        return
    for child in new.iterdir() if new.is_dir() else ():
        _copy_permissions(old / child.name, child)
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    if status.st_gid != new.stat().st_gid:
        try:
            os.chown(new, -1, status.st_gid)
        except OSError:  # one group's rights must not pass to another
            mode &= ~stat.S_IRWXG
    if mode != stat.S_IMODE(new.stat().st_mode):  # a disk that has no modes may refuse the call
        new.chmod(mode)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path. If the block ends well, it replaces `path` atomically, with its permissions."""
    _remove_abandoned(path.parent)
    with writing(path), staging_beside(path) as folder:
        yield (scratch := folder / "file")
        _copy_permissions(path, scratch)
        os.replace(scratch, path)


def _check_replaceable(target: Path, force: bool, inputs: list[Path]) -> None:
    if target.exists():
        places = (place for path in inputs for place in (path, *path.resolve().parents) if place.exists())
        if (target.is_dir() and target.suffix) or any(map(target.samefile, places)):
            raise ValueError(f"{target} is a folder or an input of this run; choose another --out")
    if os.path.lexists(target) and not force:
        raise ValueError(f"{target} exists; pass --force to replace the result, or choose another --out")


def _undo(moves: list[tuple[Path, Path]], aside: Path) -> None:
    try:
        for source, destination in reversed(moves):
            os.rename(destination, source)
    except OSError as error:
        problem = f"{error.strerror}; what could not be put back of the earlier result is in {aside}"
        raise OSError(error.errno, problem, str(aside.parent)) from None
    shutil.rmtree(aside, ignore_errors=True)


def _exchange(staged: Path, out: Path, names: Sequence[str]) -> None:
    """All of the earlier result leaves before any of the new arrives, so not even a crash mixes them."""
    aside = out / f"earlier-result-{secrets.token_hex(4)}"  # in plain sight, should a crash leave it
    done: list[tuple[Path, Path]] = []
    with held_signals() as held:
        try:
            with writing(out):
                aside.mkdir(_PRIVATE)
            for origin, goal, move in (out, aside, os.rename), (staged, out, os.replace):
                for name in (name for name in names if os.path.lexists(origin / name)):
                    with writing(out / name):
                        (goal / name).parent.mkdir(parents=True, exist_ok=True)
                        _copy_permissions(aside / name, staged / name)
                        move(origin / name, goal / name)
                    done.append((origin / name, goal / name))
            if held:
                raise InterruptedError(errno.EINTR, "interrupted, and left as it was", str(out))
        except BaseException:
            _undo(done, aside)
            raise
        shutil.rmtree(aside, ignore_errors=True)
        held.clear()  # too late: to stop now would report that nothing was written


@contextmanager
def result_folder(
    out: Path, names: Sequence[str], force: bool, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """A folder for `names`, which move to `out` if the block ends well. Fails at once if they could not.

    A name without a suffix may be a folder, which is replaced with all that it holds. Names such as
    "figures/map.svg" spare the folder's other files. A name that is not written is removed from `out`.
    """

    def check() -> None:
        for name in names:
            _check_replaceable(out / name, force, spared)

    spared = list(inputs)
    nearest = next(folder for folder in (out, *out.parents) if os.path.lexists(folder))
    if not nearest.is_dir():
        raise ValueError(f"--out {out}: {nearest} is not a folder")
    check()
    for folder in out, *out.parents:  # a killed run staged in whichever of these existed then
        _remove_abandoned(folder)
    with staging_beside(out, nearest) as staged, before_termination(lambda: _remove(staged.parent)):
        try:
            yield staged
        except OSError as error:
            if isinstance(error.filename, str) and Path(error.filename).is_relative_to(staged):
                raise _about(out / Path(error.filename).relative_to(staged), error) from None
            if error.filename is None and error.errno in _NO_ROOM:
                raise _about(out, error) from None
            raise
        if out.exists():
            check()
            _exchange(staged, out, names)
        else:
            with writing(out):
                out.parent.mkdir(parents=True, exist_ok=True)
                staged.rename(out)


def write_text(text: str, path: Path) -> None:
    with writing(path):
        path.write_text(text, encoding="utf-8")


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Append rows, after a header if the file is new. Text that looks like a formula gets an apostrophe."""
    columns = [
        column.round(10).astype(object) if column.dtype.kind == "f" else column.astype(object).map(_inert)
        for _, column in frame.items()
    ]
    rows = list(zip(*(column.where(column.notna(), None) for column in columns), strict=True))
    with writing(path), open(path, "a", encoding="utf-8", newline="") as file:
        plain = csv.writer(file, lineterminator="\n")
        quoting = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row in rows if file.tell() else [tuple(map(_inert, frame.columns)), *rows]:
            # Where spreadsheets split at semicolons or tabs, an unquoted one would start a new cell,
            # and a carriage return, which csv leaves unquoted, a new row.
            splits = any(isinstance(cell, str) and (";" in cell or not cell.isprintable()) for cell in row)
            (quoting if splits else plain).writerow(row)
