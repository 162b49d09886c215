"""Draws tables that have a table's columns, missing values and correlations, but only one population."""

import numpy as np
from scipy import linalg, special, stats
from scipy.optimize import isotonic_regression

FEW_VALUES = 12  # the months of a year, or a scale from 0 to 10


def principal(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the singular value decomposition of the centred rows, without the directions that are empty.

    The signs follow the rows, so reordering the columns only reorders those of the last factor.
    """
    centred = rows - rows.mean(axis=0)
    tall = centred.shape[0] >= centred.shape[1]
    squares, vectors = linalg.eigh(centred.T @ centred if tall else centred @ centred.T)
    kept = np.flatnonzero(squares > 1e-10 * squares[-1])[::-1]
    spreads = np.sqrt(squares[kept])
    left = centred @ vectors[:, kept] / spreads if tall else vectors[:, kept]
    left *= np.where(np.cos(np.arange(len(rows))) @ left < 0, -1, 1)
    return left, spreads, (left / spreads).T @ centred


def rotated(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a centred Gaussian cloud that has exactly the covariance of these rows."""
    left, spreads, right = principal(rows)
    draw = rng.standard_normal(left.shape)
    return linalg.qr(draw - draw.mean(axis=0), mode="economic")[0] * spreads @ right


def _unimodal(values: np.ndarray) -> np.ndarray:
    """Return rising values, respaced to have one mode (Grenander's estimate). Ties at either end stay."""
    first, last = np.searchsorted(values, values[0], "right"), np.searchsorted(values, values[-1])
    start, stop = first if first > 1 else 0, last if last < len(values) - 1 else len(values)
    body, span = values[start:stop], int(np.sqrt(stop - start)) + 1
    if len(body) <= span:
        return values
    mode, gaps = np.argmin(body[span:] - body[:-span]) + span // 2, np.diff(body)
    gaps[:mode] = isotonic_regression(gaps[:mode], increasing=False).x
    gaps[mode:] = isotonic_regression(gaps[mode:]).x
    return np.concatenate([values[: start + 1], body[0] + np.cumsum(gaps), values[stop:]])


class Copula:
    """A Gaussian copula. A column of few values keeps them, and any other gets the nearest unimodal law."""

    def __init__(self, table: np.ndarray, leaders: np.ndarray | None = None) -> None:
        """Columns with the same one of the `leaders` are the indicators of one category."""
        self._missing = np.isnan(table)
        self._counts = np.maximum((~self._missing).sum(axis=0), 1)
        ranks = stats.rankdata(np.where(self._missing, np.inf, table), axis=0)
        self.scores = special.ndtri(np.where(self._missing, 0.5, ranks / (self._counts + 1)))
        self._quantiles = np.sort(table, axis=0)
        self._steps = np.zeros(table.shape[1])  # the precision of each column's values; 0 if they are few
        for column, count in enumerate(self._counts):
            values = self._quantiles[:count, column]
            if len(distinct := np.unique(values)) > max(min(FEW_VALUES, count / 4), 2):
                self._steps[column] = max(np.diff(distinct).min(), 1e-12 * np.ptp(distinct))
                values[:] = _unimodal(values)
        shared = np.arange(0) if leaders is None else np.flatnonzero(np.bincount(leaders) > 1)
        groups = [np.flatnonzero(leaders == leader) for leader in shared]
        self._categories = [(own, np.nansum(table[:, own], axis=0).astype(int)) for own in groups]

    def table(self, scores: np.ndarray) -> np.ndarray:
        """Return the table that stands for a rotation of the normal `scores`."""
        levels = special.ndtr(scores / np.maximum(scores.std(axis=0), 1e-12)).clip(max=1 - 1e-12)
        smooth = self._steps > 0
        places = levels * (self._counts - smooth)
        below = places.astype(int)
        table = np.take_along_axis(self._quantiles, below, axis=0)
        quantiles, steps, low = self._quantiles[:, smooth], self._steps[smooth], table[:, smooth]
        high = np.take_along_axis(quantiles, below[:, smooth] + 1, axis=0)
        values = low + (high - low) * (places[:, smooth] % 1)
        rounded = quantiles[0] + steps * np.rint((values - quantiles[0]) / steps)
        table[:, smooth] = rounded.clip(max=np.fmax.reduce(quantiles, axis=0))
        for columns, sizes in self._categories:
            # From the rarest on, each level takes those of the remaining samples that score highest on it.
            table[:, columns], free = 0, np.flatnonzero(~self._missing[:, columns[0]])
            for level in np.argsort(sizes, kind="stable"):
                taken, free = np.split(free[np.argsort(-scores[free, columns[level]])], [sizes[level]])
                table[taken, columns[level]] = 1
        return np.where(self._missing, np.nan, table)
