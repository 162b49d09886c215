"""Reduces a wide view to its leading components, each shrunk by how much of it is noise."""

import itertools
from collections.abc import Iterable

import attrs
import numpy as np
from scipy import linalg, sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from kernelclust._numeric.arrays import (
    cells,
    column_moments,
    has_gaps,
    mapped,
    reciprocal,
    squared_norms,
    stack,
    without_nan,
)
from kernelclust.protocols import Matrix
from kernelclust.views.table import Shift

_COMPONENTS = 50  # enough for a cell type of three in a thousand, whose component ranks low
WIDE = 2 * _COMPONENTS  # a narrower view would lose more signal than noise
# A dominant component, often a batch or a lineage, would drown the finer ones; 1/2 would whiten them all.
_TEMPERING = 0.2
_POWER_STEPS = 4
_LEAST_SEEN = 0.25  # of an axis; a score that rests on less is not scaled up any further


def _filled(rows: Matrix, means: np.ndarray) -> Matrix:
    """With each gap at its column's mean."""
    if not has_gaps(rows):
        return rows
    own = means[rows.indices] if sparse.issparse(rows) else means
    return mapped(rows, lambda values: np.where(np.isnan(values), own, values))


def _gathered(pieces: Iterable[Matrix], n: int) -> tuple[Matrix, np.ndarray, float]:
    """All n rows in single precision, as (x − origin) / unit; those two keep any values within its reach."""
    pieces = iter(pieces)
    first = next(pieces)
    thin, start = sparse.issparse(first), 0
    origin = np.zeros(first.shape[1]) if thin else column_moments(first)[0]
    unit = (
        float(np.fmax.reduce(np.abs(cells(first) if thin else first - origin), axis=None, initial=0)) or 1.0
    )
    if thin:
        return (stack([first, *pieces]) / unit).astype(np.float32), origin, unit
    rows = np.empty((n, len(origin)), dtype=np.float32)
    for piece in itertools.chain([first], pieces):
        np.divide(piece - origin, unit, out=rows[start : start + len(piece)])
        start += len(piece)
    return rows, origin, unit


def _is_of_one_length(rows: Matrix) -> bool:
    """Most of the sparse rows that are not empty; one with a gap is shorter."""
    lengths = squared_norms(without_nan(rows)) if sparse.issparse(rows) else np.zeros(1)
    return bool(
        lengths.any() and np.isclose(np.median(lengths[lengths > 0]), lengths.max(), rtol=1e-3, atol=0)
    )


@attrs.frozen(eq=False)
class Denoiser:
    """x → (x − means) @ axes × shrinkage. Sparse rows are never made dense."""

    means: np.ndarray
    axes: np.ndarray
    shrinkage: np.ndarray
    unit_rows: bool
    """Sparse rows of one length keep it, or those that the axes explain least would meet at the origin."""

    @classmethod
    def fit(cls, pieces: Iterable[Matrix], n: int) -> "Denoiser":
        """From n rows that come a block at a time."""
        rows, origin, unit = _gathered(pieces, n)
        width, (means, variances) = rows.shape[1], column_moments(rows)
        filled = _filled(rows, means.astype(np.float32))
        rank = max(min(n - 1, width), 1)
        count = min(_COMPONENTS, rank)
        # The rows are not quite centred, and spend one more direction on their mean.
        # Not transposed, so that the random start does not depend on the order of the rows.
        basis = randomized_svd(filled, count + 1, n_iter=_POWER_STEPS, transpose=False, random_state=0)[2].T
        scores = filled @ basis - means @ basis
        values, turn = linalg.eigh(scores.T @ scores / n)
        values, axes = values[::-1][:count].clip(min=0), basis @ turn[:, ::-1][:, :count]
        axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])  # or rounding would choose
        # The trailing components tell the noise, and Marchenko and Pastur's law how high it reaches.
        leading = min(count, rank // 2)
        noise = max(variances.sum() - values[:leading].sum(), 0) / (rank - leading)
        edge = noise * (1 + np.sqrt(min(n, width) / max(n, width))) ** 2
        signal = values * reciprocal(values + edge)
        tempered = (values[0] * reciprocal(values, 1e-12 * values[0])) ** _TEMPERING
        return cls(
            origin + unit * means, np.ascontiguousarray(axes), signal**2 * tempered, _is_of_one_length(rows)
        )

    def transform(self, rows: Matrix, shift: Shift | None = None) -> np.ndarray:
        scores = _filled(rows, self.means) @ self.axes - self.means @ self.axes
        if has_gaps(rows):  # a gap would otherwise pull its sample towards the centre
            scores /= np.maximum(1 - mapped(rows, np.isnan) @ self.axes**2, _LEAST_SEEN)
        if shift is not None:
            scores -= shift.members @ (shift.offsets @ self.axes)
        scores *= self.shrinkage
        return normalize(scores) if self.unit_rows else scores
