"""Projected gradient descent on the kernel weights θ."""

import math
from collections.abc import Callable
from typing import TypeVar

import attrs
import numpy as np

from kernelclust.protocols import GradientWeights, KernelBlocks, KernelCombiner, Matrix, checked, offers

_ARMIJO = 1e-4
_SMALLEST_STEP = 1e-3

Result = TypeVar("Result")


@attrs.frozen(eq=False)
class WeightedKernel:
    """K(θ) over the feasible set: θ ≥ 0, zero outside `usable`, and of unit norm unless that is None."""

    blocks: KernelBlocks
    combiner: KernelCombiner
    norm: float | None
    usable: np.ndarray
    prior: np.ndarray | None = None
    """Each kernel's weight before any is learned; equal ones by default."""

    @property
    def is_sum(self) -> bool:
        """Is K(θ) the plain weighted sum of several dense matrices?"""
        stacked = isinstance(self.blocks.matrices, np.ndarray) and self.blocks.row_present is None
        return (
            stacked and len(self.blocks) > 1 and offers(self.combiner, "sums_kernels", "combine", "gradient")
        )

    def normalize(self, theta: np.ndarray) -> np.ndarray:
        if self.norm is None:
            return theta
        theta = theta / theta.max()  # or a large p would underflow
        return theta / np.linalg.norm(theta, self.norm)

    def uniform(self) -> np.ndarray:
        return self.normalize(self.usable / self.usable.sum())

    @property
    def start(self) -> np.ndarray:
        if self.prior is None or not (theta := self.prior * self.usable).any():
            return self.uniform()
        return self.normalize(theta / theta.sum())

    def combine(self, theta: np.ndarray) -> Matrix:
        combined = self.combiner.combine(self.blocks, theta)
        # One row shows a fault that comes with these weights; the whole would cost a pass over memory.
        checked(self.combiner, "a combined kernel", combined[:1], (1, self.blocks.shape[1]))
        return combined

    def gradient(self, theta: np.ndarray, weights: GradientWeights) -> np.ndarray:
        """Return the gradient of θ ↦ objective(normalize(θ)), which leaves the norm alone to first order."""
        raw = self.combiner.gradient(self.blocks, theta, weights)
        return self.projected(theta, checked(self.combiner, "a gradient", raw, theta.shape))

    def projected(self, theta: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """Return what `gradient` does, from the partial derivatives `raw`."""
        if self.norm is not None:
            normal = (
                (theta == theta.max()) / np.sum(theta == theta.max())
                if np.isinf(self.norm)
                else theta ** (self.norm - 1)
            )
            raw = raw - (theta @ raw) * normal
        return np.where(self.usable & ((theta > 0) | (raw < 0)), raw, 0.0)


def armijo_step(
    kernel: WeightedKernel,
    theta: np.ndarray,
    value: float,
    gradient: np.ndarray,
    evaluate: Callable[[np.ndarray], tuple[float, Result]],
    step: float,
    least_gain: float,
) -> tuple[np.ndarray, Result | None, float]:
    """Backtrack until the value falls; return θ, what `evaluate` gave (None if no step) and the next step.

    `step` is relative to ‖θ‖, which makes the path the same at any scale and under any norm.
    """
    # Not NumPy's norm, which gives up the GIL; other threads would then keep this one waiting.
    length, size = math.hypot(*gradient), math.hypot(*theta)
    while length > 0 and step >= _SMALLEST_STEP:
        trial = np.maximum(theta - step * size / length * gradient, 0.0)
        promised = float(gradient @ (theta - trial))
        if promised <= least_gain:
            break
        if not trial.any():
            step /= 2
            continue
        trial = kernel.normalize(trial)
        trial_value, result = evaluate(trial)
        gained = value - trial_value
        # The minimum of the parabola through both values and the slope, as a share of this step.
        best = promised / (2 * (promised - gained)) if gained < promised else np.inf
        if gained >= _ARMIJO * promised:
            return trial, result, min(1.0, step * min(best, 3.0))
        del result  # it may hold an N × N matrix
        step *= max(best, 0.1)
    return theta, None, min(1.0, max(4 * step, 4 * _SMALLEST_STEP))
