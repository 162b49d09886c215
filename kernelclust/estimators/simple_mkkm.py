"""Simple multiple kernel k-means (Liu)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelclust._messages import needs_diagonals
from kernelclust._numeric.arrays import dense
from kernelclust.estimators._base.multiview import RelaxedClusterer
from kernelclust.estimators.parameters import with_parameters
from kernelclust.methods.centres.weights import WeightRun, least_alignment
from kernelclust.methods.centring import unit_diagonal, unit_rows
from kernelclust.methods.weights import WeightedKernel
from kernelclust.protocols import KernelBlocks, Matrix


def _stack(blocks: KernelBlocks) -> np.ndarray:
    """The blocks as one array. The basis builds them afresh for each call, so it may be overwritten."""
    matrices = blocks.matrices
    return matrices if isinstance(matrices, np.ndarray) else np.array([dense(each) for each in matrices])


@with_parameters
class SimpleMKKM(RelaxedClusterer):
    """Minimises over Σw = 1 the largest tr YᵀKY, for K = Σ wᵥ²Kᵥ on centred kernels of unit diagonal.

    It has nothing to tune. It evens out the kernels' influence, so weaker kernels get more weight, not less.

    Parameters
    ----------
    n_clusters, kernels, n_init, max_iter, tol, guard_noise
        As in `MVSpec`, whose attributes it also has. `kernel_weights_` is w², scaled to sum to 1, and
        `objective_` is tr YᵀKY / N.
    preparation : None, or as in `AutoCluster`
        "auto" prepares each view as its values call for, and takes gaps, absent views and categories.
        `preparation_` and `preparation_notes_` then say what was done.
    views, scaling, normalize_kernels, guard_discrete, memory_budget, n_landmarks, random_state, n_jobs
        See the manual's pages on input and on large data.
    """

    n_clusters: int | Sequence[int] | str = 2
    kernels: Any = None
    n_init: int = 10
    max_iter: int = 100
    tol: float = 1e-6
    guard_noise: bool = True
    views: Any = None
    preparation: Any = None
    scaling: Any = "auto"
    normalize_kernels: bool = True
    guard_discrete: bool = True
    memory_budget: Any = "2GB"
    n_landmarks: int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def _weigh(self, blocks: KernelBlocks, usable: np.ndarray) -> Any:
        stack = _stack(blocks)
        self._means, self._squared_lengths = map(np.array, zip(*map(unit_diagonal, stack), strict=True))
        return super()._weigh(KernelBlocks.square(stack), usable)

    def _learn_weights(self, kernel: WeightedKernel) -> WeightRun:
        return least_alignment(kernel, self.n_clusters_, self.max_iter, self.tol)

    def _kernel_of(self, blocks: KernelBlocks) -> Matrix:
        if blocks.row_diagonals is None:
            raise ValueError(needs_diagonals("SimpleMKKM"))
        stack = _stack(blocks)
        for each in zip(stack, blocks.row_diagonals, self._means, self._squared_lengths, strict=True):
            unit_rows(*each)
        return self._combined(KernelBlocks(stack, None, blocks.column_diagonals))
