"""Reduces a wide view to its leading components, each shrunk by how much of it is noise."""

import itertools
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import attrs
import numpy as np
from scipy import linalg, sparse
from sklearn.preprocessing import KernelCenterer, normalize
from sklearn.utils.extmath import randomized_svd

from kernelclust._numeric.arrays import (
    Matrix,
    cells,
    column_moments,
    dense,
    has_gaps,
    mapped,
    reciprocal,
    row_blocks,
    squared_norms,
    stack_into,
    with_column_means,
    without_nan,
)

if TYPE_CHECKING:
    from kernelclust.data.table import Shift

_COMPONENTS = 50  # enough for a cell type of three in a thousand, whose component ranks low
WIDE = 2 * _COMPONENTS  # a narrower view would lose more signal than noise
# A dominant component, often a batch or a lineage, would drown the finer ones; 1/2 would whiten them all.
_TEMPERING = 0.2
_POWER_STEPS = 4
# A table of so few rows and so many columns is solved through its rows' products, in less room and time.
_FEW_ROWS, _VERY_WIDE = 1000, 1 << 15
_BLOCK = 1 << 19  # entries in a block
_ORIGIN_ROWS = 8
_LEAST_SEEN = 0.25  # of an axis; a score that rests on less is not scaled up any further


def _gathered(pieces: Iterable[Matrix], n: int) -> tuple[Matrix, np.ndarray, float]:
    """Return all n rows in float32 as (x − origin) / unit, and the origin and unit that keep them in range.

    The rounding does not depend on where the pieces end, which follows the user's storage: the origin comes
    from a set number of rows, and the unit is a power of two.
    """
    pieces = iter(pieces)
    leading = [next(pieces)]
    while sum(piece.shape[0] for piece in leading) < min(n, _ORIGIN_ROWS):
        leading.append(next(pieces))
    is_sparse = sparse.issparse(leading[0])
    origin = np.zeros(leading[0].shape[1])
    if not is_sparse:
        origin = column_moments(np.vstack([piece[:_ORIGIN_ROWS] for piece in leading])[:_ORIGIN_ROWS])[0]
    reach = max(
        np.fmax.reduce(np.abs(cells(piece) if is_sparse else piece - origin), axis=None, initial=0)
        for piece in leading
    )
    unit = float(np.ldexp(1.0, np.frexp(reach)[1]))
    scaled = ((piece if is_sparse else piece - origin) / unit for piece in itertools.chain(leading, pieces))
    return stack_into((piece.astype(np.float32) for piece in scaled), n), origin, unit


def _components(rows: Matrix, means: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` leading principal variances, and their axes (d × count)."""
    rows = rows.astype(float) if rows.size <= _BLOCK else rows  # so that rounding breaks no ties
    # Sparse rows are not centred, and spend one more direction on their mean.
    # Transposed, so that the random start does not depend on the order of the columns.
    basis = randomized_svd(rows, count + 1, n_iter=_POWER_STEPS, transpose=True, random_state=0)[2].T
    scores = rows @ basis - means @ basis
    values, rotation = linalg.eigh(scores.T @ scores / rows.shape[0])
    return values[::-1][:count].clip(min=0), basis @ rotation[:, ::-1][:, :count]


def _components_of_few(rows: Matrix, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return what `_components` does, from the n × n Gram matrix, without a copy as large as the axes."""
    (n, width), columns = rows.shape, rows.T.tocsr() if sparse.issparse(rows) else rows.T
    blocks, products = list(row_blocks(width, max(count, columns.size // width), _BLOCK)), np.zeros((n, n))
    for some in (columns[block].astype(float) for block in blocks):
        products += dense(some.T @ some)
    values, vectors = linalg.eigh(KernelCenterer().fit_transform(products))
    values, vectors = values[::-1][:count].clip(min=0), vectors[:, ::-1][:, :count]
    vectors = (vectors - vectors.mean(axis=0)) * reciprocal(np.sqrt(values), 1e-6 * np.sqrt(values[0]))
    return values / n, stack_into((columns[block] @ vectors for block in blocks), width)


def _is_of_one_length(rows: Matrix) -> bool:
    """Are the rows sparse, and most non-empty ones of one length? A row with missing values is shorter."""
    lengths = squared_norms(without_nan(rows)) if sparse.issparse(rows) else np.zeros(1)
    return bool(
        lengths.any() and np.isclose(np.median(lengths[lengths > 0]), lengths.max(), rtol=1e-3, atol=0)
    )


@attrs.frozen(eq=False, slots=False)
class Denoiser:
    """The map x → (x − means) @ axes × shrinkage. Sparse rows are never made dense."""

    means: np.ndarray
    axes: np.ndarray
    shrinkage: np.ndarray
    unit_rows: bool
    """Whether to normalise the scores, so that poorly explained sparse rows do not meet at the origin."""

    @classmethod
    def fit(cls, pieces: Iterable[Matrix], n: int) -> "Denoiser":
        """Fit a denoiser to n rows that arrive a block at a time."""
        rows, origin, unit = _gathered(pieces, n)
        width, (means, variances) = rows.shape[1], column_moments(rows)
        unit_rows, rank = _is_of_one_length(rows), max(min(n - 1, width), 1)
        if sparse.issparse(rows):
            rows = with_column_means(rows, means.astype(np.float32))
        else:
            centre = means.astype(np.float32)
            rows -= centre
            origin, means = origin + unit * centre.astype(float), means - centre
            if has_gaps(rows):
                np.copyto(rows, 0, where=np.isnan(rows))
        count, few = min(_COMPONENTS, rank), n <= _FEW_ROWS and width >= _VERY_WIDE
        values, axes = _components_of_few(rows, count) if few else _components(rows, means, count)
        # Rounding would otherwise choose the signs.
        axes *= np.where(axes.max(axis=0) >= -axes.min(axis=0), 1, -1)
        # The trailing components tell the noise, and Marchenko and Pastur's law how high it reaches.
        leading = min(count, rank // 2)
        noise = max(variances.sum() - values[:leading].sum(), 0) / (rank - leading)
        edge = noise * (1 + np.sqrt(min(n, width) / max(n, width))) ** 2
        signal = values * reciprocal(values + edge)
        tempered = (values[0] * reciprocal(values, 1e-12 * values[0])) ** _TEMPERING
        return cls(origin + unit * means, np.ascontiguousarray(axes), signal**2 * tempered, unit_rows)

    @cached_property
    def _centre(self) -> np.ndarray:
        return self.means @ self.axes

    def transform(self, rows: Matrix, shift: "Shift | None" = None) -> np.ndarray:
        scores = with_column_means(rows, self.means) @ self.axes - self._centre
        if has_gaps(rows):  # a missing value would otherwise pull its sample towards the centre
            missing, blocks = mapped(rows, np.isnan), row_blocks(len(self.axes), _COMPONENTS, _BLOCK)
            unseen = sum(missing[:, block] @ self.axes[block] ** 2 for block in blocks)
            scores /= np.maximum(1 - unseen, _LEAST_SEEN)
        return self._shrunk(scores, shift)

    def of_products(self, products: np.ndarray, shift: "Shift | None") -> np.ndarray:
        """Return what `transform` does, from the products of complete rows with the axes."""
        return self._shrunk(products - self._centre, shift)

    def _shrunk(self, scores: np.ndarray, shift: "Shift | None") -> np.ndarray:
        if shift is not None:
            scores -= shift.members @ (shift.offsets @ self.axes)
        scores *= self.shrinkage
        return normalize(scores) if self.unit_rows else scores
