"""An adapter for OSQP (Stellato et al.), a general solver of quadratic programs."""

import atexit
import ctypes
import functools
import signal
import threading
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from scipy import linalg, sparse

from kernelclust._numeric.validators import counting, positive
from kernelclust.parts.solvers.kkt import solution_from
from kernelclust.protocols import Box, DualSolution, DualSolver


@functools.cache
def _interrupt_flag(library: str) -> Callable[[], int]:
    """Return OSQP's Ctrl-C flag, if it is exported. Its status misses a Ctrl-C in the last iteration."""
    return getattr(ctypes.CDLL(library), "osqp_is_interrupted", lambda: 0)


class _SerialRunner:
    """Runs one program at a time, and hands a Ctrl-C that OSQP caught on to Python.

    While it solves, OSQP puts its own handler in place of the process's. Two solves at once would each put
    back the other's, and leave Ctrl-C dead.
    """

    def __init__(self) -> None:
        self._lock, self._interruptions = threading.RLock(), 0
        atexit.register(self._lock.acquire)  # a thread that is still in OSQP at the end aborts the process

    def solve(self, program: Any) -> Any:
        flag, before = _interrupt_flag(program.ext.__file__), self._interruptions
        with self._lock:
            while self._interruptions == before:
                result = program.solve(raise_error=False)
                stopped = result.info.status == "interrupted"
                if stopped or flag():
                    # A program's own handler, or none, may mean that the work is to go on.
                    self._interruptions += signal.getsignal(signal.SIGINT) is signal.default_int_handler
                    signal.raise_signal(signal.SIGINT)
                if not stopped:
                    return result
        raise KeyboardInterrupt  # Python raises it only on the main thread


_RUNNER = _SerialRunner()


class _PreparedOSQP:
    """Factorises once: new labels, boxes and scales change only the vectors of the program."""

    def __init__(self, solver: "OSQP", kernel: np.ndarray) -> None:
        import osqp

        self.kernel, self.tol = kernel, solver.tol
        n = len(kernel)
        means = kernel.mean(axis=0)
        centred = kernel - means - means[:, None] + means.mean()  # the same problem, as Σβ = 0
        self.unit = float(np.abs(centred.diagonal()).mean()) or 1.0
        centred /= self.unit
        try:
            linalg.cholesky(centred + 1e-7 * np.eye(n), overwrite_a=True)
        except linalg.LinAlgError:  # OSQP takes convex problems only
            centred -= linalg.eigvalsh(centred)[0] * np.eye(n)
        self.program = osqp.OSQP(algebra="builtin")
        self.program.setup(
            sparse.csc_matrix(np.triu(centred)),
            np.zeros(n),
            sparse.csc_matrix(sparse.vstack([np.ones((1, n)), sparse.eye(n)])),
            np.append(0.0, -np.ones(n)),
            np.append(0.0, np.ones(n)),
            max_iter=solver.max_iter,
            verbose=False,
        )

    def solve(self, y: np.ndarray, box: Box, scale: float, start: DualSolution | None = None) -> DualSolution:
        factor = scale / self.unit  # the program's variable is β / factor
        lower, upper = (bound / factor for bound in box.bounds(y))
        self.program.update(q=-np.asarray(y, dtype=float), l=np.append(0.0, lower), u=np.append(0.0, upper))
        # Its residuals are not our KKT gap, so it is run on, more tightly, until that gap closes.
        for tightening in (1e-1, 1e-2, 1e-3, 1e-4):
            self.program.update_settings(eps_abs=self.tol * tightening, eps_rel=0.0)
            result = _RUNNER.solve(self.program)
            # One projection step lands exactly on the bounds whose multipliers are active.
            variable = np.clip(result.x + result.y[1:], lower, upper)
            free = (lower < variable) & (variable < upper)
            variable[free] -= variable.sum() / max(1, free.sum())
            beta = factor * np.clip(variable, lower, upper)
            solution = solution_from(self.kernel, beta, y, box, scale, self.tol)
            if abs(beta.sum()) > 1e-9 * np.abs(beta).sum():
                solution = attrs.evolve(solution, converged=False)
            if solution.converged or result.info.status != "solved":
                break
        return solution


@attrs.define
class OSQP(DualSolver):
    """OSQP, a general quadratic-program solver: slow here, but an independent check."""

    name = "osqp"
    tol: float = attrs.field(default=1e-3, validator=positive)
    max_iter: int = attrs.field(default=100_000, validator=counting)

    def prepare(self, kernel: np.ndarray) -> _PreparedOSQP:
        return _PreparedOSQP(self, kernel)
