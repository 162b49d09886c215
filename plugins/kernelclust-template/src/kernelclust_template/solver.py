"""A dual solver: maximises yᵀβ − βᵀKβ / 2s subject to Σβ = 0 and a box."""

import operator

import attrs
import numpy as np

from kernelclust.protocols import Box, DualSolution, DualSolver


def _feasible(beta: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Clip to the box, then take any excess of Σβ from the smallest entries of that sign."""
    beta = np.clip(beta, lower, upper)
    sign = np.sign(beta.sum())
    donors = np.flatnonzero(sign * beta > 0)
    donors = donors[np.argsort(sign * beta[donors])]
    sizes = sign * beta[donors]
    beta[donors] = sign * np.clip(sizes.cumsum() - abs(beta.sum()), 0, sizes)
    return beta


def _newton_direction(hessian: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The best step that keeps Σβ. A trace of ridge makes it very long where K is singular."""
    size = len(gradient)
    system = np.ones((size + 1, size + 1))
    system[:size, :size] = hessian / (np.abs(hessian).max() or 1.0) + 1e-11 * np.eye(size)
    system[size, size] = 0
    direction = np.linalg.solve(system, np.append(gradient - gradient.mean(), 0))[:size]
    return direction - direction.mean()


@attrs.frozen(eq=False)
class PreparedActiveSet:
    """The solver bound to one kernel. Work that depends on K alone would be kept here."""

    kernel: np.ndarray
    tol: float
    max_iter: int

    def solve(self, y: np.ndarray, box: Box, scale: float, start: DualSolution | None = None) -> DualSolution:
        lower, upper = box.bounds(y)
        beta = np.zeros(len(y)) if start is None else _feasible(start.beta, lower, upper)
        for steps_left in range(self.max_iter, -1, -1):
            kernel_beta = self.kernel @ beta
            gradient = y - kernel_beta / scale
            can_rise, can_fall = beta < upper, beta > lower
            top = np.where(can_rise, gradient, -np.inf).argmax()
            bottom = np.where(can_fall, gradient, np.inf).argmin()
            gap = gradient[top] - gradient[bottom]
            if gap <= self.tol or not steps_left:
                break
            # Settle the free variables first; only then release the worst pair from their bounds.
            working = can_rise & can_fall
            if not working.any() or np.ptp(gradient[working]) <= self.tol / 2:
                working[[top, bottom]] = True
            for chosen in (np.flatnonzero(working), np.array([top, bottom])):
                hessian = self.kernel[chosen][:, chosen] / scale
                direction = _newton_direction(hessian, gradient[chosen])
                if direction @ gradient[chosen] < 0:  # K is slightly indefinite
                    direction = -direction
                bounds = np.where(direction > 0, upper[chosen], lower[chosen])
                room = np.full(len(chosen), np.inf)
                np.divide(bounds - beta[chosen], direction, out=room, where=direction != 0)
                if room.min() > 0:  # otherwise a bound blocks the way, and the pair moves alone
                    break
            curvature = direction @ hessian @ direction
            step = min(room.min(), direction @ gradient[chosen] / curvature if curvature > 0 else np.inf)
            beta[chosen] = np.where(room <= step * (1 + 1e-12), bounds, beta[chosen] + step * direction)
        bias = (gradient[top] + gradient[bottom]) / 2
        return DualSolution(beta, kernel_beta, float(bias), bool(gap <= self.tol))


@attrs.define
class ActiveSet(DualSolver):
    """Newton steps on the free variables, in plain NumPy: exact at any C, for some hundreds of samples."""

    name = "active_set"
    tol: float = attrs.field(default=1e-6, validator=attrs.validators.gt(0))
    max_iter: int = attrs.field(default=20_000, converter=operator.index, validator=attrs.validators.ge(1))

    def prepare(self, kernel: np.ndarray) -> PreparedActiveSet:
        return PreparedActiveSet(kernel, self.tol, self.max_iter)
