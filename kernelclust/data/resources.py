"""The memory budget: when to turn to landmarks, and when to refuse."""

import math
import re
import sys
from collections.abc import Callable
from numbers import Real
from typing import Any

from kernelclust._messages import human_size, warn
from kernelclust.data.free_memory import free_memory

FEWEST_LANDMARKS = 100
_SAMPLES_PER_LANDMARK = 20
# A model keeps 50 axes and 100 rows of a wide view. Until they are made, their room is free for the work.
_KEPT_ROWS = 150
_NEGLIGIBLE = 1 << 24  # bytes that a step may take under any budget, and without asking the machine


def budget_bytes(budget: Any) -> float:
    """A number of bytes, a text such as "500MB", or None for no budget."""
    if budget is None:
        return math.inf
    if isinstance(budget, Real) and float(budget) > 0:
        return float(budget)
    if match := re.fullmatch(r"(\d+\.?\d*) ?([KMGT]?)(I?)B?", str(budget).strip().upper()):
        return float(match[1]) * (1024 if match[3] else 1000) ** " KMGT".index(match[2] or " ")
    raise ValueError(
        f'memory_budget must be a number of bytes, a size such as "2GB", or None; not {budget!r}'
    )


def landmarks_needed(
    n_samples: int, n_matrices: float, budget: Any, asked: int | None, default: int
) -> int | None:
    """How many landmarks to fit on, or None when the square matrices of all the samples fit the budget."""
    allowed, pair = budget_bytes(budget), 8 * n_matrices
    count = min(n_samples, asked or n_samples)
    if asked is None and pair * count**2 > allowed:
        count = min(n_samples, max(FEWEST_LANDMARKS, min(default, int(math.sqrt(allowed / pair)))))
    if pair * count**2 > allowed:
        raise ValueError(
            f"memory_budget={budget!r} is too small: {count:,} landmarks need {human_size(pair * count**2)}; "
            f"raise it, or use fewer {'kernels' if asked is None else 'n_landmarks'}"
        )
    if asked is None and count < n_samples:
        warn(
            f"an exact fit of {n_samples:,} samples computes {human_size(pair * n_samples**2)} of matrices, "
            f"more than memory_budget={budget!r}, so it works on {count:,} landmarks"
        )
    return count if count < n_samples else None


def require_memory(n: int, n_matrices: float, stay_sparse: Callable[[], bool] = lambda: False) -> None:
    """Refuse n × n matrices that the machine cannot hold, unless they turn out to be sparse."""
    needed, free = 8 * n_matrices * n**2, free_memory()
    if needed > free and not stay_sparse():
        raise ValueError(
            f"this fit needs {human_size(needed)} of memory for matrices of {n:,} × {n:,}, but "
            f"{human_size(free)} is available; set a smaller memory_budget, so that it works on landmarks"
        )


def require_free(needed: float, task: str, remedy: str) -> None:
    if needed > _NEGLIGIBLE and needed > (free := free_memory()):
        raise ValueError(
            f"{task} needs {human_size(needed)} of memory, but {human_size(free)} is available; {remedy}"
        )


def rows_within(budget: Any, row_bytes: float, copies: float) -> int:
    """How many rows of a view a step may hold, if it makes so many copies of them."""
    allowed = max(min(budget_bytes(budget), sys.maxsize // 2), _NEGLIGIBLE)
    return int((allowed / max(row_bytes, 8) + _KEPT_ROWS) / copies)


def sample_size(n_landmarks: int, row_bytes: float, budget: Any) -> int:
    """How many samples to place landmarks among, if each takes this much."""
    size = int(min(_SAMPLES_PER_LANDMARK * n_landmarks, budget_bytes(budget) / row_bytes))
    if size < n_landmarks:
        raise ValueError(
            f"memory_budget={budget!r} is too small: {n_landmarks:,} landmarks of these views need "
            f"{human_size(n_landmarks * row_bytes)}; raise it, or use fewer n_landmarks"
        )
    return size
