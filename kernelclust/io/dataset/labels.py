"""Labels and annotations: what is known about the samples, and never used as a feature."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import attrs
import pandas as pd

from kernelclust._messages import examples
from kernelclust.data.batches import COVARIATE
from kernelclust.data.names import key, tidy
from kernelclust.io.dataset.loading import Loaded, Reading, load_source
from kernelclust.io.dataset.matching import for_samples
from kernelclust.io.dataset.sources import Source, has_parts
from kernelclust.io.dataset.spellings import plain
from kernelclust.io.options import Request, as_names
from kernelclust.registry import unknown_name

# The rest describe the layout of the views' files, which such a file need not share.
_INHERITED = ("encoding", "id_column", "id_pattern", "missing", "max_size")


def _describing(source: Source, reading: Reading, wanted: Sequence[str] = ()) -> list[Loaded]:
    if (asked := (source, *wanted)) not in reading.sheets:
        request = Request(reading.for_source(source, _INHERITED), label_columns=tuple(wanted), describes=True)
        tables = load_source(source, request)
        reading.sheets[asked] = [table for table in tables if isinstance(table.data, pd.DataFrame)]
    return reading.sheets[asked]


def _holding(source: Source, reading: Reading) -> list[Loaded]:
    """For a file of labels, where the part after the colon may be a column."""
    return _describing(attrs.evolve(source, part=None), reading, [source.part] if source.part else [])


def sheets_named(
    labels: Iterable[Any], annotations: Any, files: Sequence[Any], reading: Reading
) -> list[Loaded]:
    """The tables in the files that options such as --labels name, other than the views' own files."""
    views = [Source.parse(file).path for file in files]
    sources = [(source, _holding) for source in map(Source.find, labels) if source]
    sources += [] if annotations is None else [(Source.parse(annotations), _describing)]
    return [
        table
        for source, read in sources
        if not any(map(source.path.samefile, views))
        for table in read(source, reading)
    ]


def _is_about(table: Loaded, samples: pd.Index) -> bool:
    """Not if the user has chosen to cluster a format's features."""
    return len(table.data) == len(samples) if table.ids is None else bool(plain(table.ids) & plain(samples))


def with_own_annotations(
    given: pd.DataFrame | None, tables: Sequence[Loaded], samples: pd.Index
) -> pd.DataFrame | None:
    """The user's annotations, then what the views' own files say about their samples under other names."""
    columns: dict[Any, pd.Series] = {}
    for table in (table for table in tables if table.role == "annotations" and _is_about(table, samples)):
        for name, column in for_samples(table, samples).items():
            if given is None or name not in given:
                columns[name] = (
                    columns[name].where(columns[name].notna(), column) if name in columns else column
                )
    return pd.concat([given, pd.DataFrame(columns, dtype=object)], axis=1) if columns else given


def read_annotations(given: Any, reading: Reading, samples: pd.Index) -> pd.DataFrame:
    """Every column of a file, as text, for each sample."""
    tables = _describing(Source.parse(given), reading)
    if not tables:
        raise ValueError(f"{given} holds no column with a value for each sample")
    return pd.concat([for_samples(table, samples) for table in tables], axis=1)


def read_answers(path: Path, samples: pd.Index, encoding: str | None = None) -> dict[str, str]:
    """Return the column "answer" of a file by its column "sample"; "" where it is empty."""
    options = {"no_ids": True, "header": True, "transpose": False} | (
        {"encoding": encoding} if encoding else {}
    )
    tables = _describing(Source(path), Reading({}, {str(path): options}))
    table = tables[0].data.rename(columns=lambda name: key(str(name))) if tables else pd.DataFrame()
    if any([*table].count(name) != 1 for name in ("sample", "answer")):
        raise ValueError(
            f"{path} needs one column 'sample' and one 'answer'; it has {examples([*table], 8) or 'none'}"
        )
    table = table.dropna(subset=["sample", "answer"], how="all")
    typed, known = pd.Index([*map(tidy, table["sample"])], dtype=object), samples.astype(str)
    # Spreadsheets drop leading zeros, and our own output guards identifiers such as =1+1 with an apostrophe.
    spellings = pd.Series(known, known.map(lambda name: tidy(name).lstrip("0'"))).loc[
        lambda own: ~own.index.duplicated(False)
    ]
    found = typed.where(typed.isin(known), typed.str.lstrip("0'").map(spellings))
    if found.hasnans:
        raise ValueError(f"{path}: the run has no sample {examples(typed[found.isna()])}")
    answers: dict[str, str] = {}
    for sample, name in zip(found, map(tidy, table["answer"]), strict=True):
        if name and key(answers.get(sample) or name) != key(name):
            raise ValueError(f"{path}: sample {sample!r} is named both {answers[sample]!r} and {name!r}")
        answers[sample] = answers.get(sample) or name
    return answers


def _from_file(option: str, source: Source, reading: Reading, samples: pd.Index) -> pd.Series:
    """The part after the colon is a sheet, a variable or a column."""
    column = source.part
    tables = _holding(source, reading)
    if column is None:
        tables = [table for table in tables if table.role == "labels"] or tables
    elif has_parts(source.reader) and (named := [table for table in tables if table.name == column]):
        tables, column = named, column if column in named[0].data else None
    columns = [(table, name) for table in tables for name in table.data if column in (None, name)]
    if len(columns) != 1:
        names = [name for table in tables for name in table.data]
        raise ValueError(
            f"{option}: choose one column of {source.path}, as in {source.path}:COLUMN; it has "
            f"{examples(names, 12) or 'none'}"
        )
    table, name = columns[0]
    return for_samples(table, samples)[name]


def columns_named(given: Iterable[Any], files: Sequence[Any]) -> tuple[str, ...]:
    """Of options such as --labels, the columns that the views' own files may hold. They are no features."""
    views, columns = [Source.parse(file).path for file in files], []
    for each in given:
        if not (source := Source.find(each)):
            columns.append(str(each))
        elif source.part and any(map(source.path.samefile, views)):
            columns.append(source.part)
    return tuple(columns)


def find_labels(
    option: str,
    given: Any,
    tables: Sequence[Loaded],
    reading: Reading,
    samples: pd.Index,
    annotations: pd.DataFrame | None = None,
) -> pd.Series:
    """The labels in a file, or in the column of that name in the views' own files or else the annotations."""
    if source := Source.find(given):
        return _from_file(option, source, reading, samples)
    holders = [table for table in tables if table.aside is not None and given in table.aside]
    if not holders and annotations is not None and given in annotations:
        if annotations[given].ndim > 1:
            raise ValueError(f"{option}: the annotations have several columns called {given!r}")
        return annotations[given]
    if not holders:
        frames = [*(table.data for table in tables), annotations]
        names = [str(name) for frame in frames for name in getattr(frame, "columns", ())]
        hint = unknown_name("column", given, names).partition(" Known:")[0]
        raise ValueError(f"{option}: there is no such file, and the views have an {hint}")
    labels = pd.Series(index=samples, dtype=object, name=given)
    for table in holders:
        assert table.aside is not None
        if table.aside[given].ndim > 1:
            raise ValueError(f"{option}: {table.place} has several columns called {given!r}")
        found = for_samples(attrs.evolve(table, data=table.aside), samples)[given]
        if (clash := labels.notna() & found.notna() & (labels != found)).any():
            raise ValueError(
                f"{option}: {table.place} disagrees with {holders[0].place} on {given!r} for sample "
                f"{examples(samples[clash])}"
            )
        labels = found.where(found.notna(), labels)
    return labels


def read_batch(
    given: Any,
    reading: Reading,
    samples: pd.Index,
    tables: Sequence[Loaded] = (),
    annotations: pd.DataFrame | None = None,
    covariates: Sequence[Any] = (),
) -> pd.DataFrame | None:
    """A column of text for each `COLUMN`, `FILE` or `FILE:COLUMN`, NaN where a sample has no batch.

    The `covariates` come last, each with a mark before its name. `tables` are the views' files,
    loaded with `columns_named` as their label columns.
    """
    if annotations is None and (as_names(given) or covariates):
        annotations = with_own_annotations(None, tables, samples)
    found = {
        each: find_labels("--batch", each, tables, reading, samples, annotations) for each in as_names(given)
    }
    names = [str(column.name) for column in found.values()]
    distinct = [name if names.count(name) == 1 else each for name, each in zip(names, found, strict=True)]
    measured = [
        find_labels("--covariate", each, tables, reading, samples, annotations) for each in covariates
    ]
    columns, keys = [*found.values(), *measured], distinct + [f"{COVARIATE}{own.name}" for own in measured]
    return pd.concat(columns, axis=1, keys=keys).astype(object) if columns else None
