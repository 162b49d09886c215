"""View weights from one question: are the neighbours in this view also close in the others?"""

from collections.abc import Callable

import attrs
import numpy as np

from kernelclust._numeric.arrays import distinct_groups, squared_distances
from kernelclust.engine.ensemble.points import Points
from kernelclust.protocols import Matrix

_NEIGHBORS = 10
_PROBE, _LEAST_PROBE, _PROBE_ENTRIES = 800, 200, 1e7
# In standard errors. A random 0/1 column, whose statistic has the longest tail, passed once in 600 trials.
_SIGNIFICANT = 5.0
_FEW_VALUES = 8  # sex, batch, stage: perfectly clustered, whatever they mean


def probe_size(n_views: int) -> int:
    """Samples enough to judge the views by; fewer when there are many views."""
    return int(np.clip((_PROBE_ENTRIES / n_views) ** 0.5, _LEAST_PROBE, _PROBE))


def _without_row_effects(matrix: np.ndarray) -> np.ndarray:
    """U-centring (Székely and Rizzo, 2014): products with an independent matrix then have mean zero."""
    n = len(matrix)
    rows = matrix.sum(axis=1) / (n - 2)
    centred = matrix - rows - rows[:, None] + matrix.sum() / ((n - 1) * (n - 2))
    np.fill_diagonal(centred, 0)
    return centred


def _closeness_and_links(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardised closeness of each pair, and the neighbour graph, in which ties share a place."""
    n = len(distances)
    closeness = -_without_row_effects(distances)
    k = min(_NEIGHBORS, n // 3)
    links = distances <= np.partition(distances, k, axis=1)[:, [k]] * (1 + 1e-6)
    np.fill_diagonal(links, False)
    links = links / links.sum(axis=1, keepdims=True)
    spread = closeness.std()
    informative = spread > 1e-9 * distances.mean()
    return closeness / (spread if informative else np.inf), _without_row_effects((links + links.T) / 2)


@attrs.frozen(eq=False)
class Agreement:
    """How the views bear each other out."""

    support: np.ndarray
    """[v, u]: how much closer than usual u's neighbours are in v, in standard deviations."""
    significance: np.ndarray
    """[v, u]: the weaker of the two directions, in standard errors under independence."""
    contrast: np.ndarray
    """Each view's standard deviation of squared distances, as a share of their mean."""

    @classmethod
    def measure(cls, points: Points) -> "Agreement":
        n_views, n = points.present.shape
        closeness, links, known = np.zeros((3, n_views, n * n), dtype=np.float32)
        contrast = np.ones(n_views)
        for view, (block, present) in enumerate(zip(points.blocks, points.present, strict=True)):
            distances = squared_distances(block[present], block[present])
            if present.sum() < 6 or not distances.any():
                continue
            cells = np.outer(present, present).ravel()
            closeness[view, cells], links[view, cells] = map(np.ravel, _closeness_and_links(distances))
            known[view] = cells
            pairs = distances[~np.eye(len(distances), dtype=bool)]
            contrast[view] = max(pairs.std() / pairs.mean(), 1e-3)
        products = (closeness @ links.T).astype(float)
        np.fill_diagonal(products, 0)
        shared = points.present.astype(float) @ points.present.T
        norms = np.sqrt((closeness**2 @ known.T).astype(float) * (known @ (links**2).T))
        z = products / np.where(norms > 0, norms, np.inf) * np.sqrt(np.maximum(shared * (shared - 3), 0) / 2)
        return cls(products / np.maximum(shared, 1), np.minimum(z, z.T), contrast)


def _halves_agree(block: Matrix, rng: np.random.Generator) -> bool:
    if block.shape[1] < 4:
        return False
    columns = rng.permutation(block.shape[1])
    halves = Points.complete([block[:, columns[0::2]], block[:, columns[1::2]]])
    return bool(Agreement.measure(halves).significance.max() > _SIGNIFICANT)


def _worth_keeping_alone(points: Points, has_clusters: Callable[[Points], bool], seed: int) -> np.ndarray:
    """When no two views agree: the views with structure of their own, or failing that all of them."""
    blocks = [block[present] for block, present in zip(points.blocks, points.present, strict=True)]
    rich = np.array([b.shape[0] > 0 and distinct_groups(b).max() >= _FEW_VALUES for b in blocks])
    if rich.sum() <= 1:
        return rich if rich.any() else ~rich
    structured = np.array(
        [
            able
            and (_halves_agree(block, np.random.default_rng(seed)) or has_clusters(Points.complete([block])))
            for block, able in zip(blocks, rich, strict=True)
        ]
    )
    return structured if structured.any() else rich


def learn_weights(probe: Points, has_clusters: Callable[[Points], bool], seed: int) -> np.ndarray:
    """Weights that sum to 1, for views of unit total variance.

    A view that agrees with no other gets none. The rest get the support that their neighbours find in
    the others, divided by their contrast: distances in many dimensions are all much alike, and would
    otherwise be drowned by those in a few.
    """
    if len(probe.blocks) == 1:
        return np.ones(1)
    probe = probe.without_nan()
    agreement = Agreement.measure(probe)
    best = agreement.significance.max(axis=1)
    if best.max() > _SIGNIFICANT:
        # With few samples even real views are near the threshold; those stand or fall together.
        kept = best > min(_SIGNIFICANT, 0.7 * best.max())
        merit = kept * agreement.support[kept].clip(min=0).sum(axis=0)
    else:
        merit = _worth_keeping_alone(probe, has_clusters, seed)
    weights = merit / agreement.contrast
    return weights / weights.sum()
