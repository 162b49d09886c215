"""The features in which a view's batches are shifted, and in which new samples are compared with old ones."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from kernelclust._numeric.arrays import (
    column_moments,
    dense,
    pooled_moments,
    reciprocal,
    row_blocks,
    without_nan,
)
from kernelclust._numeric.denoise import WIDE, Denoiser
from kernelclust.data.table import View
from kernelclust.protocols import Matrix

MOST_COLUMNS = 2000
_BLOCK = 1 << 19  # numbers


@attrs.frozen(eq=False)
class Space:
    """A view's prepared features before denoising or, with no `preparation`, its own columns."""

    preparation: Any = None
    standardise: bool = False
    """Do the columns have units of their own?"""
    shifts: bool = True
    """False if a kernel takes the values as they are, and might not take shifted ones."""

    def features(self, view: View) -> Matrix:
        """Of the samples that are present, with their batches' effects still in."""
        view = attrs.evolve(view, shift=None)
        return view.read() if self.preparation is None else self.preparation.plain(view)


@attrs.frozen(eq=False, slots=False)
class Pieces:
    """A view's features, a block of its present samples at a time. Only a lone block is ever kept."""

    space: Space
    view: View

    @cached_property
    def _whole(self) -> Matrix:
        return self.space.features(self.view)

    def __iter__(self) -> Iterator[Matrix]:
        present = np.flatnonzero(self.view.present)
        blocks = list(row_blocks(len(present), self.view.row_entries, _BLOCK))
        if len(blocks) == 1:
            return iter([self._whole])
        return (self.space.features(self.view.take(present[block])) for block in blocks)


def as_pieces(features: Matrix | Iterable[Matrix]) -> Iterable[Matrix]:
    return [features] if hasattr(features, "shape") else features


@attrs.frozen(eq=False)
class Lens:
    """Turns features into a bounded number of dense, centred columns of unit total variance."""

    columns: np.ndarray
    means: np.ndarray
    factors: np.ndarray

    @classmethod
    def fit(cls, space: Space, pieces: Iterable[Matrix]) -> "Lens":
        means, variances = pooled_moments(pieces)
        factors = reciprocal(np.sqrt(variances)) if space.standardise else np.ones(len(means))
        columns = np.sort(np.argsort(-variances * factors**2, kind="stable")[:MOST_COLUMNS])
        total = variances[columns] @ factors[columns] ** 2
        return cls(columns, means[columns], factors[columns] / np.sqrt(total or 1.0))

    def __call__(self, features: Matrix | Iterable[Matrix], view: View | None = None) -> np.ndarray:
        """Of features, whole or in pieces; less the batch effects of their `view`, if that is given."""
        rows = np.vstack([dense(piece[:, self.columns]) for piece in as_pieces(features)])
        rows -= self.means
        if view is not None and view.shift is not None:
            rows -= view.shift.members[view.present] @ view.shift.offsets[:, self.columns]
        rows *= self.factors
        return rows


def reduced(rows: np.ndarray) -> np.ndarray:
    """In few columns with no gaps."""
    if rows.shape[1] > WIDE:
        return Denoiser.fit([rows], len(rows)).transform(rows)
    return without_nan(rows - column_moments(rows)[0])


def side_by_side(blocks: list[np.ndarray], presence: list[np.ndarray], absent: float) -> np.ndarray:
    """Each view's rows for the samples that it has, and `absent` for the rest."""
    edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
    joined = np.full((len(presence[0]), edges[-1]), absent)
    for block, present, start in zip(blocks, presence, edges, strict=False):
        joined[present, start : start + block.shape[1]] = block
    return joined
