"""Hazard ratios from Cox's model, with Efron's rule for ties."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from kernelclust._messages import examples, warn
from kernelclust.metrics.classes import aligned
from kernelclust.metrics.follow_up import FollowUp

_ROUNDS = 50
_UNBOUNDED = 100.0  # the standard error of a standardised coefficient that is on its way to infinity
_MOST_TERMS = 100


def _likelihood(
    X: np.ndarray, time: np.ndarray, event: np.ndarray, beta: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the partial log-likelihood, its gradient and its information. The times must be rising."""
    linear = X @ beta
    risks, dead = np.exp(linear := linear - linear.max()), np.flatnonzero(event)
    _, firsts, tie, sizes = np.unique(time[dead], return_index=True, return_inverse=True, return_counts=True)
    starts, gone = np.searchsorted(time, time[dead]), (np.arange(len(dead)) - firsts[tie]) / sizes[tie]
    weighted = np.column_stack([np.ones(len(X)), X]) * risks[:, None]
    sums = (
        weighted[::-1].cumsum(axis=0)[::-1][starts]
        - gone[:, None] * np.add.reduceat(weighted[dead], firsts)[tie]
    )
    totals = np.maximum(sums[:, 0], 1e-300)
    means = sums[:, 1:] / totals[:, None]
    exposure = np.bincount(starts, 1 / totals, len(X)).cumsum()
    exposure[dead] -= np.bincount(tie, gone / totals)[tie]
    information = (X.T * (risks * exposure)) @ X - means.T @ means
    return linear[dead].sum() - np.log(totals).sum(), X[dead].sum(axis=0) - means.sum(axis=0), information


def _cox(X: np.ndarray, time: np.ndarray, event: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and their standard errors, by Newton's method; NaN for one without a bound."""
    order, spreads = np.argsort(time, kind="stable"), np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    data, beta = ((X - X.mean(axis=0))[order] / spreads, time[order], event[order]), np.zeros(X.shape[1])
    ridge = 1e-9 * np.eye(len(beta))
    value, gradient, information = _likelihood(*data, beta)
    for _ in range(_ROUNDS):
        step = np.linalg.solve(information + ridge, gradient)
        while (
            not (found := _likelihood(*data, beta + step))[0] >= value - 1e-12 and np.abs(step).max() > 1e-12
        ):
            step /= 2
        beta, gain, (value, gradient, information) = beta + step, found[0] - value, found
        if gain < 1e-11:
            break
    errors = np.sqrt(np.abs(np.linalg.inv(information + ridge).diagonal()))
    bounded = np.where(errors < _UNBOUNDED, 1 / spreads, np.nan)
    return beta * bounded, errors * bounded


def _per_sample(name: str, values: Any, time: Any, n: int) -> Any:
    if isinstance(time, pd.Series) and isinstance(values, pd.Series | pd.DataFrame):
        values = aligned(values, time.index)
    if len(values) != n:
        raise ValueError(f"there are {n:,} times, but {name} has {len(values):,} rows")
    return pd.DataFrame(values).reset_index(drop=True)


def hazard_ratios(
    time: Any, event: Any, labels: Any, *, adjust: Any = None, reference: Any = None
) -> pd.DataFrame:
    """Return each cluster's hazard ratio against the `reference`, which by default is the first.

    The columns are `hazard_ratio`, the 95 % limits `lower` and `upper`, and Wald's `p_value`. Rows for the
    columns of `adjust` follow: for a unit of a number, or for each category against the first. Samples that
    lack a value are left out, and a ratio that has no bound is NaN, each with a warning. `time` and `event`
    are as in `logrank`.
    """
    follow_up = FollowUp.read(time, event)
    n = len(follow_up.time)
    clusters = _per_sample("labels", labels, time, n).iloc[:, 0]
    others = pd.DataFrame(index=range(n)) if adjust is None else _per_sample("adjust", adjust, time, n)
    others = others.infer_objects().replace([np.inf, -np.inf], np.nan)
    if not (kept := follow_up.known & clusters.notna() & others.notna().all(axis=1)).all():
        lacking = ["a time or an event"] * (not follow_up.known.all()) + ["a label"] * clusters.hasnans
        lacking += [repr(name) for name, column in others.items() if column.hasnans]
        warn(
            f"the Cox model leaves out {(~kept).sum():,} of the {n:,} samples, which lack "
            f"{' or '.join(lacking)}"
        )
    names, follow_up = sorted(set(clusters[kept])), follow_up.take(kept.to_numpy())
    if len(names) < 2 or not follow_up.event.any():
        raise ValueError("there is nothing to compare: hazard ratios need two clusters and an event")
    if reference is not None and reference not in names:
        raise ValueError(f"the reference {reference!r} is none of the clusters {examples(names)}")
    names.remove(names[0] if reference is None else reference)
    terms = pd.DataFrame({name: clusters[kept] == name for name in names})
    if others.shape[1]:
        own = others[kept].apply(lambda x: x.cat.remove_unused_categories() if x.dtype == "category" else x)
        terms = pd.concat([terms, pd.get_dummies(own, prefix_sep="=", drop_first=True)], axis=1)
    if terms.shape[1] > _MOST_TERMS:
        raise ValueError(
            f"the Cox model would have {terms.shape[1]:,} terms, more than {_MOST_TERMS}; join some "
            "categories"
        )
    beta, errors = _cox(terms.to_numpy(float), follow_up.time, follow_up.event == 1)
    if (unbounded := np.isnan(beta)).any():
        warn(
            f"the Cox model does not converge for {examples(terms.columns[unbounded])}, so no ratio is given "
            "there: a cluster or category may have no events, or a column may be constant or repeat another"
        )
    lower, upper = (np.exp(beta + z * errors) for z in stats.norm.interval(0.95))
    chances = 2 * stats.norm.sf(np.abs(beta / errors))
    return pd.DataFrame(
        {"hazard_ratio": np.exp(beta), "lower": lower, "upper": upper, "p_value": chances}, terms.columns
    )
