"""Kaplan–Meier curves and the log-rank test."""

import warnings
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import stats

from kernelclust._messages import warn
from kernelclust.metrics.chance import Outcome, are_few, by_distribution, by_permutation
from kernelclust.metrics.classes import aligned
from kernelclust.metrics.follow_up import FollowUp

_METHODS = ("auto", "chi2", "permutation")


@attrs.frozen(eq=False)
class Curve:
    """One group's Kaplan–Meier estimate, at each time when a sample's follow-up ends."""

    times: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    censored: np.ndarray
    survival: np.ndarray
    limits: np.ndarray
    """The lower and upper 95 % limits (2 × times), by Greenwood's variance on the scale of log(−log)."""

    @classmethod
    def of(cls, follow_up: FollowUp) -> "Curve":
        known = follow_up.take(follow_up.known)
        times, positions, ending = np.unique(known.time, return_inverse=True, return_counts=True)
        events = np.bincount(positions, known.event, len(times)).astype(int)
        estimate = stats.ecdf(stats.CensoredData.right_censored(known.time, known.event == 0)).sf
        # SciPy warns that the limits are undefined where the curve is 0 or 1. There they are the curve.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            interval = estimate.confidence_interval(method="log-log")
        survival = estimate.probabilities
        limits = np.nan_to_num([interval.low.probabilities, interval.high.probabilities], nan=survival)
        return cls(times, ending[::-1].cumsum()[::-1], events, ending - events, survival, limits)

    def at_risk_from(self, times: np.ndarray) -> np.ndarray:
        return np.append(self.at_risk, 0)[np.searchsorted(self.times, times)]

    def medians(self) -> list[float | None]:
        """When the curve and its two limits first fall to a half; None for one that never does."""
        limits = np.where(self.survival > 0, self.limits, np.nan)  # Greenwood's are undefined at 0
        fallen = (self.times[curve <= 0.5 + 1e-12] for curve in (self.survival, *limits))
        return [float(times[0]) if len(times) else None for times in fallen]


@attrs.frozen(eq=False)
class _RiskSets:
    """All that the test takes from the follow-up, which permuting the groups leaves as it is."""

    last: np.ndarray
    """For each sample, the last time of an event at which it is at risk."""
    event: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray

    @classmethod
    def of(cls, time: np.ndarray, event: np.ndarray) -> "_RiskSets":
        times, events = np.unique(time[event], return_counts=True)
        last = np.searchsorted(times, time, side="right") - 1
        return cls(last, event, np.bincount(last + 1)[:0:-1].cumsum()[::-1], events)

    def compare(self, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each row of `groups`: the statistic, and the events that each group would expect."""
        rows, n_times, informs = np.arange(len(groups))[:, None], len(self.events), self.last >= 0
        cells = (rows * count + groups[:, informs]) * n_times + self.last[informs]
        leaving = np.bincount(cells.ravel(), minlength=len(groups) * count * n_times)
        shares = leaving.reshape(-1, count, n_times)[..., ::-1].cumsum(axis=2)[..., ::-1] / self.at_risk
        observed = np.bincount((rows * count + groups[:, self.event]).ravel(), minlength=len(groups) * count)
        expected = shares @ self.events
        gaps = observed.reshape(-1, count) - expected
        # The events of one time are a hypergeometric draw from those at risk.
        spread = shares * (self.events * (self.at_risk - self.events) / np.maximum(self.at_risk - 1, 1))
        # The covariance is singular, but only in directions in which the gaps are zero.
        covariance = (
            np.eye(count) * (spread.sum(axis=2)[..., None] * (1 + 1e-12) + 1e-12) - spread @ shares.mT
        )
        return np.sum(gaps * np.linalg.solve(covariance, gaps[..., None])[..., 0], axis=1), expected


def compare_survival(follow_up: FollowUp, labels: np.ndarray, method: str = "auto") -> Outcome | None:
    """The log-rank test, or None unless two groups are at risk when an event happens."""
    known = follow_up.take(follow_up.known)
    # In order of time, so that the permutations do not depend on the order of the rows.
    order = np.lexsort((known.event, known.time))
    sets = _RiskSets.of(known.time[order], known.event[order] == 1)
    groups = np.unique(labels[follow_up.known][order], return_inverse=True)[1]
    count, compared = int(groups.max()) + 1, np.unique(groups[sets.last >= 0])
    if len(compared) < 2:
        return None
    (statistic,), (expected,) = sets.compare(groups[None], count)
    if method == "chi2" or (method == "auto" and not are_few(expected[compared])):
        return by_distribution(statistic, len(compared) - 1)
    by_size = np.repeat(np.arange(count), np.sort(np.bincount(groups)))

    def draw(rng: np.random.Generator, size: int) -> np.ndarray:
        return sets.compare(rng.permuted(np.tile(by_size, (size, 1)), axis=1), count)[0]

    return by_permutation(statistic, draw, len(groups) + count * len(sets.events))


def logrank(time: Any, event: Any, labels: Any, *, method: str = "auto") -> tuple[float, float]:
    """The log-rank statistic and its p-value: does survival differ between the clusters in `labels`?

    `event` is 1 or 0, true or false, dead or alive, or the like. Samples that lack a time or an event are
    left out, with a warning. Series are matched by their index. `method` is "chi2", "permutation", or
    "auto", which permutes if a cluster expects less than one event, or over a fifth of them under five.
    """
    if method not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, _METHODS))}, not {method!r}")
    follow_up = FollowUp.read(time, event)
    if isinstance(time, pd.Series) and isinstance(labels, pd.Series):
        labels = aligned(labels, time.index)
    if np.shape(labels) != follow_up.time.shape:
        raise ValueError(f"there are {len(follow_up.time):,} times, but labels has shape {np.shape(labels)}")
    groups = pd.factorize(pd.Series(labels))[0]
    if (groups < 0).any():
        raise ValueError(f"labels is NaN or None in row {groups.argmin()}; test the labelled samples only")
    if unknown := int(np.sum(~follow_up.known)):
        warn(f"{unknown:,} of the {len(groups):,} samples lack a time or an event, and are left out")
    if (outcome := compare_survival(follow_up, groups, method)) is None:
        raise ValueError("there is nothing to test, as no event happens while two clusters are followed")
    return outcome.statistic, outcome.p_value
