"""The order of levels that are the usual words of a rating, or bands such as 30-44."""

import itertools
import math
import re
from collections.abc import Sequence

_LADDERS = [
    ladder.split(", ")
    for ladder in (
        "never, almost never, very rarely, rarely, seldom, occasionally, sometimes, often, frequently, "
        "very often, usually, most of the time, almost always, always",
        "never, yearly, annually, quarterly, monthly, fortnightly, weekly, daily",
        "none, very low, low, medium, moderate, average, high, very high",
        "terrible, very poor, very bad, poor, bad, fair, average, ok, good, very good, great, excellent",
        "absent, none, minimal, mild, moderate, severe, very severe",
        "very small, small, medium, large, very large",
        "xxs, xs, s, m, l, xl, xxl",
        "i, ii, iii, iv, v",
        "stage 0, stage i, stage ii, stage iii, stage iv",
        "not at all, a little, slightly, somewhat, moderately, quite a bit, very, a lot, very much, "
        "extremely",
    )
]
_STRENGTHS = {"slightly": 1, "somewhat": 2, "moderately": 3, "fairly": 3, "mostly": 3, "quite": 3, "": 4}
_STRENGTHS |= {"very": 5, "strongly": 6, "extremely": 6, "completely": 7, "totally": 7}
_STRENGTHS |= {"not very": -2, "not so": -2, "not too": -2, "not": -4, "not at all": -7}
_OPINION = re.compile(
    rf"({'|'.join(_STRENGTHS)}) ?(dis|un)?(agree|satisfied|likely|favou?rabl[ey]|important|happy|interested|"
    r"useful|helpful|comfortable|confident|concerned|approve|like)"
)
_NEUTRAL = re.compile(r"neutral|neither\b.*|undecided")
_NO_ANSWER = re.compile(
    r".*\b(n/a|not applicable|(don.t|do not) know|not sure|unsure|prefer not|unknown)\b.*"
)
_NUMBERED = re.compile(r"(\d\d?)(\s*[-–=:.)]\s*[^\W\d]\D*| \(\D+\))?")  # as in "1 - poor"
_MOST_POINTS = 15  # more lone numbers are measurements, with a limit of detection among them
_NUMBER = r"[$€£]?(\d[\d,]*(?:\.\d+)?)(k\b)?"
_BELOW = r"<=?|≤|under|below|less than|fewer than|up to"
_BAND = re.compile(
    rf"[\[(]?({_BELOW}|>=?|≥|over|above|more than)? ?{_NUMBER}%?(?: ?(?:-|–|to|, ) ?{_NUMBER})?(\D*)"
)


def _opinion(level: str) -> float | None:
    if match := _OPINION.fullmatch(level):
        return _STRENGTHS[match[1]] * (-1 if match[2] else 1)
    return 0 if _NEUTRAL.fullmatch(level) else None


def _band(level: str) -> tuple[float, float] | None:
    """Return the ends of a band, which may be infinite, or twice a lone number."""
    if not (match := _BAND.fullmatch(level)):
        return None
    opening, low, low_k, high, high_k, rest = match.groups()
    low, high = (
        float(each.replace(",", "")) * (1000 if k or high_k else 1)
        for each, k in ((low, low_k), (high or low, high_k or low_k))
    )
    if re.fullmatch(_BELOW, opening or "") or re.search(r"\b(less|under|fewer|younger)\b", rest):
        return -math.inf, high
    return low, math.inf if opening or re.search(r"\+|\b(more|over|older|above)\b", rest) else high


def _band_order(levels: Sequence[str]) -> list[str] | None:
    bands = {level: band for level in levels if (band := _band(level))}
    ends = sorted(bands.values())
    apart = all(low <= high <= following for (low, high), (following, _) in itertools.pairwise(ends))
    points = sum(low == high for low, high in ends)
    is_scale = len(bands) == len(levels) and apart and points < min(len(ends), _MOST_POINTS)
    return sorted(levels, key=bands.__getitem__) if is_scale else None


def in_order(levels: Sequence[str]) -> list[str] | None:
    """Return lower-case levels from low to high, without any for "no answer"; None if they are no scale."""
    levels = [level for level in levels if not _NO_ANSWER.fullmatch(level)]
    if len(levels) < 3:
        return None
    for ladder in _LADDERS:
        if set(levels) <= set(ladder):
            return sorted(levels, key=ladder.index)
    if all(_opinion(level) is not None for level in levels):
        return sorted(levels, key=lambda level: _opinion(level) or 0)
    numbered = {level: match for level in levels if (match := _NUMBERED.fullmatch(level))}
    if len({int(match[1]) for match in numbered.values()}) == len(levels) and not all(
        map(str.isdigit, levels)
    ):
        return sorted(levels, key=lambda level: int(numbered[level][1]))
    return _band_order(levels)
