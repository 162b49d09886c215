"""Survival times and events, as people code them."""

import re
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust._messages import Advised, examples
from kernelclust.metrics.classes import aligned

_HAPPENED = "1 true t yes y dead deceased died death event relapse relapsed recurred progressed churned"
_DID_NOT = "0 false f no n alive living censored noevent diseasefree active"
_CODES = dict.fromkeys(_HAPPENED.split(), 1.0) | dict.fromkeys(_DID_NOT.split(), 0.0)
_WAYS = "1 or 0, 1:DECEASED or 0:LIVING, dead or alive, true or false, yes or no"


def event_code(cell: Any) -> float | None:
    """1 for an event, 0 for none, and None for anything else."""
    text = re.sub(r"[\s_]", "", str(cell)).lower()
    if numbered := re.fullmatch(r"([01])(?:[.,]0*)?(?:[:=](.*))?", text):
        code = float(numbered[1])
        return code if _CODES.get(numbered[2], code) == code else None
    return _CODES.get(text)


def _place(column: pd.Series, what: str, row: int) -> str:
    name = f"the {what}" if column.name is None else f"the {what} column {column.name!r}"
    unnamed = isinstance(column.index, pd.RangeIndex)
    return f"{name} has {examples(column.iloc[[row]].tolist())} " + (
        f"in row {row}" if unnamed else f"for sample {examples(column.index[[row]])}"
    )


def _or_missing(problem: str) -> Advised:
    return Advised.of(
        f"{problem}. If it means that nothing is known, ", "make it NaN", "name it with --missing"
    )


def _times(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "M":
        raise ValueError("the times are dates; subtract the date on which each sample's follow-up began")
    given = column / pd.Timedelta(days=1) if column.dtype.kind == "m" else column.astype(object)
    times = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan)
    if (wrong := column.notna().to_numpy() & ~(np.isfinite(times) & (times >= 0))).any():
        row = int(wrong.argmax())
        fault = "a time cannot be negative" if times[row] < 0 else "that is no length of time"
        raise ValueError(_or_missing(f"{_place(column, 'time', row)}, and {fault}"))
    return times


def _events(column: pd.Series) -> np.ndarray:
    positions, cells = pd.factorize(column)
    codes = [event_code(cell) for cell in cells]
    if None in codes:
        place = _place(column, "event", int(np.argmax(positions == codes.index(None))))
        if {str(cell).removesuffix(".0") for cell in cells} == {"1", "2"}:
            raise ValueError(
                f"{place}, and either of 1 and 2 could be the event; write it as 1, and none as 0"
            )
        raise ValueError(_or_missing(f"{place}, but an event is written as {_WAYS}"))
    return np.array([*codes, np.nan])[positions]


@attrs.frozen(eq=False)
class FollowUp:
    """For each sample, how long it was followed and whether that ended in the event; NaN if unknown."""

    time: np.ndarray
    event: np.ndarray

    @classmethod
    def read(cls, time: Any, event: Any) -> "FollowUp":
        """In the order of `time`. Two Series are matched by their index."""
        if np.ndim(time) != 1 or np.ndim(event) != 1:
            raise ValueError("time and event must each hold one value for each sample")
        time, event = (each if isinstance(each, pd.Series) else pd.Series(each) for each in (time, event))
        if len(event := aligned(event, time.index)) != len(time):
            raise ValueError(f"there are {len(time):,} times, but {len(event):,} events")
        found = cls(_times(time), _events(event))
        if not found.known.any():
            raise ValueError("no sample has both a survival time and an event")
        return found

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.time + self.event)

    def take(self, rows: np.ndarray) -> "FollowUp":
        return FollowUp(self.time[rows], self.event[rows])
