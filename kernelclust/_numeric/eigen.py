"""The extreme eigenpairs of a symmetric operator: repeatable, and right when eigenvalues repeat."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import ArpackError, LinearOperator, aslinearoperator, eigsh

from kernelclust._numeric.arrays import Matrix
from kernelclust._numeric.graph_inverse import inverse_near
from kernelclust._numeric.threads import single_threaded

EIGEN_SOLVERS = ("auto", "dense", "lanczos", "lobpcg")

_DENSE_UP_TO = 400
_DENSE_RESCUE_UP_TO = 4000
_TOLERANCE = 1e-8
_BLOCK_TOLERANCE = 1e-6
_BLOCK_STEPS = 150
_ALL_COMPONENTS_UP_TO = 1024
_POWER_STEPS = 4


class Eigenpairs(NamedTuple):
    values: np.ndarray
    """The eigenvalues, the most extreme first."""
    vectors: np.ndarray
    converged: bool


def symmetric_operator(n: int, apply: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
    """Wrap a function of n × k blocks as an n × n LinearOperator."""
    return LinearOperator((n, n), matvec=lambda x: apply(x.reshape(n, 1)), matmat=apply, dtype=float)


def _without(operator: LinearOperator, known: np.ndarray) -> LinearOperator:
    """Return the operator deflated, so that the `known` eigenvectors have the eigenvalue zero."""
    if not known.shape[1]:
        return operator

    def apply(block: np.ndarray) -> np.ndarray:
        image = operator @ block
        return image - known @ (known.T @ image)

    return symmetric_operator(len(known), apply)


def _dense(operator: LinearOperator, count: int) -> tuple[np.ndarray, bool]:
    # Asking LAPACK for a subset can return too few pairs when it cuts through a tie.
    vectors = linalg.eigh(operator @ np.eye(operator.shape[0]), driver="evd", overwrite_a=True)[1]
    return vectors[:, : -count - 1 : -1], True


def _beyond(basis: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span what the vectors add to an orthonormal basis."""
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=0), 1e-300)
    for _ in range(2):  # the second pass removes the rounding error of the first
        vectors = vectors - basis @ (basis.T @ vectors)
        values, axes = np.linalg.eigh(vectors.T @ vectors)
        vectors = vectors @ (axes[:, values > 1e-12] / np.sqrt(values[values > 1e-12]))
    return vectors


def _lobpcg(operator: LinearOperator, count: int) -> tuple[np.ndarray, bool]:
    """Return the top eigenvectors by LOBPCG (Knyazev), and whether they converged."""
    # SciPy's version warns when it stops short, and a warning cannot be silenced safely on threads.
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((operator.shape[0], count)))[0]
    images = operator @ basis
    for _ in range(_BLOCK_STEPS):
        values, axes = np.linalg.eigh(basis.T @ images)
        best = axes[:, -count:]
        vectors = basis @ best
        residuals = images @ best - vectors * values[-count:]
        errors = np.linalg.norm(residuals, axis=0)
        if not (active := errors > _BLOCK_TOLERANCE).any():
            break
        # The next basis: the best vectors, the steps that led to them, and their residuals.
        steps = best[:, active] * (np.arange(len(best)) >= count)[:, None]
        kept = np.hstack([best, _beyond(best, steps)])
        basis, images = basis @ kept, images @ kept
        fresh = _beyond(basis, residuals[:, active])
        basis, images = np.hstack([basis, fresh]), np.hstack([images, operator @ fresh])
    return vectors, bool(errors.max() <= 10 * _BLOCK_TOLERANCE)


def _lanczos(operator: LinearOperator, count: int, spread: bool = False) -> tuple[np.ndarray, bool]:
    """Return the top eigenvectors by Lanczos. Eigenvalues `spread` far apart allow looser settings."""
    least_basis, fine, rough = (6, 1e-6, 3e-2) if spread else (30, _TOLERANCE, 1e-4)
    n, rng = operator.shape[0], np.random.default_rng(0)

    def top(of: LinearOperator, k: int, tol: float) -> tuple[np.ndarray, np.ndarray]:
        basis = min(n, max(2 * k + 1, least_basis))
        return eigsh(of, k, which="LA", v0=rng.standard_normal(n), ncv=basis, tol=tol, maxiter=600, rng=rng)

    values, vectors = top(operator, count, fine)
    # One Krylov space holds one copy of a repeated eigenvalue, so look again beside what was found.
    for _ in range(count):
        rest = _without(operator, vectors)
        if top(rest, 1, rough)[0][0] <= values.min() + _TOLERANCE:
            break
        (value,), missed = top(rest, 1, fine)
        weakest = values.argmin()
        values[weakest], vectors[:, weakest] = value, missed[:, 0]
    return vectors, True


def _by_inverse(matrix: sparse.csr_array, known: np.ndarray, count: int) -> tuple[np.ndarray, bool]:
    """Return the next eigenvectors by shift and invert, shifting by the first known eigenvalue."""
    inverse = inverse_near(matrix, float(known[:, 0] @ (matrix @ known[:, 0])))
    if inverse is None:
        return known[:, :0], False
    return _lanczos(_without(symmetric_operator(len(known), inverse), known), count, spread=True)


def _radius(operator: LinearOperator) -> float:
    """Return a rough lower estimate of the spectral radius, by power iteration."""
    probe, radius = np.random.default_rng(0).standard_normal(operator.shape[0]), 0.0
    for _ in range(5):
        probe = operator @ (probe / np.linalg.norm(probe))
        if not (radius := float(np.linalg.norm(probe))):
            return 1.0
    return radius


def _methods(
    solver: str, n: int, count: int, dense_products: bool
) -> list[Callable[..., tuple[np.ndarray, bool]]]:
    """Return the eigensolvers to try, in order, until one converges."""
    if solver == "dense" or n < 5 * count + 5 or (solver == "auto" and n <= _DENSE_UP_TO):
        return [_dense]
    by_blocks = solver == "lobpcg" or (solver == "auto" and dense_products)
    first, second = (_lobpcg, _lanczos) if by_blocks else (_lanczos, _lobpcg)
    return [first, _dense if n <= _DENSE_RESCUE_UP_TO else second]


def extreme_eigenpairs(
    matrix: Matrix | LinearOperator,
    count: int,
    end: str = "largest",
    known: np.ndarray | None = None,
    solver: str = "auto",
    dense_products: bool | None = None,
) -> Eigenpairs:
    """Return `count` eigenpairs from one `end` of a symmetric array, sparse matrix or LinearOperator.

    `known` holds orthonormal extreme eigenvectors; they come first and are deflated explicitly. With them,
    "auto" may invert a sparse matrix.
    `dense_products` says that each product reads N² numbers, which favours a block method.
    """
    operator, n = aslinearoperator(matrix), matrix.shape[0]
    known = np.empty((n, 0)) if known is None else known[:, :count]
    missing, sign = min(count, n) - known.shape[1], 1.0 if end == "largest" else -1.0
    found, converged = np.empty((n, 0)), True
    if missing:
        dense_products = isinstance(matrix, np.ndarray) if dense_products is None else dense_products
        methods = _methods(solver, n, missing, dense_products)
        if methods == [_dense]:
            operator = aslinearoperator(operator @ np.eye(n))
            radius = float(np.abs(operator.A).sum(axis=1).max()) or 1.0
        else:
            radius = _radius(operator)
        # Shifted to be positive: the solvers' tolerances are relative, and deflation sends values to 0.
        shifted = symmetric_operator(n, lambda block: sign / radius * (operator @ block) + 2 * block)
        attempts = [functools.partial(method, _without(shifted, known)) for method in methods]
        if solver == "auto" and methods[0] is _lanczos and sparse.issparse(matrix) and known.size:
            attempts.insert(0, functools.partial(_by_inverse, sign / radius * matrix, known))
        converged = False
        for attempt in attempts:
            try:
                # NumPy's and SciPy's BLAS threads spin against each other between small products.
                with nullcontext() if dense_products or attempt.func is _dense else single_threaded():
                    found, converged = attempt(missing)
            except (ArpackError, linalg.LinAlgError):
                continue
            if converged:
                break
        if found.shape[1] < missing:
            raise ValueError("no eigensolver could handle this kernel; use a wider kernel or more neighbours")
    vectors = np.hstack([known, found])
    values = np.einsum("ij,ij->j", vectors, operator @ vectors)
    order = np.append(
        np.arange(known.shape[1]), known.shape[1] + np.argsort(-sign * values[known.shape[1] :])
    )
    # A vector's sign is arbitrary; its largest entry is made positive.
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
    return Eigenpairs(values[order], (vectors * signs)[:, order], converged)


def kernel_components(kernel: Matrix, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` positive eigenvalues of the centred kernel, falling, and their eigenvectors."""

    def apply(vectors: np.ndarray) -> np.ndarray:
        product = kernel @ (vectors - vectors.mean(axis=0))
        return product - product.mean(axis=0)

    n = kernel.shape[0]
    if n <= max(4 * count, _ALL_COMPONENTS_UP_TO):
        basis = np.eye(n)
    else:  # subspace iteration, as hundreds of columns are too many for Lanczos
        basis = np.random.default_rng(0).standard_normal((n, count + max(count, 30)))
        for _ in range(_POWER_STEPS):
            basis = linalg.qr(apply(basis), mode="economic")[0]
    values, vectors = linalg.eigh(basis.T @ apply(basis), driver="evd")
    level = max(values[-1], 1e-3 * abs(kernel).max())  # a constant kernel leaves only rounding error
    kept = np.flatnonzero(values > 1e-9 * level)[::-1][:count]
    return values[kept], basis @ vectors[:, kept]
