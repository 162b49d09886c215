"""The objective J of two clusters under one kernel, kept up to date as labels flip."""

from functools import cached_property
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from kernelclust._numeric.jit import brief_native
from kernelclust.methods.margin.kernel_sum import KernelSum, Terms
from kernelclust.protocols import Box, Chains, DualSolution, GradientWeights, describe, offers

# Two repeated points have E = 0. The floor is relative, so that J stays scale-invariant.
_VARIANCE_FLOOR = 1e-8


@attrs.frozen
class MarginSettings:
    """Which objective to compute, and with what."""

    solver: Any
    C: float
    ratio: bool = True
    """True for variance over margin (s = E); False for the plain margin (s = 1)."""
    loss: Literal["hinge", "absolute"] = "hinge"

    @cached_property
    def box(self) -> Box:
        return Box(self.C, self.loss)


class MarginState(NamedTuple):
    """Labels and everything derived from them. Never changed, so it serves as a checkpoint."""

    labels: np.ndarray
    label_sums: tuple[float, float, float]
    """Σy, yᵀK1 and yᵀKy, from which E follows."""
    scale: float
    solution: DualSolution
    value: float

    def mirrored(self) -> "MarginState":
        """Return the same solution with the two clusters' names exchanged."""
        (total, cross, form), dual = self.label_sums, self.solution
        solution = DualSolution(-dual.beta, -dual.kernel_beta, -dual.bias, dual.converged)
        return MarginState(-self.labels, (-total, -cross, form), self.scale, solution, self.value)


# These run once per flip. NumPy would release the GIL in each, and threads would queue to get it back.
@brief_native
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for t in range(len(a)):
        total += a[t] * b[t]
    return total


@brief_native
def _margins(y: np.ndarray, kernel_beta: np.ndarray, scale: float, bias: float) -> np.ndarray:
    return y * (kernel_beta * (1 / scale) + bias)


@brief_native
def _dual_value(y: np.ndarray, beta: np.ndarray, kernel_beta: np.ndarray, scale: float) -> float:
    total, half = 0.0, 0.5 / scale
    for t in range(len(y)):
        total += beta[t] * (y[t] - half * kernel_beta[t])
    return total


def _variance(trace: Any, grand_total: Any, n: int, total: float, cross: Any, form: Any) -> Any:
    """Return E of one kernel or of several, from tr K, 1ᵀK1 and the `label_sums`."""
    both = grand_total + form
    return (trace - (both + 2 * cross) / (2 * (n + total)) - (both - 2 * cross) / (2 * (n - total))) / n


def variance_floor(trace: float, total: float, n: int) -> float:
    """Return the least E that is used, from tr K and 1ᵀK1."""
    spread = trace / n - total / n**2
    return _VARIANCE_FLOOR * (spread if spread > 0 else 1.0)


def checked_solve(
    solver: Any, settings: MarginSettings, y: np.ndarray, scale: float, start: DualSolution | None
) -> tuple[DualSolution, float]:
    """Return a prepared solver's solution and its J, or an error that blames the solver."""
    solution = solver.solve(y, settings.box, scale, start)
    try:
        fits = solution.beta.shape == solution.kernel_beta.shape == y.shape
    except AttributeError:
        raise ValueError(f"{describe(settings.solver)} must return a DualSolution of arrays") from None
    value = _dual_value(y, solution.beta, solution.kernel_beta, scale) if fits else np.nan
    if value != value or solution.bias != solution.bias:
        raise ValueError(f"{describe(settings.solver)} returned NaN, or a β of the wrong shape")
    return solution, value


class MarginObjective:
    """The `LabelObjective` that label searches work on."""

    def __init__(
        self,
        kernel: np.ndarray | KernelSum,
        labels: np.ndarray,
        settings: MarginSettings,
        beta: np.ndarray | None = None,
    ) -> None:
        """`beta` is a warm start, which may come from another kernel."""
        kernel = kernel if isinstance(kernel, KernelSum) else KernelSum.of(kernel, settings.solver)
        self._kernel, self._solver = kernel, kernel.solver
        self.settings, self.tolerance = settings, settings.solver.tol
        self._floor = variance_floor(kernel.trace, kernel.total, len(labels))
        self.reset(labels, beta)

    def reset(self, labels: np.ndarray, beta: np.ndarray | None = None) -> float:
        """Replace all the labels, solve again and return J."""
        start = None if beta is None else DualSolution(beta, self._kernel.times(beta), 0.0, False)
        return self._jump(np.array(labels, dtype=float), start)

    def _jump(self, y: np.ndarray, start: DualSolution | None) -> float:
        self._solve(y, (float(y.sum()), _dot(y, self._kernel.row_sums), self._kernel.label_form(y)), start)
        return self.value

    def flip(self, samples: int | np.ndarray) -> float:
        y = self.state.labels.copy()
        total, cross, form = self.state.label_sums
        for i in samples if isinstance(samples, np.ndarray | list) else (samples,):
            sign, row = y.item(i), self._kernel.row(i)
            total -= 2 * sign
            cross -= 2 * sign * self._kernel.row_sums.item(i)
            form += 4 * (row.item(i) - sign * _dot(row, y))
            y[i] = -sign
        self._solve(y, (total, cross, form), self.state.solution)
        return self.state.value

    def chains(self, fixed: np.ndarray, lengths: tuple[int, int]) -> Chains:
        state, floor = self.state, self._floor if self.settings.ratio else None
        sums = self._kernel.row_sums, state.label_sums[2]
        return Chains(state.labels, state.solution, self.settings.box, fixed, lengths, floor, *sums)

    def delegate_chains(self, fixed: np.ndarray, lengths: tuple[int, int]) -> bool:
        """Have the solver follow chains from here, if it can. J is then worked out from its solution."""
        if not offers(self._solver, "follow_chains", "solve"):
            return False
        samples, solution = self._solver.follow_chains(self.chains(fixed, lengths))
        if len(samples):
            y = self.labels.copy()
            y[samples] *= -1
            self._jump(y, solution)
        return True

    def _solve(self, y: np.ndarray, sums: tuple[float, float, float], start: DualSolution | None) -> None:
        if abs(sums[0]) == len(y):
            raise ValueError("the labels leave a cluster empty")
        scale = 1.0
        if self.settings.ratio:
            variance = _variance(self._kernel.trace, self._kernel.total, len(y), *sums)
            scale = max(variance, self._floor)
        self.state = MarginState(y, sums, scale, *checked_solve(self._solver, self.settings, y, scale, start))

    @property
    def value(self) -> float:
        return self.state.value

    @property
    def labels(self) -> np.ndarray:
        return self.state.labels

    @property
    def beta(self) -> np.ndarray:
        return self.state.solution.beta

    @property
    def margins(self) -> np.ndarray:
        state = self.state
        return _margins(state.labels, state.solution.kernel_beta, state.scale, state.solution.bias)

    def distances(self, sample: int) -> np.ndarray:
        return self._kernel.diagonal + self._kernel.diagonal[sample] - 2 * self._kernel.row(sample)

    def checkpoint(self) -> MarginState:
        return self.state

    def restore(self, checkpoint: Any) -> None:
        self.state = checkpoint


def gradient_weights(state: MarginState, ratio: bool) -> GradientWeights:
    """Return the W for which ∂J/∂θᵥ = ⟨W, ∂K/∂θᵥ⟩: both βᵀK′β and E(K′) are linear in K′."""
    beta, scale, n = state.solution.beta, state.scale, len(state.labels)
    margin_term = -1 / (2 * scale)
    if not ratio:
        return GradientWeights(0.0, beta[None], np.array([margin_term]))
    per_sample = beta @ state.solution.kernel_beta / (2 * scale**2 * n)
    members = np.array([state.labels > 0, state.labels < 0], dtype=float)
    coefficients = np.append(margin_term, -per_sample / members.sum(axis=1))
    return GradientWeights(per_sample, np.vstack([beta, members]), coefficients)


def gradient_of_sum(terms: Terms, state: MarginState, ratio: bool) -> np.ndarray:
    """Return ∂J/∂θᵥ where K = Σ θᵥKᵥ, with no pass over the whole kernels."""
    y, beta, scale = state.labels, state.solution.beta, state.scale
    gradient = terms.support_forms(beta) / (-2 * scale)
    if ratio:
        sums = state.label_sums[0], terms.row_sums @ y, terms.label_forms(y)
        variances = _variance(terms.traces, terms.totals, len(y), *sums)
        gradient += beta @ state.solution.kernel_beta / (2 * scale**2) * variances
    return gradient
