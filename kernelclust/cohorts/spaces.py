"""The features in which a view's batches are shifted, and in which new samples are compared with old ones."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Protocol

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


class FittedPreparation(Protocol):
    """What turns one view into features. Each method covers the samples that are present."""

    def plain(self, view: View) -> Matrix:
        """Return the features before denoising."""

    def transform(self, view: View) -> Matrix:
        """Return the features as a method gets them: denoised, and free of batch effects."""

    def refuses(self, view: View) -> bool:
        """Does it reject some of the view's values?"""


@attrs.frozen(eq=False)
class FeatureSpace:
    """A view's prepared features before denoising or, with no `preparation`, its own columns."""

    preparation: FittedPreparation | None = None
    standardise: bool = False
    """Do the columns have units of their own?"""
    shifts: bool = True
    """False if a kernel takes the values as they are, and might not take shifted ones."""

    def is_table(self, view: View) -> bool:
        """Do the features follow from the view's columns, and not from a kernel, objects or texts?"""
        return view.form not in ("kernel", "objects") and not getattr(self.preparation, "takes_text", False)

    def features(self, view: View) -> Matrix:
        """Return the features of the samples that are present, with their batch effects still in."""
        view = attrs.evolve(view, shift=None)
        return view.read() if self.preparation is None else self.preparation.plain(view)


@attrs.frozen(eq=False, slots=False)
class FeatureBlocks:
    """A view's features, a block of its present samples at a time. Only a lone block is ever kept."""

    space: FeatureSpace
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


def as_blocks(features: Matrix | Iterable[Matrix]) -> Iterable[Matrix]:
    return [features] if hasattr(features, "shape") else features


@attrs.frozen(eq=False)
class Standardizer:
    """Turns features into their most variable `columns`: dense, centred and of unit total variance."""

    columns: np.ndarray
    means: np.ndarray
    factors: np.ndarray

    @classmethod
    def fit(cls, space: FeatureSpace, blocks: Iterable[Matrix]) -> "Standardizer":
        means, variances = pooled_moments(blocks)
        factors = reciprocal(np.sqrt(variances)) if space.standardise else np.ones(len(means))
        columns = np.sort(np.argsort(-variances * factors**2, kind="stable")[:MOST_COLUMNS])
        total = variances[columns] @ factors[columns] ** 2
        return cls(columns, means[columns], factors[columns] / np.sqrt(total or 1.0))

    def __call__(self, features: Matrix | Iterable[Matrix]) -> np.ndarray:
        rows = np.vstack([dense(block[:, self.columns]) for block in as_blocks(features)])
        rows -= self.means
        rows *= self.factors
        return rows

    def corrected(self, rows: np.ndarray, members: Matrix, offsets: np.ndarray | None) -> np.ndarray:
        """Return standardised rows less the `offsets` (batches × features) of their batches."""
        return rows if offsets is None else rows - members @ offsets[:, self.columns] * self.factors


def reduced(rows: np.ndarray) -> np.ndarray:
    """Return the rows centred, in at most 100 columns, and with missing values at zero."""
    if rows.shape[1] > WIDE:
        return Denoiser.fit([rows], len(rows)).transform(rows)
    return without_nan(rows - column_moments(rows)[0])


def side_by_side(blocks: list[np.ndarray], presence: list[np.ndarray], absent: float) -> np.ndarray:
    """Return the views' rows in one matrix, with the value `absent` where a view lacks a sample."""
    edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
    joined = np.full((len(presence[0]), edges[-1]), absent)
    for block, present, start in zip(blocks, presence, edges, strict=False):
        joined[present, start : start + block.shape[1]] = block
    return joined
