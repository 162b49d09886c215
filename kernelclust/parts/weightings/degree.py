"""Weightings V = (D + τI)⁻¹, solved in the symmetric form V^½ Ω V^½ u = λu."""

import attrs
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from kernelclust._numeric.arrays import reciprocal
from kernelclust._numeric.validators import positive
from kernelclust.protocols import SpectralProblem, SpectralWeighting, State


def _symmetric_problem(kernel: LinearOperator, degrees: np.ndarray, shift: float) -> SpectralProblem:
    roots = reciprocal(np.sqrt(degrees + shift))
    half = aslinearoperator(sparse.diags_array(roots))
    trivial = None if shift else np.sqrt(degrees)
    return SpectralProblem(half @ kernel @ half, trivial=trivial, state={"roots": roots, "shift": shift})


def _scores(block: LinearOperator, vectors: np.ndarray, values: np.ndarray, state: State) -> np.ndarray:
    """Return z(x) / λ, where z(x) = Σ αₗK(xₗ, x) and α = V^½u."""
    return block @ (state["roots"][:, None] * vectors * reciprocal(values, 1e-10))


@attrs.define
class RandomWalk(SpectralWeighting):
    """V = D⁻¹: the eigenvectors of the random walk D⁻¹Ω, which relax the normalised cut."""

    name = "random_walk"
    aliases = ("ncut",)

    def problem(self, kernel: LinearOperator, degrees: np.ndarray) -> SpectralProblem:
        return _symmetric_problem(kernel, degrees, 0.0)

    def extend(
        self,
        block: LinearOperator,
        degrees: np.ndarray,
        vectors: np.ndarray,
        values: np.ndarray,
        state: State,
    ) -> np.ndarray:
        return _scores(block, vectors, values, state) * reciprocal(degrees)[:, None]

    def extension_factors(self, extension: str, degrees: np.ndarray, state: State) -> np.ndarray:
        return degrees if extension == "scores" else np.sqrt(degrees)


@attrs.define
class NJW(SpectralWeighting):
    """The eigenvectors of D^−½ΩD^−½, with rows at unit length (Ng, Jordan and Weiss)."""

    name = "njw"
    unit_rows = True

    def problem(self, kernel: LinearOperator, degrees: np.ndarray) -> SpectralProblem:
        return _symmetric_problem(kernel, degrees, 0.0)

    def extend(
        self,
        block: LinearOperator,
        degrees: np.ndarray,
        vectors: np.ndarray,
        values: np.ndarray,
        state: State,
    ) -> np.ndarray:
        return _scores(block, vectors, values, state) * reciprocal(np.sqrt(degrees + state["shift"]))[:, None]

    def extension_factors(self, extension: str, degrees: np.ndarray, state: State) -> np.ndarray:
        return np.sqrt(degrees + state["shift"]) if extension == "scores" else np.ones(len(degrees))


@attrs.define
class Regularized(NJW):
    """`njw` with every degree raised by `strength` times the mean degree, for sparse or hub-ridden graphs."""

    name = "regularized"
    strength: float = attrs.field(default=1.0, validator=positive)

    def problem(self, kernel: LinearOperator, degrees: np.ndarray) -> SpectralProblem:
        return _symmetric_problem(kernel, degrees, self.strength * float(degrees.mean()))
