"""The weighted sum of kernels."""

from collections.abc import Iterable

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import dense
from kernelclust._numeric.jit import native
from kernelclust.protocols import GradientWeights, KernelBlocks, KernelCombiner, Matrix


@native
def _sum_stack(stack: np.ndarray, theta: np.ndarray, total: np.ndarray) -> None:
    # Row by row, so that the running sum stays in cache and kernels of zero weight are never read.
    active = np.flatnonzero(theta)
    for i in range(stack.shape[1]):
        out = total[i]
        out[:] = 0.0
        for k in range(0, len(active), 2):  # in pairs, for two memory streams
            first, second = active[k], active[min(k + 1, len(active) - 1)]
            a, b = theta[first], theta[second] if second != first else 0.0
            row_a, row_b = stack[first, i], stack[second, i]
            for j in range(len(out)):
                out[j] += a * row_a[j] + b * row_b[j]


@native
def _quadratic_forms(stack: np.ndarray, factors: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return Σᵣ cᵣ·uᵣᵀKᵥuᵣ for each v. Memory is the bottleneck, so only the lower triangles are read."""
    forms, buffer = np.zeros(len(stack)), np.empty(stack.shape[1])
    for i in range(stack.shape[1]):
        weights = buffer[: i + 1]
        weights[:] = 0.0
        for r in range(len(factors)):
            scale, factor = 2 * coefficients[r] * factors[r, i], factors[r]
            if scale != 0.0:
                for j in range(i + 1):
                    weights[j] += scale * factor[j]
        weights[i] /= 2
        for v in range(len(stack)):
            row, total = stack[v, i], 0.0
            for j in range(i + 1):
                total += weights[j] * row[j]
            forms[v] += total
    return forms


def presence_factors(blocks: KernelBlocks, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, per row and per column, 1 / √(the share of the weight in the views that the sample has).

    Scaling by these makes up for absent views and, unlike a factor per pair, keeps K definite.
    """
    shares = [theta @ np.asarray(mask) / theta.sum() for mask in (blocks.row_present, blocks.column_present)]
    rows, columns = (np.where(share > 0, share, 1.0) ** -0.5 for share in shares)
    return rows, columns


def weighted_sum(blocks: KernelBlocks, theta: np.ndarray) -> Matrix:
    """Return Σ θᵥKᵥ, which is sparse if all the kernels are."""
    matrices = blocks.matrices
    if len(blocks) == 1 and theta[0] == 1:
        total = matrices[0]
    elif isinstance(matrices, np.ndarray):
        total = np.empty(blocks.shape)
        _sum_stack(np.ascontiguousarray(matrices), np.array(theta, dtype=float), total)
    else:
        total = sum(weight * matrix for weight, matrix in zip(theta, matrices, strict=True))
    if blocks.row_present is None:
        return total
    rows, columns = presence_factors(blocks, theta)
    return sparse.diags_array(rows) @ total @ sparse.diags_array(columns)


def sum_derivatives(blocks: KernelBlocks, theta: np.ndarray) -> Iterable[np.ndarray]:
    """Yield ∂/∂θᵥ of `weighted_sum`, one matrix at a time."""
    if blocks.row_present is None:
        yield from map(dense, blocks.matrices)
        return
    total, (factors, _) = dense(weighted_sum(blocks, theta)), presence_factors(blocks, theta)
    for matrix, present in zip(blocks.matrices, blocks.row_present, strict=True):
        log_slope = (1 - present * factors**2) / (2 * theta.sum())
        yield dense(matrix) * np.outer(factors, factors) + total * np.add.outer(log_slope, log_slope)


@attrs.define
class LinearCombiner(KernelCombiner):
    """Σ θᵥKᵥ."""

    name = "linear"
    homogeneous = True
    sums_kernels = True

    def combine(self, blocks: KernelBlocks, theta: np.ndarray) -> Matrix:
        return weighted_sum(blocks, theta)

    def gradient(self, blocks: KernelBlocks, theta: np.ndarray, weights: GradientWeights) -> np.ndarray:
        if isinstance(blocks.matrices, np.ndarray) and blocks.row_present is None:
            stack, factors = (
                np.ascontiguousarray(blocks.matrices),
                np.ascontiguousarray(dense(weights.factors)),
            )
            forms = _quadratic_forms(stack, factors, weights.coefficients)
            return forms + weights.identity * blocks.column_diagonals.sum(axis=1)
        return np.array([weights.inner(derivative) for derivative in sum_derivatives(blocks, theta)])
