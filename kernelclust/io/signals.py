"""Keeps Ctrl-C and requests to terminate from leaving files half written."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def before_termination(tidy: Callable[[], None]) -> Iterator[None]:
    """Call `tidy` if a signal is about to end the process. A program's own handlers are left in place."""
    owner = os.getpid()

    def end(number: int, _: Any) -> None:
        if os.getpid() == owner:  # a forked worker inherits the handler, but not the files
            tidy()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # the first process of a container outlives its own signal

    with _handling([each for each in _ENDINGS if signal.getsignal(each) == signal.SIG_DFL], end):
        yield


@contextmanager
def held_signals() -> Iterator[list[int]]:
    """Collect the signals that would stop the block. Those still in the list at its end then take effect."""
    held: list[int] = []
    heeded = [n for n in (signal.SIGINT, *_ENDINGS) if signal.getsignal(n) not in (signal.SIG_IGN, None)]
    try:
        with _handling(heeded, lambda number, _: held.append(number)):
            yield held
    finally:
        for number in held:
            signal.raise_signal(number)
