"""Everything that a command says: progress, warnings, errors and its summary."""

import json
import logging
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from kernelclust._messages import Note, for_command_line


def printable(text: str) -> str:
    """A file's control characters must not steer the terminal."""
    return "".join(each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in text)


def explain(problem: BaseException | str) -> str:
    if isinstance(problem, MemoryError):
        return f"out of memory ({problem or 'no detail'}); try a smaller --memory-budget, or fewer features"
    if isinstance(problem, OSError) and problem.filename:
        return printable(f"{problem.filename}: {problem.strerror}")
    return printable(for_command_line(problem))


def aligned(rows: Iterable[Sequence[Any]], indent: str = "") -> str:
    """Rows as columns of text."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join((indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class Console:
    """While open, prints each warning and note once, as one line, and keeps it for the report."""

    def __init__(self, quiet: bool, as_json: bool) -> None:
        self.quiet, self.as_json = quiet, as_json
        self.shows_progress = not quiet and sys.stderr.isatty()
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self._filters = warnings.catch_warnings()

    def __enter__(self) -> "Console":
        self._filters.__enter__()
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_: self.warn(message)
        logging.getLogger("kernelclust").addFilter(self._said)
        return self

    def _said(self, record: logging.LogRecord) -> bool:
        self.say(record.getMessage())
        return False

    def __exit__(self, *exception: Any) -> None:
        logging.getLogger("kernelclust").removeFilter(self._said)
        self._filters.__exit__(*exception)

    def _message(self, text: str) -> None:
        from tqdm import tqdm

        with tqdm.external_write_mode(sys.stderr, nolock=True):
            click.echo(printable(text), err=True)

    def warn(self, message: Warning | str) -> None:
        kind, kept = ("Note", self.notes) if isinstance(message, Note) else ("Warning", self.warnings)
        if (message := explain(message)) not in kept:
            kept.append(message)
            self._message(f"{kind}: {message}")

    @property
    def messages(self) -> dict[str, list[str]]:
        """The entries of a summary, which follow what is said later too."""
        return {"warnings": self.warnings, "notes": self.notes}

    def say(self, text: str) -> None:
        if not self.quiet:
            self._message(text)

    def finish(self, summary: Mapping[str, Any], text: str, is_result: bool = False) -> None:
        """`is_result`: the text is what the user asked for, rather than a remark on files written."""
        if self.as_json:
            click.echo(json.dumps(summary, indent=2))
        elif is_result:
            click.echo(printable(text))
        else:
            self.say(text)

    @contextmanager
    def progress(self, title: str, total: int, unit: str = "step") -> Iterator[Any]:
        from tqdm import tqdm

        with tqdm(desc=title, total=total, unit=unit, leave=False, disable=not self.shows_progress) as bar:
            yield bar

    @contextmanager
    def waiting(self, title: str) -> Iterator[None]:
        """A running clock, for work of unknown length."""
        import threading

        from tqdm import tqdm

        done = threading.Event()
        with tqdm(
            desc=title, bar_format="{desc} … {elapsed}", leave=False, disable=not self.shows_progress
        ) as bar:

            def tick() -> None:
                while not done.wait(0.5):
                    bar.refresh()

            clock = threading.Thread(target=tick, daemon=True)
            clock.start()
            try:
                yield
            finally:
                done.set()
                clock.join()
