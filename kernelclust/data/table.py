"""The checked and aligned form of the user's views."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import dense, has_gaps, mapped
from kernelclust.protocols import Matrix, Samples

Newcomers = tuple[np.ndarray, np.ndarray]
"""Some new samples that are in groups of a new kind, and some that are not, in the columns that tell."""


@attrs.frozen(eq=False)
class Shift:
    """The effect of each sample's batches, which is to be subtracted."""

    members: sparse.csr_array
    """Samples × batches."""
    offsets: np.ndarray
    """Batches × features."""
    of_columns: bool
    """Are the features the view's own columns? Otherwise its preparation subtracts the shift."""


@attrs.frozen(eq=False)
class View:
    """One view. Aligning or subsetting it copies no data; `read` does."""

    name: str
    form: str
    """What it holds: "numbers", "objects", "kernel" rows, or "mixed" columns that may have gaps or text."""
    data: Samples
    columns: list[Any] | None = None
    source: np.ndarray | None = None
    """Each sample's row in `data`, −1 where it is absent; None when the rows are the samples."""
    shift: Shift | None = None
    lacking: np.ndarray | None = None
    """Columns that are gaps throughout, and that sparse `data` leave empty to save the room."""
    leaders: np.ndarray | None = None
    """Of a view with categories: for each column, the first that stands for the same category. Its `data` are
    sparse and have a gap only there, but are read as dense rows with that gap in every level."""

    @property
    def n_samples(self) -> int:
        return self.data.shape[0] if self.source is None else len(self.source)

    @property
    def present(self) -> np.ndarray:
        return np.ones(self.n_samples, dtype=bool) if self.source is None else self.source >= 0

    @property
    def row_entries(self) -> int:
        """About how many numbers a sample has, once it is read."""
        if self.form == "objects":
            return 0
        thin = sparse.issparse(self.data) and self.leaders is None
        gaps = 0 if self.lacking is None else len(self.lacking)
        return 2 * (self.data.nnz // self.data.shape[0] + gaps) if thin else self.data.shape[1]

    def take(self, samples: slice | np.ndarray) -> "View":
        if self.shift is not None:
            shift = attrs.evolve(self.shift, members=self.shift.members[samples])
            return attrs.evolve(attrs.evolve(self, shift=None).take(samples), shift=shift)
        if self.source is not None:
            return attrs.evolve(self, source=self.source[samples])
        if isinstance(samples, slice) and samples == slice(None):
            return self
        if isinstance(samples, slice):
            return attrs.evolve(self, data=self.data[samples])
        return attrs.evolve(self, source=samples)

    def with_rows(self, rows: Matrix) -> "View":
        """Other values for the samples that are present."""
        source = None if self.present.all() else np.where(self.present, np.cumsum(self.present) - 1, -1)
        return attrs.evolve(self, data=rows, source=source, lacking=None, leaders=None)

    def read(self) -> Samples:
        """The samples that are present, in order; numbers as float64. Not to be written to."""
        rows = self.data if self.source is None else self.data[self.source[self.source >= 0]]
        if self.lacking is not None:
            n, count = rows.shape[0], len(self.lacking)
            cells = np.full(n * count, np.nan), np.tile(self.lacking, n), np.arange(n + 1) * count
            rows = rows + sparse.csr_array(cells, shape=rows.shape)
        if self.leaders is not None:
            gappy, rows = has_gaps(rows), dense(rows.astype(float))
            if gappy:
                rows[np.isnan(rows)[:, self.leaders]] = np.nan
        if self.shift is not None and self.shift.of_columns:
            return dense(rows) - self.shift.members[self.present] @ self.shift.offsets
        if sparse.issparse(rows) and rows.dtype != float:  # astype would copy and check the indices too
            return mapped(rows, lambda values: values.astype(float))
        return rows.astype(float, copy=False) if self.form != "kernel" and rows.dtype != object else rows


@attrs.frozen(eq=False)
class Views:
    """Several views of the same samples, in one order."""

    views: list[View]
    ids: np.ndarray | None = None
    """The samples' identifiers, if the input carried any."""
    trust: float = 1.0
    """Below 1 if, taken together, these new samples are unlike the training samples."""
    newcomers: Newcomers | None = None
    """None unless groups of these new samples are of a new kind."""

    def __iter__(self) -> Iterator[View]:
        return iter(self.views)

    @property
    def names(self) -> list[str]:
        return [view.name for view in self.views]

    @property
    def n_samples(self) -> int:
        return self.views[0].n_samples

    @property
    def row_entries(self) -> int:
        """About how many numbers a sample has."""
        return 1 + sum(view.row_entries for view in self)

    def take(self, samples: slice | np.ndarray) -> "Views":
        ids = None if self.ids is None else self.ids[samples]
        return attrs.evolve(self, views=[view.take(samples) for view in self], ids=ids)


@attrs.frozen
class ViewLayout:
    """What a training view looked like, so that new samples can be held to it."""

    name: str
    form: str
    width: int | None
    columns: list[Any] | None

    @classmethod
    def of(cls, view: View) -> "ViewLayout":
        return cls(view.name, view.form, None if view.form == "objects" else view.data.shape[1], view.columns)
