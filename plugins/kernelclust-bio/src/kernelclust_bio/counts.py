"""Kernels for tables of counts, such as reads per taxon. Sparse tables stay sparse."""

import attrs
import numpy as np
from attrs.validators import gt, instance_of, optional
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances, manhattan_distances
from sklearn.preprocessing import normalize

from kernelclust.protocols import BasisKernel, Matrix, State

_PROBE_ROWS = 500  # enough to estimate the median distance


def _counts(rows: Matrix) -> Matrix:
    if (least := rows.min()) < 0:
        raise ValueError(f"counts cannot be negative, but one is {least:g}; pass them untransformed")
    return rows


def _for_scikit_learn(table: Matrix) -> sparse.csr_array:
    """Its sparse distances take only 32-bit indices, and would sort the caller's in place."""
    rows = sparse.csr_array(table).sorted_indices()
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    return rows


@attrs.define
class BrayCurtis(BasisKernel):
    """One minus the Bray-Curtis dissimilarity: 2 Σ min(x, x′) / Σ (x + x′).

    With `relative`, each sample is first divided by its total, so that sequencing depth does not count.
    """

    name = "bray_curtis"
    takes = "raw"
    relative: bool = attrs.field(default=True, validator=instance_of(bool))

    def block(self, rows: Matrix, training: Matrix, state: State) -> np.ndarray:
        tables = [normalize(_counts(t), "l1") if self.relative else _counts(t) for t in (rows, training)]
        totals = np.add.outer(*(np.asarray(table.sum(axis=1)).ravel() for table in tables))
        if any(map(sparse.issparse, tables)):
            tables = [_for_scikit_learn(table) for table in tables]
        return 1 - manhattan_distances(*tables) / np.where(totals > 0, totals, 1.0)

    def diagonal(self, rows: Matrix, state: State) -> np.ndarray:
        return np.ones(rows.shape[0])


@attrs.define
class Aitchison(BasisKernel):
    """exp(−d² / 2σ²), with d the distance between centred log-ratios. Without `sigma`, the median of d.

    `pseudocount` is added to every count before the logarithm.
    """

    name = "aitchison"
    takes = "raw"
    pseudocount: float = attrs.field(default=0.5, validator=gt(0))
    sigma: float | None = attrs.field(default=None, validator=optional(gt(0)))

    def _squared_distances(self, rows: Matrix, training: Matrix) -> np.ndarray:
        # log(1 + x/p) differs from log(x + p) by a constant, which centring removes; and it keeps zeros.
        logs = [np.log1p(_counts(table) / self.pseudocount) for table in (rows, training)]
        mean_gaps = np.subtract.outer(*(np.asarray(table.mean(axis=1)).ravel() for table in logs))
        return np.maximum(euclidean_distances(*logs, squared=True) - rows.shape[1] * mean_gaps**2, 0.0)

    def fit(self, training: Matrix) -> State:
        if self.sigma:
            return {"sigma": float(self.sigma)}
        squared = self._squared_distances(training[:: 1 + training.shape[0] // _PROBE_ROWS], training)
        apart = squared[squared > 1e-9]  # less is rounding error between equal compositions
        return {"sigma": float(np.median(np.sqrt(apart))) if apart.size else 1.0}

    def block(self, rows: Matrix, training: Matrix, state: State) -> np.ndarray:
        return np.exp(self._squared_distances(rows, training) / (-2 * state["sigma"] ** 2))

    def diagonal(self, rows: Matrix, state: State) -> np.ndarray:
        return np.ones(rows.shape[0])
