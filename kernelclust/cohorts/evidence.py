"""Is there evidence that a difference between batches is their effect, and not one between kinds of sample?

Kinds differ along directions in which the samples of one batch vary too, and by about as much as kinds do
there. A batch effect is tied to neither.
"""

import numpy as np
from scipy import linalg, stats
from sklearn.utils.extmath import randomized_svd

from kernelclust._numeric.arrays import membership, reciprocal, squared_norms, without_nan
from kernelclust._numeric.copula import principal
from kernelclust.cohorts.spaces import reduced
from kernelclust.graphs.noise_test import has_clusters

_CHANCE = 1e-3  # how often a meaningless batch is taken for a real one
_ALIKE = 0.8  # the correlation of two covariances that only the same kinds give
_BEYOND = 2.0  # times the widest squared gap between kinds
_SLIGHT = 0.0015, 0.005  # of a move's risk; more is allowed once another batch has shown an effect
_VARIED = 0.5, 0.2  # of the variance of two clusters in equal shares; less will do if a move is needed
_NEAR = 0.3  # of the widest squared gap; a cohort's noise could span a narrower one


def centred_by_batch(rows: np.ndarray, batches: np.ndarray) -> np.ndarray:
    averaging = membership(batches, batches.max() + 1, 1 / np.bincount(batches)[batches])
    return rows - (averaging @ rows)[batches]


def explained(rows: np.ndarray, terms: np.ndarray, beyond_chance: bool = True) -> tuple[float, float]:
    """Return the sum of squares of `rows` (n × d) that the columns of `terms` explain, and the whole."""
    centred, basis = rows - rows.mean(axis=0), linalg.orth(np.column_stack([terms, np.ones(len(rows))]))
    held, total, rank = np.square(basis.T @ centred).sum(), np.square(centred).sum(), basis.shape[1]
    if beyond_chance:
        held = held - (total - held) * (rank - 1) / (len(rows) - rank) if len(rows) > rank else 0.0
    return float(held), float(total)


def differ(rows: np.ndarray, batches: np.ndarray) -> bool:
    """Are the batches' means further apart than chance puts them? An F test with Box's degrees of freedom."""
    n, count = len(rows), len(np.unique(batches))
    if not 1 < count < n:
        return False
    within = centred_by_batch(rows, batches)
    scatter, total = within.T @ within, np.square(rows - rows.mean(axis=0)).sum()
    if (left := np.trace(scatter)) <= 1e-12 * total:
        return bool(total > 0)
    width = left**2 / np.square(scatter).sum()
    ratio = (total - left) / (count - 1) / (left / (n - count))
    return bool(stats.f.sf(ratio, width * (count - 1), width * (n - count)) < _CHANCE)


def has_inner_structure(rows: np.ndarray, batches: np.ndarray) -> bool:
    """Do the columns correlate within the batches, beyond Marchenko and Pastur's bound, or show clusters?"""
    within = centred_by_batch(without_nan(rows), batches)
    standard = within * reciprocal(within.std(axis=0), 1e-12 * np.abs(within).max())
    bound = np.sqrt(len(rows)) + np.sqrt(standard.any(axis=0).sum())
    return bool(
        randomized_svd(standard, 1, random_state=0)[1][0] > 1.02 * bound or has_clusters(reduced(within), 0)
    )


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    """Return the correlation of the covariances of two sets of centred rows, less their spherical parts."""
    width = first.shape[1]

    def size(rows: np.ndarray) -> float:
        squares = np.square(rows).sum(axis=1)
        pairs = (
            np.square(rows.T @ rows).sum()
            - squares @ squares
            - (squares.sum() ** 2 - squares @ squares) / width
        )
        return max(pairs / (len(rows) * (len(rows) - 1) or 1), 1e-300)

    one, other = (rows.T @ rows / len(rows) for rows in (first, second))
    common = np.sum(one * other) - np.trace(one) * np.trace(other) / width
    return float(common / np.sqrt(size(first)) / np.sqrt(size(second))) if width > 1 else 1.0


def is_batch_effect(
    move: np.ndarray, length: float, own: np.ndarray, others: np.ndarray, precedent: bool
) -> bool:
    """May a batch be moved onto others? Both are centred, and `length` is squared and in their widest gaps.

    It may if both vary alike, if no two kinds are so far apart, or if the move is short or runs where samples
    hardly vary.
    """
    within = np.vstack([own, others])
    along = np.square(within @ move).sum() * reciprocal(move @ move * linalg.eigvalsh(within.T @ within)[-1])
    likeness = _likeness(own, others)
    risk = length * (along * (1 - max(likeness, 0))) ** 2
    return bool(length > _BEYOND or likeness > _ALIKE or risk < _SLIGHT[precedent])


def holds_known_kinds(reference: np.ndarray, labels: np.ndarray, cohort: np.ndarray, is_needed: bool) -> bool:
    """Does a cohort spread from one of the reference's clusters to another? Then those can tell its shift.

    One kind alone could be any, or a new one. A reference of one cluster is taken as its two ends.
    """
    if not labels.any():
        labels = (principal(reference)[0][:, :1].sum(axis=1) > 0).astype(int)
    labels = np.unique(labels, return_inverse=True)[1]
    within = centred_by_batch(reference, labels)
    centres = (reference - within)[np.unique(labels, return_index=True)[1]]
    first, second = np.triu_indices(len(centres), 1)
    lines = centres[first] - centres[second]
    surely = max(1 - np.sqrt(8 / len(cohort)), 0.3)  # two standard errors below a variance
    excess = np.sum(lines @ (surely * np.atleast_2d(np.cov(cohort.T)) - np.cov(within.T)) * lines, axis=1)
    gaps = squared_norms(lines)
    return bool(
        np.any(4 * excess >= _VARIED[is_needed] * gaps * np.maximum(gaps, _NEAR * gaps.max(initial=0)))
    )
