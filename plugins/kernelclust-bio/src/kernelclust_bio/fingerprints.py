"""The similarity of chemical fingerprints."""

import attrs
import numpy as np
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from kernelclust.protocols import BasisKernel, Matrix, State


@attrs.define
class Tanimoto(BasisKernel):
    """Bits set in both fingerprints over bits set in either: xᵀx′ / (‖x‖² + ‖x′‖² − xᵀx′).

    Counts serve as well as bits. Two empty fingerprints are alike, with similarity 1.
    """

    name = "tanimoto"
    takes = "raw"

    def block(self, rows: Matrix, training: Matrix, state: State) -> np.ndarray:
        both = safe_sparse_dot(rows, training.T, dense_output=True)
        either = row_norms(rows, squared=True)[:, None] + row_norms(training, squared=True) - both
        return np.divide(both, either, out=np.ones(both.shape), where=either > 0)

    def diagonal(self, rows: Matrix, state: State) -> np.ndarray:
        return np.ones(rows.shape[0])
