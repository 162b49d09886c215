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
    """For calls of a microsecond or two, where handing the GIL over would cost more than the call."""
    return native(function, nogil=False)


def read_only(array: np.ndarray) -> np.ndarray:
    """A contiguous float view: one array type, whatever arrives, so that numba compiles one version."""
    view = np.ascontiguousarray(array, dtype=float).view()
    view.flags.writeable = False
    return view
