"""What every file reader must satisfy. Files are read as `read_views` reads them."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kernelclust import registry
from kernelclust.data.align import is_row_numbers
from kernelclust.io.dataset.sources import Source, has_parts, open_tables, reader_for
from kernelclust.io.options import ReadOptions, Request, as_names
from kernelclust.protocols import describe
from kernelclust.testing._case import Case, Inapplicable, require, require_close

_TOLERANCE = 1e-5  # a format may store single precision, or six digits


def _example(case: Case) -> pd.DataFrame:
    """Return the samples under identifiers that are not in sorted order."""
    ids = pd.Index([f"s{case.n - row}" for row in range(case.n)], name="sample")
    return pd.DataFrame(np.array(case.samples), ids).add_prefix("x")


@contextmanager
def _scratch_file(case: Case) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "example" + "".join(as_names(case.part.suffixes)[:1]))


@contextmanager
def _written(case: Case, table: pd.DataFrame) -> Iterator[Path]:
    if not hasattr(case.part, "write_example"):
        raise Inapplicable("it has no `write_example`")
    with _scratch_file(case) as path:
        try:
            case.part.write_example(table.copy(), path)
        except NotImplementedError as error:
            raise Inapplicable(f"`write_example` declines: {error}") from None
        yield path


def _read(case: Case, path: Path, part: str | None = None) -> list[pd.DataFrame]:
    tables = open_tables(Source(path, part=part), case.part, Request(ReadOptions()))
    return [pd.concat(map(pd.DataFrame, table.chunks)) for table in tables]


def _read_back(case: Case, table: pd.DataFrame) -> pd.DataFrame:
    with _written(case, table) as path:
        return _read(case, path)[0]


def suffixes(case: Case) -> None:
    own = type(case.part).suffixes
    require(isinstance(own, tuple) and own, f"`suffixes` must be a tuple of endings, not {own!r}")
    for suffix in own:
        require(
            re.fullmatch(r"(\.[^.A-Z\s]+)?", suffix) and suffix != ".gz",
            f"no file is matched to {suffix!r}; a suffix has one dot, is in lower case, and leaves out .gz",
        )


def own_suffixes(case: Case) -> None:
    if registry.installed().identify(case.part) is None:
        raise Inapplicable("it is neither installed nor registered")
    for suffix in as_names(type(case.part).suffixes):
        holder = reader_for(suffix).cls
        require(holder is type(case.part), f"{suffix} files go to the built-in {describe(holder)}")


def round_trip(case: Case) -> None:
    table = _example(case)
    require_close(_read_back(case, table), table, "the table comes back with other values", _TOLERANCE)


def identifiers(case: Case) -> None:
    """Samples are matched across files by identifier, so 007 may not become 7."""
    table = _example(case)
    table.index = pd.Index([f"{case.n - row:04}" for row in range(case.n)], name="sample")
    if is_row_numbers(ids := _read_back(case, table).index):
        raise Inapplicable("its files name no samples")
    require(ids.equals(table.index), f"the samples {list(table.index[:2])} come back as {list(ids[:2])}")


def missing_values(case: Case) -> None:
    table = _example(case)
    table.iloc[1, -1] = np.nan
    same = np.array_equal(_read_back(case, table).isna(), table.isna())
    require(same, "a missing value does not come back as NaN in its place")


def repeatability(case: Case) -> None:
    with _written(case, _example(case)) as path:
        content, first = path.read_bytes(), _read(case, path)
        require(path.exists() and path.read_bytes() == content, "reading changed the file")
        second = _read(case, path)
    require(len(first) == len(second) and all(map(pd.DataFrame.equals, first, second)), "two readings differ")


def chosen_table(case: Case) -> None:
    """A reader may use `request.select` to skip work, but FILE:PART must give that same table."""
    with _written(case, _example(case)) as path:
        found = case.part.read(path, Request(ReadOptions())) if has_parts(case.part) else None
        if not isinstance(found, dict):
            raise Inapplicable("it returns no dict of tables to choose among")
        for name, table in zip(found, _read(case, path), strict=True):
            require(_read(case, path, name)[0].equals(table), f"{name!r} is another table when it is chosen")


def foreign_files(case: Case) -> None:
    for what, content in {"an empty file": b"", "a file of arbitrary bytes": bytes(range(256))}.items():
        with _scratch_file(case) as path:
            path.write_bytes(content)
            try:
                tables = _read(case, path)
            except ValueError:
                continue
        require(not tables, f"it finds a table in {what}; raise ValueError")


CHECKS: list[Any] = [
    suffixes,
    own_suffixes,
    round_trip,
    identifiers,
    missing_values,
    repeatability,
    chosen_table,
    foreign_files,
]
