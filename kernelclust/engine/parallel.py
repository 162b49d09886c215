"""Independent runs on threads, or on whatever joblib backend the caller has chosen."""

import functools
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries takes milliseconds, so do it once


def single_threaded() -> AbstractContextManager[Any]:
    """BLAS sums in an order that depends on its thread count; one thread makes runs repeatable."""
    return _controller().limit(limits=1)


def run_all(function: Callable[[Any], Result], arguments: Iterable[Any], n_jobs: int | None) -> list[Result]:
    """`function` of each argument, in order, with the same result for any `n_jobs`."""
    with single_threaded():
        return Parallel(n_jobs=n_jobs, prefer="threads")(delayed(function)(each) for each in arguments)
