"""Tells whether new samples as a whole are unlike the training samples, and says in words how."""

from typing import Any

import numpy as np
from scipy import stats

from kernelclust._messages import examples
from kernelclust._numeric.arrays import column_moments, dense, known_counts, reciprocal
from kernelclust.cohorts.reference import ReferenceSet
from kernelclust.data.table import View
from kernelclust.protocols import Matrix

FEWEST_TO_ALIGN = 10
_SHIFTED = 0.1, 0.5  # of a view's variance, plus of that within a neighbourhood
_SHRUNK = 0.4  # of the variance within a neighbourhood
_COLUMNS = 1000
_LEVELS = np.linspace(0.02, 0.98, 49)
_STRAIGHTER = 4.0  # times less misfit with logarithms than without
OTHER_SCALE = 1.6
_FEWEST = 5  # samples that have a spread worth reading


def is_unlike(reference: ReferenceSet, view: View) -> bool:
    """Are most samples strange, are all shifted one way, or do they hardly spread?"""
    known, rows = reference.by_view[view.name], reference.rows_of(view)
    found, n = known.compare(rows), len(rows)
    if np.median(found.strangeness) > 1 + 2 / n:
        return True
    if n < FEWEST_TO_ALIGN:
        return False
    usual = known.variances[~np.isnan(rows).all(axis=0)].sum()
    noise = known.noise * usual / (known.variances.sum() or 1.0)
    shift = known.common_shift(rows, found.neighbors)
    return shift > np.dot(_SHIFTED, [usual, noise]) or 0 < column_moments(rows)[1].sum() < _SHRUNK * noise


def _is_standardised(means: np.ndarray, spreads: np.ndarray) -> bool:
    return bool(np.mean((np.abs(means) < 0.25) & (np.abs(spreads - 1) < 0.25)) > 0.8)


def _misfit(first: np.ndarray, second: np.ndarray) -> float:
    """How far from a straight line two sets of quantiles lie."""
    return 1 - np.corrcoef(first, second)[0, 1] if np.ptp(first) and np.ptp(second) else np.inf


def _lacks_logarithms(own: np.ndarray, other: np.ndarray) -> bool:
    """For quantiles of all the cells."""
    if own.min() < 0 or not own.any():
        return False
    logs = np.log(own + (own[own > 0].min() if own.min() == 0 else 0))
    return _STRAIGHTER * _misfit(logs, other) < _misfit(own, other) < np.inf and _misfit(own, other) > 0.02


def cause_of_drift(new: Matrix, training: Matrix, names: list[Any] | None) -> str:
    """For samples that are known to be unlike the training samples."""
    seen = np.flatnonzero((known_counts(new) > 0) & (column_moments(training)[1] > 0))
    seen = seen[:: -(-len(seen) // _COLUMNS) or 1]
    if not seen.size:
        return "its values vary where those of the training samples did not"
    new, training = dense(new[:, seen]), dense(training[:, seen])
    with np.errstate(over="ignore"):
        (means, variances), (usual_means, usual_variances) = column_moments(new), column_moments(training)
    spreads, usual = np.sqrt(variances), np.sqrt(usual_variances)
    has_spread = len(new) >= _FEWEST and spreads.any()
    varies = spreads > 0
    standard = has_spread and _is_standardised(means[varies], spreads[varies])
    if has_spread and standard != _is_standardised(usual_means, usual):
        which = "its columns" if standard else "the training columns"
        return f"it is on another scale, as only {which} look standardised (z-scores)"
    own, theirs = np.nanquantile(new, _LEVELS), np.nanquantile(training, _LEVELS)
    same_order = len(seen) < _FEWEST or np.ptp(means) == 0 or stats.spearmanr(means, usual_means)[0] > 0.3
    if same_order and _lacks_logarithms(own, theirs):
        return "it is on another scale, as the training values look like logarithms and these do not"
    if same_order and _lacks_logarithms(theirs, own):
        return "it is on another scale, as these values look like logarithms and the training values did not"
    factor = np.median(spreads[varies] / usual[varies]) if has_spread else 1.0
    if not 1 / OTHER_SCALE < factor < OTHER_SCALE:
        spread = f"its columns spread {factor:.2g} times as widely, so it may be on another scale"
        return spread + ", or the samples are all of one new kind" * bool(factor < 1)
    shifts = np.abs(means - usual_means) * reciprocal(usual)
    worst = np.argsort(-shifts, kind="stable")[: max(1, np.sum(shifts > 1))]
    labels = [column if names is None else names[column] for column in seen[worst[:3]].tolist()]
    return (
        f"its columns are shifted, most of all {examples(labels)} (the first averages {means[worst[0]]:.3g}, "
        f"against {usual_means[worst[0]]:.3g} in training), or the samples are of a new kind"
    )
