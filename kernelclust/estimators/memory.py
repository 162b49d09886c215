"""The memory budget: when to turn to landmarks, and when to refuse."""

import math
import re
from numbers import Real
from typing import Any

import psutil

from kernelclust._messages import human_size, warn
from kernelclust.estimators._base.parameters import check_count

FEWEST_LANDMARKS = 100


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
    n_samples: int,
    n_matrices: float,
    budget: Any,
    n_landmarks: int | None,
    default: int,
    extra_matrices: int = 0,
) -> int | None:
    """How many landmarks to fit on, or None when the square matrices of all the samples fit the budget.

    `extra_matrices` are those of further threads. They count against the machine but not against the
    budget, or the result would depend on `n_jobs`.
    """
    allowed = budget_bytes(budget)

    def size(n: int, matrices: float = n_matrices) -> float:
        return 8 * matrices * n**2

    count = n_samples if n_landmarks is None else min(n_samples, check_count("n_landmarks", n_landmarks, 2))
    if n_landmarks is None and size(count) > allowed:
        count = min(n_samples, max(FEWEST_LANDMARKS, min(default, int(math.sqrt(allowed / size(1))))))
    if size(count) > allowed:
        raise ValueError(
            f"memory_budget={budget!r} is too small: {count:,} landmarks need {human_size(size(count))}; "
            f"raise it, or use fewer {'kernels' if n_landmarks is None else 'n_landmarks'}"
        )
    needed, free = size(count, n_matrices + extra_matrices), psutil.virtual_memory().available
    if needed > free:
        raise ValueError(
            f"this fit needs {human_size(needed)} of memory for matrices of {count:,} × {count:,}, but "
            f"{human_size(free)} is available; set a smaller memory_budget, so that it works on landmarks"
        )
    if n_landmarks is None and count < n_samples:
        warn(
            f"an exact fit of {n_samples:,} samples would need {human_size(size(n_samples))}, more than "
            f"memory_budget={budget!r}, so it works on {count:,} landmarks"
        )
    return count if count < n_samples else None
