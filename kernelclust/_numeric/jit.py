"""Compilation with numba."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


def native(function: Callable[..., Any], nogil: bool = True) -> Any:
    """Compile on first call, release the GIL, and keep the machine code on disk where possible."""
    # Full fastmath would break the infinite sentinels; these two flags suffice to vectorise sums.
    options: dict[str, Any] = {"nogil": nogil, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no writable cache folder
        return numba.njit(**options)(function)


def brief_native(function: Callable[..., Any]) -> Any:
    """Compile but keep the GIL, for calls of a microsecond or two that cost less than releasing it."""
    return native(function, nogil=False)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only contiguous float view, so that numba compiles one version for any input."""
    view = np.ascontiguousarray(array, dtype=float).view()
    view.flags.writeable = False
    return view
