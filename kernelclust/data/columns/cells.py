"""Numbers from cells of text, however people spell them."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

OTHER_SPACES = str.maketrans("\u00a0\u202f\u2007\u2009", "    ", "\u200b\ufeff")

# Among categories "None" and "-" are often real values, so fewer spellings count there.
MISSING_TEXT: tuple[str, ...] = (
    "",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NULL",
    "null",
    "\\N",
    "?",
)
MISSING_TEXT += ("[Not Available]", "[Not Applicable]")  # TCGA's
MISSING_NUMBER = (*MISSING_TEXT, "n.a.", "#NV", "none", "nil", "missing", "unknown", ".", "-", "--", "–", "—")

_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SPACERS = " '’\u00a0\u202f\u2009"
_WORDS = {"true": 1.0, "false": 0.0, "inf": np.inf, "+inf": np.inf, "-inf": -np.inf}

INTEGER = re.compile(r"[+-]?\d+(\.0+)?")
CENSORED = re.compile(
    r"(?i)[<>≤≥]\s?(l?lo[dq]|uloq|m?dl|limit.*|[\d.,]+)|n[./]?[dq]\.?|b[dq]l|blo?[dq]|l?lo[dq]|trace|"
    r"undetermined|not? (detected|detectable|quantified)|(below|above) .*(limit|lo[dq]|detection).*"
)
"""A measurement that was out of the instrument's range."""
_ANY_NUMBER = re.compile(r"[-+−]?[\d.,\s']*\d[.,]?([eE][+-]?\d+)?|(?i:true|false|-?inf)")


class Stored(str):
    """A cell that a spreadsheet holds as a number, so that no decimal mark has to be guessed for it."""

    __slots__ = ()


def is_number(cell: str) -> bool:
    """In any spelling."""
    return bool(_ANY_NUMBER.fullmatch(cell))


def as_text(column: pd.Series) -> np.ndarray:
    """Return each cell as text, or None. 2 and 2.0 are one, since a gap turns whole numbers into floats."""
    codes, levels = pd.factorize(column)
    return np.array([*map(spelled, levels), None], dtype=object)[codes]


def spelled(value: object) -> str:
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)


def composed(cell: str) -> str:
    """A name or category, such that ö is the same whether it was stored as one character or two."""
    return unicodedata.normalize("NFC", cell.strip())


def category(cell: str) -> str:
    """A category or label, such that a space is a space, whether or not a line may break there."""
    return composed(cell if cell.isascii() else cell.translate(OTHER_SPACES))


def _is_stored(cells: np.ndarray) -> np.ndarray:
    return np.fromiter((type(cell) is Stored for cell in cells.flat), bool, cells.size).reshape(cells.shape)


def _trimmed(cells: np.ndarray) -> Any:
    return pc.utf8_trim_whitespace(pa.array(cells.ravel(), pa.large_string()))


def _matching(text: Any, pattern: str) -> np.ndarray:
    return np.array(pc.match_substring_regex(text, pattern))


def decimal_mark(place: str, cells: np.ndarray, lines: Sequence[int], sep: str | None) -> str | None:
    """The decimal mark that these cells prove, if any. 1,234 and 1.234 prove nothing by themselves."""
    stored = _is_stored(cells) if sep is None else False
    text = _trimmed(np.where(stored, "", cells))
    if sep != ";" and not pc.any(pc.match_substring(text, ",")).as_py():
        return None
    sure, unsure = {}, {}
    for mark, other in (".,", ",."):
        unsure[mark] = _matching(text, rf"^[-+−]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
        fraction = _matching(text, rf"^[-+−]?[\d{other}{_SPACERS}]*[{mark}]\d+([eE][+-]?\d+)?$")
        millions = _matching(text, rf"^[-+−]?[1-9]\d{{0,2}}([{other}]\d{{3}}){{2,}}$")
        sure[mark] = int((fraction & ~unsure[mark]).sum() + millions.sum())
    if any(sure.values()):
        return max(sure, key=sure.__getitem__)
    if sep is None and any("." in cell for cell in cells[stored]):  # text among numbers that a sheet shows so
        return "."
    unusual = "." if sep == ";" else ","
    if unsure[unusual].any():
        position = int(unsure[unusual].argmax())
        raise ValueError(
            f"{place}, line {lines[position // cells.shape[1]]}: {cells.flat[position]!r} could be a decimal "
            "fraction or have a thousands separator; say which mark is the decimal one with --decimal , "
            "or --decimal ."
        )
    return None


@attrs.frozen
class Spelling:
    """How one table writes its numbers and its gaps."""

    decimal: str = "."
    missing: tuple[str, ...] = ()
    assumed: bool = False
    """If the decimal mark is only the usual one, the other mark is not trusted to group thousands."""
    typed: bool = False
    """May some cells be `Stored`?"""

    def _unusual(self, text: Any) -> np.ndarray:
        """Numbers with thousands separators or a real minus sign, and truth values; NaN for other text."""
        text, other = pc.replace_substring(text, "−", "-"), ".,".replace(self.decimal, "")
        groups = (
            rf"[1-9]\d{{0,2}}([{_SPACERS}{other}]\d{{3}})+|[1-9]\d?([{other}]\d\d)+[{other}]\d{{3}}"  # lakhs
        )
        grouped = _matching(text, rf"^[+-]?({groups})([{self.decimal}]\d*)?$")
        if self.assumed:
            grouped &= _matching(text, rf"[{self.decimal}]|^[^{other}]*$")
        if grouped.any():
            bare = pc.replace_substring(text, other, "")
            if _matching(bare, f"[{_SPACERS}]").any():
                bare = pc.replace_substring_regex(bare, f"[{_SPACERS}]", "")
            text = pc.if_else(grouped, bare, text)
        if self.decimal == ",":
            text = pc.replace_substring(pc.replace_substring(text, ".", "x"), ",", ".")
        values = np.array(pc.if_else(_matching(text, _PLAIN), text, None).cast(pa.float64()))
        places = pc.index_in(pc.ascii_lower(text), pa.array(_WORDS, text.type)).fill_null(-1)
        return np.where(np.isnan(values), np.array([*_WORDS.values(), np.nan])[np.asarray(places)], values)

    def numbers(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cells' values, NaN where there is none, and a mask of the cells that hold other text."""
        stored = _is_stored(cells) if self.typed else None
        text = _trimmed(cells if stored is None else np.where(stored, "", cells))
        spellings = pa.array([word.lower() for word in (*MISSING_NUMBER, *self.missing)], pa.large_string())
        gaps = pc.is_in(pc.ascii_lower(text), spellings)
        plain = pc.if_else(gaps, None, text)
        if self.decimal == ",":
            plain = pc.replace_substring(pc.replace_substring(plain, ".", "x"), ",", ".")
        is_text = np.zeros(len(text), dtype=bool)
        try:
            values = np.array(plain.cast(pa.float64()))
        except pa.ArrowInvalid:
            is_plain = pc.match_substring_regex(plain, _PLAIN).fill_null(True)
            values = np.array(pc.if_else(is_plain, plain, None).cast(pa.float64()))
            odd = np.flatnonzero(~np.asarray(is_plain))
            values[odd] = self._unusual(text.take(odd))
            is_text[odd] = np.isnan(values[odd])
        if stored is not None:
            values[stored.ravel()] = cells[stored].astype(float)
        if self.missing:  # -999 also stands for -999.0
            values[np.isin(values, self._unusual(pa.array(self.missing)))] = np.nan
        return values.reshape(cells.shape), is_text.reshape(cells.shape)

    def texts(self, cells: np.ndarray) -> np.ndarray:
        """The cells as typed, with NaN for gaps."""
        gaps = {*MISSING_TEXT, *self.missing}
        stripped = (category(cell) for cell in cells.ravel())
        kept = (np.nan if cell in gaps else cell for cell in stripped)
        return np.fromiter(kept, dtype=object, count=cells.size).reshape(cells.shape)
