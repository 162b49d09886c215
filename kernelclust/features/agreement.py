"""View weights from one question: are the neighbours in this view also close in other columns and views?"""

from collections.abc import Iterable

import numpy as np

from kernelclust._numeric.arrays import distinct_groups, squared_distances, without_nan
from kernelclust.features.points import Points
from kernelclust.graphs.dependence import SIGNIFICANT, Agreement, coherence, few_valued, halves_agreement
from kernelclust.graphs.noise_test import has_clusters
from kernelclust.protocols import Matrix


def _agreement(points: Points) -> Agreement:
    blocks = (block[present] for block, present in zip(points.blocks, points.present, strict=True))
    return Agreement.measure((squared_distances(block, block) for block in blocks), points.present)


def _evidence(block: np.ndarray, seed: int) -> np.ndarray:
    """Return a view's distinct samples without the steps and missing values that would pass for gaps.

    A column of a few values is left out, and a missing value is drawn from the rest of its column.
    """
    rng, columns = np.random.default_rng(seed), []
    for column in block.T:
        known = column[~np.isnan(column)]
        if known.size and not few_valued(distinct_groups(known[:, None])):
            columns.append(np.where(np.isnan(column), rng.choice(known, len(column)), column))
    rows = np.column_stack(columns) if columns else np.zeros((1, 1))
    return rows[np.sort(np.unique(distinct_groups(rows), return_index=True)[1])]


def _is_coherent(block: np.ndarray) -> bool:
    return block.shape[1] >= 4 and bool(halves_agreement(block).significance.max() > SIGNIFICANT)


def _own_support(features: Matrix) -> float:
    """Return a view's coherence, plus a bonus if it is narrow: a few columns can inform without agreeing."""
    return max(coherence(features), 0.0) + min(1.0, 2 / features.shape[1])


def _merits(probe: Points, seed: int) -> np.ndarray:
    """Return how far each view is borne out: by the other views, or by clusters of its own."""
    agreement = _agreement(probe.without_nan())
    blocks = [block[present] for block, present in zip(probe.blocks, probe.present, strict=True)]
    best = agreement.significance.max(axis=1)
    if best.max() <= SIGNIFICANT:
        rich = np.array([len(b) > 0 and not few_valued(distinct_groups(without_nan(b))) for b in blocks])
        if rich.sum() <= 1:
            return rich if rich.any() else ~rich
        structured = rich & [_is_coherent(b) or has_clusters(_evidence(b, seed), seed) for b in blocks]
        return structured if structured.any() else rich
    # With few samples even real views are near the threshold; those stand or fall together.
    agrees = agreement.significance > min(SIGNIFICANT, 0.7 * best.max())
    kept = agrees.any(axis=1)
    merits = kept * agreement.support[kept].clip(min=0).sum(axis=0)
    usual, coherent = merits[kept].mean(), kept & np.array([*map(_is_coherent, blocks)])

    def clustered(asked: np.ndarray) -> np.ndarray:
        return np.array(
            [own and has_clusters(_evidence(b, seed), seed) for own, b in zip(asked, blocks, strict=True)]
        )

    # Views that share a column agree, and may yet have nothing to say. So a view that has clusters gets its
    # due, and beside it one that has no structure counts only as far as those with structure bear it out.
    outweighed = clustered(merits < (usual if np.sum(kept & ~coherent) > 1 else usual / 2))
    if not outweighed.any():
        return merits
    structured = outweighed | coherent | clustered(kept & ~outweighed & ~coherent)
    borne_out = agrees[:, structured].any(axis=1) * agreement.support[structured].clip(min=0).sum(axis=0)
    return np.select([outweighed & (merits < usual / 2), structured], [usual, merits], borne_out)


def learn_weights(probe: Points, plain: Iterable[Matrix], seed: int) -> np.ndarray:
    """Return weights that sum to 1 for views of unit variance. `plain` has the features before denoising.

    A view gets none unless it agrees with another or has clusters. For the rest, the support that a view's
    neighbours find in the others is multiplied by the support that they find in its own other columns. The
    second tells the weak view of a pair from the strong one, which the first cannot.
    """
    if len(probe.blocks) == 1:
        return np.ones(1)
    weights = _merits(probe, seed) * [_own_support(features) for features in plain]
    return weights / weights.sum()
