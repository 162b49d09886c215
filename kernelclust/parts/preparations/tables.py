"""Prepares a table of unlike columns, so that no unit decides and no step passes for a gap."""

import os

import numpy as np
import pandas as pd
from scipy import linalg, stats

from kernelclust._numeric.arrays import reciprocal, without_nan
from kernelclust._numeric.neighbors import own_neighbors
from kernelclust.parts.preparations.scaling import fit_columns, scale_columns
from kernelclust.protocols import State, TrainingView

K = lambda name, default: float(os.environ.get(name, default))
_MAY_BE_AMOUNTS = ("auto", "money", "quantity", "percentage", "duration")
_SKEWED = K("SKEWED", 1.0)
_WIDTHS = 2.0 ** np.arange(3, -4, -1)  # of the linear part of a logarithm, in medians
_FEW_VALUES = K("FEW", 12)
_RIDGE = 5.0  # samples
_PROBE = 500


def _logged(values: np.ndarray, origin: np.ndarray | float, width: np.ndarray | float) -> np.ndarray:
    return np.arcsinh((values - origin) / width)


def _log_width(values: np.ndarray, asked: bool) -> float:
    """Return the width of the gentlest logarithm that takes away a column's long tail; 0 if it has none."""
    above = np.sort(values[values > values.min()] - values.min())
    body = above[: max(int(0.99 * len(above)), 1)]  # a few gross outliers are no tail
    if len(body) < 10 or body[0] == body[-1]:
        return 0.0
    if not asked and stats.skew(body / body[-1]) < _SKEWED:
        return 0.0
    widths = np.median(above) * _WIDTHS
    return float(next((w for w in widths if stats.skew(_logged(body, 0, w)) < K("EVEN", 0.5)), widths[-1]))


def _type_of(values: np.ndarray, given: str) -> str:
    """Return what a column is to the distances: a "flag", a "count", a skewed "amount" or a "number"."""
    if given in ("flag", "category", "options"):
        return "flag"
    if given in ("number", "amount", "count") or not values.size:
        return "number" if given == "auto" else given
    n_values = len(pd.unique(values))
    if 1 < n_values <= min(_FEW_VALUES, len(values) / 4) or given == "ordered":
        return "flag" if n_values == 2 else "count"
    return "amount" if given in _MAY_BE_AMOUNTS and _log_width(values, False) else "number"


def _scaled(rows: np.ndarray, state: State) -> np.ndarray:
    if (amounts := state["widths"] > 0).any():
        rows = rows.copy()
        rows[:, amounts] = _logged(rows[:, amounts], state["origins"][amounts], state["widths"][amounts])
    return scale_columns(rows, state) if "factor" in state else rows


def _predictions(rows: np.ndarray, groups: list[np.ndarray]) -> np.ndarray:
    """Return d × d coefficients that predict each group of centred columns from all the others.

    They are those of ridge regression, shrunk to zero where chance would explain as much.
    """
    (n, width), products = rows.shape, rows.T @ rows
    inverse = linalg.inv(products + _RIDGE * np.eye(width))
    freedom, coefficients = 1 - _RIDGE * inverse.diagonal(), np.zeros((width, width))
    for group in groups:
        own = np.eye(width)[:, group] - linalg.solve(inverse[np.ix_(group, group)], inverse[group]).T
        own[group] = 0
        total = products.diagonal()[group].sum()
        explained, others = np.sum(own * products[:, group]), freedom.sum() - freedom[group].sum()
        spread = np.sqrt(2 * others * np.square(products[np.ix_(group, group)]).sum()) * reciprocal(total)
        chance = (others + K("Z", 4) * spread) * (total - explained) / max(n - others, 1)
        coefficients[:, group] = (
            own * max(1 - chance * reciprocal(explained, 1e-12 * total), 0) * (explained > 0)
        )
        if K("POWER", 0):
            coefficients[:, group] *= (explained * reciprocal(total)) ** K("POWER", 0)
    return coefficients


def fit(view: TrainingView) -> State:
    rows, width = view.rows, view.rows.shape[1]
    given, known = view.types or ["auto"] * width, [column[~np.isnan(column)] for column in rows.T]
    types = np.array([*map(_type_of, known, given)], dtype=object)
    state: State = {
        "origins": np.array([own.min() if own.size else 0.0 for own in known]),
        "widths": np.array([_log_width(own, True) if t == "amount" else 0.0 for own, t in zip(known, types)]),
    }
    state |= fit_columns(_scaled(rows, state), "standard", view.indicators)
    indicators = np.zeros(width, dtype=bool) if view.indicators is None else view.indicators
    for place in np.flatnonzero((types == "flag") & ((np.array(given) == "options") | ~indicators)):
        # Its two values are then as far apart as two levels of a category.
        state["factor"][place] = np.sqrt(2) * reciprocal(np.ptp(known[place])) if known[place].size else 0
    scaled = without_nan(_scaled(rows, state))
    steps = (types == "flag") | (types == "count")
    sources = np.where(np.array(given) == "options", -1 - np.arange(width), np.arange(width) if view.sources is None else view.sources)
    groups = [np.flatnonzero(sources == source) for source in pd.unique(sources[steps])]
    mixing = _predictions(scaled, groups) if groups else np.zeros((width, width))
    if groups:
        own = np.ones(width)
        predicted = np.square(scaled @ mixing).sum(axis=0)
        for g in groups:
            own[g] = np.sqrt(predicted[g].sum() * reciprocal(np.square(scaled[:, g]).sum())) ** (K("FP", 1) if types[g[0]] == "flag" else K("CP", 0))
        reach = np.sqrt(np.quantile(own_neighbors([scaled[:_PROBE] * own], min(10, len(rows) - 1)).distances[:, -1], K("Q", 0.1)))
        for g in groups:
            step = own[g[0]] * (np.sqrt(2) if types[g[0]] == "flag" else np.diff(np.unique(scaled[:, g[0]])).min(initial=9))
            if step < K("REACH", 0.5) * reach:
                mixing[:, g] = np.eye(width)[:, g] * own[g]
    mixing = mixing[:, steps]
    if not mixing.any() and not scaled[:, ~steps].any():
        steps[:], mixing = False, mixing[:, :0]
    state |= {"steps": steps, "mixing": mixing, "types": types.tolist()}
    variances = np.square(without_nan(transform(rows, state))).sum(axis=0)
    state["shares"] = variances * reciprocal(variances.sum())
    notes = np.where(state["widths"] > 0, "logarithm taken; standardised", "standardised").astype(object)
    notes[steps] = "counts as far as other columns bear it out"
    notes[steps & (variances == 0)] = "no other column bears it out"
    notes[state["factor"] == 0] = "constant"
    return state | {"notes": notes.tolist()}


def transform(rows: np.ndarray, state: State) -> np.ndarray:
    scaled = _scaled(rows, state)
    if state["steps"].any():
        scaled[:, state["steps"]] = without_nan(scaled) @ state["mixing"]
    return scaled


def describe(state: State) -> str:
    steps = ["skewed amounts logged"] * bool(state["widths"].any()) + ["each column standardised"]
    steps += ["flags, categories and small counts replaced by what other columns predict"] * bool(
        state["steps"].any()
    )
    return ", ".join(steps)
