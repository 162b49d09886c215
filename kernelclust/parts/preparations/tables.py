"""Prepares a table of unlike columns, so that no unit decides and no step passes for a gap."""

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.sparse.csgraph import connected_components

from kernelclust._numeric.arrays import reciprocal, without_nan
from kernelclust._numeric.copula import FEW_VALUES
from kernelclust._numeric.neighbors import own_neighbors
from kernelclust.parts.preparations.marginals import has_long_tail, log_width, stretches
from kernelclust.parts.preparations.scaling import fit_columns, scale_columns
from kernelclust.protocols import State, TrainingView

_MAY_BE_AMOUNTS = ("auto", "money", "quantity", "percentage", "duration")
_RIDGE = 5.0  # samples, so that a level with fewer predicts little
_DEVIATIONS = 4.0  # above what chance explains
_FEW_COLUMNS = 3  # among so few, none is drowned by the others
_PROBE, _NEIGHBORS = 500, 10
_FINE = 0.5  # of a neighbourhood's radius; a shorter step parts no neighbours


def _type_of(values: np.ndarray, given: str) -> str:
    """Return what a column is to the distances: a "flag", a "count", a skewed "amount" or a "number"."""
    if given in ("number", "amount", "count"):
        return given
    n_values = len(pd.unique(values))
    if given in ("flag", "category", "options") or n_values == 2 <= len(values) / 4:
        return "flag"
    if given == "ordered" or 1 < n_values <= min(FEW_VALUES, len(values) / 4):
        return "count"
    return "amount" if given in _MAY_BE_AMOUNTS and has_long_tail(values) else "number"


def _with_logarithms(rows: np.ndarray, state: State) -> np.ndarray:
    if (amounts := state["widths"] > 0).any():
        rows = rows.copy()
        rows[:, amounts] = np.arcsinh((rows - state["origins"])[:, amounts] / state["widths"][amounts])
    return rows


def _facts(products: np.ndarray, sources: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """Return a number for each column, shared by a category's levels and by flags that repeat one fact."""
    lengths = np.sqrt(products.diagonal())
    repeats = np.outer(flags, flags) & (np.abs(products) > (1 - 1e-9) * np.outer(lengths, lengths))
    return connected_components(repeats | (sources == sources[:, None]), directed=False)[1]


def _predictions(products: np.ndarray, n: int, groups: list[np.ndarray]) -> np.ndarray:
    """Return d × d coefficients that predict each group of centred columns from all the others.

    They are those of ridge regression, shrunk to zero where chance would explain as much.
    """
    inverse = linalg.inv(products + _RIDGE * np.eye(len(products)))
    freedom, coefficients = 1 - _RIDGE * inverse.diagonal(), np.zeros_like(products)
    for group in groups:
        own = -linalg.solve(inverse[np.ix_(group, group)], inverse[group]).T
        own[group] = 0
        total, explained = products.diagonal()[group].sum(), np.sum(own * products[:, group])
        others = max(freedom.sum() - freedom[group].sum(), 0)
        deviation = np.sqrt(2 * others * np.square(products[np.ix_(group, group)]).sum()) * reciprocal(total)
        chance = (others + _DEVIATIONS * deviation) * (total - explained) / max(n - others, 1)
        coefficients[:, group] = (
            own * (1 - chance / explained) if explained > max(chance, 1e-9 * total) else 0
        )
    return coefficients


def _mixing(rows: np.ndarray, sources: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Return the d × d map under which each flag and count of these centred rows makes no gap by itself.

    It is replaced by what the other columns predict of it, unless its steps are too fine to part neighbours.
    """
    products, flags = rows.T @ rows, types == "flag"
    facts = _facts(products, sources, flags)
    groups = [np.flatnonzero(facts == fact) for fact in np.unique(facts[flags | (types == "count")])]
    mixing, scales = _predictions(products, len(rows), groups), np.ones(len(types))
    explained = np.square(rows @ mixing).sum(axis=0)
    for group in (group for group in groups if flags[group[0]]):
        scales[group] = (explained[group].sum() * reciprocal(products.diagonal()[group].sum())) ** 0.25
    radii = own_neighbors([rows[:_PROBE] * scales], min(_NEIGHBORS, len(rows) - 1)).distances[:, -1] ** 0.5
    for group in groups:
        step = np.sqrt(2) if flags[group[0]] else np.median(np.diff(np.unique(rows[:, group[0]])))
        if step * scales[group[0]] < _FINE * np.quantile(radii, 0.1):
            mixing[:, group] = np.eye(len(types))[:, group] * scales[group]
    return mixing


def fit(view: TrainingView) -> State:
    rows, width = view.rows, view.rows.shape[1]
    given, known = np.array(view.types or ["auto"] * width), [column[~np.isnan(column)] for column in rows.T]
    types = np.array([*map(_type_of, known, given)], dtype=object)
    widths = [log_width(own) if kind == "amount" else 0.0 for own, kind in zip(known, types, strict=True)]
    state: State = {"origins": without_nan(np.fmin.reduce(rows)), "widths": np.array(widths)}
    state |= fit_columns(logged := _with_logarithms(rows, state), "standard", view.indicators)
    lone = (given == "options") | (True if view.indicators is None else ~view.indicators)
    for place in np.flatnonzero((types == "flag") & lone & (state["factor"] > 0)):
        state["factor"][place] = np.sqrt(2) / np.ptp(known[place])  # as far apart as two levels of a category
    steps = (types == "flag") | (types == "count")
    if (measured := ~steps & (state["factor"] > 0)).sum() > _FEW_COLUMNS:
        factors = stretches(scale_columns(logged, state)[:, measured])
        state["factor"][measured] *= factors / np.sqrt(np.mean(factors**2))
    scaled = without_nan(scale_columns(logged, state))
    sources = np.where(lone, -1 - np.arange(width), 0 if view.sources is None else view.sources)
    mixing = (
        _mixing(scaled, sources, types)[:, steps] if steps.any() and len(rows) > 1 else np.zeros((width, 0))
    )
    if (
        not mixing.any() and not scaled[:, ~steps].any()
    ) or not mixing.size:  # the steps are all that there is
        steps, mixing = np.zeros(width, dtype=bool), mixing[:, :0]
    state |= {"steps": steps, "mixing": mixing, "types": types.astype(str)}
    variances = np.square(without_nan(transform(rows, state))).sum(axis=0)
    notes = np.where(state["widths"] > 0, "logarithm taken; standardised", "standardised").astype(object)
    notes[steps] = "counts as far as other columns bear it out"
    notes[steps & (variances == 0)] = "no other column bears it out"
    notes[state["factor"] == 0] = "constant"
    return state | {"shares": variances * reciprocal(variances.sum()), "notes": notes.astype(str)}


def transform(rows: np.ndarray, state: State) -> np.ndarray:
    scaled = scale_columns(_with_logarithms(rows, state), state)
    if (steps := state["steps"]).any():
        known = np.where(np.isnan(scaled[:, steps]), np.nan, 0)
        scaled[:, steps] = without_nan(scaled) @ state["mixing"] + known  # a gap stays one, to be imputed
    return scaled


def describe(state: State) -> str:
    steps = ["skewed amounts logged"] * bool(state["widths"].any()) + ["each column standardised"]
    if state["steps"].any():
        steps.append("flags, categories and small counts weighed by what other columns predict of them")
    return ", ".join(steps)
