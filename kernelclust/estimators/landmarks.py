"""Chooses representative samples: a uniform draw, plus the small clusters that such a draw would miss."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from kernelclust import registry
from kernelclust._numeric.arrays import dense, reciprocal, row_blocks
from kernelclust.protocols import KernelBlocks
from kernelclust.views.basis import BasisPlan
from kernelclust.views.table import Views

POOL = 200_000  # samples searched for small clusters
_PILOTS = 64
_SUSPECTS = 600
_ROUNDS = 4
_SUPPORT = 3  # fewer samples than this, close together, are outliers and not a cluster
_ISOLATION = 3.0  # squared distance to the pilots over that to its fellows; about 1 in a mere tail
_PER_CLUSTER = 15


@attrs.frozen(eq=False)
class Sampling:
    """Sample numbers, for the landmarks and for any larger training subset."""

    landmarks: np.ndarray
    priority: np.ndarray
    """Up to `POOL` samples, those first that a subset must not lack, then the rest in random order."""

    def subset(self, size: int) -> np.ndarray:
        """The landmarks and further samples, `size` in all, in their original order."""
        return np.sort(self.priority[: max(size, len(self.landmarks))])


def _squared_distances(blocks: KernelBlocks) -> np.ndarray:
    distances = -2 * dense(sum(blocks.matrices))
    assert blocks.row_diagonals is not None
    distances += blocks.row_diagonals.sum(axis=0)[:, None]
    distances += blocks.column_diagonals.sum(axis=0)
    return distances


def _small_clusters(
    views: Views,
    kernels: Mapping[str, list[Any]],
    pilots: np.ndarray,
    pool: np.ndarray,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Groups of samples that are far from the pilots but close to one another, the clearest first."""
    # Numbers are compared in plain distance, as a bounded kernel makes all far samples look alike.
    rulers = {
        view.name: [registry.part("kernel", "linear")] if view.form == "numbers" else kernels[view.name][:1]
        for view in views
    }
    plan = BasisPlan.make(views.take(pilots), rulers, dict.fromkeys(views.names, "auto"))
    basis = plan.fit()[0]
    remoteness = np.empty(len(pool))
    for block in row_blocks(len(pool), basis.row_entries, entries=1 << 19):
        distances = _squared_distances(basis.blocks(views.take(pool[block])))
        remoteness[block] = np.sort(distances, axis=1)[:, min(_SUPPORT, len(pilots)) - 1]
    groups: list[tuple[float, np.ndarray]] = []
    order = np.argsort(-remoteness, kind="stable")[: len(pool) // 10]
    for _ in range(_ROUNDS):
        suspects = np.union1d(pilots, pool[order[:_SUSPECTS]])
        if len(order) <= _SUPPORT:
            break
        among, blocks = basis.refit(views.take(suspects))
        places = np.searchsorted(suspects, pool[order[:_SUSPECTS]])
        distances = _squared_distances(blocks)[np.ix_(places, places)]
        reach = remoteness[order[:_SUSPECTS]] / _ISOLATION
        crowding = np.sort(distances, axis=1)[:, _SUPPORT] * reciprocal(reach)
        waiting = (crowding < 1) & (reach > 0)
        if not waiting.any():
            break
        seeds = []
        while waiting.any():
            seed = int(waiting.argmax())
            fellows = distances[seed] < reach[seed]
            groups.append((float(np.median(crowding[fellows])), rng.permutation(suspects[places[fellows]])))
            waiting[seed] = False
            waiting &= ~fellows
            seeds.append(seed)
        # A cluster just found may have crowded others out of the suspects, so set its members aside.
        covered = np.empty(len(order), dtype=bool)
        for block in row_blocks(len(order), among.row_entries):
            to_seeds = _squared_distances(among.blocks(views.take(pool[order[block]])))[:, places[seeds]]
            covered[block] = (to_seeds < reach[seeds]).any(axis=1)
        order = order[~covered]
    return [members for _, members in sorted(groups, key=lambda group: group[0])]


def _interleaved(groups: list[np.ndarray]) -> np.ndarray:
    """The first of each group, then the second of each, and so on."""
    if not groups:
        return np.empty(0, dtype=int)
    ranks = np.concatenate([np.arange(len(group)) for group in groups])
    return np.concatenate(groups)[np.argsort(ranks, kind="stable")]


def sample_landmarks(
    views: Views, kernels: Mapping[str, list[Any]], count: int, labels: np.ndarray | None, seed: int
) -> Sampling:
    """Choose `count` landmarks, among them samples of every view and of every label from 0 up."""
    rng = np.random.default_rng(seed)
    pool = rng.choice(views.n_samples, min(views.n_samples, max(POOL, count)), replace=False)
    of_views = [
        rng.permutation(np.flatnonzero(v.present))[:_PER_CLUSTER] for v in views if not v.present.all()
    ]
    pilots = np.union1d(pool[:_PILOTS], _interleaved(of_views))
    rare = _small_clusters(views, kernels, pilots, np.sort(pool), rng)
    rare = rare[: max(1, count // (5 * _PER_CLUSTER))]
    known = (
        []
        if labels is None
        else [rng.permutation(np.flatnonzero(labels == c)) for c in np.unique(labels[labels >= 0])]
    )
    special = [
        _interleaved([*of_views, *known])[: count // 2],
        _interleaved([group[:_PER_CLUSTER] for group in rare])[: count // 5],
    ]
    # Beyond the landmarks, a training subset takes the rest of the labelled and rare samples first.
    later = [_interleaved(known)[: POOL // 10], _interleaved(rare)]
    ranked = np.concatenate([*special, pool[:count], *later, pool[count:]])
    priority = ranked[np.sort(np.unique(ranked, return_index=True)[1])]
    return Sampling(np.sort(priority[:count]), priority)
