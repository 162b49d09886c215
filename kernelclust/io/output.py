"""Writes results whole or not at all, and keeps users' text from turning into formulas."""

import csv
import errno
import functools
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from kernelclust.io.signals import before_termination, held_signals

_FORMULA = re.compile(r"(?![+-]?\d+\.?\d*\Z)[\s\x00-\x1f\ufeff]*[=+\-@]|[\t\r]")
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


def _about(path: Path, error: OSError) -> OSError:
    return OSError(error.errno, error.strerror or str(error), str(path))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name this file in any failure: the system names none once a file is open, or a scratch one."""
    try:
        yield
    except OSError as error:
        raise _about(path, error) from None


@contextmanager
def staging_beside(target: Path, inside: Path | None = None) -> Iterator[Path]:
    """A scratch folder on the target's own disk, from which a rename is atomic."""
    # Not from tempfile: on Windows, what is made in its folders stays closed to other users when moved out.
    folder = (inside or target.parent) / f".kernelclust-{secrets.token_hex(8)}"
    remove = functools.partial(shutil.rmtree, folder, ignore_errors=True)
    with before_termination(remove):
        try:
            try:
                folder.mkdir()
            except OSError as error:
                raise OSError(error.errno, f"cannot write there ({error.strerror})", str(target)) from None
            yield folder
        finally:
            with held_signals():
                remove()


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
            for origin, goal, move in (out, aside, os.rename), (staged, out, os.replace):
                for name in (name for name in names if os.path.lexists(origin / name)):
                    with writing(out / name):
                        (goal / name).parent.mkdir(parents=True, exist_ok=True)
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
    with staging_beside(out, nearest) as scratch:
        staged = scratch / "result"
        try:
            staged.mkdir()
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
