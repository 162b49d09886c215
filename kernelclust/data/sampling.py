"""Draws representative samples: at random, from every view and label, and from the remotest."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from kernelclust._numeric.arrays import row_blocks
from kernelclust._numeric.threads import stream_all
from kernelclust.data.table import Views

POOL = 200_000  # samples searched for small clusters
_PER_VIEW = 200  # enough to learn its preparation from


def interleaved(groups: list[np.ndarray], most: int | None = None) -> np.ndarray:
    """Return the first of each group, then the second of each, and so on, up to `most` of each."""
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
        """Return the draw, and some more samples of every view and label, in random order."""
        labelled = interleaved(self.of_labels)[: len(self.pool)]
        rows = [self.pool, interleaved(self.of_views, _PER_VIEW), labelled]
        return self.rng.permutation(pd.unique(np.concatenate(rows)))

    def remotest(
        self, remoteness: Callable[[Views], np.ndarray], row_entries: int, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `count` samples that are farthest out, where a small cluster would be, and how far."""
        too_few = len(self.pool) < min(self.views.n_samples, POOL)
        pool = np.union1d(self.pool, self._draw(POOL)) if too_few else np.sort(self.pool)
        blocks = [pool[block] for block in row_blocks(len(pool), row_entries, 1 << 20)]
        distances = np.concatenate([*stream_all(lambda rows: remoteness(self.views.take(rows)), blocks)])
        order = np.argsort(-distances, kind="stable")[:count]
        return pool[order], distances[order]
