"""Combiners in which the views interact."""

import attrs
import numpy as np

from kernelclust._messages import needs_diagonals
from kernelclust._numeric.arrays import dense
from kernelclust._numeric.validators import counting, non_negative
from kernelclust.parts.combiners.linear import presence_factors, sum_derivatives, weighted_sum
from kernelclust.protocols import GradientWeights, KernelBlocks, KernelCombiner


@attrs.define
class PolynomialCombiner(KernelCombiner):
    """(offset + Σ θᵥKᵥ)^degree, elementwise. Homogeneous when the offset is 0."""

    name = "polynomial"
    degree: int = attrs.field(default=2, validator=counting)
    offset: float = attrs.field(default=1.0, validator=non_negative)

    @property
    def homogeneous(self) -> bool:
        return self.offset == 0

    def combine(self, blocks: KernelBlocks, theta: np.ndarray) -> np.ndarray:
        combined = dense(weighted_sum(blocks, theta)) + self.offset
        combined **= self.degree
        return combined

    def gradient(self, blocks: KernelBlocks, theta: np.ndarray, weights: GradientWeights) -> np.ndarray:
        outer = weights.toarray()
        outer *= (dense(weighted_sum(blocks, theta)) + self.offset) ** (self.degree - 1)
        return self.degree * np.array([np.vdot(outer, inner) for inner in sum_derivatives(blocks, theta)])


@attrs.define
class ProductCombiner(KernelCombiner):
    """exp(−Σ θᵥDᵥ), with Dᵥ the squared distances in the feature space of Kᵥ."""

    name = "product"

    def combine(self, blocks: KernelBlocks, theta: np.ndarray) -> np.ndarray:
        if blocks.row_diagonals is None:
            raise ValueError(needs_diagonals("the 'product' combiner"))
        rows, columns = theta @ blocks.row_diagonals, theta @ blocks.column_diagonals
        if blocks.row_present is not None:
            row_factors, column_factors = presence_factors(blocks, theta)
            rows, columns = rows * row_factors**2, columns * column_factors**2
        exponent = 2 * dense(weighted_sum(blocks, theta))
        exponent -= rows[:, None]
        exponent -= columns
        return np.exp(exponent, out=exponent)

    def gradient(self, blocks: KernelBlocks, theta: np.ndarray, weights: GradientWeights) -> np.ndarray:
        outer = weights.toarray()
        outer *= self.combine(blocks, theta)
        sums = outer.sum(axis=1)
        return 2 * np.array(
            [np.vdot(outer, inner) - sums @ inner.diagonal() for inner in sum_derivatives(blocks, theta)]
        )
