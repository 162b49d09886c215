"""The checked and aligned form of the user's views."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import dense, has_gaps, mapped, row_blocks, some_rows
from kernelclust._numeric.threads import stream_all
from kernelclust.data.columns.table import Columns
from kernelclust.data.identifiers import Fingerprint
from kernelclust.protocols import Matrix, Samples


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
    """What it holds: "numbers", "objects", "kernel" rows, or "mixed" columns with missing values or text."""
    data: Samples
    columns: list[Any] | None = None
    source: np.ndarray | None = None
    """Each sample's row in `data`, −1 where it is absent; None when the rows are the samples."""
    shift: Shift | None = None
    lacking: np.ndarray | None = None
    """Columns that are missing throughout, and that sparse `data` leave empty to save the room."""
    leaders: np.ndarray | None = None
    """Of a view with categories: for each column, the first that stands for the same category. Its `data` are
    sparse and mark a missing value only there, but are read as dense rows with NaN in every level."""
    texts: np.ndarray | None = None
    """Of a view of words: the text behind each row of `data`."""
    describing: np.ndarray | None = None
    """A mask of the columns that are only for the profiles, if there are any."""

    @property
    def clustered(self) -> Any:
        """The `data`, with zeros in the columns that only describe."""
        if self.describing is None:
            return self.data
        if not sparse.issparse(self.data):
            return np.where(self.describing, 0, self.data)
        data = self.data.copy()
        data.data[self.describing[data.indices]] = 0
        return data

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
        is_sparse = sparse.issparse(self.data) and self.leaders is None
        n_lacking = 0 if self.lacking is None else len(self.lacking)
        return 2 * (self.data.nnz // self.data.shape[0] + n_lacking) if is_sparse else self.data.shape[1]

    def take(self, samples: slice | np.ndarray) -> "View":
        if self.shift is not None:
            shift = attrs.evolve(self.shift, members=self.shift.members[samples])
            return attrs.evolve(attrs.evolve(self, shift=None).take(samples), shift=shift)
        if self.source is not None:
            return attrs.evolve(self, source=self.source[samples])
        if isinstance(samples, slice) and samples == slice(None):
            return self
        if isinstance(samples, slice):
            texts = None if self.texts is None else self.texts[samples]
            return attrs.evolve(self, data=some_rows(self.data, samples), texts=texts)
        return attrs.evolve(self, source=samples)

    def with_rows(self, rows: Matrix) -> "View":
        """Return the view with other values for the samples that are present."""
        source = None if self.present.all() else np.where(self.present, np.cumsum(self.present) - 1, -1)
        return attrs.evolve(self, data=rows, source=source, lacking=None, leaders=None)

    def read(self) -> Samples:
        """Return the rows of the samples that are present, numbers as float64. Do not write to them."""
        rows = self.data if self.source is None else self.data[self.source[self.source >= 0]]
        if self.lacking is not None:
            n, count = rows.shape[0], len(self.lacking)
            cells = np.full(n * count, np.nan), np.tile(self.lacking, n), np.arange(n + 1) * count
            rows = rows + sparse.csr_array(cells, shape=rows.shape)
        if self.leaders is not None:
            incomplete, rows = has_gaps(rows), dense(rows.astype(float))
            if incomplete:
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
        return Views([view.take(samples) for view in self], ids)

    def map_blocks(
        self,
        score: Callable[["Views"], Mapping[str, np.ndarray]],
        row_entries: int,
        n_jobs: int | None = None,
    ) -> dict[str, np.ndarray]:
        """Return the arrays that `score` gives for blocks of samples, joined. A row takes `row_entries`."""
        blocks, joined = list(row_blocks(self.n_samples, row_entries)), {}
        results = stream_all(lambda block: score(self.take(block)), blocks, n_jobs)
        for block, result in zip(blocks, results, strict=True):
            for key, values in result.items():
                if key not in joined:
                    joined[key] = np.empty((self.n_samples, *values.shape[1:]), dtype=values.dtype)
                joined[key][block] = values
        return joined


@attrs.frozen
class ViewLayout:
    """What a training view looked like, so that new samples can be held to it."""

    name: str
    form: str
    width: int | None
    columns: list[Any] | None
    hidden_columns: Fingerprint | None = None
    """In place of `columns`, if those are samples' identifiers and the model was saved without them."""
    types: Columns = attrs.field(factory=Columns)
    source: str | None = None
    """The view whose table it shares, if it is a column of text or of vectors in that."""
    used: np.ndarray | None = attrs.field(default=None, eq=False)
    """The columns that its features come from, if those are only some."""

    def absent(self, n_samples: int) -> View:
        """Return a view of this layout from which all the samples are absent."""
        return View(self.name, self.form, np.empty((0, self.width or 0)), None, np.full(n_samples, -1))
