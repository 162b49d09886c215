"""Reduces a wide view to its leading components, each shrunk by how much of it is noise."""

import attrs
import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import randomized_svd

from kernelclust._numeric.arrays import cells, column_moments, mapped, reciprocal, without_nan
from kernelclust.protocols import Matrix

_COMPONENTS = 50  # enough for a cell type of three in a thousand, whose component ranks low
WIDE = 2 * _COMPONENTS  # a narrower view would lose more signal than noise
_POWER_STEPS = 4
_LEAST_SEEN = 0.25  # of an axis; a score that rests on less is not scaled up any further


def _centred(rows: Matrix, means: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """Rows with each gap at its column's mean, and the means that are still to be taken from them."""
    if not sparse.issparse(rows):
        return without_nan(rows - means), np.zeros_like(means)
    return mapped(rows, lambda values: np.where(np.isnan(values), means[rows.indices], values)), means


def _in_single_precision(rows: Matrix) -> Matrix:
    """Up to a factor that keeps any unit within its range."""
    largest = max(cells(rows).max(initial=0), -cells(rows).min(initial=0)) or 1.0
    return mapped(rows, lambda values: np.divide(values, largest, out=np.empty_like(values, np.float32)))


@attrs.frozen(eq=False)
class Denoiser:
    """x → (x − means) @ axes × shrinkage. Sparse rows are never made dense."""

    means: np.ndarray
    axes: np.ndarray
    shrinkage: np.ndarray

    @classmethod
    def fit(cls, rows: Matrix) -> "Denoiser":
        (n, width), (means, variances) = rows.shape, column_moments(rows)
        filled, rest = _centred(rows, means)
        rank = max(min(n - 1, width), 1)
        count = min(_COMPONENTS, rank)
        # Uncentred rows spend one more direction on their mean.
        basis = randomized_svd(_in_single_precision(filled), count + 1, n_iter=_POWER_STEPS, random_state=0)[
            2
        ]
        basis = basis.T.astype(float)
        scores = filled @ basis - rest @ basis
        values, turn = linalg.eigh(scores.T @ scores / n)
        values, axes = values[::-1][:count].clip(min=0), basis @ turn[:, ::-1][:, :count]
        axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])  # or rounding would choose
        # The trailing components tell the noise, and Marchenko and Pastur's law how high it reaches.
        leading = min(count, rank // 2)
        noise = max(variances.sum() - values[:leading].sum(), 0) / (rank - leading)
        edge = noise * (1 + np.sqrt(min(n, width) / max(n, width))) ** 2
        return cls(means, np.ascontiguousarray(axes), values * reciprocal(values + edge))

    def transform(self, rows: Matrix) -> np.ndarray:
        filled, rest = _centred(rows, self.means)
        scores = filled @ self.axes - rest @ self.axes
        if np.isnan(cells(rows).sum()):  # a gap would otherwise pull its sample towards the centre
            scores /= np.maximum(1 - mapped(rows, np.isnan) @ self.axes**2, _LEAST_SEEN)
        return scores * self.shrinkage
