"""Compilation with numba.

Each NumPy function that compiled code calls is compiled too, and adds to the first fit's wait. So the
functions that every fit uses are plain loops over arrays that their callers make.
"""

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache


@functools.cache
def _say_compiling() -> None:
    logging.getLogger("kernelclust").warning("Compiling, which takes a few seconds the first time")


class _Cache(FunctionCache):
    """A cache that costs only time if it is damaged or cannot be written."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            found = super().load_overload(*arguments)
        except Exception:
            found = None
            with contextlib.suppress(Exception):
                self.flush()
        if found is None:
            _say_compiling()
        return found

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(*arguments)


def native(function: Callable[..., Any], nogil: bool = True) -> Any:
    """Compile on first call, release the GIL, and keep the machine code on disk where possible."""
    # Full fastmath would break the infinite sentinels; these two flags suffice to vectorise sums.
    options: dict[str, Any] = {"nogil": nogil, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    options["no_cfunc_wrapper"] = True
    compiled: Any = numba.njit(**options)(function)
    with contextlib.suppress(RuntimeError, OSError):  # no writable folder
        compiled._cache = _Cache(function)
    return compiled


def brief_native(function: Callable[..., Any]) -> Any:
    """Compile but keep the GIL, for calls of a microsecond or two that cost less than releasing it."""
    return native(function, nogil=False)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only contiguous float view, so that numba compiles one version for any input."""
    view = np.ascontiguousarray(array, dtype=float).view()
    view.flags.writeable = False
    return view
