"""Parquet files, a few rows at a time."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kernelclust.io.formats.grid import CHUNK_CELLS
from kernelclust.io.formats.identifiers import find_identifier
from kernelclust.io.limits import check_size
from kernelclust.io.options import Request, Table

_HEAD_ROWS = 2000


def as_text(column: Any) -> np.ndarray:
    """Typed values as they would be written in a text file, with NaN for gaps."""

    def text(value: Any) -> str:
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)

    return np.array(
        pd.Series(column).astype(object).map(text, na_action="ignore").where(pd.notna(np.asarray(column))),
        dtype=object,
    )


def _is_number(kind: Any) -> bool:
    return any(
        test(kind)
        for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    )


def _stored_index(schema: Any) -> list[Any]:
    """The columns that pandas made from a DataFrame's index, or its description of a range."""
    return (schema.pandas_metadata or {}).get("index_columns", [])


def read_parquet(path: Path, request: Request) -> Iterator[Table]:
    options = request.options
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
        facts, schema = file.metadata, file.schema_arrow
        stored = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
        check_size(path, max(stored, 8 * facts.num_rows * facts.num_columns), request.stream_limit)
        if not facts.num_rows:
            raise ValueError(f"{path} has no samples")
        batches = file.iter_batches(
            max(_HEAD_ROWS // 10, CHUNK_CELLS // facts.num_columns), use_threads=False
        )
        head = next(batches)
        # The index goes first and, if it had no name, under none, as in a CSV file from pandas.
        index = [schema.names.index(name) for name in _stored_index(schema) if isinstance(name, str)]
        order = [*index, *(j for j in range(len(schema)) if j not in index)]
        names = ["" if schema[j].name.startswith("__index_level_") else schema[j].name for j in order]
        ranges = [entry for entry in _stored_index(schema) if isinstance(entry, dict) and entry["name"]]

        def first_cells(j: int) -> list[str]:
            cells = as_text(head.column(order[j]).slice(0, _HEAD_ROWS).to_pandas())
            return [cell if isinstance(cell, str) else "" for cell in cells]

        chosen: int | None
        ignored: set[int]
        if options.no_ids:
            chosen, ignored = None, set(range(len(index)))
        elif not options.id_column and (ranges or (index and names[0])):
            chosen, ignored = (0 if index else None), set(range(len(index)))
        else:
            chosen, ignored = find_identifier(str(path), names, first_cells, request)
        features = [j for j in range(len(names)) if j != chosen and j not in ignored]
        verbatim = request.verbatim

        def values(j: int, column: Any) -> np.ndarray:
            if pa.types.is_nested(column.type):
                return column.to_numpy(zero_copy_only=False)
            if names[j] in verbatim or request.describes or not _is_number(column.type):
                return as_text(column.to_pandas())
            numbers = np.array(column.cast(pa.float64(), safe=False))
            codes = pd.to_numeric(np.array(options.missing, dtype=object), errors="coerce")
            return np.where(np.isin(numbers, codes), np.nan, numbers)

        def frames() -> Iterator[pd.DataFrame]:
            start = 0
            for batch in itertools.chain([head], batches):
                frame = pd.DataFrame({j: values(j, batch.column(order[j])) for j in features})
                frame.columns = pd.Index([names[j] for j in features], dtype=object)
                frame.index = pd.RangeIndex(start, start := start + len(batch))
                if chosen is not None:
                    ids = as_text(batch.column(order[chosen]).to_pandas())
                    if (gaps := pd.isna(ids)).any():
                        raise ValueError(f"{path}, row {frame.index[gaps][0] + 1} has no identifier")
                    frame.index = pd.Index(ids, dtype=object, name=names[chosen])
                elif ranges and not options.no_ids:
                    numbers = ranges[0]["start"] + ranges[0]["step"] * frame.index
                    frame.index = numbers.astype(str).rename(ranges[0]["name"])
                yield frame

        if options.transpose:
            whole = pd.concat(frames())
            dropped = whole.columns.intersection(options.drop)
            yield Table(str(path), [whole.drop(columns=dropped).T], dropped=tuple(dropped))
        else:
            yield Table(str(path), frames())
