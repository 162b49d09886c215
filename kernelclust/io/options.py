"""What a user can say about how files are to be read, and what a reader hands back."""

import enum
import re
from collections.abc import Iterable, Mapping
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

    transpose: bool | None = None
    precomputed: bool = False
    id_column: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    id_pattern: str | None = attrs.field(default=None)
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

    @id_pattern.validator
    def _check_pattern(self, _: Any, pattern: str | None) -> None:
        try:
            re.compile("" if pattern is None else pattern)
        except (re.error, TypeError) as error:
            raise ValueError(f"--id-pattern {pattern!r} is not a regular expression: {error}") from None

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
    typed: frozenset[str] = frozenset()
    """The columns whose types will be named, and are other than numbers."""
    describes: bool = False
    """Is it a file of labels or annotations? Then every cell stays as typed."""
    transposed: Mapping[str, bool] = attrs.field(factory=dict)
    """By place, whether the other files show that a table has its features in rows."""

    def with_options(self, **options: Any) -> "Request":
        return attrs.evolve(self, options=attrs.evolve(self.options, **options))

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
        return {*self.set_aside, *self.options.categorical, *self.typed}


class Orientation(enum.Enum):
    """What a file by itself says about which way round a table is."""

    UPRIGHT = "its rows are samples"
    TRANSPOSED = "its rows were features, and it has been transposed"
    ASSUMED = "nothing speaks against rows of samples, but the other files may"
    UNKNOWN = "there are signs of features in rows, so it is not read unless the other files settle it"


@attrs.frozen(eq=False)
class Table:
    """One view, or one set of labels, as a file holds it."""

    place: str
    """How messages refer to it."""
    chunks: Iterable[Any]
    """DataFrames of consecutive samples, or a single matrix. Read it before asking for the next table."""
    name: str | None = None
    """None where the file's own name serves."""
    role: Literal["view", "kernel", "labels", "annotations", "aside"] = "view"
    """A table that is "aside" is used only if it is asked for as labels."""
    has_header: bool = True
    dropped: tuple[str, ...] = ()
    """Headings that are neither samples nor features, which an option may have named."""
    orientation: Orientation = Orientation.UPRIGHT
    run_of: str | None = None
    """What it holds, such as "counts", if it is one run or sample, to be stacked with the others."""
    of_patients: bool = False
    """Does its format say that its rows are patients, whose identifiers begin their samples'?"""
    numbered: bool = False
    """Has it an unnamed pandas index of integers, by which pandas would match it to another such?"""
    categorical: tuple[str, ...] = ()
    """The columns that its format declares to be categories."""
