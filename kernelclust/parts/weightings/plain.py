"""Weightings that do not divide by the degrees."""

import attrs
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from kernelclust._numeric.arrays import reciprocal
from kernelclust.protocols import SpectralProblem, SpectralWeighting, State


@attrs.define
class Identity(SpectralWeighting):
    """V = I: the leading eigenvectors of Ω, which relax kernel alignment. Centred, it is kernel PCA."""

    name = "identity"
    aliases = ("alignment",)
    needs_degrees = False

    def problem(self, kernel: LinearOperator, degrees: np.ndarray) -> SpectralProblem:
        return SpectralProblem(kernel)

    def extend(
        self,
        block: LinearOperator,
        degrees: np.ndarray,
        vectors: np.ndarray,
        values: np.ndarray,
        state: State,
    ) -> np.ndarray:
        # z / √λ, the projection on a unit direction in feature space, as kernel PCA has it.
        sizes = np.abs(values)
        return block @ (vectors * np.sign(values) * reciprocal(np.sqrt(sizes), 1e-6 * np.sqrt(sizes.max())))

    def extension_factors(self, extension: str, degrees: np.ndarray, state: State) -> np.ndarray:
        return np.ones(len(degrees))


@attrs.define
class MinCut(SpectralWeighting):
    """The Fiedler vector and its successors in the unnormalised Laplacian D − Ω."""

    name = "mincut"

    def problem(self, kernel: LinearOperator, degrees: np.ndarray) -> SpectralProblem:
        laplacian = aslinearoperator(sparse.diags_array(degrees)) - kernel
        return SpectralProblem(laplacian, "smallest", np.ones(len(degrees)))

    def extend(
        self,
        block: LinearOperator,
        degrees: np.ndarray,
        vectors: np.ndarray,
        values: np.ndarray,
        state: State,
    ) -> np.ndarray:
        return (block @ vectors) * reciprocal(degrees[:, None] - values, 1e-12 * degrees[:, None])
