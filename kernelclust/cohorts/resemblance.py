"""Measures how unlike the reference set a sample is, relative to how unlike each other its members are."""

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import column_moments, has_gaps, reciprocal, without_nan
from kernelclust._numeric.neighbors import k_smallest, shared_products

_NEAREST, _AROUND = 3, 10
_EVENNESS = 0.3  # of the mean distance; added to a neighbourhood's own, which among duplicates is zero
_USUAL = 0.985  # of the reference samples pass each of the three tests
_CAUTION = 5.0  # over the root of their number; few samples understate the tail


@attrs.frozen(eq=False)
class Comparison:
    """The result of comparing some samples with the reference set."""

    strangeness: np.ndarray
    """0 for a typical sample, and above 1 for one beyond the reference's own range."""
    neighbors: np.ndarray
    """The nearest reference samples, nearest first."""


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
        if (key := columns.tobytes()) not in self._parts:
            rows = (self.rows if self.known is None else np.where(self.known, self.rows, np.nan))[:, columns]
            rows = rows[~np.isnan(rows).all(axis=1)]
            self._parts[key] = Neighborhoods(rows) if len(rows) > _NEAREST else None
        return self._parts[key]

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
