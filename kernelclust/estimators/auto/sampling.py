"""Which samples AutoCluster learns from when it cannot compare them all."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from kernelclust._messages import human_size, warn
from kernelclust._numeric.arrays import row_blocks
from kernelclust._numeric.neighbors import NeighborSearch
from kernelclust.engine.ensemble.points import Points
from kernelclust.estimators.landmarks import POOL
from kernelclust.estimators.memory import FEWEST_LANDMARKS, budget_bytes, landmarks_needed
from kernelclust.views.table import Views

_LANDMARKS, _LANDMARKS_PER_CLUSTER = 1000, 10
_SAMPLES_PER_LANDMARK = 20
_COPIES = 6  # of the sample's features, at the peak of a fit
_OF_EACH_VIEW = 200
_PILOTS = 100


def count_landmarks(n_samples: int, n_clusters: int, budget: Any, asked: int | None) -> int | None:
    """How many landmarks to place, or None to compare every pair of samples."""
    allowed, count = budget_bytes(budget), asked
    if asked is None and 8 * n_samples**2 > allowed:
        wanted = min(max(_LANDMARKS, _LANDMARKS_PER_CLUSTER * n_clusters), n_samples // 2)
        count = max(FEWEST_LANDMARKS, min(wanted, int(math.sqrt(allowed / 8))))
    if count is None:
        return None
    count = landmarks_needed(n_samples, 1, budget, count, count)
    if count is not None and count < 2 * n_clusters:
        raise ValueError(
            f"{count:,} landmarks are too few for {n_clusters} clusters; raise n_landmarks or memory_budget"
        )
    if asked is None:
        warn(
            f"the distances between all {n_samples:,} samples come to {human_size(8 * n_samples**2)}, more "
            f"than memory_budget={budget!r}, so the fit works on {count:,} landmarks"
        )
    return count


def row_entries(views: Views) -> int:
    """About how many numbers a sample has."""
    tables = [view.data for view in views if view.form != "objects"]
    return 1 + sum(2 * t.nnz // t.shape[0] if sparse.issparse(t) else t.shape[1] for t in tables)


def typical_rows(
    views: Views, n_landmarks: int, budget: Any, known: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """A random sample in random order, with samples of every view and those whose labels are known."""
    row_bytes = 8 * _COPIES * row_entries(views)
    size = int(min(views.n_samples, _SAMPLES_PER_LANDMARK * n_landmarks, budget_bytes(budget) / row_bytes))
    if size < n_landmarks:
        raise ValueError(
            f"memory_budget={budget!r} is too small: {n_landmarks:,} landmarks of these views need "
            f"{human_size(n_landmarks * row_bytes)}; raise it, or use fewer n_landmarks"
        )
    rows = [rng.choice(views.n_samples, size, replace=False)]
    rows += [rng.permutation(np.flatnonzero(v.present))[:_OF_EACH_VIEW] for v in views if not v.present.all()]
    if known is not None:
        rows.append(rng.permutation(np.flatnonzero(known >= 0))[:size])
    return rng.permutation(np.unique(np.concatenate(rows)))


def remote_rows(
    views: Views,
    rows: np.ndarray,
    sample: Points,
    to_points: Callable[[Views], Points],
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The `count` samples farthest from the first of `sample`, where a small cluster would be."""
    pool = np.union1d(rng.choice(views.n_samples, min(views.n_samples, POOL), replace=False), rows)
    search = NeighborSearch(sample.take(slice(_PILOTS)).blocks, np.float32)
    gaps = [
        search.nearest(to_points(views.take(pool[block])).without_nan().blocks, 1).distances[:, 0]
        for block in row_blocks(len(pool), row_entries(views), 1 << 19)
    ]
    return pool[np.argsort(-np.concatenate(gaps), kind="stable")[:count]]
