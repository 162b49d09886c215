"""Measures how unlike the reference set a sample is, relative to how unlike each other its members are."""

from functools import cached_property

import attrs
import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from kernelclust._numeric.arrays import column_moments, has_gaps, reciprocal, without_nan
from kernelclust._numeric.neighbors import NeighborSearch, k_smallest, shared_products

_NEAREST, _AROUND = 3, 10
_EVENNESS = 0.3  # of the mean distance; added to a neighbourhood's own, which among duplicates is zero
_USUAL = 0.985  # of the reference samples pass each of the three tests
_USUAL_IN_PARTS = 0.975  # the same on components, where a new sample is judged twice and so varies less
_COMPONENTS, _KEPT = 30, 8
_GAPS = 0.25  # of the columns
_CAUTION = 5.0  # over the root of their number; few samples understate the tail


@attrs.frozen(eq=False)
class Comparison:
    """The result of comparing some samples with the reference set."""

    strangeness: np.ndarray
    """0 for a typical sample, and above 1 for one beyond the reference's own range."""
    neighbors: np.ndarray
    """The nearest reference samples, nearest first."""


class _Components:
    """Half of a wide reference set on the leading components of the other half, which flatter neither."""

    def __init__(self, teachers: np.ndarray, rows: np.ndarray) -> None:
        (n, width), (_, lengths, axes) = teachers.shape, randomized_svd(teachers, _COMPONENTS, random_state=0)
        noise = (np.square(teachers).sum() - np.square(lengths[: _COMPONENTS // 2]).sum()) / width
        edge = max(noise, 0) * (1 + np.sqrt(width / n)) ** 2
        self.axes = axes.T * (lengths**2 * reciprocal(lengths**2 + 2 * edge)) ** 2
        self.rows, self.scores = rows, rows @ self.axes
        self.usual, around = self._measures(rows, others_only=True)
        self.own = self._relative(self.usual, around)

    def _measures(self, rows: np.ndarray, others_only: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's distance to its nearest, their angle, and what they leave of all its columns."""
        scores = rows @ self.axes
        near, aligned = (
            NeighborSearch(seen(self.scores)).nearest(seen(scores), _AROUND, others_only=others_only)
            for seen in (np.asarray, normalize)
        )
        left = rows - near.matrix(np.full(near.indices.shape, 1 / _AROUND)) @ self.rows
        reaches = (
            np.sqrt(each.distances[:, : _AROUND // 2].clip(min=0)).mean(axis=1) for each in (near, aligned)
        )
        return np.array([*reaches, np.linalg.norm(left, axis=1)]), np.array(
            [near.indices, aligned.indices, near.indices]
        )

    def _relative(self, measures: np.ndarray, around: np.ndarray) -> np.ndarray:
        local = np.array([usual[own].mean(axis=1) for usual, own in zip(self.usual, around, strict=True)])
        return measures * reciprocal(
            local + [[_EVENNESS], [_EVENNESS], [0]] * self.usual.mean(axis=1, keepdims=True)
        )

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self._relative(*self._measures(rows))


class Neighborhoods:
    """A reference set of centred samples, with NaN for missing values.

    A sample is strange if it is far from its nearest ones: outright, for their neighbourhood, or in angle
    for their neighbourhood. The last shows a new kind among many noisy columns, where distances are alike.
    """

    def __init__(self, rows: np.ndarray) -> None:
        self.rows, self.variances = without_nan(rows), column_moments(rows)[1]
        self.known = ~np.isnan(rows) if has_gaps(rows) else None
        self._parts: dict[bytes, Neighborhoods | None] = {}
        found = self._nearest(rows, others_only=True)
        self.reaches = [reach for reach, _ in found]
        scores = self._scores(found)
        self.typical, rare = np.quantile(scores, [0.5, _USUAL], axis=1)
        self.margins = (rare - self.typical) * (1 + _CAUTION / len(rows) ** 0.5)
        self.margins = np.maximum(self.margins, 0.01 * self.typical + 1e-6)

    def within(self, columns: np.ndarray) -> "Neighborhoods | None":
        """Return the reference set recalibrated on these columns, or None if too few samples have them."""
        if columns.all():
            return self
        if (found := self._parts.get(key := columns.tobytes(), self)) is self:
            rows = (self.rows if self.known is None else np.where(self.known, self.rows, np.nan))[:, columns]
            rows = rows[~np.isnan(rows).all(axis=1)]
            found = Neighborhoods(rows) if len(rows) > _NEAREST else None
            self._parts = dict([*self._parts.items()][-_KEPT:]) | {key: found}
        return found

    def _products(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return x·r, x·x and r·r over the columns that both have, and those columns' variance share."""
        own = without_nan(rows)
        if self.known is None and own is rows:
            return *shared_products(own, self.rows, None, None), np.ones(1)
        mine = (~np.isnan(rows)).astype(float)
        theirs = np.ones(self.rows.shape) if self.known is None else self.known.astype(float)
        shared = mine * self.variances @ theirs.T * reciprocal(self.variances.sum())
        return *shared_products(own, self.rows, mine, theirs), shared

    def _nearest(self, rows: np.ndarray, others_only: bool = False) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return by distance and by angle each row's mean distance to a few nearest, and its neighbours."""
        products, own, theirs, shared = self._products(rows)
        distances = np.where(shared > 0, (own + theirs - 2 * products) * reciprocal(shared), 1e30)
        found = []
        for squares in distances, 2 - 2 * products * reciprocal(np.sqrt(own * theirs)):
            if others_only:
                np.fill_diagonal(squares, 1e30)
            around, nearest = k_smallest(squares, min(_AROUND, len(self.rows) - 1), stable=False)
            nearest = nearest[:, :_NEAREST]
            found.append((np.sqrt(np.where(nearest < 1e30, nearest, 0).clip(min=0)).mean(axis=1), around))
        return found

    def _scores(self, found: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        local = (
            reach * reciprocal(usual[around].mean(axis=1) + _EVENNESS * usual.mean())
            for (reach, around), usual in zip(found, self.reaches, strict=True)
        )
        return np.array([found[0][0], *local])

    def compare(self, rows: np.ndarray) -> Comparison:
        found = self._nearest(rows)
        excess = (self._scores(found).T - self.typical) / self.margins
        return Comparison(excess.max(axis=1), found[0][1][:, :_NEAREST])

    @cached_property
    def _halves(self) -> list[_Components]:
        rows = self.rows if self.known is None else self.rows[self.known.mean(axis=1) > 1 - _GAPS]
        if rows.shape[1] <= _COMPONENTS or len(rows) < 4 * _COMPONENTS:
            return []
        return [_Components(rows[::2], rows[1::2]), _Components(rows[1::2], rows[::2])]

    def strangeness(self, rows: np.ndarray) -> np.ndarray:
        """Return that of `compare`, or that on the leading components, where noise hides less, if it is more.

        Rows that lack many whole columns are judged on the others alone.
        """
        if (lacking := np.isnan(rows).all(axis=0)).mean() > _GAPS:
            known = None if lacking.all() else self.within(~lacking)
            return np.zeros(len(rows)) if known is None else known.strangeness(rows[:, ~lacking])
        found, whole = self.compare(rows).strangeness, np.isnan(rows).mean(axis=1) <= _GAPS
        if self._halves and whole.any():
            typical, rare = np.quantile(
                np.hstack([half.own for half in self._halves]), [0.5, _USUAL_IN_PARTS], axis=1
            )
            scores = np.mean([half(without_nan(rows[whole])) for half in self._halves], axis=0)
            excess = (scores.T - typical) / np.maximum(rare - typical, 0.01 * typical + 1e-6)
            found[whole] = np.maximum(found[whole], excess.max(axis=1))
        return found

    @property
    def noise(self) -> float:
        """The variance within a neighbourhood."""
        return float(np.mean(self.reaches[0] ** 2) / 2)

    def common_shift(self, rows: np.ndarray, neighbors: np.ndarray) -> float:
        """Return the squared length of the rows' mean departure from their neighbours.

        No mixture of known kinds has any, and what the rows' own noise adds to it is taken off.
        """
        n, k = neighbors.shape
        cells = np.full(n * k, 1 / k), neighbors.ravel(), np.arange(n + 1) * k
        departures = rows - sparse.csr_array(cells, shape=(n, len(self.rows))) @ self.rows
        means, variances = column_moments(departures)
        return float(means @ means - variances.sum() / max(n - 1, 1))
