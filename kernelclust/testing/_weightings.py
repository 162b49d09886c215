"""What every spectral weighting must satisfy, against a dense solution of its eigenproblem."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from kernelclust.protocols import SpectralProblem, checked
from kernelclust.testing._case import Case, Inapplicable, read_only, require, require_close, require_plain

_N_VECTORS = 3


def _posed(case: Case) -> tuple[np.ndarray, SpectralProblem, np.ndarray]:
    """A kernel, its problem, and the problem's operator as an array."""
    kernel = read_only(case.blocks().matrices.sum(axis=0))
    problem = case.part.problem(aslinearoperator(kernel), read_only(kernel.sum(axis=1)))
    require(isinstance(problem, SpectralProblem), "`problem` must return a SpectralProblem")
    require(problem.end in ("largest", "smallest"), f"end is {problem.end!r}, not 'largest' or 'smallest'")
    return kernel, problem, checked(case.part, "an operator", problem.operator @ np.eye(case.n), kernel.shape)


def _leading(problem: SpectralProblem, operator: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(operator)
    order = np.argsort(values if problem.end == "smallest" else -values)[:_N_VECTORS]
    return read_only(values[order]), read_only(vectors[:, order])


def _extend(weighting: Any, block: np.ndarray, problem: SpectralProblem, operator: np.ndarray) -> np.ndarray:
    values, vectors = _leading(problem, operator)
    extended = weighting.extend(aslinearoperator(block), block.sum(axis=1), vectors, values, problem.state)
    return checked(weighting, "an embedding", extended, (len(block), _N_VECTORS))


def savable_state(case: Case) -> None:
    require_plain(_posed(case)[1].state)


def symmetry(case: Case) -> None:
    operator = _posed(case)[2]
    require_close(operator, operator.T, "the operator is not symmetric; pose V^½ΩV^½ in place of VΩ")


def trivial_vector(case: Case) -> None:
    _, problem, operator = _posed(case)
    if problem.trivial is None:
        raise Inapplicable("it declares none")
    first = _leading(problem, operator)[1][:, 0]
    require_close(
        problem.trivial,
        first * (first @ problem.trivial),
        f"`trivial` is not the eigenvector at the {problem.end} end",
    )


def exact_extension(case: Case) -> None:
    kernel, problem, operator = _posed(case)
    extended, vectors = _extend(case.part, kernel, problem, operator), _leading(problem, operator)[1]
    failure = "on the training kernel, `extend` does not give the eigenvectors back"
    require(extended.any(axis=0).all(), f"{failure}: a column is zero")
    # A factor per row and one per column is a ratio of rank one; cross-multiplying avoids dividing by 0.
    for column in range(1, _N_VECTORS):
        got, wanted = extended[:, column] * vectors[:, 0], extended[:, 0] * vectors[:, column]
        fitted = wanted * (wanted @ got) / (wanted @ wanted)
        require_close(got, fitted, f"{failure}, even up to a factor per row and per column", 1e-6)


def independent_rows(case: Case) -> None:
    kernel, problem, operator = _posed(case)
    whole = _extend(case.part, kernel, problem, operator)
    for rows in (slice(1), slice(2, 7)):
        require_close(
            _extend(case.part, kernel[rows], problem, operator),
            whole[rows],
            "a sample's embedding depends on the others in its block; keep such quantities in `state`",
        )


def far_sample(case: Case) -> None:
    """A new sample that resembles nothing has degree 0, and must not become NaN."""
    _extend(case.part, np.zeros((1, case.n)), *_posed(case)[1:])


CHECKS = [savable_state, symmetry, trivial_vector, exact_extension, independent_rows, far_sample]
