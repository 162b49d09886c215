"""View weights from one question: are the neighbours in this view also close in other columns and views?"""

from collections.abc import Iterable

import numpy as np

from kernelclust._numeric.arrays import distinct_groups, squared_distances
from kernelclust.features.points import Points
from kernelclust.graphs.dependence import SIGNIFICANT, Agreement, coherence, few_valued, halves_agreement
from kernelclust.graphs.noise_test import has_clusters
from kernelclust.protocols import Matrix


def _agreement(points: Points) -> Agreement:
    blocks = (block[present] for block, present in zip(points.blocks, points.present, strict=True))
    return Agreement.measure((squared_distances(block, block) for block in blocks), points.present)


def _has_structure(block: np.ndarray, seed: int) -> bool:
    coherent = block.shape[1] >= 4 and halves_agreement(block).significance.max() > SIGNIFICANT
    return bool(coherent) or has_clusters(block, seed)


def _worth_keeping_alone(points: Points, seed: int) -> np.ndarray:
    """Return a mask of the views to keep when no two agree: preferably those with their own structure."""
    blocks = [block[present] for block, present in zip(points.blocks, points.present, strict=True)]
    rich = np.array([b.shape[0] > 0 and not few_valued(distinct_groups(b)) for b in blocks])
    if rich.sum() <= 1:
        return rich if rich.any() else ~rich
    structured = np.array([able and _has_structure(b, seed) for b, able in zip(blocks, rich, strict=True)])
    return structured if structured.any() else rich


def _own_support(features: Matrix) -> float:
    """Return a view's coherence, plus a bonus if it is narrow: a few columns can inform without agreeing."""
    return max(coherence(features), 0.0) + min(1.0, 2 / features.shape[1])


def learn_weights(probe: Points, plain: Iterable[Matrix], seed: int) -> np.ndarray:
    """Return weights that sum to 1 for views of unit variance. `plain` has the features before denoising.

    A view that agrees with no other gets none. For the rest, the support that a view's neighbours find in
    the others is multiplied by the support that they find in its own other columns. The second tells the
    weak view of a pair from the strong one, which the first cannot.
    """
    if len(probe.blocks) == 1:
        return np.ones(1)
    probe = probe.without_nan()
    agreement = _agreement(probe)
    best = agreement.significance.max(axis=1)
    if best.max() > SIGNIFICANT:
        # With few samples even real views are near the threshold; those stand or fall together.
        kept = best > min(SIGNIFICANT, 0.7 * best.max())
        merit = kept * agreement.support[kept].clip(min=0).sum(axis=0)
    else:
        merit = _worth_keeping_alone(probe, seed)
    weights = merit * [_own_support(features) for features in plain]
    return weights / weights.sum()
