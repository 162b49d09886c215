"""Sequential minimal optimisation on a shrunken working set.

With G = y − Kβ/s, β is optimal when no variable that can rise has a larger G than one that can
fall. Each round gathers the free variables and the worst violators, solves that small problem by
second-order SMO (Fan, Chen and Lin 2005) in contiguous arrays, and only then brings Kβ up to date,
reading one row of K per variable that moved.

All the compiled functions are in this one file, because numba's cache misses edits to other files.
"""

from typing import Any

import attrs
import numpy as np
from numba import types
from numba.extending import intrinsic

from kernelclust._numeric.jit import native
from kernelclust._numeric.validators import counting, positive
from kernelclust.protocols import Box, DualSolution, DualSolver

_INDEX_BITS = 10
_INDEX_MASK = (1 << _INDEX_BITS) - 1
_WARM_EXTRA = 16  # bounded variables added per side; few move after one flip
_COLD_EXTRA = 48
_CAPACITY = 1 << _INDEX_BITS
_MAX_FREE = _CAPACITY - 2 * _COLD_EXTRA
_SMALL_SET = 160  # up to here a working set is cheap to solve fully
_BLOCKED = 1e300  # added to the G of a variable that cannot move, so that loops need no branch


@intrinsic
def _bits(_context: Any, _value: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.int64))

    return types.int64(types.float64), generate


@native
def _key(score: float, index: int) -> int:
    """An integer that orders as a positive score does, with the index in its lowest bits.

    LLVM vectorises an integer maximum, but not an argmax of floats.
    """
    return (_bits(score) & ~_INDEX_MASK) | index


@native
def _add_row(target: np.ndarray, factor: float, row: np.ndarray) -> None:
    for t in range(len(target)):
        target[t] += factor * row[t]


@native
def _add_rows(target: np.ndarray, K: np.ndarray, rows: np.ndarray, factors: np.ndarray) -> None:
    """target += factors @ K[rows], four rows at a time to keep several memory streams going."""
    whole = len(rows) - len(rows) % 4
    for r in range(0, whole, 4):
        a, b, c, d = K[rows[r]], K[rows[r + 1]], K[rows[r + 2]], K[rows[r + 3]]
        fa, fb, fc, fd = factors[r], factors[r + 1], factors[r + 2], factors[r + 3]
        for t in range(len(target)):
            target[t] += fa * a[t] + fb * b[t] + fc * c[t] + fd * d[t]
    for r in range(whole, len(rows)):
        _add_row(target, factors[r], K[rows[r]])


@native
def _repair(
    K: np.ndarray, y: np.ndarray, C: float, slack: float, scale: float, beta: np.ndarray, g: np.ndarray
) -> None:
    """Clip a warm start to the box, and restore Σβ = 0 where that costs least."""
    excess = 0.0
    for t in range(len(y)):
        clipped = y[t] * min(max(y[t] * beta[t], -slack), C)
        if clipped != beta[t]:
            _add_row(g, clipped - beta[t], K[t])
            excess += clipped - beta[t]
            beta[t] = clipped
    while excess != 0.0:
        way = -1.0 if excess > 0 else 1.0
        best, best_gain = -1, -np.inf
        for t in range(len(y)):
            gain = way * (y[t] * scale - g[t])
            if gain > best_gain and way * beta[t] < (C if y[t] == way else slack):
                best, best_gain = t, gain
        if best < 0:
            return
        bound = C if y[best] == way else slack
        step = way * min(bound - way * beta[best], abs(excess))
        beta[best] = beta[best] + step if step == -excess else way * bound
        _add_row(g, step, K[best])
        excess += step


@native
def _offer(scores: np.ndarray, members: np.ndarray, score: float, member: int) -> None:
    """Replace the lowest entry of a min-heap."""
    node, size = 0, len(scores)
    while 2 * node + 1 < size:
        child = 2 * node + 1
        if child + 1 < size and scores[child + 1] < scores[child]:
            child += 1
        if scores[child] >= score:
            break
        scores[node], members[node] = scores[child], members[child]
        node = child
    scores[node], members[node] = score, member


@native
def _working_set(rising: np.ndarray, falling: np.ndarray, extra: int, chosen: np.ndarray) -> int:
    """Fill `chosen` with the free variables, if few, and the `extra` most eager of each direction."""
    n = len(rising)
    n_free = 0
    for t in range(n):
        n_free += (rising[t] > -_BLOCKED) & (falling[t] > -_BLOCKED)
    keep_free = n_free <= _MAX_FREE
    if not keep_free:
        extra = 2 * _COLD_EXTRA
    size = 0
    scores, members = np.full((2, extra), -_BLOCKED), np.full((2, extra), -1)
    up_scores, up_members, down_scores, down_members = scores[0], members[0], scores[1], members[1]
    for t in range(n):
        if keep_free and min(rising[t], falling[t]) > -_BLOCKED:
            chosen[size] = t
            size += 1
            continue
        if rising[t] > up_scores[0]:
            _offer(up_scores, up_members, rising[t], t)
        if falling[t] > down_scores[0]:
            _offer(down_scores, down_members, falling[t], t)
    previous = -1
    for t in np.sort(members.ravel()):
        if t != previous:
            chosen[size] = previous = t
            size += 1
    return size


@native
def _solve_working_set(
    K: np.ndarray,
    diagonal: np.ndarray,
    members: np.ndarray,
    G: np.ndarray,
    beta: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    scale: float,
    tol: float,
    max_steps: int,
    cache: np.ndarray,
) -> int:
    """SMO on the gathered variables, in place. Rows of the sub-kernel are fetched on first use."""
    m = len(members)
    rows = cache[: m * m].reshape(m, m)
    fetched = np.zeros(m, np.bool_)
    inverse = 1.0 / scale
    curvature = diagonal[members] * inverse
    no_rise, no_fall = np.where(beta < upper, 0.0, _BLOCKED), np.where(beta > lower, 0.0, _BLOCKED)
    flat = 1e-12 * max(np.abs(curvature).max(), 1e-200)  # stands in for a curvature that is not positive

    def row_of(member: int) -> np.ndarray:
        row = rows[member]
        if not fetched[member]:
            source = K[members[member]]
            for t in range(m):
                row[t] = source[np.uint64(members[t])] * inverse
            fetched[member] = True
        return row

    floor = (G + no_fall).min()
    best = 0
    for t in range(m):
        best = max(best, _key(G[t] - floor - no_rise[t], t))
    for step in range(max_steps):
        if best <= _INDEX_MASK:
            return step
        i = best & _INDEX_MASK
        row_i, top, own = row_of(i), G[i], curvature[i]
        best = widest = 0
        for t in range(m):
            gap = max(top - G[t] - no_fall[t], 0.0)
            widest = max(widest, _bits(gap))
            best = max(best, _key(gap * gap / max(own + curvature[t] - 2.0 * row_i[t], flat), t))
        if widest <= _bits(tol):
            return step
        j = best & _INDEX_MASK
        row_j = row_of(j)
        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        move = min((top - G[j]) / max(own + curvature[j] - 2.0 * row_i[j], flat), room_i, room_j)
        beta[i] = upper[i] if move == room_i else beta[i] + move
        beta[j] = lower[j] if move == room_j else beta[j] - move
        for t in (i, j):
            no_rise[t] = 0.0 if beta[t] < upper[t] else _BLOCKED
            no_fall[t] = 0.0 if beta[t] > lower[t] else _BLOCKED
        # Measured from the lowest G that can fall, as last known, the keys stay positive and precise.
        floor = top - 2.0 * np.int64(widest).view(np.float64)
        best = 0
        for t in range(m):
            G[t] -= move * (row_i[t] - row_j[t])
            best = max(best, _key(G[t] - floor - no_rise[t], t))
    return max_steps


@native
def _solve(
    K: np.ndarray,
    diagonal: np.ndarray,
    y: np.ndarray,
    C: float,
    slack: float,
    scale: float,
    tol: float,
    max_steps: int,
    beta: np.ndarray,
    g: np.ndarray,
    cache: np.ndarray,
) -> tuple[float, bool]:
    """Improve β and g = Kβ in place within −slack ≤ yβ ≤ C; return the bias and whether it converged."""
    n = len(y)
    _repair(K, y, C, slack, scale, beta, g)
    rising, falling = np.empty(n), np.empty(n)
    chosen = np.empty(_CAPACITY, np.int64)
    inverse, extra = 1.0 / scale, _WARM_EXTRA if beta.any() else _COLD_EXTRA
    while True:
        for t in range(n):
            G = y[t] - g[t] * inverse
            rising[t] = G if beta[t] < (C if y[t] > 0 else slack) else -_BLOCKED
            falling[t] = -G if -beta[t] < (slack if y[t] > 0 else C) else -_BLOCKED
        members = chosen[: _working_set(rising, falling, extra, chosen)]
        top, bottom = rising[members].max(), -falling[members].max()
        if top - bottom <= tol or max_steps <= 0:
            return (top + bottom) / 2, top - bottom <= tol
        signs, before = y[members], beta[members]
        after = before.copy()
        settled = extra == _WARM_EXTRA and len(members) <= _SMALL_SET
        steps = _solve_working_set(
            K,
            diagonal,
            members,
            signs - g[members] * inverse,
            after,
            np.where(signs > 0, -slack, -C),
            np.where(signs > 0, C, slack),
            scale,
            # While many variables are still entering, precision in the sub-problem is wasted.
            max(0.9 * tol, 0.0 if settled else 0.2 * (top - bottom)),
            min(max_steps, 1000 * len(members)),
            cache,
        )
        moved = np.flatnonzero(after != before)
        max_steps = max_steps - steps if len(moved) else 0  # no move: rounding error bars the way
        _add_rows(g, K, members[moved], (after - before)[moved])
        beta[members] = after
        entered = 0
        for t in moved:
            entered += signs[t] * before[t] == C or signs[t] * before[t] == -slack
        extra = _COLD_EXTRA if entered > _WARM_EXTRA else _WARM_EXTRA


class _PreparedSMO:
    def __init__(self, solver: "SMO", kernel: np.ndarray) -> None:
        # One array type, whatever arrives, so that numba compiles one version.
        self.kernel = np.ascontiguousarray(kernel, dtype=float).view()
        self.kernel.flags.writeable = False
        self.diagonal = self.kernel.diagonal().copy()
        self.cache = np.empty(min(len(kernel), _CAPACITY) ** 2)
        self.tol, self.max_steps = float(solver.tol), int(solver.max_iter)

    def solve(self, y: np.ndarray, box: Box, scale: float, start: DualSolution | None = None) -> DualSolution:
        n = len(self.kernel)
        beta, g = (np.zeros(n), np.zeros(n)) if start is None else (start.beta.copy(), start.kernel_beta.copy())
        if not len(y) == len(beta) == len(g) == n:
            raise ValueError(f"the kernel has {n} samples, but y has {len(y)} and the start {len(beta)}")
        bias, converged = _solve(
            self.kernel,
            self.diagonal,
            np.array(y, dtype=float),
            box.C,
            box.C if box.loss == "absolute" else 0.0,
            float(scale),
            self.tol,
            self.max_steps,
            beta,
            g,
            self.cache,
        )
        return DualSolution(beta, g, bias, converged)


@attrs.define
class SMO(DualSolver):
    """Native sequential minimal optimisation: warm-started, vectorised, and free of the GIL."""

    name = "smo"
    tol: float = attrs.field(default=1e-3, validator=positive)
    max_iter: int = attrs.field(default=10_000_000, validator=counting)

    def prepare(self, kernel: np.ndarray) -> _PreparedSMO:
        return _PreparedSMO(self, kernel)
