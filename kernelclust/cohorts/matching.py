"""Estimates the shifts between batches from the kinds of sample that they have in common.

A batch's effect is one shift of all its samples. Centring each batch finds it only if all hold the same
mixture of clusters. So the batches are first laid over one another, cluster on cluster. A mixture of
Gaussians then measures the shifts within its components. It knows nothing of the batches, or else a
component would keep to one of them.
"""

import math

import attrs
import numpy as np
from scipy import linalg, special

from kernelclust._numeric.arrays import reciprocal, squared_distances, squared_norms
from kernelclust.cohorts.evidence import centred_by_batch, is_batch_effect
from kernelclust.graphs.kmeans import KMeans

_NOISY_WIDTH = 10  # among more columns than this, the median direction is noise
_MOST_CELLS = 30
_TRIED = 10  # widely spread cells of each side, whose pairings are the starting points
_MOST_COMPARED = 300  # cells of the batches that are already in place
_WIDTH = 0.5  # of the variance among cells: wider than a cluster, narrower than the gap between two
_COMPANY = 2.0  # samples added to each cell's crowd, so that a stray one does not count as a cluster
_STAYING = 0.6  # the merit of the least shift, in clusters that are matched
_CLIMBS, _ROUNDS = 10, 30
_MOST_COMPONENTS = 20
_FAINT = 0.7  # deviations along a shift
_ANCHOR = 0.01  # the overlay's weight per sample of a batch; it decides what the mixture cannot


def _indicators(labels: np.ndarray) -> np.ndarray:
    return np.eye(labels.max() + 1)[labels]


def _averaging(indicators: np.ndarray) -> np.ndarray:
    return (indicators * reciprocal(indicators.sum(axis=0))).T


def _denoised(rows: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Return the rows shrunk along the directions in which the samples of a batch differ by noise alone."""
    within = centred_by_batch(rows, batches)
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

    def widest_gap(self) -> float:
        some = self.take(self.sizes >= min(3, self.sizes.max()))
        return float(
            (squared_distances(some.centres, some.centres) - some.errors - some.errors[:, None]).max()
        )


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


def _overlay(rows: np.ndarray, batches: np.ndarray, wary: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the batches × samples matrix that, times the rows, gives each batch's shift from the largest.

    Second comes the batch that each moves with: itself or, if `wary` of its own move, the nearest.
    """
    plain, leaders = centred_by_batch(rows, batches), np.arange(batches.max() + 1)
    rows, cells, sizes = _denoised(rows, batches), np.zeros(len(rows), dtype=int), np.bincount(batches)
    counts = np.ceil(np.sqrt(sizes)).clip(max=_MOST_CELLS).astype(int)
    within, owners = centred_by_batch(rows, batches), np.repeat(np.arange(len(counts)), counts)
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
        gaps = squared_distances(laid.centres[waiting], laid.centres[others])
        nearest = np.unravel_index(gaps.argmin(), gaps.shape)
        batch, beside = owners[waiting[nearest[0]]], owners[others[nearest[1]]]
        own = np.flatnonzero(owners == batch)
        pairs, placed = _pairing(laid.take(own), laid.take(others)), np.append(placed, own)
        move = pairs.sum(axis=1) @ laid.centres[own] - pairs.sum(axis=0) @ laid.centres[others]
        length = move @ move / max(laid.take(own).widest_gap(), laid.take(others).widest_gap(), 1e-12)
        both = plain[batches == batch], plain[np.isin(cells, others)]
        if wary and not is_batch_effect(move, length, *both, precedent=bool(shifts.any())):
            shifts[batch], leaders[batch] = shifts[beside], leaders[beside]
            laid.centres[own] -= shifts[batch] @ averaging @ rows / math.sqrt(unit)
            continue
        shifts[batch] = pairs.sum(axis=0) @ shifts[owners[others]]
        shifts[batch, own] += pairs.sum(axis=1)
        shifts[batch, others] -= pairs.sum(axis=0)
        laid.centres[own] -= move
    return shifts @ averaging, leaders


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
    pools: np.ndarray
    """Each given batch's number in `batches`. Those that may be different kinds share one."""

    @classmethod
    def find(cls, rows: np.ndarray, batches: np.ndarray, wary: bool = False) -> "Matching":
        """Match the samples across batches, which must be numbered consecutively from 0."""
        overlay, leaders = _overlay(rows := rows - rows.mean(axis=0), batches, wary)
        kept, pools = np.unique(leaders, return_inverse=True)
        overlay, indicators = overlay[kept], _indicators(batches := pools[batches])
        laid = rows - (overlay @ rows)[batches]
        count = int(np.clip(math.isqrt(len(rows) // 2), 2, _MOST_COMPONENTS))
        shares = _indicators(KMeans(laid, count, max_iter=_CLIMBS, factored=True).from_seed(0).labels)
        for _ in range(_ROUNDS):
            means, total = _averaging(shares) @ laid, np.square(laid).sum()
            variance = (
                max(total - shares.sum(axis=0) @ squared_norms(means), 1e-9 * total, 1e-200) / laid.size
            )
            shares = special.softmax((laid @ means.T - squared_norms(means) / 2) / variance, axis=1)
            laid = rows - (_least_squares(indicators, shares, overlay) @ rows)[batches]
        return cls(batches, shares, overlay, pools)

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
        shifts, residuals = estimator @ rows, laid - shares @ (_averaging(shares) @ laid)
        lengths, means = squared_norms(shifts), _averaging(own) @ rows
        kept = (1 - squared_norms(residuals).mean() * squared_norms(estimator) * reciprocal(lengths)).clip(
            min=0
        )
        # Where batches differ mostly by their mixtures, a faint shift is what is left of those.
        whole = squared_norms(means - (rows.mean(axis=0) if base is None else means[base]))
        spreads = (centred_by_batch(laid, batches) @ shifts.T).std(axis=0)
        kept *= ((2 * lengths > whole) | (lengths > _FAINT * spreads)).any()
        return (estimator * (kept * own.any(axis=0))[:, None])[self.pools]
