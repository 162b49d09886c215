"""Holds the blocks of several kernels with as few copies as possible."""

import numpy as np
from scipy import sparse

from kernelclust.protocols import Matrix


class BlockStore:
    """Collects normalised blocks in one stack, spreading them out where samples are absent."""

    def __init__(self, n_kernels: int, n_rows: int, n_columns: int) -> None:
        self.shape = (n_kernels, n_rows, n_columns)
        self.stack: np.ndarray | None = None
        self.matrices: list[Matrix] = []
        self.diagonals: np.ndarray | None = np.zeros((n_kernels, n_rows))

    def add(
        self,
        block: Matrix,
        diagonal: np.ndarray | None,
        divisor: float,
        rows: np.ndarray,
        columns: np.ndarray,
    ) -> None:
        position = len(self.matrices)
        if diagonal is None:
            self.diagonals = None
        elif self.diagonals is not None:
            self.diagonals[position, rows] = diagonal / divisor
        complete = rows.all() and columns.all()
        if sparse.issparse(block):
            block = block.astype(float) / divisor
            if not complete:
                cells = block.tocoo()
                places = np.flatnonzero(rows)[cells.row], np.flatnonzero(columns)[cells.col]
                block = sparse.csr_array((cells.data, places), shape=self.shape[1:])
            self.matrices.append(block)
            return
        # A single block that owns its memory can be scaled in place.
        own = block.flags.owndata and block.flags.writeable and block.flags.c_contiguous
        if self.shape[0] == 1 and complete and own and block.dtype == float:
            self.stack = block[None]
        elif self.stack is None:
            self.stack = np.zeros(self.shape)
        if complete:
            np.multiply(block, 1 / divisor, out=self.stack[position], dtype=float)
        else:
            self.stack[position][np.ix_(rows, columns)] = block / divisor
        self.matrices.append(self.stack[position])

    def result(self) -> list[Matrix] | np.ndarray | None:
        return self.matrices if any(map(sparse.issparse, self.matrices)) else self.stack
