"""The memory budget, the seed and the threads of a fit, and how many rows they allow."""

import math
import re
import sys
from collections.abc import Callable
from numbers import Real
from typing import Any

import attrs
import numpy as np
from sklearn.utils import check_random_state

from kernelclust._messages import human_size, note
from kernelclust.data.checks import check_count
from kernelclust.data.free_memory import free_memory

FEWEST_LANDMARKS = 100
# A model keeps 50 axes and 100 rows of a wide view. Until they are made, their room is free for the work.
_KEPT_ROWS = 150
_NEGLIGIBLE = 1 << 24  # bytes that a step may take under any budget, and without asking the machine
PEAK_COPIES = 6  # of the samples' features, while views are prepared, weighed or corrected


def budget_bytes(budget: Any) -> float:
    """Return the bytes that a number, a text such as "500MB", or None for no limit stands for."""
    if budget is None:
        return math.inf
    if isinstance(budget, Real) and float(budget) > 0:
        return float(budget)
    if match := re.fullmatch(r"(\d+\.?\d*) ?([KMGT]?)(I?)B?", str(budget).strip().upper()):
        return float(match[1]) * (1024 if match[3] else 1000) ** " KMGT".index(match[2] or " ")
    raise ValueError(
        f'memory_budget must be a number of bytes, a size such as "2GB", or None; not {budget!r}'
    )


@attrs.frozen(eq=False)
class Resources:
    """The parameters of these names, as every step of a fit receives them."""

    memory_budget: float | str | None = None
    n_landmarks: int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def seeds(self, count: int) -> list[int]:
        """Return seeds drawn up front, so that a result does not depend on how its runs are scheduled."""
        if isinstance(self.random_state, np.random.Generator):
            return self.random_state.integers(2**31 - 1, size=count).tolist()
        return check_random_state(self.random_state).randint(2**31 - 1, size=count).tolist()

    def holds(self, n_bytes: float) -> bool:
        return n_bytes <= budget_bytes(self.memory_budget)

    def rows(self, row_bytes: float, most: float, share: float = 1.0, reserved: float = 0.0) -> int:
        """Return how many rows, up to `most`, fit in a `share` of what the `reserved` bytes leave."""
        return int(min(most, share * (budget_bytes(self.memory_budget) - reserved) / row_bytes))

    def rows_to_prepare(self, row_bytes: float, copies: float) -> int:
        """Return how many rows of one view a step may hold, if it makes so many copies of them."""
        allowed = max(min(budget_bytes(self.memory_budget), sys.maxsize // 2), _NEGLIGIBLE)
        return int((allowed / max(row_bytes, 8) + _KEPT_ROWS) / copies)

    def too_small(self, what: str, needed: float, fewer: str) -> ValueError:
        return ValueError(
            f"memory_budget={self.memory_budget!r} is too small: {what} need {human_size(needed)}; "
            f"raise it, or use fewer {fewer}"
        )

    def landmarks(self, n_samples: int, n_matrices: float, usual: int) -> int | None:
        """Return how many landmarks to fit on, or None if the square matrices of all the samples fit."""
        asked = None if self.n_landmarks is None else check_count("n_landmarks", self.n_landmarks, 2)
        count, pair = min(n_samples, asked or n_samples), 8 * n_matrices
        if asked is None and not self.holds(pair * count**2):
            count = min(n_samples, max(FEWEST_LANDMARKS, math.isqrt(self.rows(pair, usual**2))))
        if not self.holds(pair * count**2):
            raise self.too_small(
                f"{count:,} landmarks", pair * count**2, "n_landmarks" if asked else "kernels"
            )
        if asked is None and count < n_samples:
            note(
                f"an exact fit of {n_samples:,} samples computes "
                f"{human_size(pair * n_samples**2)} of matrices, "
                f"more than memory_budget={self.memory_budget!r}, so it works on {count:,} landmarks"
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
    """Refuse a task that needs more bytes than the machine has free."""
    if needed > _NEGLIGIBLE and needed > (free := free_memory()):
        raise ValueError(
            f"{task} needs {human_size(needed)} of memory, but {human_size(free)} is available; {remedy}"
        )
