"""Writes results whole or not at all, and keeps users' text from turning into formulas."""

import csv
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"(?![+-]?\d+\.?\d*\Z)\s*[=+\-@]|[\t\r]")


@contextmanager
def staging_beside(target: Path, inside: Path | None = None) -> Iterator[Path]:
    """A scratch folder on the target's own disk, from which a rename is atomic."""
    try:
        scratch = tempfile.TemporaryDirectory(prefix=".kernelclust-", dir=inside or target.parent)
    except OSError as error:
        raise OSError(error.errno, f"cannot write there ({error.strerror})", str(target)) from None
    with scratch as folder:
        yield Path(folder)


@contextmanager
def result_folder(
    out: Path, names: Sequence[str], force: bool, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """A folder for `names`, which move to `out` if the block ends well. Fails at once if they could not."""

    def check() -> None:
        for target in (out / name for name in names if os.path.lexists(out / name)):
            if target.is_dir() or (target.exists() and any(map(target.samefile, inputs))):
                raise ValueError(f"{target} is a folder or an input of this run; choose another --out")
            if not force:
                raise ValueError(
                    f"{target} exists; pass --force to replace the result, or choose another --out"
                )

    inputs = list(inputs)
    nearest = next(folder for folder in (out, *out.parents) if os.path.lexists(folder))
    if not nearest.is_dir():
        raise ValueError(f"--out {out}: {nearest} is not a folder")
    check()
    with staging_beside(out, nearest) as scratch:
        staged = scratch / "result"  # unlike the scratch folder, this one has the usual permissions
        staged.mkdir()
        yield staged
        if out.exists():
            check()
            for name in names:
                if (staged / name).exists():
                    os.replace(staged / name, out / name)
                else:  # it would describe the earlier run
                    (out / name).unlink(missing_ok=True)
        else:
            out.parent.mkdir(parents=True, exist_ok=True)
            staged.rename(out)


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Append rows, after a header if the file is new. Text that looks like a formula gets an apostrophe."""
    columns = [
        column.round(10).astype(object) if column.dtype.kind == "f" else column.astype(object).map(_inert)
        for _, column in frame.items()
    ]
    rows = list(zip(*(column.where(column.notna(), None) for column in columns), strict=True))
    with open(path, "a", encoding="utf-8", newline="") as file:
        plain = csv.writer(file, lineterminator="\n")
        quoting = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row in rows if file.tell() else [tuple(map(_inert, frame.columns)), *rows]:
            # Where spreadsheets split at semicolons or tabs, an unquoted one would start a new cell.
            splits = any(isinstance(cell, str) and (";" in cell or "\t" in cell) for cell in row)
            (quoting if splits else plain).writerow(row)
