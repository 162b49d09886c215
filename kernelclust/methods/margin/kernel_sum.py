"""The kernel of two clusters, as a weighted sum that is read a few rows at a time.

New weights change every entry of Σ θᵥKᵥ, but a search reads only the rows of the samples near the
hyperplane. Whatever else J needs is linear in θ, and is kept for each Kᵥ.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelclust._numeric.jit import native, read_only
from kernelclust.protocols import offers


@native
def _bilinear_forms(stack: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return leftᵀKᵥright for each v, from the rows at which `left` is not zero."""
    forms, rows = np.zeros(len(stack)), np.flatnonzero(left)
    for v in range(len(stack)):
        for i in rows:
            row, total = stack[v, i], 0.0
            for j in range(len(right)):
                total += row[j] * right[j]
            forms[v] += left[i] * total
    return forms


@native
def _support_forms(stack: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """Return βᵀKᵥβ for each v, from the lower triangle among the support vectors."""
    forms, support = np.zeros(len(stack)), np.flatnonzero(beta)
    weights, columns = beta[support], support.view(np.uint64)
    for v in range(len(stack)):
        for place, i in enumerate(columns):
            total = stack[v, i, i] * weights[place] / 2
            for k in range(place):
                total += stack[v, i, columns[k]] * weights[k]
            forms[v] += 2 * weights[place] * total
    return forms


class Terms:
    """The kernels Kᵥ and their sums. It remembers the last labels, so each thread needs a shallow copy."""

    def __init__(self, stack: np.ndarray) -> None:
        self.stack = np.ascontiguousarray(stack, dtype=float)
        self.diagonals = self.stack.diagonal(axis1=1, axis2=2).copy()
        ones = np.ones(stack.shape[1])
        self.row_sums = self.stack @ ones
        self.traces, self.totals = self.diagonals.sum(axis=1), self.row_sums.sum(axis=1)
        self._last = ones, self.totals

    def label_forms(self, y: np.ndarray) -> np.ndarray:
        """Return yᵀKᵥy for each v, from the rows of the samples that changed sides since the last call."""
        last, forms = self._last
        if abs(agreement := (last * y).sum()) < len(y):
            last = last if agreement >= 0 else -last
            self._last = y, forms + _bilinear_forms(read_only(self.stack), y - last, y + last)
        return self._last[1]

    def support_forms(self, beta: np.ndarray) -> np.ndarray:
        """Return βᵀKᵥβ for each v."""
        return _support_forms(read_only(self.stack), np.array(beta, dtype=float))


class KernelSum:
    """Σ θᵥKᵥ, with a solver bound to it. `add_up` gives the whole matrix, if the solver needs that."""

    def __init__(
        self, terms: Terms, theta: np.ndarray, add_up: Callable[[], np.ndarray], solver: Any
    ) -> None:
        self._terms, self._theta = terms, theta
        self.diagonal, self.row_sums = theta @ terms.diagonals, theta @ terms.row_sums
        self.trace, self.total = float(theta @ terms.traces), float(theta @ terms.totals)
        self._whole = None if len(theta) > 1 and offers(solver, "prepare_sum", "prepare") else add_up()
        self.solver = (
            solver.prepare_sum(read_only(terms.stack), theta)
            if self._whole is None
            else solver.prepare(self._whole)
        )

    @classmethod
    def of(cls, matrix: np.ndarray, solver: Any) -> "KernelSum":
        return cls(Terms(matrix[None]), np.ones(1), lambda: matrix, solver)

    def row(self, sample: int) -> np.ndarray:
        return self._theta @ self._terms.stack[:, sample] if self._whole is None else self._whole[sample]

    def times(self, beta: np.ndarray) -> np.ndarray:
        if self._whole is None:
            return self.solver.times(beta)
        support = np.flatnonzero(beta)
        return beta[support] @ self._whole[support] if len(support) < len(beta) / 8 else self._whole @ beta

    def label_form(self, y: np.ndarray) -> float:
        return float(self._theta @ self._terms.label_forms(y))
