"""Independent runs on threads, or on whatever joblib backend the caller has chosen."""

import functools
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


_lock = threading.Lock()
_holders: list[Any] = []


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries takes milliseconds, so do it once


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit BLAS to one thread. Its sums depend on the thread count, so this makes runs repeatable."""
    # The limit is process-wide, so among overlapping threads only the last to leave may lift it.
    with _lock:
        _holders.append(_holders[0] if _holders else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.restore_original_limits()


def _keeping_filters() -> AbstractContextManager[Any]:
    """Restore the warning filters on exit, as `catch_warnings` on overlapping threads leaves some behind."""
    outermost = threading.current_thread() is threading.main_thread()
    return warnings.catch_warnings() if outermost else nullcontext()


def _run_one(function: Callable[[Any], Result], argument: Any) -> Result:
    with single_threaded():  # a worker process has a limit of its own
        return function(argument)


def run_all(function: Callable[[Any], Result], arguments: Iterable[Any], n_jobs: int | None) -> list[Result]:
    """Return `function` of each argument, in order, with the same result for any `n_jobs`."""
    with single_threaded(), _keeping_filters():
        pool = Parallel(n_jobs=n_jobs, prefer="threads")
        return pool(delayed(_run_one)(function, each) for each in arguments)


def stream_all(
    function: Callable[[Any], Result], blocks: Sequence[Any], n_jobs: int | None
) -> Iterator[Result]:
    """Yield `function` of each block, in order, holding few results at a time. Workers are always threads."""
    with single_threaded():
        if len(blocks) == 1 or n_jobs in (None, 1):
            yield from map(function, blocks)
        else:
            pool = Parallel(n_jobs=n_jobs, backend="threading", return_as="generator")
            with _keeping_filters():
                yield from pool(delayed(function)(block) for block in blocks)
