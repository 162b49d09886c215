"""Parquet files, a few rows at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kernelclust.data.align import is_row_numbers
from kernelclust.io.formats.frames import HEAD_ROWS, read_frames
from kernelclust.io.formats.grid import CHUNK_CELLS
from kernelclust.io.limits import check_size
from kernelclust.io.options import Request, Table

_DASK_UNNAMED = "__null_dask_index__"


def _exact(kind: Any) -> Any:
    """NumPy's types would make floats or objects of these in a batch that has gaps."""
    tests = pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    return pd.ArrowDtype(kind) if any(test(kind) for test in tests) else None


def _index(file: Any) -> tuple[pd.Index, list[str]]:
    """The index as pandas would restore it, and the columns that hold it."""
    schema = file.schema_arrow
    stored = [
        name for name in (schema.pandas_metadata or {}).get("index_columns", []) if name in schema.names
    ]
    return file.read(stored, use_threads=False).to_pandas().index, stored


def _levels(index: pd.Index, stored: list[str]) -> pd.DataFrame:
    """The index as columns. Row numbers make none; Dask's start again in each part of a table."""
    if is_row_numbers(index) or (stored == [_DASK_UNNAMED] and index.dtype.kind == "i"):
        return pd.DataFrame(index=range(len(index)))
    names = ["" if name in (None, _DASK_UNNAMED) else str(name) for name in index.names]
    return index.set_names(list(range(len(names)))).to_frame(index=False).set_axis(names, axis=1)


def read_parquet(path: Path, request: Request) -> Iterator[Table]:
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
        facts = file.metadata
        packed = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
        check_size(path, max(packed, 8 * facts.num_rows * facts.num_columns), request.stream_limit)
        if not facts.num_rows or not facts.num_columns:
            raise ValueError(f"{path} has no {'columns' if facts.num_rows else 'samples'}")
        index, stored = _index(file)
        levels = _levels(index, stored)

        def frames() -> Iterator[pd.DataFrame]:
            start = 0
            for batch in file.iter_batches(
                max(HEAD_ROWS // 10, CHUNK_CELLS // facts.num_columns), use_threads=False
            ):
                frame = batch.drop_columns(stored).to_pandas(ignore_metadata=True, types_mapper=_exact)
                own = levels[start : (start := start + len(batch))].reset_index(drop=True)
                yield pd.concat([own, frame], axis=1) if levels.shape[1] else frame

        table = read_frames(str(path), frames(), request, levels.shape[1])
        numbered = file.schema_arrow.pandas_metadata and index.name is None and index.dtype.kind == "i"
        yield attrs.evolve(table, numbered=bool(numbered) and not request.options.no_ids)
