"""View weights from one question: are the neighbours in this view also close in the others?"""

import numpy as np

from kernelclust._numeric.arrays import distinct_groups, squared_distances
from kernelclust.engine.dependence import SIGNIFICANT, Agreement, few_valued, halves_agreement
from kernelclust.engine.ensemble.points import Points


def _agreement(points: Points) -> Agreement:
    blocks = (block[present] for block, present in zip(points.blocks, points.present, strict=True))
    return Agreement.measure((squared_distances(block, block) for block in blocks), points.present)


def _has_structure(block: np.ndarray, seed: int) -> bool:
    coherent = block.shape[1] >= 4 and halves_agreement(block).significance.max() > SIGNIFICANT
    return bool(coherent)


def _worth_keeping_alone(points: Points, seed: int) -> np.ndarray:
    """When no two views agree: the views with structure of their own, or failing that all of them."""
    blocks = [block[present] for block, present in zip(points.blocks, points.present, strict=True)]
    rich = np.array([b.shape[0] > 0 and not few_valued(distinct_groups(b)) for b in blocks])
    if rich.sum() <= 1:
        return rich if rich.any() else ~rich
    structured = np.array([able and _has_structure(b, seed) for b, able in zip(blocks, rich, strict=True)])
    return structured if structured.any() else rich


def learn_weights(probe: Points, seed: int) -> np.ndarray:
    """Weights that sum to 1, for views of unit total variance.

    A view that agrees with no other gets none. The rest get the support that their neighbours find in
    the others, divided by their contrast: distances in many dimensions are all much alike, and would
    otherwise be drowned by those in a few.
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
    weights = merit / agreement.contrast
    return weights / weights.sum()
