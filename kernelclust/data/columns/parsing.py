"""Numbers from the distinct cells of a column: quantities, dates and durations."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from kernelclust.data.columns.cells import Spelling

_CURRENCY = r"(?:[A-Z]{1,2}\$|[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|kr\.?|zł)"
# Other letters directly after a number make a category: stage 3a, chromosome arm 5q.
_UNIT = (
    r"(?:%|°[CF]?|(?i:[kmµμunpdc]?(?:g|l|m|mol)[23²³]?|lbs?|oz|ft|in|mi|m?s|sec|min|h|hrs?|d|wks?|mo|y|yrs?|"
    r"mmhg|bpm|mph|k?cal|[kmg]?hz|k?pa|iu|ppm|[kmgt]b|[kmgt]?bp|k?wh?|hp|cc)(?:/\S+)?)"
)
_MULTIPLES = {"": 1.0, "k": 1e3, "m": 1e6, "b": 1e9, "bn": 1e9}
_DIGITS = r"[.,]?\d(?:[\d.,'’ ]*\d)?"
# These two have a 0 in place of the digits.
_PRICE = rf"(?P<currency>{_CURRENCY}) ?(?P<inner>[-+−]?)0(?P<multiple>(?i:k|m|bn?)?)"
_PRICE += rf"(?: {_CURRENCY}|(?P<rate>/\w+))?"
_MEASURE = rf"\+?0(?P<unit> ?(?:{_CURRENCY}|{_UNIT})| (?:sq\.? )?(?:[^\W\d_]|/){{2,12}}|)"
_QUANTITY = re.compile(rf"(?P<sign>[-−(]?) ?(?:{_PRICE}|{_MEASURE})\)?")
_DAYS = {"s": 1 / 86400, "sec": 1 / 86400, "second": 1 / 86400, "min": 1 / 1440, "minute": 1 / 1440}
_DAYS |= {"h": 1 / 24, "hr": 1 / 24, "hour": 1 / 24, "d": 1, "day": 1, "wk": 7, "week": 7}
_DAYS |= {"mo": 30.436875, "month": 30.436875, "y": 365.2425, "yr": 365.2425, "year": 365.2425}
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_SHORT_DATE = r"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?:\d\d){1,2}"
DATE = re.compile(
    rf"((Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_SHORT_DATE}|(\d\d?[- ]?)?{_MONTH}[- ]?(\d\d){{1,2}}|"
    rf"{_MONTH} \d\d?,? \d{{4}}|(19|20)\d\d-(0\d|1[0-2]))(,?[T ]\d\d?:.*)?"
)
DURATION = re.compile(
    r"(-?\d+ days?,? \+?)?\d+:\d\d(:\d\d(\.\d+)?)?( ?(?i:[ap]m))?|(\d+ ?(d|h|m|min|s) ?){2,}|PT(\d+[HMS])+"
)
_SHORT_YEAR = rf"^(\d\d?[-/.]\d\d?[-/.]|(?:\d\d?[- ]?)?{_MONTH}[- ]?)"
_NEVER = r"^(9999|0000|0001)-|^\d\d?[-/.]\d\d?[-/.]9999"  # databases write these for "no date"
_YEAR = pd.Timedelta(days=365.2425)


def _fields(words: np.ndarray, pattern: str) -> dict[str, np.ndarray]:
    """Return what each named group matches in each word, and "" where the pattern does not match."""
    found = pc.extract_regex(pa.array(words, pa.string()), pattern)
    fields = zip(found.type, found.flatten(), strict=True)
    return {field.name: np.asarray(own.fill_null("")) for field, own in fields}


def decimal_mark_of(words: np.ndarray) -> str:
    """Return "," if more of these quantities prove a decimal comma than a point. Money has no thousandths."""
    text = pa.array(words, pa.string())
    money = pc.any(pc.match_substring_regex(text, _CURRENCY)).as_py()
    proofs = [
        rf"\{mark}(\d\d?|\d{{4,}})(\D*)$|\{other}\d{{3}}[.,]" + rf"|\d\{other}\d{{3}}\D*$" * bool(money)
        for mark, other in (".,", ",.")
    ]
    point, comma = (pc.sum(pc.match_substring_regex(text, proof)).as_py() or 0 for proof in proofs)
    return "," if comma > point else "."


def _affixes(shape: str) -> tuple[float, str]:
    """Return what a quantity's digits are multiplied by, NaN if it is no quantity, and its unit."""
    if not (match := _QUANTITY.fullmatch(shape)):
        return np.nan, ""
    found = match.groupdict("")
    factor = _MULTIPLES[found["multiple"].lower()] * (-1 if found["sign"] or found["inner"].strip("+") else 1)
    unit = (found["currency"] + found["rate"] + found["unit"]).strip().lower()
    return factor, re.sub(r"(?<=\w{3})s$|(?<=[hy]r|lb|wk)s$", "", unit)


def quantities(words: np.ndarray, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each word's number, NaN if it has none, and its currency or unit, "" if it has none."""
    text = pa.array(words, pa.string())
    shapes = pc.replace_substring_regex(text, _DIGITS, "0", max_replacements=1).dictionary_encode()
    affixes = np.array([*map(_affixes, shapes.dictionary.to_pylist())], dtype=object).reshape(-1, 2)
    factors, units = affixes[:, 0].astype(float)[shapes.indices], affixes[np.asarray(shapes.indices), 1]
    digits = np.where(np.isnan(factors), words, _fields(words, f"(?P<digits>{_DIGITS})")["digits"])
    numbers = Spelling(decimal).numbers(digits)[0] * np.nan_to_num(factors, nan=1)
    return numbers, np.where(np.isnan(numbers), "", units)


def type_of_unit(unit: str) -> str:
    if re.fullmatch(_CURRENCY, unit.partition("/")[0], re.IGNORECASE):
        return "money"
    return {"": "number", "%": "percentage"}.get(unit, "quantity")


def years(times: pd.Series | pd.DatetimeIndex) -> np.ndarray:
    """Return moments as years with a fraction, so that a mean of them can be read."""
    seconds = pd.DatetimeIndex(pd.to_datetime(times, utc=True)).as_unit("us") - pd.Timestamp(0, tz="UTC")
    return 1970 + np.asarray(seconds.total_seconds()) / _YEAR.total_seconds()


def is_never(words: np.ndarray) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(pa.array(words, pa.string()), _NEVER))


def dates(words: np.ndarray, day_first: bool) -> np.ndarray:
    """Return each word's moment in `years`, or NaN. `day_first` is for those such as 04/09/2012.

    A year of two digits lies from 1940 to 2039, whatever today's date is.
    """
    text = pc.if_else(is_never(words), "", pa.array(words, pa.string()))
    for decades, century in ("[0-3]", 20), ("[4-9]", 19):
        text = pc.replace_substring_regex(
            text, rf"{_SHORT_YEAR}({decades}\d)($|,? \d\d?:)", rf"\1{century}\2\3"
        )
    words = np.asarray(text)
    moments = np.full(len(words), np.nan)
    is_short = _fields(words, f"^{_SHORT_DATE}")["first"] != ""
    for own, dayfirst in (is_short, day_first), (~is_short & (words != ""), False):
        with warnings.catch_warnings(action="ignore"):  # pandas warns of each guess
            # One format is quick, and what does not follow it is read cell by cell.
            for form in (guess_datetime_format(words[own][0], dayfirst), "mixed") if own.any() else ():
                if form and (left := own & np.isnan(moments)).any():
                    found = pd.to_datetime(words[left], "coerce", dayfirst, utc=True, format=form)
                    moments[left] = years(found)
    return moments


def day_comes_first(words: np.ndarray) -> bool | None:
    """Return whether dates such as 04/09/2012 open with the day; None if that is in doubt and matters."""
    found = _fields(words[~is_never(words)], f"^{_SHORT_DATE}")
    first, second = (found[key][found[key] != ""].astype(int) for key in ("first", "second"))
    if not first.size or (first.max() > 12) != (second.max() > 12):
        return bool(first.size and first.max() > 12)
    orders = [np.argsort(dates(words, day_first), kind="stable") for day_first in (False, True)]
    return False if first.max() <= 12 and np.array_equal(*orders) else None


def _as_span(word: str) -> str:
    """Return 1:30 as 1:30:00, and 1:30 PM as 13:30:00."""
    if not (match := re.fullmatch(r"(?i)(\d+)(:\d\d)(:\d\d)? ?([ap]m)?", word)):
        return word
    hours = int(match[1]) % 12 + 12 * (match[4].lower() == "pm") if match[4] else match[1]
    return f"{hours}{match[2]}{match[3] or ':00'}"


def durations(words: np.ndarray) -> np.ndarray:
    """Return each word's length in days, or NaN. 1:30 is an hour and a half."""
    numbers, units = quantities(words, ".")
    days = numbers * np.array([_DAYS.get(unit, np.nan) for unit in units])
    left = np.isnan(days) & (np.isnan(numbers) | (units != ""))  # a bare number has no length
    days[left] = pd.to_timedelta([*map(_as_span, words[left])], errors="coerce") / pd.Timedelta(days=1)
    return days
