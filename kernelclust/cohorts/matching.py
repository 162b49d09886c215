"""Estimates the shifts between batches from the kinds of sample that they have in common.

A batch's effect is one shift of all its samples. Centring each batch finds it only if all hold the same
mixture of clusters. So the batches are first laid over one another, cluster on cluster. A mixture of
Gaussians, in which each batch has proportions of its own, then measures the shifts within its components.
"""

import math

import attrs
import numpy as np
from scipy import linalg, special, stats

from kernelclust._numeric.arrays import reciprocal, squared_distances, squared_norms
from kernelclust.graphs.kmeans import KMeans

_CHANCE = 1e-3  # how often a meaningless batch is taken for a real one
_NOISY_WIDTH = 10  # among more columns than this, the median direction is noise
_MOST_CELLS = 30
_TRIED = 10  # widely spread cells of each side, whose pairings are the starting points
_MOST_COMPARED = 300  # cells of the batches that are already in place
_WIDTH = 0.5  # of the variance among cells: wider than a cluster, narrower than the gap between two
_COMPANY = 2.0  # samples added to each cell's crowd, so that a stray one does not count as a cluster
_STAYING = 0.6  # the merit of the least shift, in clusters that are matched
_CLIMBS, _ROUNDS = 10, 30
_PER_COMPONENT, _MOST_COMPONENTS = 25, 20
_ANCHOR = 0.01  # the overlay's weight per sample of a batch; it decides what the mixture cannot


def _indicators(labels: np.ndarray) -> np.ndarray:
    return np.eye(labels.max() + 1)[labels]


def _averaging(indicators: np.ndarray) -> np.ndarray:
    return (indicators * reciprocal(indicators.sum(axis=0))).T


def _centred_by_batch(rows: np.ndarray, batches: np.ndarray) -> np.ndarray:
    return rows - (_averaging(_indicators(batches)) @ rows)[batches]


def share_of_variance(rows: np.ndarray, indicators: np.ndarray) -> float:
    """Return the share of the variance of `rows` (n × d) that the columns of `indicators` explain."""
    centred = rows - rows.mean(axis=0)
    basis = linalg.orth(indicators)
    return float(np.square(basis.T @ centred).sum() * reciprocal(np.square(centred).sum()))


def differ(rows: np.ndarray, batches: np.ndarray) -> bool:
    """Are the batches' means further apart than chance puts them? An F test with Box's degrees of freedom."""
    n, count = len(rows), len(np.unique(batches))
    if not 1 < count < n:
        return False
    within = _centred_by_batch(rows, batches)
    scatter, total = within.T @ within, np.square(rows - rows.mean(axis=0)).sum()
    if (left := np.trace(scatter)) <= 1e-12 * total:
        return bool(total > 0)
    width = left**2 / np.square(scatter).sum()
    ratio = (total - left) / (count - 1) / (left / (n - count))
    return bool(stats.f.sf(ratio, width * (count - 1), width * (n - count)) < _CHANCE)


def _denoised(rows: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Return the rows shrunk along the directions in which the samples of a batch differ by noise alone."""
    within = _centred_by_batch(rows, batches)
    _, lengths, axes = linalg.svd(within, full_matrices=False)
    if len(lengths) <= _NOISY_WIDTH:
        return rows
    strengths = (lengths / (lengths[0] or 1.0)) ** 4
    return rows - within @ axes.T * (1 - strengths * reciprocal(strengths + 4 * np.median(strengths))) @ axes


@attrs.frozen(eq=False)
class _Cells:
    """Small groups of like samples, in units of the variance among those of a batch."""

    centres: np.ndarray
    sizes: np.ndarray
    errors: np.ndarray
    """The squared distance by which chance moves each centre."""

    def take(self, chosen: np.ndarray) -> "_Cells":
        return _Cells(self.centres[chosen], self.sizes[chosen], self.errors[chosen])

    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        """Return weights under which each cluster counts about once, and some widely spread centres."""
        likeness = _likeness(self.centres, self.centres, self.errors + self.errors[:, None])
        gaps, chosen = np.ones(len(likeness)), []
        for _ in range(min(_TRIED, len(gaps))):
            chosen.append(int((gaps * self.sizes / (self.sizes + _COMPANY)).argmax()))
            gaps = np.minimum(gaps, 1 - likeness[chosen[-1]])
        return self.sizes / (likeness @ self.sizes + _COMPANY), self.centres[chosen]


def _likeness(rows: np.ndarray, columns: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return np.exp((squared_distances(rows, columns) - errors).clip(min=0) / -_WIDTH)


def _pairing(own: _Cells, others: _Cells) -> np.ndarray:
    """Return weights on pairs of cells for the shortest of the shifts that match most clusters.

    With one cluster in common, any could be laid on any other, and only the length of the shift tells.
    """
    (own_weights, own_tips), (other_weights, other_tips) = own.outline(), others.outline()
    width = own.centres.shape[1]
    gaps = (own.centres[:, None] - others.centres).reshape(-1, width)
    weights, errors = np.outer(own_weights, other_weights).ravel(), np.add.outer(own.errors, others.errors)
    centring = np.average(gaps, axis=0, weights=np.outer(own.sizes, others.sizes).ravel())
    shifts = np.vstack([centring, (own_tips[:, None] - other_tips).reshape(-1, width)])
    for _ in range(_CLIMBS):
        pairs = _likeness(shifts, gaps, errors.ravel()) * weights + 1e-300
        overlaps = pairs.sum(axis=1)
        shifts = pairs @ gaps / overlaps[:, None]
    lengths = squared_norms(shifts)
    best = (overlaps + _STAYING / (1 + lengths - lengths.min())).argmax()
    return pairs[best].reshape(errors.shape) / overlaps[best]


def _overlay(rows: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Return the batches × samples matrix that, times the rows, gives each batch's shift from the largest."""
    rows, cells, sizes = _denoised(rows, batches), np.zeros(len(rows), dtype=int), np.bincount(batches)
    counts = np.ceil(np.sqrt(sizes)).clip(max=_MOST_CELLS).astype(int)
    within, owners = _centred_by_batch(rows, batches), np.repeat(np.arange(len(counts)), counts)
    for batch, count in enumerate(counts):
        found = KMeans(within[batches == batch], count, max_iter=_CLIMBS, factored=True).from_seed(0)
        cells[batches == batch] = counts[:batch].sum() + found.labels
    averaging, members = _averaging(_indicators(cells)), np.bincount(cells)
    deviations = averaging @ within
    unit = members @ squared_norms(deviations) / len(rows) or 1.0
    noise = np.square(within - deviations[cells]).sum() / max(len(rows) - len(members), 1)
    laid = _Cells(averaging @ rows / math.sqrt(unit), members, noise / unit / members)
    shifts, placed = np.zeros((len(sizes), len(members))), np.flatnonzero(owners == sizes.argmax())
    while len(waiting := np.setdiff1d(np.arange(len(members)), placed)):
        others = placed[:_MOST_COMPARED]
        # The nearest batch is the likeliest to have a cluster in common with those in place.
        gaps = squared_distances(laid.centres[waiting], laid.centres[others]).min(axis=1)
        batch = owners[waiting[gaps.argmin()]]
        own = np.flatnonzero(owners == batch)
        pairs = _pairing(laid.take(own), laid.take(others))
        shifts[batch] = pairs.sum(axis=0) @ shifts[owners[others]]
        shifts[batch, own] += pairs.sum(axis=1)
        shifts[batch, others] -= pairs.sum(axis=0)
        laid.centres[own] -= pairs.sum(axis=1) @ laid.centres[own] - pairs.sum(axis=0) @ laid.centres[others]
        placed = np.append(placed, own)
    return shifts @ averaging


def _least_squares(batches: np.ndarray, shares: np.ndarray, overlay: np.ndarray) -> np.ndarray:
    """Return the batches × samples estimator of shifts in: sample = component's mean + batch's shift."""
    contrasts = batches.T - batches.T @ shares @ _averaging(shares)
    anchor = _ANCHOR * batches.sum(axis=0) + 1e-9
    return np.linalg.solve(contrasts @ batches + np.diag(anchor), contrasts + anchor[:, None] * overlay)


@attrs.frozen(eq=False)
class Matching:
    """Which samples of different batches are of one kind."""

    batches: np.ndarray
    shares: np.ndarray
    """Each sample's membership of each provisional cluster (samples × clusters)."""
    overlay: np.ndarray

    @classmethod
    def find(cls, rows: np.ndarray, batches: np.ndarray) -> "Matching":
        """Match the samples across batches, which must be numbered consecutively from 0."""
        rows, indicators = rows - rows.mean(axis=0), _indicators(batches)
        overlay = _overlay(rows, batches)
        laid = rows - (overlay @ rows)[batches]
        count = int(np.clip(len(rows) // _PER_COMPONENT, 2, _MOST_COMPONENTS))
        shares = _indicators(KMeans(laid, count, max_iter=_CLIMBS, factored=True).from_seed(0).labels)
        for _ in range(_ROUNDS):
            means, total = _averaging(shares) @ laid, np.square(laid).sum()
            variance = (
                max(total - shares.sum(axis=0) @ squared_norms(means), 1e-9 * total, 1e-200) / laid.size
            )
            priors = np.log(indicators.T @ shares + 0.1)[batches]
            shares = special.softmax((laid @ means.T - squared_norms(means) / 2) / variance + priors, axis=1)
            laid = rows - (_least_squares(indicators, shares, overlay) @ rows)[batches]
        return cls(batches, shares, overlay)

    def estimator(self, rows: np.ndarray, present: np.ndarray, base: int | None = None) -> np.ndarray:
        """Return the shift estimator (batches × samples) for the `rows` that are `present` in a view.

        Times any of that view's features, it gives each batch's shift from the average, or from `base`.
        A shift is shortened by the share of it that chance explains (James and Stein).
        """
        every, batches, shares = _indicators(self.batches), self.batches[present], self.shares[present]
        own = every[present]
        # An absent sample counts as its batch's mean.
        overlay = self.overlay[:, present] + self.overlay[:, ~present] @ every[~present] @ _averaging(own)
        estimator = _least_squares(own, shares, overlay - overlay.mean(axis=1, keepdims=True))
        estimator -= own.mean(axis=0) @ estimator if base is None else estimator[base].copy()
        laid = rows - (estimator @ rows)[batches]
        noise = squared_norms(laid - shares @ (_averaging(shares) @ laid)).mean() * squared_norms(estimator)
        kept = (1 - noise * reciprocal(squared_norms(estimator @ rows))).clip(min=0)
        return estimator * (kept * own.any(axis=0))[:, None]

    def overlap(self) -> np.ndarray:
        """Return weights for the samples of two batches, under which both hold the same mixture."""
        counts = _indicators(self.batches).T @ self.shares
        shares = counts / counts.sum(axis=1, keepdims=True)
        return (self.shares * (shares[::-1] * reciprocal(shares.sum(axis=0)))[self.batches]).sum(axis=1)
