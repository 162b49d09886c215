"""A combiner: one kernel from several, and its gradient in their weights."""

import attrs
import numpy as np
from scipy import sparse

from kernelclust.protocols import GradientWeights, KernelBlocks, KernelCombiner, Matrix


def _dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@attrs.define
class Anova(KernelCombiner):
    """Π (1 + θᵥKᵥ) − 1, elementwise: each kernel alone, and every interaction between them.

    Unlike `polynomial` it never multiplies a kernel by itself. An absent view is a factor of 1.
    """

    name = "anova"
    homogeneous = False

    def combine(self, blocks: KernelBlocks, theta: np.ndarray) -> np.ndarray:
        total = np.zeros(blocks.shape)
        for weight, matrix in zip(theta, blocks.matrices, strict=True):
            total += weight * _dense(matrix) * (1 + total)
        return total

    def gradient(self, blocks: KernelBlocks, theta: np.ndarray, weights: GradientWeights) -> np.ndarray:
        # ∂K/∂θᵥ is Kᵥ times the product of the other factors.
        others = (1 + self.combine(blocks, row) for row in theta * (1 - np.eye(len(theta))))
        pairs = zip(blocks.matrices, others, strict=True)
        return np.array([weights.inner(_dense(matrix) * product) for matrix, product in pairs])
