"""A table whose columns have types, as numbers."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from kernelclust._messages import Advised, for_command_line, warn
from kernelclust._numeric.arrays import dense
from kernelclust.data.annotated import NamedMatrix, sparse_frame
from kernelclust.data.columns.column import Cells, Column
from kernelclust.data.columns.inference import infer
from kernelclust.data.convert import as_numbers
from kernelclust.data.resources import require_free
from kernelclust.protocols import Matrix

UNKNOWN_LEVELS = "cells with a level that the model does not know are gaps"
Origins = list[tuple[int, Column | None]]
"""For each encoded column, the position and the type of the table's column; None for plain numbers."""


def is_numeric(table: Any) -> bool:
    if isinstance(table, pd.DataFrame):
        return all(map(pd.api.types.is_numeric_dtype, set(table.dtypes)))
    return True


def as_frame(name: str, table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame | NamedMatrix):
        return table if isinstance(table, pd.DataFrame) else table.to_frame()
    values = as_numbers(name, table)
    return (
        sparse_frame(values, pd.RangeIndex(values.shape[0]))
        if sparse.issparse(values)
        else pd.DataFrame(values, copy=False)
    )


def cells_of(frame: pd.DataFrame, place: int) -> Cells:
    series = frame.iloc[:, place]
    if isinstance(series.dtype, pd.ArrowDtype) and pa.types.is_dictionary(series.dtype.pyarrow_dtype):
        series = pd.Series(pa.array(series).to_pandas().array, series.index, name=series.name)
    return Cells(series.sparse.to_dense() if isinstance(series.dtype, pd.SparseDtype) else series)


def refuse(errors: list[tuple[str, ValueError]]) -> None:
    """Raise one error for all the columns that have one, each given with its view's name."""
    if errors:
        opening = f"{len(errors)} columns are to be settled:\n" * (len(errors) > 1)
        python, command_line = (
            "\n".join(f"view {name!r}: {worded(error)}" for name, error in errors)
            for worded in (str, for_command_line)
        )
        raise ValueError(Advised.of(opening, python, command_line))


def _as_sparse(block: Matrix) -> sparse.csr_array:
    """Return a block with its zeros stored, which takes a tenth of the time that finding them does."""
    if sparse.issparse(block):
        return block
    n, width = block.shape
    places, ends = np.tile(np.arange(width, dtype=np.int32), n), np.arange(n + 1) * width
    return sparse.csr_array((block.ravel(), places, ends), block.shape)


@attrs.frozen(eq=False)
class Encoded:
    """A table as numbers."""

    values: Matrix
    names: list[Any]
    leaders: np.ndarray | None
    """As in `View`."""
    empty: np.ndarray
    """A mask of the rows that hold nothing."""
    describing: list[bool]
    """Is each column only for the profiles?"""
    texts: np.ndarray | None = None


@attrs.frozen(eq=False)
class Columns:
    """What the columns of a table were taken for."""

    special: dict[int, Column] = attrs.field(factory=dict)
    """By position, all but those that hold plain numbers."""
    forgotten: bool = False
    """Has a saved model dropped the levels and words, as the view has no weight?"""

    def each(self, width: int) -> list[Column | None]:
        return [self.special.get(place) for place in range(width)]

    def origins(self, width: int) -> Origins:
        """Return where each encoded column of a table of this width comes from."""
        every = enumerate(self.each(width))
        return [(place, own) for place, own in every for _ in (own.names("") if own else [""])]

    def needed(self, width: int) -> np.ndarray:
        """Return a mask of the columns that have a say in the clusters."""
        return np.array(
            [not own or not (own.describes or own.type == "identifier") for own in self.each(width)]
        )

    def forgetting(self) -> "Columns":
        kept = {place: Column(own.type, describes=own.describes) for place, own in self.special.items()}
        return Columns(kept, True)

    def relearned(self, frame: pd.DataFrame) -> "Columns":
        return Columns(
            {place: infer(cells_of(frame, place), own.type) for place, own in self.special.items()}
        )

    def _pieces(self, frame: pd.DataFrame) -> Iterator[tuple[slice, Column | None]]:
        """Yield the runs of plain numbers, and each other column by itself."""
        plain = [
            place not in self.special and pd.api.types.is_numeric_dtype(dtype)
            for place, dtype in enumerate(frame.dtypes)
        ]
        for is_plain, run in itertools.groupby(range(len(plain)), plain.__getitem__):
            places = list(run)
            if is_plain:
                yield slice(places[0], places[-1] + 1), None
            for place in () if is_plain else places:
                if (own := self.special.get(place, Column("number"))).type != "identifier":
                    yield slice(place, place + 1), own

    def encode(self, name: str, frame: pd.DataFrame, known: Mapping[int, Cells] | None = None) -> Encoded:
        """Return the table as numbers. In training, `known` has the cells that told the types."""
        require_free(16 * frame.size, f"encoding view {name!r}", "use fewer of its rows")
        names, leaders = list[Any](), list[int]()
        blocks, gaps, errors, unknown, texts = [], [], [], {}, None
        blank_is_gap = False
        for places, column in self._pieces(frame):
            heading, start = frame.columns[places.start], len(names)
            if column is None:
                blocks.append(dense(as_numbers(name, frame.iloc[:, places])))
                gaps.append(pd.isna(blocks[-1]).all(axis=1))
                names += frame.columns[places].tolist()
                leaders += range(start, len(names))
                blank_is_gap = True
                continue
            cells = (known or {}).get(places.start) or cells_of(frame, places.start)
            try:
                block, own_gaps, unknown[heading] = column.encode(cells)
            except ValueError as error:
                errors.append((name, error))
                continue
            blocks.append(block)
            if not column.describes:
                blank = own_gaps is None or column.has_indicators  # a rare or unknown level is an answer
                gaps.append(cells.spread(cells.counts == 0, True) if blank else own_gaps)
                blank_is_gap |= own_gaps is not None
            names += column.names(heading)
            leaders += [start] * (len(names) - start) if column.has_indicators else range(start, len(names))
            texts = cells.spread(cells.words, "") if column.type == "text" else texts
        refuse(errors)
        if known is None and (counted := [f"{n:,} in {column!r}" for column, n in unknown.items() if n]):
            more = f", and some in {len(counted) - 5} more columns" * (len(counted) > 5)
            warn(f"view {name!r}: {UNKNOWN_LEVELS}: {', '.join(counted[:5])}{more}")
        describing = [bool(own and own.describes) for _, own in self.origins(frame.shape[1])]
        empty = np.all(gaps, axis=0) if blank_is_gap else np.zeros(len(frame), dtype=bool)
        if texts is not None or not any(map(sparse.issparse, blocks)):
            return Encoded(
                blocks[0] if len(blocks) == 1 else np.hstack(blocks), names, None, empty, describing, texts
            )
        values = sparse.hstack([*map(_as_sparse, blocks)], "csr")
        values.eliminate_zeros()
        return Encoded(values, names, np.array(leaders), empty, describing)
