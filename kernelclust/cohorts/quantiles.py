"""Brings each column of new samples to the training samples' scale, whatever rising curve links the two."""

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import dense, row_blocks, stack
from kernelclust._numeric.jit import native
from kernelclust.protocols import Matrix

_KNOTS = 200


def _knots(rows: Matrix, weights: np.ndarray) -> np.ndarray:
    """Return columns × knots: each column's values in order, in a draw of the rows by weight, NaN last."""
    chosen = np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(_KNOTS) + 0.5) / _KNOTS)
    return np.sort(np.ascontiguousarray(dense(rows[chosen]).T, dtype=float), axis=1)


def _is_indicator(knots: np.ndarray) -> np.ndarray:
    return ((knots == 0) | (knots == 1) | np.isnan(knots)).all(axis=1)


@native
def _by_rank(columns: np.ndarray, source: np.ndarray, target: np.ndarray, changed: np.ndarray) -> None:
    for column in changed:
        values, own, theirs = columns[column], source[column], target[column]
        own, theirs = own[~np.isnan(own)], theirs[~np.isnan(theirs)]
        for row in range(len(values)):
            if not (len(own) and len(theirs)):
                values[row] = np.nan
            elif not np.isnan(values[row]):
                middle = (np.searchsorted(own, values[row]) + np.searchsorted(own, values[row], "right")) / 2
                values[row] = theirs[min(int(middle / len(own) * len(theirs)), len(theirs) - 1)]


@attrs.frozen(eq=False)
class QuantileMap:
    """A value becomes the training value of the same rank. Yes-or-no columns are left as they are."""

    source: np.ndarray
    target: np.ndarray

    @classmethod
    def fit(
        cls, new: Matrix, weights: np.ndarray, training: Matrix, training_weights: np.ndarray
    ) -> "QuantileMap":
        return cls(_knots(new, weights), _knots(training, training_weights))

    def __call__(self, rows: Matrix) -> Matrix:
        changed = np.flatnonzero(~(_is_indicator(self.source) & _is_indicator(self.target)))
        pieces = []
        for block in row_blocks(*rows.shape):
            columns = np.array(dense(rows[block]).T, dtype=float, order="C")
            _by_rank(columns, self.source, self.target, changed)
            pieces.append(sparse.csr_array(columns.T) if sparse.issparse(rows) else columns.T)
        return stack(pieces)
