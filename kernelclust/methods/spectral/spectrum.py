"""Weighted kernel PCA: solve a weighting's eigenproblem, and embed any sample by its scores."""

import contextlib
from typing import Any

import attrs
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from kernelclust._numeric.arrays import reciprocal
from kernelclust._numeric.eigen import extreme_eigenpairs
from kernelclust.protocols import Matrix, SpectralWeighting, State, checked, describe

EXTENSIONS = ("relaxed", "scores", "nystrom")


@attrs.frozen(eq=False)
class Spectrum:
    """A solved eigenproblem, with what it takes to extend the solution."""

    weighting: Any
    state: State
    values: np.ndarray
    vectors: np.ndarray
    extension: str
    column_means: np.ndarray | None
    """The column means of the training kernel, if it was centred."""
    landmark_factor: Matrix | None
    """For a low-rank kernel Ω(x, ·) = k(x, landmarks) @ landmark_factor."""
    n_pieces: int
    converged: bool

    def leading(self, count: int) -> "Spectrum":
        return attrs.evolve(self, values=self.values[:count], vectors=self.vectors[:, :count])

    def embed(self, block: Matrix) -> np.ndarray:
        """Embed the rows of a kernel block against the training samples, or against the landmarks."""
        operator = _full_block(block, self.landmark_factor)
        if self.column_means is not None:
            operator = _centred(operator, self.column_means)
        degrees = _degrees(operator)
        relaxed = self.weighting.extend(operator, degrees, self.vectors, self.values, self.state)
        checked(self.weighting, "an embedding", relaxed, (block.shape[0], len(self.values)))
        if self.extension == "relaxed":
            return relaxed
        return relaxed * self.weighting.extension_factors(self.extension, degrees, self.state)[:, None]


def _full_block(block: Matrix, landmark_factor: Matrix | None) -> LinearOperator:
    operator = aslinearoperator(block)
    return operator if landmark_factor is None else operator @ aslinearoperator(landmark_factor)


def _degrees(operator: LinearOperator) -> np.ndarray:
    return np.maximum(operator @ np.ones(operator.shape[1]), 0.0)


def _centred(operator: LinearOperator, column_means: np.ndarray) -> LinearOperator:
    def apply(vectors: np.ndarray) -> np.ndarray:
        vectors = vectors - vectors.mean(axis=0)
        return operator @ vectors - column_means @ vectors

    return LinearOperator(operator.shape, matvec=apply, matmat=apply, dtype=float)


def _connected_components(kernel: Matrix, low_rank: bool) -> np.ndarray:
    """Return each sample's connected component. A dense kernel counts as one component."""
    if not sparse.issparse(kernel):
        return np.zeros(kernel.shape[0], dtype=int)
    graph = sparse.block_array([[None, kernel], [kernel.T, None]]) if low_rank else kernel
    labels = connected_components(graph > 0, directed=False)[1][: kernel.shape[0]]
    return np.unique(labels, return_inverse=True)[1]


def _trivial_vectors(trivial: np.ndarray, components: np.ndarray, count: int) -> np.ndarray:
    """Return an orthonormal basis: the trivial vector, then contrasts between connected components."""
    masses = np.bincount(components, trivial**2)
    loads = np.zeros(min(count, int(np.count_nonzero(masses))))
    bins = np.empty(len(masses), dtype=int)
    # With more components than vectors any grouping is as good, so make the groups even.
    for component in np.argsort(-masses, kind="stable"):
        bins[component] = loads.argmin()
        loads[bins[component]] += masses[component]
    parts = trivial[:, None] * (bins[components, None] == np.arange(len(loads) - 1))
    return np.linalg.qr(np.column_stack([trivial, parts]))[0]


def _is_sparse(operator: object) -> bool:
    """Is it made of sparse matrices and numbers alone? SciPy lists an operator's operands in `args`."""
    operands = getattr(operator, "args", ())
    return (
        sparse.issparse(operator)
        or np.isscalar(operator)
        or bool(operands and all(map(_is_sparse, operands)))
    )


def _multiplied_out(operator: Matrix | LinearOperator) -> Matrix | LinearOperator:
    """Return the operator as one sparse matrix if possible, which is quicker and can be factorised."""
    if _is_sparse(operator):
        with contextlib.suppress(TypeError, ValueError):  # not all of SciPy's operators take sparse input
            if sparse.issparse(matrix := operator @ sparse.eye_array(operator.shape[0], format="csr")):
                return matrix
    return operator


def anchor_factor(to_landmarks: Matrix) -> Matrix:
    """Return Λ⁻¹Zᵀ, for the graph ZΛ⁻¹Zᵀ of two steps through the landmarks, which keeps the degrees."""
    factor = sparse.diags_array(reciprocal(to_landmarks.sum(axis=0))) @ to_landmarks.T
    return factor.tocsr() if sparse.issparse(factor) else factor


def fit_spectrum(
    kernel: Matrix,
    weighting: SpectralWeighting,
    count: int,
    *,
    center: bool = False,
    extension: str = "relaxed",
    solver: str = "auto",
    landmark_factor: Matrix | None = None,
) -> Spectrum:
    """Return the `count` leading solutions for an N × N kernel, or an N × landmarks one and its factor."""
    n, low_rank = kernel.shape[0], landmark_factor is not None
    operator, column_means = _full_block(kernel, landmark_factor), None
    degrees = _degrees(operator)
    # The graph weightings set their trivial vector aside, which is what weighted centring does.
    if center and not weighting.needs_degrees:
        column_means = operator @ np.full(n, 1 / n)
        operator = _centred(operator, column_means)
    problem = weighting.problem(operator, degrees)
    if getattr(getattr(problem, "operator", None), "shape", None) != (n, n):
        raise ValueError(f"{describe(weighting)} must return a SpectralProblem with a {n} × {n} operator")
    checked(weighting, "its operator", problem.operator @ np.ones(n), (n,))
    components, known = _connected_components(kernel, low_rank), None
    if problem.trivial is not None and checked(weighting, "a trivial vector", problem.trivial, (n,)).any():
        known = _trivial_vectors(problem.trivial, components, count)
    dense_products = not sparse.issparse(kernel)
    matrix = problem.operator if low_rank else _multiplied_out(problem.operator)
    values, vectors, converged = extreme_eigenpairs(matrix, count, problem.end, known, solver, dense_products)
    n_pieces = int(components.max()) + 1
    return Spectrum(
        weighting,
        problem.state,
        values,
        vectors,
        extension,
        column_means,
        landmark_factor,
        n_pieces,
        converged,
    )
