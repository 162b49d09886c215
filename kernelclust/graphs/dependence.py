"""Tests of whether views agree with each other, and whether one has too few values to be trusted."""

from collections.abc import Callable, Iterable

import attrs
import numpy as np

from kernelclust._numeric.arrays import column_order, membership, reciprocal, squared_distances, without_nan
from kernelclust.protocols import Matrix

_NEIGHBORS = 10
_PROBE, _LEAST_PROBE, _PROBE_ENTRIES = 800, 200, 1e7
# In standard errors. A random 0/1 column, whose statistic has the longest tail, passed once in 600 trials.
SIGNIFICANT = 5.0
_FEW_VALUES = 8  # sex, batch, stage: perfectly clustered, whatever they mean
_REPEATS = 4  # but only if each value is shared by this many samples, on average
_LONE = 0.15, 0.02  # the shares of variance that a split holds in its own view, and at most in another


def few_valued(groups: np.ndarray, n_clusters: int = 2) -> bool:
    """Does a view have only a few distinct samples? Equal samples share a number in `groups`."""
    return bool(groups.max() < max(2, min(max(_FEW_VALUES, n_clusters), len(groups) // _REPEATS)))


def probe_size(n_views: int) -> int:
    """Return how many samples to judge the views by; fewer when there are many views."""
    return int(np.clip((_PROBE_ENTRIES / n_views) ** 0.5, _LEAST_PROBE, _PROBE))


def _u_centred(matrix: np.ndarray) -> np.ndarray:
    """U-centre a matrix (Székely and Rizzo, 2014), so that products with an independent one average zero."""
    n = len(matrix)
    rows = matrix.sum(axis=1) / (n - 2)
    centred = matrix - rows - rows[:, None] + matrix.sum() / ((n - 1) * (n - 2))
    np.fill_diagonal(centred, 0)
    return centred


def _closeness_and_links(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's standardised closeness, and the neighbour graph with ties kept, both U-centred."""
    n = len(distances)
    closeness = -_u_centred(distances)
    k = min(_NEIGHBORS, n // 3)
    links = distances <= np.partition(distances, k, axis=1)[:, [k]] * (1 + 1e-6)
    np.fill_diagonal(links, False)
    links = links / links.sum(axis=1, keepdims=True)
    spread = closeness.std()
    informative = spread > 1e-9 * distances.mean()
    return closeness / (spread if informative else np.inf), _u_centred((links + links.T) / 2)


@attrs.frozen(eq=False)
class Agreement:
    """How far each pair of views agrees on which samples are neighbours."""

    support: np.ndarray
    """[v, u]: how much closer than usual u's neighbours are in v, in standard deviations."""
    significance: np.ndarray
    """[v, u]: the weaker of the two directions, in standard errors under independence."""

    @classmethod
    def measure(cls, views: Iterable[np.ndarray], presence: np.ndarray) -> "Agreement":
        """Measure it from each view's squared distances among the samples that `presence` (V, n) marks."""
        n_views, n = presence.shape
        closeness, links, known = np.zeros((3, n_views, n * n), dtype=np.float32)
        for view, (distances, present) in enumerate(zip(views, presence, strict=True)):
            if present.sum() < 6 or not distances.any():
                continue
            cells = np.outer(present, present).ravel()
            closeness[view, cells], links[view, cells] = map(np.ravel, _closeness_and_links(distances))
            known[view] = cells
        products = (closeness @ links.T).astype(float)
        np.fill_diagonal(products, 0)
        shared = presence.astype(float) @ presence.T
        norms = np.sqrt((closeness**2 @ known.T).astype(float) * (known @ (links**2).T))
        z = products / np.where(norms > 0, norms, np.inf) * np.sqrt(np.maximum(shared * (shared - 3), 0) / 2)
        return cls(products / np.maximum(shared, 1), np.minimum(z, z.T))


def halves_agreement(features: Matrix) -> Agreement:
    """Return the agreement between two random halves of the columns."""
    columns, features = np.random.default_rng(0).permutation(column_order(features)), without_nan(features)
    halves = (features[:, columns[start::2]] for start in (0, 1))
    everywhere = np.ones((2, features.shape[0]), dtype=bool)
    return Agreement.measure((squared_distances(half, half) for half in halves), everywhere)


def coherence(features: Matrix) -> float:
    """Return how much closer than usual the neighbours in one half of the columns are in the other half."""
    return float(halves_agreement(features).support.sum() / 2)


def _share_along(rows: np.ndarray, scores: np.ndarray) -> float:
    """Return the share of the rows' variance that the n `scores` explain, beyond chance."""
    scores = scores - scores.mean()
    along = np.square(scores @ rows).sum() * reciprocal(scores @ scores * np.square(rows).sum())
    return float(along - 1 / (len(rows) - 1))


def lone_split(
    views: list[np.ndarray],
    presence: np.ndarray,
    labels: np.ndarray,
    reduce: Callable[[np.ndarray], np.ndarray],
) -> int | None:
    """Find a view whose main contrast among the clusters no other shows, though it otherwise agrees.

    Each view has centred rows for the samples that `presence` (V, n) marks. Return its index, or None.
    """
    views, count = [without_nan(rows) for rows in views], labels.max() + 1
    for view, (rows, present) in enumerate(zip(views, presence, strict=True)):
        members = membership(labels[present], count, np.ones(len(rows)))
        roots = reciprocal(np.sqrt(members.sum(axis=1)))
        means = members @ rows * roots[:, None]
        scores = (np.linalg.eigh(means @ means.T)[1][:, -1] * roots)[labels]
        shares = np.array([_share_along(own, scores[has]) for own, has in zip(views, presence, strict=True)])
        if shares[view] < _LONE[0] or np.delete(shares, view).max() > _LONE[1]:
            continue
        own = scores[present] - scores[present].mean()
        rest = [rows - np.outer(own, own @ rows) / (own @ own) if each is rows else each for each in views]
        some = presence[:, : probe_size(len(views))]
        blocks = (reduce(each)[: has.sum()] for each, has in zip(rest, some, strict=True))
        if (
            Agreement.measure((squared_distances(b, b) for b in blocks), some).significance[view].max()
            > SIGNIFICANT
        ):
            return view
    return None
