"""What a user can say about how files are to be read, and what a reader hands back."""

from collections.abc import Iterable
from typing import Any, Literal

import attrs

from kernelclust.io.limits import MAX_SIZE


def as_names(names: Any) -> tuple[str, ...]:
    """One name, or several."""
    return tuple(map(str, names)) if isinstance(names, list | tuple | set | frozenset) else (str(names),)


def _separator(sep: str | None) -> str | None:
    sep = {"tab": "\t", "\\t": "\t", "space": " "}.get(sep or "", sep)
    if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n'):
        raise ValueError(f"--sep must be one character, 'tab' or 'space', not {sep!r}")
    return sep


@attrs.frozen(kw_only=True)
class ReadOptions:
    """Each field is a command-line option of the same name. None means: tell it from the file."""

    transpose: bool = False
    precomputed: bool = False
    id_column: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    no_ids: bool = False
    header: bool | None = None
    skip_rows: int | None = None
    sep: str | None = attrs.field(default=None, converter=_separator)
    decimal: str | None = attrs.field(default=None)
    encoding: str = "utf-8-sig"
    missing: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    drop: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    categorical: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    max_size: Any = MAX_SIZE

    @decimal.validator
    def _check_decimal(self, _: Any, mark: str | None) -> None:
        if mark not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {mark!r}")


@attrs.frozen
class Request:
    """One file to read, and what is known about it beforehand."""

    options: ReadOptions
    select: str | None = None
    """The one sheet, variable or modality to take."""
    label_columns: tuple[str, ...] = ()
    features: frozenset[Any] | None = None
    """The columns that a fitted model uses, when reading for a prediction."""
    describes: bool = False
    """Is it a file of labels or annotations? Then every cell stays as typed."""

    @property
    def stream_limit(self) -> Any:
        """For formats that are read a few rows at a time: a prediction never holds them whole."""
        return self.options.max_size if self.features is None or self.options.transpose else None

    @property
    def set_aside(self) -> set[str]:
        """Columns that are no features."""
        return {*self.options.drop, *self.label_columns}

    @property
    def verbatim(self) -> set[str]:
        """Columns to keep as text, whatever they hold."""
        return {*self.set_aside, *self.options.categorical}


@attrs.frozen(eq=False)
class Table:
    """One view, or one set of labels, as a file holds it."""

    place: str
    """How messages refer to it."""
    chunks: Iterable[Any]
    """DataFrames of consecutive samples, or a single array. Read it before asking for the next table."""
    name: str | None = None
    """None where the file's own name serves."""
    role: Literal["view", "kernel", "labels", "aside"] = "view"
    """A table that is "aside" is used only if it is asked for as labels."""
    has_header: bool = True
    dropped: tuple[str, ...] = ()
