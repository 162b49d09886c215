"""A spectral weighting: an eigenproblem from a kernel, and its solution for new samples."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from kernelclust.protocols import SpectralProblem, SpectralWeighting, State


def _power(values: np.ndarray, exponent: float) -> np.ndarray:
    """Zero for a sample with no neighbour."""
    return np.power(values, exponent, out=np.zeros(len(values)), where=values > 1e-150)


@attrs.define
class Diffusion(SpectralWeighting):
    """The random walk on D^−α Ω D^−α, as in diffusion maps: α = 1 discounts uneven sampling density.

    α = 0 is `random_walk`.
    """

    name = "diffusion"
    alpha: float = attrs.field(default=0.5, validator=[attrs.validators.ge(0), attrs.validators.le(1)])

    def problem(self, kernel: Any, degrees: np.ndarray) -> SpectralProblem:
        discounts = _power(degrees, -self.alpha)
        new_degrees = discounts * (kernel @ discounts)
        factors = discounts * _power(new_degrees, -0.5)
        side = aslinearoperator(sparse.diags_array(factors))  # the kernel is an operator, not an array
        state = {"discounts": discounts, "factors": factors}
        return SpectralProblem(side @ kernel @ side, "largest", _power(new_degrees, 0.5), state)

    def extend(
        self, block: Any, degrees: np.ndarray, vectors: np.ndarray, values: np.ndarray, state: State
    ) -> np.ndarray:
        # One step of the walk from each new sample, whose own discount cancels.
        steps = (block @ (state["factors"][:, None] * vectors)) * _power(block @ state["discounts"], -1)[
            :, None
        ]
        return np.divide(steps, values, out=np.zeros(steps.shape), where=np.abs(values) > 1e-10)
