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
_WARM_EXTRA = 12  # bounded variables added per side; few move after one flip
_COLD_EXTRA = 48
_CAPACITY = 1 << _INDEX_BITS
_MAX_FREE = _CAPACITY - 4 * _COLD_EXTRA
_LANES = 16
_OVER_RELAXATION = 1.3  # any factor below 2 still gains; overshooting damps SMO's zigzag
_SMALL_SET = 160  # up to here a working set is cheap to solve fully
_BLOCKED = 1e300  # added to the G of a variable that cannot move, so that loops need no branch
_SHUT = np.float32(1e30)  # the same, in float32
_FLAT = np.float32(1e-20)  # stands in for a curvature that is not positive


def _bit_cast(_context: Any, value: Any) -> Any:
    integer = types.int32 if value.bitwidth == 32 else types.int64

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(integer))

    return integer(value), generate


_bits: Any = intrinsic(_bit_cast)


@native
def _ordered(value: float) -> int:
    """An integer that orders as the float does, whatever its sign."""
    bits = _bits(value)
    return bits ^ 0x7FFF_FFFF_FFFF_FFFF if bits < 0 else bits


@native
def _from_ordered(key: int) -> float:
    return np.int64(key ^ 0x7FFF_FFFF_FFFF_FFFF if key < 0 else key).view(np.float64)


@native
def _key(score: Any, index: int) -> Any:
    """An integer that orders as a positive score does, with the index in its lowest bits.

    LLVM vectorises an integer maximum, but not an argmax of floats.
    """
    return np.int32((_bits(score) & ~_INDEX_MASK) | index)


@native
def _add_row(target: np.ndarray, factor: float, row: np.ndarray) -> None:
    for t in range(len(target)):
        target[t] += factor * row[t]


@native
def _add_rows(target: np.ndarray, K: np.ndarray, rows: np.ndarray, factors: np.ndarray) -> None:
    """target += factors @ K[rows], four rows at a time to keep several memory streams going."""
    whole = len(rows) - len(rows) % 4
    for r in range(0, whole, 4):
        a, b, c, d = (
            np.uint64(rows[r]),
            np.uint64(rows[r + 1]),
            np.uint64(rows[r + 2]),
            np.uint64(rows[r + 3]),
        )
        fa, fb, fc, fd = factors[r], factors[r + 1], factors[r + 2], factors[r + 3]
        for t in range(len(target)):
            target[t] += fa * K[a, t] + fb * K[b, t] + fc * K[c, t] + fd * K[d, t]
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
def _eagerness(
    y: np.ndarray, beta: np.ndarray, g: np.ndarray, C: float, slack: float, scale: float, eager: np.ndarray
) -> tuple[float, float, int]:
    """Fill `eager` with G where β can rise and −G where it can fall; return the maxima and free count."""
    inverse, top, bottom, n_free = 1.0 / scale, _ordered(-_BLOCKED), _ordered(-_BLOCKED), 0
    for t in range(len(y)):
        G = y[t] - g[t] * inverse
        can_rise, can_fall = beta[t] < (C if y[t] > 0 else slack), -beta[t] < (slack if y[t] > 0 else C)
        rising, falling = G if can_rise else -_BLOCKED, -G if can_fall else -_BLOCKED
        eager[0, t], eager[1, t] = rising, falling
        top, bottom = max(top, _ordered(rising)), max(bottom, _ordered(falling))
        n_free += can_rise & can_fall
    return _from_ordered(top), _from_ordered(bottom), n_free


@native
def _cutoff(scores: np.ndarray, highest: float, step: float, wanted: int) -> float:
    """A score that `wanted` or a few more reach. Counting is vectorised, so bisection beats sorting."""
    above, below = highest, -np.inf
    for _ in range(24):
        cutoff = above - step if below == -np.inf else (above + below) / 2
        count = 0
        for t in range(len(scores)):
            count += scores[t] >= cutoff
        if count < wanted:
            above, step = cutoff, 2 * step
        elif count > wanted + wanted // 2:
            below = cutoff
        else:
            return cutoff
    return max(below, -_BLOCKED / 2)


@native
def _working_set(
    eager: np.ndarray, top: float, bottom: float, n_free: int, extra: int, chosen: np.ndarray
) -> int:
    """Fill `chosen` with the free variables, if they fit, and about `extra` others for each direction."""
    size, n = 0, eager.shape[1]
    if n_free <= _MAX_FREE:
        for t in range(n):
            free = min(eager[0, t], eager[1, t]) > -_BLOCKED
            chosen[size] = t
            size += free
        for k in range(size):
            eager[0, chosen[k]] = eager[1, chosen[k]] = -_BLOCKED
    else:
        extra = 2 * _COLD_EXTRA
    for direction in range(2):
        highest = top if direction == 0 else bottom
        cutoff, end = _cutoff(eager[direction], highest, 0.25, extra), size + extra + extra // 2
        for t in range(n):
            # The most eager is always taken, even when ties have filled the quota.
            if eager[direction, t] >= cutoff and (size < end or eager[direction, t] == highest):
                highest = np.inf if eager[direction, t] == highest else highest
                chosen[size], eager[1, t] = t, -_BLOCKED
                size += 1
    return size


@native
def _solve_working_set(
    K: np.ndarray,
    members: np.ndarray,
    sub: np.ndarray,
    scale: float,
    tol: float,
    max_steps: int,
    cache: np.ndarray,
) -> int:
    """SMO on the gathered variables, whose rows in `sub` are G less its lowest, β, its bounds and Kₜₜ.

    Only β is kept exact. The rest is float32, for twice the lanes, and the next round corrects it. For the
    sake of those few digits the sub-kernel is held as squared distances, which shifts every G alike.
    """
    # Padding with variables that cannot move spares the vector loops their scalar remainders.
    m = -(-len(members) // _LANES) * _LANES
    rows, fetched = cache[: m * m].reshape(m, m), np.zeros(m, np.bool_)
    narrow = np.full((3, m), _SHUT, np.float32)
    G, no_rise, no_fall = narrow[0], narrow[1], narrow[2]
    beta, lower, upper, diagonal = sub[1], sub[2], sub[3], sub[4]
    zero, best = np.float32(0), np.int32(0)
    G[:] = 0
    for t in range(len(members)):
        G[t] = sub[0, t]
        no_rise[t] = zero if beta[t] < upper[t] else _SHUT
        no_fall[t] = zero if beta[t] > lower[t] else _SHUT
        best = max(best, _key(G[t] - no_rise[t], t))
    size, inverse, columns = len(members), 1.0 / scale, members.view(np.uint64)

    def fetch(member: Any) -> None:  # a closure, which numba inlines without counting references
        source, own = columns[member], diagonal[member]
        for t in range(size):
            rows[member, t] = (own + diagonal[t] - 2.0 * K[source, columns[t]]) * inverse
        for t in range(size, m):
            rows[member, t] = zero
        fetched[member] = True

    for step in range(max_steps):
        if best <= _INDEX_MASK:
            return step
        i = best & _INDEX_MASK
        if not fetched[i]:
            fetch(i)
        top = G[i]
        best = widest_bits = np.int32(0)
        for t in range(m):
            gap = max(top - G[t] - no_fall[t], zero)
            widest_bits = max(widest_bits, _bits(gap))
            best = max(best, _key(gap * gap / max(rows[i, t], _FLAT), t))
        widest = np.int32(widest_bits).view(np.float32)
        if widest <= tol:
            return step
        j = best & _INDEX_MASK
        if not fetched[j]:
            fetch(j)
        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        move = min(_OVER_RELAXATION * (top - G[j]) / max(rows[i, j], _FLAT), room_i, room_j)
        beta[i] = upper[i] if move == room_i else beta[i] + move
        beta[j] = lower[j] if move == room_j else beta[j] - move
        no_fall[i] = no_rise[j] = zero
        no_rise[i] = zero if beta[i] < upper[i] else _SHUT
        no_fall[j] = zero if beta[j] > lower[j] else _SHUT
        # G is measured afresh from below the lowest that can fall, so keys stay positive and precise.
        half = np.float32(move / 2)
        floor = top - half * rows[i, j] - widest
        best = np.int32(0)
        for t in range(m):
            G[t] = (G[t] - floor) - half * (rows[j, t] - rows[i, t])
            best = max(best, _key(G[t] - no_rise[t], t))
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
    _repair(K, y, C, slack, scale, beta, g)
    eager, chosen, changes = np.empty((2, len(y))), np.empty(_CAPACITY, np.int64), np.empty(_CAPACITY)
    extra = _WARM_EXTRA if beta.any() else _COLD_EXTRA
    while True:
        top, bottom, n_free = _eagerness(y, beta, g, C, slack, scale, eager)
        gap = top + bottom
        if gap <= tol or max_steps <= 0 or gap != gap:
            return (top - bottom) / 2, gap <= tol
        m = _working_set(eager, top, bottom, n_free, extra, chosen)
        sub = np.empty((5, m))
        for k in range(m):
            t = chosen[k]
            sub[0, k], sub[1, k], sub[4, k] = y[t] - g[t] / scale + bottom, beta[t], diagonal[t]
            sub[2, k], sub[3, k] = (-slack, C) if y[t] > 0 else (-C, slack)
        # While many variables are still entering, precision in the sub-problem is wasted.
        settled = extra == _WARM_EXTRA and m <= _SMALL_SET
        sub_tol = max(0.99 * tol, (1e-4 if settled else 0.2) * gap)
        max_steps -= _solve_working_set(K, chosen[:m], sub, scale, sub_tol, min(max_steps, 1000 * m), cache)
        n_moved = n_entered = 0
        for k in range(m):
            t = chosen[k]
            if sub[1, k] != beta[t]:
                n_entered += beta[t] == sub[2, k] or beta[t] == sub[3, k]
                chosen[n_moved], changes[n_moved], beta[t] = t, sub[1, k] - beta[t], sub[1, k]
                n_moved += 1
        _add_rows(g, K, chosen[:n_moved], changes)
        max_steps = max_steps if n_moved else 0  # rounding error bars the way
        extra = _COLD_EXTRA if n_entered > _WARM_EXTRA else _WARM_EXTRA


class _PreparedSMO:
    def __init__(self, solver: "SMO", kernel: np.ndarray) -> None:
        # One array type, whatever arrives, so that numba compiles one version.
        self.kernel = np.ascontiguousarray(kernel, dtype=float).view()
        self.kernel.flags.writeable = False
        self.diagonal = self.kernel.diagonal().copy()
        self.cache = np.empty(min(len(kernel) + _LANES, _CAPACITY) ** 2, np.float32)
        self.tol, self.max_steps = float(solver.tol), int(solver.max_iter)

    def solve(self, y: np.ndarray, box: Box, scale: float, start: DualSolution | None = None) -> DualSolution:
        n = len(self.kernel)
        beta, g = (
            (np.zeros(n), np.zeros(n)) if start is None else (start.beta.copy(), start.kernel_beta.copy())
        )
        if not len(y) == len(beta) == len(g) == n:
            raise ValueError(f"the kernel has {n} samples, but y has {len(y)} and the start {len(beta)}")
        bias, converged = _solve(
            self.kernel,
            self.diagonal,
            np.ascontiguousarray(y, dtype=float),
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
