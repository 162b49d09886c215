"""Survival among the annotations: the columns that were declared, and those that only look like it."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust._messages import examples, note, warn
from kernelclust.io.dataset.assembly import Dataset
from kernelclust.metrics.follow_up import FollowUp, event_code
from kernelclust.metrics.hazards import hazard_ratios
from kernelclust.metrics.survival import Curve, compare_survival
from kernelclust.registry import unknown_name
from kernelclust.report.association import as_numbers

_ENDPOINTS = {"os", "pfs", "pfi", "dfs", "dfi", "dss", "rfs", "efs", "dmfs", "ttp"}
_OF_SURVIVAL = re.compile(r"^surv|death|followup|^follow$|^fu(time|stat)?$|^rfstime$")
_DURATION = re.compile(r"time|^(months|days|years|weeks|duration|tenure)$")
_STATUS = re.compile(r"^(status|events?|vital|fustat|death|dead|died|deceased|cens\w*|relapse|churn(ed)?)$")


def _words(name: Any) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()))


def _has(pattern: re.Pattern[str], words: set[str]) -> bool:
    return any(map(pattern.search, words))


def _holds_times(column: pd.Series) -> bool:
    numbers, is_text = as_numbers(column)
    return numbers.nunique() > 2 and is_text.mean() < 0.5


def _holds_events(column: pd.Series) -> bool:
    cells = column.dropna().unique()
    return 0 < len(cells) <= 4 and (any(event_code(c) is not None for c in cells))


def look_like_survival(columns: pd.DataFrame) -> list[tuple[str, str | None]]:
    """Each column of times that seems to be censored, and the likeliest column of its events."""
    words = {name: _words(name) for name in columns}
    named = {name for name, own in words.items() if own & _ENDPOINTS or _has(_OF_SURVIVAL, own)}
    events = [n for n in columns if (n in named or _has(_STATUS, words[n])) and _holds_events(columns[n])]
    # "ER status" is no event, so a mere "time" needs a partner with nothing else in its name.
    plain = [name for name in events if all(map(_STATUS.search, words[name]))]
    pairs = []
    for name, own in words.items():
        if "age" in own or name in events:
            continue
        bare = bool(plain) and own and all(_DURATION.search(w) or w in ("in", "to", "event") for w in own)
        if (name in named or bare) and _holds_times(columns[name]):
            fitting = [event for event in events if event in plain or event in named]
            pairs.append((name, max(fitting, key=lambda event: len(own & words[event]), default=None)))
    return pairs


def _declared(text: str, columns: list[str]) -> tuple[str, str]:
    """A column's own name may hold a comma."""
    cuts = [(text[:i].strip(), text[i + 1 :].strip()) for i, each in enumerate(text) if each == ","]
    if not (cuts := [cut for cut in cuts if all(cut) and cut[0] != cut[1]]):
        raise ValueError(f"--survival takes two columns as TIME,EVENT, not {text!r}")
    pair = max(cuts, key=lambda cut: sum(name in columns for name in cut))
    for name in (name for name in pair if name not in columns):
        by_lower_case = {column.lower(): column for column in columns}
        near = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.4)
        advice = f"did you mean {by_lower_case[near[0]]!r}?" if near else f"they have {examples(columns, 12)}"
        raise ValueError(f"--survival: the annotations have no column {name!r}; {advice}")
    return pair


@attrs.frozen(eq=False)
class Survival:
    """The follow-up that --survival names."""

    time_column: str
    event_column: str
    follow_up: FollowUp
    adjust: pd.DataFrame
    """The columns that the hazard ratios are adjusted for."""

    @classmethod
    def read(cls, text: str, annotations: pd.DataFrame, adjust: Sequence[str] = ()) -> "Survival":
        time, event = _declared(text, list(map(str, annotations.columns)))
        for name in (name for name in (time, event) if annotations[name].ndim > 1):
            raise ValueError(f"--survival: the annotations have several columns called {name!r}")
        numbers, is_text = as_numbers(annotations[time])
        found = FollowUp.read(numbers.astype(object).mask(is_text, annotations[time]), annotations[event])
        if "cens" in event.lower():
            warn(f"--survival: 1, true or yes in {event!r} is read as the event, and not as censoring")
        untimed = np.isnan(found.time) & (found.event == 0)
        if untimed.any() and (found.event[found.known] == 1).all():
            warn(
                f"--survival: {time!r} is empty for all {untimed.sum():,} samples without the event, which "
                "makes survival look too short; give them the time of their last follow-up"
            )
        for name in (name for name in adjust if name not in annotations):
            raise ValueError(f"--adjust: {unknown_name('column', name, map(str, annotations.columns))}")
        columns = {}
        for name in adjust:
            numbers, is_text = as_numbers(annotations[name])
            columns[name] = annotations[name] if is_text.any() else numbers
        return cls(time, event, found, pd.DataFrame(columns, annotations.index).reset_index(drop=True))

    @property
    def columns(self) -> list[str]:
        return [self.time_column, self.event_column]

    def kept_out_of(self, data: Dataset) -> Dataset:
        """The annotations may be a view as well, and survival must not steer the fit."""
        guides = [*getattr(data.batch, "columns", ()), getattr(data.known_labels, "name", None)]
        for column in (column for column in self.columns if column in guides):
            raise ValueError(
                f"--survival: {column!r} is also a batch or the known labels, which steer the fit"
            )
        views = dict(data.views)
        for name, view in data.views.items():
            if held := [column for column in self.columns if column in getattr(view, "columns", ())]:
                views[name] = view.drop(columns=held)
                if not views[name].shape[1]:
                    raise ValueError(
                        f"view {name!r} holds nothing but survival; give it as --annotations only"
                    )
                note(f"view {name!r} holds the survival, so {examples(held)} will not be among its features")
        return attrs.evolve(data, views=views)

    def take(self, rows: np.ndarray) -> "Survival":
        return attrs.evolve(self, follow_up=self.follow_up.take(rows), adjust=self.adjust.iloc[rows])

    def only(self, counted: np.ndarray) -> "Survival":
        """Return it with nothing known of the samples that are not `counted`."""
        return attrs.evolve(
            self, follow_up=FollowUp(np.where(counted, self.follow_up.time, np.nan), self.follow_up.event)
        )

    def hazards(self, labels: np.ndarray, names: list[str]) -> dict[str, Any] | None:
        """Return each cluster's hazard ratio against the largest; None if there is nothing to compare."""
        known = self.follow_up.known
        whole = known & self.adjust.notna().all(axis=1).to_numpy()
        if len(set(labels[whole])) < 2 or not self.follow_up.event[whole].any():
            return None
        largest, own = int(np.bincount(labels[whole]).argmax()), self.follow_up.take(known)
        table = hazard_ratios(
            own.time, own.event, labels[known], adjust=self.adjust[known], reference=largest
        )
        table = table[: len(set(labels[whole])) - 1].astype(object)
        ratios = {names[k]: row.where(row.notna(), None).to_dict() for k, row in table.iterrows()}
        return {"reference": names[largest], "adjusted_for": [*self.adjust], "clusters": ratios}

    def summary(self, labels: np.ndarray, names: list[str]) -> dict[str, Any]:
        test = compare_survival(self.follow_up, labels)
        clusters = {}
        for cluster in range(len(names)):
            curve = Curve.of(self.follow_up.take(labels == cluster))
            median, *interval = curve.medians()
            clusters[names[cluster]] = {
                "n_samples": int(curve.at_risk.max(initial=0)),
                "n_events": int(curve.events.sum()),
                "median": median,
                "median_interval": interval,
            }
        return {
            "time": self.time_column,
            "event": self.event_column,
            "n_samples": int(self.follow_up.known.sum()),
            "n_left_out": int(np.sum(~self.follow_up.known)),
            "n_events": sum(each["n_events"] for each in clusters.values()),
            "logrank": test and attrs.asdict(test),
            "clusters": clusters,
        }
