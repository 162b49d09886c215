"""Independent runs on threads, or on whatever joblib backend the caller has chosen."""

import functools
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


_lock = threading.Lock()
_holders: list[Any] = []
# A new thread starts at the default, so work is never divided twice.
_n_threads = ContextVar("n_threads", default=1)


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


def n_threads(n_jobs: int | None) -> int:
    """Return the threads for `n_jobs`. None means the cores that joblib and threadpoolctl allow."""
    if jobs := n_jobs or get_active_backend()[1]:
        return max(_n_cores() + 1 + jobs, 1) if jobs < 0 else int(jobs)
    pools = _controller().select(user_api="openmp") if _holders else _controller()  # our own limit is none
    return int(min([_n_cores(), *(pool.num_threads for pool in pools.lib_controllers)]))


@functools.cache
def _n_cores() -> int:
    return int(cpu_count())


@contextmanager
def using(n_jobs: int | None) -> Iterator[None]:
    """Let the work in this block run on so many threads."""
    token = _n_threads.set(n_threads(n_jobs))
    try:
        yield
    finally:
        _n_threads.reset(token)


def _keeping_filters() -> AbstractContextManager[Any]:
    """Restore the warning filters on exit, as `catch_warnings` on overlapping threads leaves some behind."""
    outermost = threading.current_thread() is threading.main_thread()
    return warnings.catch_warnings() if outermost else nullcontext()


def _run_one(function: Callable[[Any], Result], argument: Any) -> Result:
    with single_threaded():  # a worker process has a limit of its own
        return function(argument)


def run_all(function: Callable[[Any], Result], arguments: Iterable[Any], n_jobs: int | None) -> list[Result]:
    """Return `function` of each argument, in order, with the same result for any `n_jobs`."""
    if isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend):
        return list(stream_all(function, list(arguments), n_jobs))
    with single_threaded(), _keeping_filters():
        return Parallel(n_jobs=n_jobs)(delayed(_run_one)(function, each) for each in arguments)


def stream_all(
    function: Callable[[Any], Result], blocks: Sequence[Any], n_jobs: int | None = None
) -> Iterator[Result]:
    """Yield `function` of each block, in order, holding few results at a time. Workers are always threads."""
    count = min(len(blocks), _n_threads.get() if n_jobs is None else n_threads(n_jobs))
    with single_threaded():
        if count <= 1:
            yield from map(function, blocks)
            return
        # Not joblib's pool, which polls every 10 ms: more than many of these tasks take.
        with _keeping_filters(), ThreadPoolExecutor(count) as pool:
            running = deque[Future[Result]]()
            for block in blocks:
                running.append(pool.submit(function, block))
                if len(running) > 2 * count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
