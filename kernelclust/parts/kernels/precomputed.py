"""A kernel that the user computed."""

import attrs
import numpy as np

from kernelclust.protocols import BasisKernel, KernelRows, Matrix, State


@attrs.define
class Precomputed(BasisKernel):
    """The view is itself a kernel: N × N in `fit`, new × training in `predict`."""

    name = "precomputed"
    takes = "kernel"

    def block(self, rows: KernelRows, training: KernelRows, state: State) -> Matrix:
        if np.array_equal(np.asarray(training.positions), np.arange(rows.shape[1])):
            return rows.values
        return rows.values[:, training.positions]

    def diagonal(self, rows: KernelRows, state: State) -> np.ndarray | None:
        return rows.diagonal
