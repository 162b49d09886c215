"""Warnings, advice, examples and sizes, for every layer."""

import inspect
import itertools
import unicodedata
import warnings
from typing import Any

_UNITS = {"TB": 1e12, "GB": 1e9, "MB": 1e6, "KB": 1e3, "B": 1.0}


class KernelclustWarning(UserWarning):
    """Something about the data, the result or a plugin that the user should know."""

    __module__ = "kernelclust.protocols"  # its public home


class Note(KernelclustWarning):
    """Something routine that was done to the data. The command line and the report list it apart."""


class Advised(str):
    """A message whose remedy is for Python, and which knows its wording for the command line too.

    Give it to the exception or to `warn` as it is: joined to other text, it is a plain string again.
    """

    for_command_line: str

    @classmethod
    def of(cls, problem: str, python: str, command_line: str) -> "Advised":
        message = cls(problem + python)
        message.for_command_line = problem + command_line
        return message


def for_command_line(problem: BaseException | str) -> str:
    """The text of an error or warning, with any `Advised` in it, or in an error that it quotes, reworded."""
    text = str(problem)
    link: BaseException | None = Exception(problem) if isinstance(problem, str) else problem
    while link is not None:
        for message in link.args:
            if isinstance(message, Advised):
                text = text.replace(message, message.for_command_line)
        link = link.__context__  # `from None` hides it, but keeps it
    return text


def warn(message: str, category: type[Warning] = KernelclustWarning) -> None:
    """Warn, pointing at the caller's own line."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("kernelclust."):
        level, frame = level + 1, frame.f_back
    warnings.warn(category(message), stacklevel=level)


def note(message: str) -> None:
    warn(message, Note)


def needs_diagonals(who: str) -> Advised:
    problem, ending = f"{who} needs k(x, x) of the new samples: pass ", " with the precomputed blocks"
    return Advised.of(problem, f"diagonals={ending}", f"--diagonals{ending}")


def examples(values: Any, limit: int = 5) -> str:
    """A few values, for a message."""
    shown = [repr(value.item() if getattr(value, "ndim", 1) == 0 else value) for value in values[:limit]]
    return ", ".join(shown) + (f" and {len(values) - limit} more" if len(values) > limit else "")


def _letters(character: str) -> float:
    wide = unicodedata.east_asian_width(character) in "WF" or character in "MWmw@%"
    return 1.6 if wide else 1.1 if character.isupper() else 1


def shortened(text: Any, longest: float) -> str:
    """Return the text on one line and cut in the middle, as long names often differ only at one end."""
    text = "".join(character if character.isprintable() else " " for character in str(text))
    widths = list(map(_letters, text))
    if sum(widths) <= 1.1 * longest:
        return text
    head, tail = (
        sum(width <= share * (longest - 1) for width in itertools.accumulate(own))
        for own, share in ((widths, 0.6), (widths[::-1], 0.45))
    )
    return f"{text[:head].rstrip()}…{text[len(text) - tail :].lstrip()}"


def human_size(n_bytes: float) -> str:
    unit = next((unit for unit, size in _UNITS.items() if n_bytes >= size), "B")
    return f"{n_bytes / _UNITS[unit]:.1f} {unit}"
