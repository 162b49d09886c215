"""What one column's distribution says: whether it has a long tail, and whether it holds two groups."""

import numpy as np
from scipy import stats

_SKEWED = 1.0  # a logarithm is taken above this skewness, to bring it below half of it
_WIDTHS = 2.0 ** np.arange(3, -4, -1)  # of the part of a logarithm that is linear, in medians
_QUANTILES = (np.arange(200) + 0.5) / 200  # which stand for a column of any length


def _mixtures(columns: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit Gaussians of one width to each column (n × d) by EM, from the labels `start` (n × d).

    Return the mean log-likelihoods, but for log √2π, and the shares of variance inside the Gaussians.
    """
    rows, total = stats.zscore(columns), columns.var(axis=0)
    shares = (start == np.arange(start.max() + 1)[:, None, None]).astype(float)
    for _ in range(30):
        weights = shares.mean(axis=1, keepdims=True) + 1e-12
        means = (shares * rows).mean(axis=1, keepdims=True) / weights
        within = np.maximum(1 - (weights * means**2).sum(axis=(0, 1)), 1e-4)
        densities = weights * np.exp(-((rows - means) ** 2) / (2 * within)) + 1e-300
        shares = densities / densities.sum(axis=0)
    return np.log(densities.sum(axis=0)).mean(axis=0) - np.log(within * total) / 2, within


def _body(values: np.ndarray) -> np.ndarray:
    """Return how far the values lie above the least, rising. A few gross outliers are cut, as no tail."""
    above = np.sort(values[values > values.min(initial=np.inf)] - values.min(initial=np.inf))
    return above[: max(int(0.99 * len(above)), 1)]


def _skewness(values: np.ndarray) -> float:
    if len(values) < 10 or not values[-1] > 1.001 * values[0]:
        return 0.0
    centred = (values - values.mean()) / values[-1]  # SciPy's `skew` spends far longer on its arguments
    return float(np.mean(centred**2 * centred) / np.mean(centred**2) ** 1.5)


def log_width(values: np.ndarray) -> float:
    """Return the width of the gentlest logarithm that takes away a column's long tail."""
    if not (body := _body(values)).size:
        return 0.0
    widths = np.median(body) * _WIDTHS
    return float(next((w for w in widths if _skewness(np.arcsinh(body / w)) < _SKEWED / 2), widths[-1]))


def has_long_tail(values: np.ndarray) -> bool:
    """Is a column skewed, and not merely by a group that lies above the others?

    Then three groups of one width fit its logarithm better than they fit the values.
    """
    if _skewness(body := _body(values)) <= _SKEWED:
        return False
    plain = np.quantile(body, _QUANTILES) / log_width(values)
    both = np.column_stack([plain, np.arcsinh(plain)])
    if not np.ptp(plain):
        return False
    of_values, of_logarithms = _mixtures(both, (2.999 * (both - both[0]) / np.ptp(both, axis=0)) // 1)[0]
    return bool(of_logarithms - np.log1p(plain**2).mean() / 2 > of_values)


def stretches(columns: np.ndarray) -> np.ndarray:
    """Return a factor from 1 to 2 for each standardised column: the inverse of its spread inside two groups.

    Standardising leaves any two groups at most two units apart, where a few columns of noise drown them. The
    factor grows with the evidence for two groups against one that is normal or uniform. A column with a value
    that is often repeated has steps or a floor, and is left alone.
    """
    known = [column[~np.isnan(column)] for column in columns.T]
    smooth = np.array([10 * np.unique(x, return_counts=True)[1].max(initial=1) <= len(x) for x in known])
    factors, counts = np.ones(len(known)), np.array([*map(len, known)])[smooth]
    if smooth.any():
        some = np.column_stack([np.quantile(known[place], _QUANTILES) for place in np.flatnonzero(smooth)])
        starts = np.repeat(_QUANTILES[:, None] > [0.15, 0.5, 0.85], len(counts), axis=1)
        fits, within = (each.reshape(3, -1) for each in _mixtures(np.tile(some, 3), starts))
        one = np.maximum(-(1 + np.log(some.var(axis=0))) / 2, np.log(2 * np.pi) / 2 - np.log(np.ptp(some, 0)))
        evidence = ((counts * (fits.max(axis=0) - one) - 1) / np.log(counts)).clip(0, 1)
        factors[smooth] = np.choose(fits.argmax(axis=0), within).clip(min=0.25) ** (-evidence / 2)
    return factors
