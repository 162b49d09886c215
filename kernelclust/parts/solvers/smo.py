"""Sequential minimal optimisation on a shrunken working set.

With G = y − Kβ/s, β is optimal when no variable that can rise has a larger G than one that can
fall. Each round gathers the free variables and the worst violators, solves that small problem by
second-order SMO (Fan, Chen and Lin 2005) in contiguous arrays, and only then brings Kβ up to date,
reading one row of K per variable that moved. Where K is a weighted sum, only those rows are added up.

All the compiled functions are in this one file, because numba's cache misses edits to other files.
"""

from typing import Any, NamedTuple

import attrs
import numpy as np
from numba import types
from numba.extending import intrinsic

from kernelclust._numeric.jit import brief_native, native, read_only
from kernelclust._numeric.validators import counting, positive
from kernelclust.protocols import Box, Chains, DualSolution, DualSolver

_INDEX_BITS = 12
_INDEX_MASK = (1 << _INDEX_BITS) - 1
_SAMPLE_MASK = (1 << 20) - 1  # the low bits of a 64-bit key; no N × N kernel has more samples
_WARM_EXTRA = 12  # bounded variables added per side; few move after one flip
_COLD_EXTRA = 48
_CAPACITY = 1 << _INDEX_BITS
_MAX_FREE = _CAPACITY - 4 * _COLD_EXTRA
_MOST_GROWTH = 1.6  # a working set keeps idle members until it is this many times the size that is needed
_LANES = 16
_OVER_RELAXATION = 1.3  # any factor below 2 still gains; overshooting damps SMO's zigzag
_SMALL_SET = 400  # up to here a working set is cheap to solve fully
_BLOCKED = 1e300  # added to the G of a variable that cannot move, so that loops need no branch
_SHUT = np.float32(1e30)  # the same, in float32
_FLAT = np.float32(1e-20)  # stands in for a curvature that is not positive


class _Rows(NamedTuple):
    """The rows of K = Σ θᵥKᵥ, each added up when it is first read. A whole matrix has them all ready."""

    ready: np.ndarray
    slots: np.ndarray
    """Each sample's row in `ready`, or −1; and last, how many rows are taken."""
    store: np.ndarray
    """A writable view of `ready`."""
    stack: np.ndarray
    theta: np.ndarray
    diagonal: np.ndarray


class _WorkingSet(NamedTuple):
    """The variables being optimised. They outlive rounds and flips, as gathering costs as much as solving."""

    members: np.ndarray
    included: np.ndarray
    """For each sample, is it a member?"""
    distances: np.ndarray
    """The squared distances between members, divided by `unit`."""
    filled: np.ndarray
    """How much of each row of `distances` has been gathered."""
    size: np.ndarray
    unit: np.ndarray
    """A recent scale, which keeps the distances within the range of float32."""


def _bit_cast(_context: Any, value: Any) -> Any:
    integer = types.int32 if value.bitwidth == 32 else types.int64

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(integer))

    return integer(value), generate


_bits: Any = intrinsic(_bit_cast)


@native
def _ordered(value: float) -> int:
    """Return an integer that orders as the float does, whatever its sign."""
    bits = _bits(value)
    return bits ^ 0x7FFF_FFFF_FFFF_FFFF if bits < 0 else bits


@native
def _from_ordered(key: int) -> float:
    return np.int64(key ^ 0x7FFF_FFFF_FFFF_FFFF if key < 0 else key).view(np.float64)


@native
def _key(score: Any, index: int) -> Any:
    """Return an integer that orders as a positive score does, with the index in its lowest bits.

    LLVM vectorises an integer maximum, but not an argmax of floats.
    """
    return np.int32((_bits(score) & ~_INDEX_MASK) | index)


@native
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for t in range(len(a)):
        total += a[t] * b[t]
    return total


@native
def _add_row(target: np.ndarray, factor: float, row: np.ndarray) -> None:
    for t in range(len(target)):
        target[t] += factor * row[t]


@native
def _add_up(kernel: _Rows, sample: int) -> None:
    slot, active = kernel.slots[-1], np.flatnonzero(kernel.theta)
    kernel.slots[sample], kernel.slots[-1] = slot, slot + 1
    n = len(kernel.diagonal)
    kernel.store[slot] = 0.0
    _add_rows(kernel.store[slot], kernel.stack.reshape(-1, n), active * n + sample, kernel.theta[active])


@native
def _row(kernel: _Rows, sample: int) -> np.ndarray:
    if kernel.slots[sample] < 0:
        _add_up(kernel, sample)
    return kernel.ready[kernel.slots[sample]]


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
def _times(kernel: _Rows, beta: np.ndarray) -> np.ndarray:
    product, support = np.zeros(len(beta)), np.flatnonzero(beta)
    for sample in support:
        _row(kernel, sample)
    _add_rows(product, kernel.ready, kernel.slots[support], beta[support])
    return product


@native
def _repair(
    kernel: _Rows, y: np.ndarray, C: float, slack: float, scale: float, beta: np.ndarray, g: np.ndarray
) -> None:
    """Clip a warm start to the box, and restore Σβ = 0 where that costs least."""
    excess, first, last = 0.0, len(y), -1  # a vectorised pass finds the stretch that needs a closer look
    for t in range(len(y)):
        outside = (y[t] * beta[t] < -slack) | (y[t] * beta[t] > C)
        first, last = min(first, t if outside else len(y)), max(last, t if outside else -1)
    for t in range(first, last + 1):
        clipped = y[t] * min(max(y[t] * beta[t], -slack), C)
        if clipped != beta[t]:
            _add_row(g, clipped - beta[t], _row(kernel, t))
            excess += clipped - beta[t]
            beta[t] = clipped
    while excess != 0.0:
        way, key = -1.0 if excess > 0 else 1.0, _ordered(-_BLOCKED)
        for t in range(len(y)):
            gain = way * (y[t] * scale - g[t]) if way * beta[t] < (C if y[t] == way else slack) else -np.inf
            key = max(key, _ordered(gain) & ~_SAMPLE_MASK | t)
        if key == _ordered(-_BLOCKED):
            return
        best = key & _SAMPLE_MASK
        bound = C if y[best] == way else slack
        step = way * min(bound - way * beta[best], abs(excess))
        beta[best] = beta[best] + step if step == -excess else way * bound
        _add_row(g, step, _row(kernel, best))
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
    """Return a score that `wanted` or a few more reach. Vectorised bisection is quicker than sorting."""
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
def _choose(eager: np.ndarray, top: float, bottom: float, n_free: int, extra: int, chosen: np.ndarray) -> int:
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


@brief_native
def _new_working_set(n: int, cache: np.ndarray) -> _WorkingSet:
    counts = np.zeros((2, len(cache)), np.int64)
    return _WorkingSet(counts[0], np.zeros(n, np.bool_), cache, counts[1], np.zeros(1, np.int64), np.zeros(1))


@native
def _admit(working: _WorkingSet, chosen: np.ndarray, scale: float, growth: float) -> np.ndarray:
    """Add the chosen variables, first emptying the set if too much of it is idle; return its members."""
    members, included, size = working.members, working.included, working.size[0]
    grown = size
    for t in chosen:
        grown += not included[t]
    if grown > min(growth * len(chosen), _CAPACITY) or not scale / 2 < working.unit[0] < 2 * scale:
        included[:], working.filled[:size], working.unit[0], size = False, 0, scale, 0
    for t in chosen:
        if not included[t]:
            members[size], included[t] = t, True
            size += 1
    working.size[0] = size
    return members[:size]


@native
def _solve_working_set(
    kernel: _Rows,
    working: _WorkingSet,
    sub: np.ndarray,
    tol: float,
    max_steps: int,
) -> int:
    """Run SMO and return the steps taken. The rows of `sub` are G less its lowest, β, its bounds and Kₜₜ.

    Only β is kept exact. The rest is float32, for twice the lanes, and the next round corrects it. For the
    sake of those few digits the sub-kernel is held as squared distances, which shifts every G alike.
    G and `tol` come multiplied by scale / unit, to match them.
    """
    # Padding with variables that cannot move spares the vector loops their scalar remainders.
    size, members, rows, filled = sub.shape[1], working.members, working.distances, working.filled
    m = -(-size // _LANES) * _LANES
    narrow = np.full((3, m), _SHUT, np.float32)
    G, no_rise, no_fall = narrow[0], narrow[1], narrow[2]
    beta, lower, upper, diagonal = sub[1], sub[2], sub[3], sub[4]
    zero, best = np.float32(0), np.int32(0)
    G[:] = 0
    for t in range(size):
        G[t] = sub[0, t]
        no_rise[t] = zero if beta[t] < upper[t] else _SHUT
        no_fall[t] = zero if beta[t] > lower[t] else _SHUT
        best = max(best, _key(G[t] - no_rise[t], t))
    inverse, columns = 1.0 / working.unit[0], members.view(np.uint64)
    K, slots = kernel.ready, kernel.slots

    def fetch(member: Any) -> None:  # a closure, which numba inlines without counting references
        if slots[columns[member]] < 0:
            _add_up(kernel, members[member])
        source, own = np.uint64(slots[columns[member]]), diagonal[member]
        for t in range(np.uint64(filled[member]), np.uint64(size)):
            rows[member, t] = (own + diagonal[t] - 2.0 * K[source, columns[t]]) * inverse
        for t in range(np.uint64(size), np.uint64(m)):
            rows[member, t] = zero
        filled[member] = size

    for step in range(max_steps):
        if best <= _INDEX_MASK:
            return step
        i = best & _INDEX_MASK
        if filled[i] < size:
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
        if filled[j] < size:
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
    kernel: _Rows,
    y: np.ndarray,
    C: float,
    slack: float,
    scale: float,
    tol: float,
    max_steps: int,
    beta: np.ndarray,
    g: np.ndarray,
    working: _WorkingSet,
) -> tuple[float, bool]:
    """Improve β and g = Kβ in place within −slack ≤ yβ ≤ C; return the bias and whether it converged."""
    _repair(kernel, y, C, slack, scale, beta, g)
    eager, chosen, changes = np.empty((2, len(y))), np.empty(_CAPACITY, np.int64), np.empty(_CAPACITY)
    extra = _WARM_EXTRA if beta.any() else _COLD_EXTRA
    while True:
        top, bottom, n_free = _eagerness(y, beta, g, C, slack, scale, eager)
        gap = top + bottom
        if gap <= tol or max_steps <= 0 or gap != gap:
            return (top - bottom) / 2, gap <= tol
        # If the free variables do not all fit, the next round wants others, and idle members only cost time.
        growth = _MOST_GROWTH if n_free <= _MAX_FREE else 1.0
        count = _choose(eager, top, bottom, n_free, extra, chosen)
        members = _admit(working, chosen[:count], scale, growth)
        m, stretch = len(members), scale / working.unit[0]
        sub = np.empty((5, m))
        for k, t in enumerate(members):
            sub[0, k], sub[1, k] = (y[t] - g[t] / scale + bottom) * stretch, beta[t]
            sub[4, k] = kernel.diagonal[t]
            sub[2, k], sub[3, k] = (-slack, C) if y[t] > 0 else (-C, slack)
        # While many variables are still entering or left out, precision in the sub-problem is wasted.
        settled = extra == _WARM_EXTRA and max(m, n_free) <= _SMALL_SET
        sub_tol = max(0.99 * tol, (1e-4 if settled else 0.2) * gap)
        max_steps -= _solve_working_set(kernel, working, sub, sub_tol * stretch, min(max_steps, 1000 * m))
        n_moved = n_entered = 0
        for k, t in enumerate(members):
            if sub[1, k] != beta[t]:
                n_entered += beta[t] == sub[2, k] or beta[t] == sub[3, k]
                chosen[n_moved], changes[n_moved], beta[t] = kernel.slots[t], sub[1, k] - beta[t], sub[1, k]
                n_moved += 1
        _add_rows(g, kernel.ready, chosen[:n_moved], changes)
        max_steps = max_steps if n_moved else 0  # rounding error prevents any progress
        extra = _COLD_EXTRA if n_entered > _WARM_EXTRA else _WARM_EXTRA


@native
def _least_confident(
    side: float, beta: np.ndarray, g: np.ndarray, scale: float, bias: float, movable: np.ndarray, tol: float
) -> int:
    """Return the place in `movable` of the sample that a chain moves next."""
    margins, lowest = np.empty(len(movable)), _ordered(np.inf)
    for place in range(len(movable)):
        margins[place] = side * (g[np.uint64(movable[place])] * (1 / scale) + bias)
        lowest = min(lowest, _ordered(margins[place]))
    best, best_key, bound = 0, (-1.0, 0.0), _from_ordered(lowest) + tol
    for place in range(len(movable)):
        if margins[place] <= bound and (abs(beta[movable[place]]), -margins[place]) > best_key:
            best, best_key = place, (abs(beta[movable[place]]), -margins[place])
    return best


@native
def _follow_chains(
    kernel: _Rows,
    labels: np.ndarray,
    fixed: np.ndarray,
    lengths: tuple[int, int],
    row_sums: np.ndarray,
    label_form: float,
    least_scale: float,
    start: tuple[np.ndarray, np.ndarray, float, bool],
    settings: tuple[float, float, float, int],
    cache: np.ndarray,
) -> tuple[np.ndarray, Any]:
    """Run `Chains`; return the best flips and (β, Kβ, bias, converged). `least_scale` < 0 fixes s = 1."""
    C, slack, tol, max_steps = settings
    n, trace, total = len(labels), kernel.diagonal.sum(), row_sums.sum()
    best, best_flips, best_value = start, np.empty(0, np.int64), np.inf
    working = _new_working_set(n, cache)
    for side, asked in ((1.0, lengths[0]), (-1.0, lengths[1])):
        y, beta, g, bias, converged = labels.copy(), start[0].copy(), start[1].copy(), start[2], start[3]
        movable = np.flatnonzero((y == side) & ~fixed)
        length = min(asked, len(movable))
        flips, surplus, cross, form = np.empty(length, np.int64), y.sum(), _dot(y, row_sums), label_form
        for step in range(length + 1):
            within = (total + form + 2 * cross) / (n + surplus) + (total + form - 2 * cross) / (n - surplus)
            scale = 1.0 if least_scale < 0 else max((trace - within / 2) / n, least_scale)
            if step:
                bias, converged = _solve(kernel, y, C, slack, scale, tol, max_steps, beta, g, working)
            value = _dot(beta, y) - _dot(beta, g) / (2 * scale)
            if value < best_value:
                best, best_flips, best_value = (beta.copy(), g.copy(), bias, converged), flips[:step], value
            if step < length:
                place = _least_confident(side, beta, g, scale, bias, movable[: len(movable) - step], tol)
                sample = flips[step] = movable[place]
                movable[place] = movable[-1 - step]
                surplus, cross = surplus - 2 * side, cross - 2 * side * row_sums[sample]
                form += 4 * (kernel.diagonal[sample] - side * _dot(_row(kernel, sample), y))
                y[sample] = -side
    return best_flips, best


def _slack(box: Box) -> float:
    return box.C if box.loss == "absolute" else 0.0


def _rows_of(stack: np.ndarray, theta: np.ndarray | None) -> _Rows:
    """Return the lazily summed rows of Σ θᵥKᵥ. Without `theta`, the stack holds K alone."""
    # The same array types, whatever arrives, so that numba compiles one version.
    stack, n = read_only(stack), stack.shape[1]
    if theta is None:
        return _Rows(
            stack[0], np.arange(n + 1), np.empty((0, n)), stack, np.ones(1), stack[0].diagonal().copy()
        )
    store, slots, theta = np.empty((n, n)), np.full(n + 1, -1), np.array(theta, dtype=float)
    slots[-1] = 0  # rows are packed from the top, so memory that is not needed is never touched
    return _Rows(
        read_only(store), slots, store, stack, theta, theta @ stack.diagonal(axis1=1, axis2=2).copy()
    )


class _PreparedSMO:
    def __init__(self, solver: "SMO", kernel: _Rows) -> None:
        self.kernel, self.n = kernel, len(kernel.diagonal)
        # Rows are an odd number of lanes apart, so that they do not compete for the same cache lines.
        most = min(self.n, _CAPACITY)
        self.cache = np.empty((most, (-(-most // _LANES) | 1) * _LANES), np.float32)
        self.tol, self.max_steps = float(solver.tol), int(solver.max_iter)

    def solve(self, y: np.ndarray, box: Box, scale: float, start: DualSolution | None = None) -> DualSolution:
        n = self.n
        beta, g = (
            (np.zeros(n), np.zeros(n)) if start is None else (start.beta.copy(), start.kernel_beta.copy())
        )
        if not len(y) == len(beta) == len(g) == n:
            raise ValueError(f"the kernel has {n} samples, but y has {len(y)} and the start {len(beta)}")
        bias, converged = _solve(
            self.kernel,
            np.ascontiguousarray(y, dtype=float),
            box.C,
            _slack(box),
            float(scale),
            self.tol,
            self.max_steps,
            beta,
            g,
            _new_working_set(n, self.cache),
        )
        return DualSolution(beta, g, bias, converged)

    def times(self, beta: np.ndarray) -> np.ndarray:
        return _times(self.kernel, np.array(beta, dtype=float).reshape(self.n))

    def follow_chains(self, chains: Chains) -> tuple[np.ndarray, DualSolution]:
        start = chains.start
        arrays = np.array([chains.labels, chains.row_sums, start.beta, start.kernel_beta], dtype=float)
        (y, row_sums, beta, g), fixed = arrays, np.array(chains.fixed, dtype=bool)
        if not len(y) == len(fixed) == self.n:
            raise ValueError(f"the kernel has {self.n} samples, but y has {len(y)} and fixed {len(fixed)}")
        flips, solution = _follow_chains(
            self.kernel,
            y,
            fixed,
            (int(chains.lengths[0]), int(chains.lengths[1])),
            row_sums,
            float(chains.label_form),
            -1.0 if chains.least_scale is None else float(chains.least_scale),
            (beta, g, float(start.bias), bool(start.converged)),
            (chains.box.C, _slack(chains.box), self.tol, self.max_steps),
            self.cache,
        )
        return flips, DualSolution(*solution)


@attrs.define
class SMO(DualSolver):
    """Native sequential minimal optimisation: warm-started, vectorised, and free of the GIL."""

    name = "smo"
    tol: float = attrs.field(default=1e-3, validator=positive)
    max_iter: int = attrs.field(default=10_000_000, validator=counting)

    def prepare(self, kernel: np.ndarray) -> _PreparedSMO:
        return _PreparedSMO(self, _rows_of(np.asarray(kernel)[None], None))

    def prepare_sum(self, stack: np.ndarray, theta: np.ndarray) -> _PreparedSMO:
        return _PreparedSMO(self, _rows_of(stack, theta))
