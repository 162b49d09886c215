"""Chooses a kernel method's landmarks: a uniform draw, plus the small clusters that it would miss."""

from collections.abc import Callable

import attrs
import numpy as np

from kernelclust._numeric.arrays import dense, reciprocal, row_blocks
from kernelclust.data.sampling import POOL, Sampler, interleaved
from kernelclust.data.table import Views
from kernelclust.features.basis import BasisPlan, Kernels
from kernelclust.protocols import KernelBlocks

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
        """Return the landmarks and further samples, `size` in all, in their original order."""
        return np.sort(self.priority[: max(size, len(self.landmarks))])


def _squared_distances(blocks: KernelBlocks) -> np.ndarray:
    distances = -2 * dense(sum(blocks.matrices))
    assert blocks.row_diagonals is not None
    distances += blocks.row_diagonals.sum(axis=0)[:, None]
    distances += blocks.column_diagonals.sum(axis=0)
    return distances


def _small_clusters(sampler: Sampler, rulers: Kernels, prepare: Callable[[Views], Views]) -> list[np.ndarray]:
    """Return groups of samples far from a few pilots but close to one another, the clearest first."""
    views, pilots = (
        sampler.views,
        np.union1d(sampler.pool[:_PILOTS], interleaved(sampler.of_views, _PER_CLUSTER)),
    )
    scalings = dict.fromkeys(rulers, "none") | {v.name: "auto" for v in views if v.form != "mixed"}
    basis = BasisPlan.make(prepare(views.take(pilots)), rulers, scalings).fit()[0]

    def to_pilots(some: Views) -> np.ndarray:
        distances = _squared_distances(basis.blocks(prepare(some)))
        return np.sort(distances)[:, min(_SUPPORT, len(pilots)) - 1].copy()

    remote, remoteness = sampler.remotest(to_pilots, basis.row_entries, len(sampler.pool) // 10)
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
                (float(np.median(crowding[fellows])), sampler.rng.permutation(suspects[places[fellows]]))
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


def draw_landmarks(
    sampler: Sampler, count: int, rulers: Kernels, prepare: Callable[[Views], Views]
) -> Sampling:
    """Return `count` samples, with places kept for the small clusters that the kernels `rulers` show.

    `prepare` turns some samples into the views that `rulers` names; those that it makes are not scaled.
    """
    rare = _small_clusters(sampler, rulers, prepare)[: max(1, count // (5 * _PER_CLUSTER))]
    special = [
        interleaved([*(rows[:_PER_CLUSTER] for rows in sampler.of_views), *sampler.of_labels])[: count // 2],
        interleaved(rare, _PER_CLUSTER)[: count // 5],
    ]
    # Beyond the landmarks, a training subset takes the rest of the labelled and rare samples first.
    later = [interleaved(sampler.of_labels)[: POOL // 10], interleaved(rare)]
    ranked = np.concatenate([*special, sampler.pool[:count], *later, sampler.pool[count:]])
    priority = ranked[np.sort(np.unique(ranked, return_index=True)[1])]
    return Sampling(np.sort(priority[:count]), priority)
