"""Chooses representative samples: a uniform draw, plus the small clusters that such a draw would miss."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust._numeric.arrays import dense, reciprocal, row_blocks
from kernelclust.data.table import Views
from kernelclust.features.basis import BasisPlan
from kernelclust.protocols import KernelBlocks

POOL = 200_000  # samples searched for small clusters
_PILOTS = 64
_SUSPECTS = 600
_ROUNDS = 4
_SUPPORT = 3  # fewer samples than this, close together, are outliers and not a cluster
_ISOLATION = 3.0  # squared distance to the pilots over that to its fellows; about 1 in a mere tail
_PER_CLUSTER = 15
_PER_VIEW = 200  # enough to learn its preparation from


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


def _interleaved(groups: list[np.ndarray], most: int | None = None) -> np.ndarray:
    """The first of each group, then the second of each, and so on, up to `most` of each."""
    if not groups:
        return np.empty(0, dtype=int)
    groups = [group[:most] for group in groups]
    ranks = np.concatenate([np.arange(len(group)) for group in groups])
    return np.concatenate(groups)[np.argsort(ranks, kind="stable")]


class Sampler:
    """A random draw of `size` samples, and those of each incomplete view and each label from 0 up."""

    def __init__(
        self, views: Views, size: int, labels: np.ndarray | None, seed: int, order: np.ndarray | None = None
    ) -> None:
        """`order` lists the samples to draw from, so that the same come up however they are stored."""
        self.views, self.rng = views, np.random.default_rng(seed)
        self.order = np.arange(views.n_samples) if order is None else order
        self.pool = self._draw(size)
        self.of_views = [self._shuffled(view.present) for view in views if not view.present.all()]
        classes = () if labels is None else np.unique(labels[labels >= 0])
        self.of_labels = [self._shuffled(labels == label) for label in classes]

    def _draw(self, size: int) -> np.ndarray:
        return self.rng.choice(self.order, min(self.views.n_samples, size), replace=False)

    def _shuffled(self, mask: np.ndarray) -> np.ndarray:
        return self.rng.permutation(self.order[mask[self.order]])

    def typical(self) -> np.ndarray:
        """The draw, and some more samples of every view and label, in random order."""
        labelled = _interleaved(self.of_labels)[: len(self.pool)]
        rows = [self.pool, _interleaved(self.of_views, _PER_VIEW), labelled]
        return self.rng.permutation(pd.unique(np.concatenate(rows)))

    def remotest(
        self, remoteness: Callable[[Views], np.ndarray], row_entries: int, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `count` samples that are farthest out, where a small cluster would be, and how far."""
        too_few = len(self.pool) < min(self.views.n_samples, POOL)
        pool = np.union1d(self.pool, self._draw(POOL)) if too_few else np.sort(self.pool)
        blocks = row_blocks(len(pool), row_entries, 1 << 19)
        gaps = np.concatenate([remoteness(self.views.take(pool[block])) for block in blocks])
        order = np.argsort(-gaps, kind="stable")[:count]
        return pool[order], gaps[order]

    def _small_clusters(
        self, rulers: Mapping[str, list[Any]], prepare: Callable[[Views], Views]
    ) -> list[np.ndarray]:
        """Groups of samples that are far from a few pilots but close to one another, the clearest first."""
        views, pilots = self.views, np.union1d(self.pool[:_PILOTS], _interleaved(self.of_views, _PER_CLUSTER))
        scalings = dict.fromkeys(rulers, "none") | {v.name: "auto" for v in views if v.form != "mixed"}
        basis = BasisPlan.make(prepare(views.take(pilots)), rulers, scalings).fit()[0]

        def to_pilots(some: Views) -> np.ndarray:
            distances = _squared_distances(basis.blocks(prepare(some)))
            return np.sort(distances)[:, min(_SUPPORT, len(pilots)) - 1].copy()

        remote, remoteness = self.remotest(to_pilots, basis.row_entries, len(self.pool) // 10)
        groups: list[tuple[float, np.ndarray]] = []
        for _ in range(_ROUNDS):
            suspects = np.union1d(pilots, remote[:_SUSPECTS])
            if len(remote) <= _SUPPORT:
                break
            among, blocks = basis.refit(prepare(views.take(suspects)))
            places = np.searchsorted(suspects, remote[:_SUSPECTS])
            distances = _squared_distances(blocks)[np.ix_(places, places)]
            reach = remoteness[:_SUSPECTS] / _ISOLATION
            crowding = np.sort(distances, axis=1)[:, _SUPPORT] * reciprocal(reach)
            waiting = (crowding < 1) & (reach > 0)
            if not waiting.any():
                break
            seeds = []
            while waiting.any():
                seed = int(waiting.argmax())
                fellows = distances[seed] < reach[seed]
                groups.append(
                    (float(np.median(crowding[fellows])), self.rng.permutation(suspects[places[fellows]]))
                )
                waiting[seed] = False
                waiting &= ~fellows
                seeds.append(seed)
            # A cluster just found may have crowded others out of the suspects, so set its members aside.
            covered = np.empty(len(remote), dtype=bool)
            for block in row_blocks(len(remote), among.row_entries):
                some = prepare(views.take(remote[block]))
                to_seeds = _squared_distances(among.blocks(some))[:, places[seeds]]
                covered[block] = (to_seeds < reach[seeds]).any(axis=1)
            remote, remoteness = remote[~covered], remoteness[~covered]
        return [members for _, members in sorted(groups, key=lambda group: group[0])]

    def landmarks(
        self,
        count: int,
        rulers: Mapping[str, list[Any]],
        prepare: Callable[[Views], Views] = lambda views: views,
    ) -> Sampling:
        """`count` of the samples, with places kept for the small clusters that the kernels `rulers` show.

        `prepare` turns some samples into the views that `rulers` names; those that it makes are not scaled.
        """
        rare = self._small_clusters(rulers, prepare)[: max(1, count // (5 * _PER_CLUSTER))]
        special = [
            _interleaved([*(rows[:_PER_CLUSTER] for rows in self.of_views), *self.of_labels])[: count // 2],
            _interleaved(rare, _PER_CLUSTER)[: count // 5],
        ]
        # Beyond the landmarks, a training subset takes the rest of the labelled and rare samples first.
        later = [_interleaved(self.of_labels)[: POOL // 10], _interleaved(rare)]
        ranked = np.concatenate([*special, self.pool[:count], *later, self.pool[count:]])
        priority = ranked[np.sort(np.unique(ranked, return_index=True)[1])]
        return Sampling(np.sort(priority[:count]), priority)
