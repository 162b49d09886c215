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
    r"mmhg|bpm|mph|k?cal|[kmg]?hz|k?pa|iu|ppm|[kmgt]?bp?|k?wh?|hp|cc)(?:/\S+)?)"
)
_QUANTITY = (
    rf"^(?P<sign>[-−(]?) ?(?P<before>{_CURRENCY}?) ?(?P<number>[-+−]?(?:[\d.,'’ ]*\d))"
    rf"(?P<after> ?(?:{_CURRENCY}|{_UNIT})| [\pL/]{{2,12}}|)\)?$"
)
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_SHORT_DATE = r"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?:\d\d){1,2}"
DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_SHORT_DATE}|(\d\d?[- ]?)?{_MONTH}[- ]?(\d\d){{1,2}}|"
    rf"{_MONTH} \d\d?,? \d{{4}}|(19|20)\d\d-(0\d|1[0-2]))(,?[T ]\d\d?:.*)?"
)
DURATION = re.compile(r"(-?\d+ days?,? \+?)?\d+:\d\d(:\d\d(\.\d+)?)?|(\d+ ?(d|h|m|min|s) ?){2,}")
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


def quantities(words: np.ndarray, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each word's number, NaN if it has none, and its currency or unit, "" if it has none."""
    numbers, is_text = Spelling(decimal).numbers(words)
    units = np.full(len(words), "", dtype=object)
    if is_text.any():
        found = _fields(words[is_text], _QUANTITY)
        numbers[is_text] = Spelling(decimal).numbers(found["number"])[0] * np.where(found["sign"], -1, 1)
        codes, own = pd.factorize(found["before"] + found["after"])
        singular = [re.sub(r"(?<=\w{3})s$|(?<=[hy]r|lb|wk)s$", "", unit.strip().lower()) for unit in own]
        units[is_text] = np.array(singular, dtype=object)[codes]
    return numbers, np.where(np.isnan(numbers), "", units)


def type_of_unit(unit: str) -> str:
    if re.fullmatch(_CURRENCY, unit, re.IGNORECASE):
        return "money"
    return {"": "number", "%": "percentage"}.get(unit, "quantity")


def years(times: pd.Series | pd.DatetimeIndex) -> np.ndarray:
    """Return moments as years with a fraction, so that a mean of them can be read."""
    seconds = pd.DatetimeIndex(pd.to_datetime(times, utc=True)).as_unit("us") - pd.Timestamp(0, tz="UTC")
    return 1970 + np.asarray(seconds.total_seconds()) / _YEAR.total_seconds()


def dates(words: np.ndarray, day_first: bool) -> np.ndarray:
    """Return each word's moment in `years`, or NaN. `day_first` is for those such as 04/09/2012."""
    moments = np.full(len(words), np.nan)
    is_short = _fields(words, f"^{_SHORT_DATE}")["first"] != ""
    for own, dayfirst in (is_short, day_first), (~is_short, False):
        with warnings.catch_warnings(action="ignore"):  # pandas warns of each guess
            # One format is quick, and what does not follow it is read cell by cell.
            for form in (guess_datetime_format(words[own][0], dayfirst), "mixed") if own.any() else ():
                if form and (left := own & np.isnan(moments)).any():
                    found = pd.to_datetime(words[left], "coerce", dayfirst, utc=True, format=form)
                    moments[left] = years(found)
    return moments


def day_comes_first(words: np.ndarray) -> bool | None:
    """Return whether dates such as 04/09/2012 open with the day; None if that is in doubt and matters."""
    found = _fields(words, f"^{_SHORT_DATE}")
    first, second = (found[key][found[key] != ""].astype(int) for key in ("first", "second"))
    if not first.size or (first.max() > 12) != (second.max() > 12):
        return bool(first.size and first.max() > 12)
    orders = [np.argsort(dates(words, day_first), kind="stable") for day_first in (False, True)]
    return False if first.max() <= 12 and np.array_equal(*orders) else None


def durations(words: np.ndarray) -> np.ndarray:
    """Return each word's length in days, or NaN. 1:30 is an hour and a half."""
    whole = [f"{word}:00" if word.count(":") == 1 else word for word in words]
    return np.asarray(pd.to_timedelta(whole, errors="coerce") / pd.Timedelta(days=1))
