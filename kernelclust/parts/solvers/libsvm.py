"""An adapter for LIBSVM (Chang and Lin)."""

import ctypes
from typing import Any

import attrs
import numpy as np

from kernelclust._numeric.jit import native
from kernelclust._numeric.validators import positive
from kernelclust.parts.solvers.kkt import solution_from
from kernelclust.protocols import Box, DualSolution, DualSolver

_FLOAT32_NOISE = 1e-6  # LIBSVM caches K in float32, so its gradient is off by this much per unit of Σ|β|


def _library() -> Any:
    try:
        from libsvm import svm
    except ImportError as error:
        raise ImportError(
            "the 'libsvm' solver needs libsvm-official: install kernelclust with the extra [libsvm] "
            "(on Linux that takes a C++ compiler), or use solver='smo'"
        ) from error
    return svm


@native
def _pack(kernel: np.ndarray, offset: float, factor: float, indices: np.ndarray, values: np.ndarray) -> None:
    """Fill the nodes (an int, padding, a double) in one pass; the library's own packing is a Python loop."""
    n = len(kernel)
    for i in range(n):
        indices[i, 0], values[i, 1] = 0, i + 1
        for j in range(n):
            indices[i, 4 * j + 4], values[i, 2 * j + 3] = j + 1, (kernel[i, j] - offset) * factor
        indices[i, 4 * n + 4] = -1


class _PreparedLibSVM:
    def __init__(self, tol: float, kernel: np.ndarray) -> None:
        self.svm = svm = _library()
        self.kernel, self.tol = kernel, tol
        n = len(kernel)
        # A constant offset changes no solution, but would use up the float32 cache's digits.
        offset = kernel[:: max(1, n // 32)].mean()
        self.unit = float(np.abs(kernel.diagonal() - offset).mean()) or 1.0
        # Its guard against zero curvature is absolute, so the unit is divided out too.
        self.nodes = np.empty((n, n + 2), dtype=np.dtype(svm.svm_node))
        _pack(kernel, float(offset), 1 / self.unit, self.nodes.view(np.intc), self.nodes.view(float))
        self.row_addresses = self.nodes.ctypes.data + self.nodes.strides[0] * np.arange(n, dtype=np.uintp)
        self.parameter = svm.svm_parameter(f"-q -t 4 -p 0 -e {tol} -m {max(100, 4 * n * n >> 20)}")

    def solve(self, y: np.ndarray, box: Box, scale: float, start: DualSolution | None = None) -> DualSolution:
        svm, y = self.svm, np.ascontiguousarray(y, dtype=float)
        problem = svm.svm_problem.__new__(svm.svm_problem)
        problem.l = len(y)
        problem.y = y.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
        problem.x = self.row_addresses.ctypes.data_as(ctypes.POINTER(ctypes.POINTER(svm.svm_node)))
        self.parameter.svm_type = 0 if box.loss == "hinge" else 3
        factor = scale / self.unit  # LIBSVM has no scale, so it solves for β / factor
        self.parameter.C = box.C / factor
        model = svm.toPyModel(svm.libsvm.svm_train(problem, self.parameter))
        beta = np.zeros(len(y))
        if model.l:
            support = np.ctypeslib.as_array(model.sv_indices, (model.l,)) - 1
            beta[support] = factor * np.ctypeslib.as_array(model.sv_coef[0], (model.l,))
        noise = _FLOAT32_NOISE * np.abs(beta).sum() * self.unit / scale
        return solution_from(self.kernel, beta, y, box, scale, 1.01 * self.tol + noise)


@attrs.define
class LibSVM(DualSolver):
    """LIBSVM, from the extra `libsvm`. It has no warm start."""

    name = "libsvm"
    tol: float = attrs.field(default=1e-3, validator=positive)

    def prepare(self, kernel: np.ndarray) -> _PreparedLibSVM:
        return _PreparedLibSVM(self.tol, kernel)
