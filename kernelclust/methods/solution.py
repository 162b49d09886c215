"""What a method hands back: a frozen solution that scores new samples, and its training results."""

from collections.abc import Set
from typing import Any, ClassVar, Protocol, Self

import attrs
import numpy as np

from kernelclust._messages import needs_diagonals
from kernelclust._numeric.arrays import dense, row_blocks
from kernelclust.data.table import Views
from kernelclust.features.basis import Basis
from kernelclust.methods.centring import unit_rows
from kernelclust.protocols import KernelBlocks, KernelCombiner, Matrix, checked

Scores = dict[str, np.ndarray]
"""Arrays with a row per sample, under names such as "labels", "decision", "embedding" and "confidence"."""


class Solution(Protocol):
    """A method's answer, as plain arrays and parts."""

    @property
    def outputs(self) -> Set[str]:
        """The scores that it can give."""

    @property
    def row_entries(self) -> int:
        """About how many numbers it holds for each sample that it scores; this sizes the blocks."""

    def score(self, block: Views, wanted: Set[str]) -> Scores:
        """Return at least the `wanted` scores of a block of samples, which have been through `Features`."""

    def without_unused_views(self) -> Self:
        """Return it without what it holds of views that have no weight."""


@attrs.frozen(eq=False)
class Solved:
    """All that a method found."""

    solution: Solution
    samples: Scores | None
    """The training samples' results; None if they are to be scored as new ones are."""
    view_weights: np.ndarray
    attributes: dict[str, Any]
    """The estimator's further fitted attributes, named without the last underscore."""


def stacked(blocks: KernelBlocks) -> np.ndarray:
    """Return the blocks as one V × n × N array. They are built afresh, so it may be overwritten."""
    matrices = blocks.matrices
    return matrices if isinstance(matrices, np.ndarray) else np.array([dense(each) for each in matrices])


@attrs.frozen(eq=False)
class LearnedKernel:
    """K(θ) between any samples and the N training samples or landmarks."""

    basis: Basis
    combiner: KernelCombiner
    theta: np.ndarray
    centring: np.ndarray | None = None
    """V × 2 × N column means and squared lengths, if each kernel is centred and given a unit diagonal."""

    def combine(self, blocks: KernelBlocks) -> Matrix:
        combined = self.combiner.combine(blocks, self.theta)
        return checked(self.combiner, "a combined kernel", combined, blocks.shape)

    def __call__(self, block: Views) -> Matrix:
        """Return the n × N kernel of a block of samples."""
        blocks = self.basis.blocks(block)
        if self.centring is not None:
            if (diagonals := blocks.row_diagonals) is None:
                raise ValueError(needs_diagonals("SimpleMKKM"))
            blocks = KernelBlocks(stacked(blocks), diagonals, blocks.column_diagonals)
            for matrix, diagonal, own in zip(blocks.matrices, diagonals, self.centring, strict=True):
                unit_rows(matrix, diagonal, *own)
        return self.combine(blocks)

    def among(self, training: Views, columns: np.ndarray) -> np.ndarray:
        """Return the kernel among some training samples, which are these of its columns."""
        pieces = []
        for block in row_blocks(len(columns), self.basis.row_entries):
            blocks = self.basis.blocks(training.take(block)).take(np.arange(len(columns[block])), columns)
            blocks = attrs.evolve(blocks, row_diagonals=blocks.column_diagonals[:, block])
            pieces.append(dense(self.combine(blocks)))
        kernel = np.vstack(pieces)
        return (kernel + kernel.T) / 2


@attrs.frozen(eq=False)
class KernelSolution:
    """A solution that scores a sample by its kernel values against the training samples."""

    kernel: LearnedKernel
    outputs: ClassVar[Set[str]] = frozenset({"labels"})

    @property
    def row_entries(self) -> int:
        return self.kernel.basis.row_entries

    def without_unused_views(self) -> Self:
        basis, combiner, theta, centring = attrs.astuple(self.kernel, recurse=False)
        if (used := np.bincount(basis.view_of_kernel, theta) > 0).all():
            return self
        kept = used[basis.view_of_kernel]
        centring = None if centring is None else centring[kept]
        return attrs.evolve(self, kernel=LearnedKernel(basis.of_views(used), combiner, theta[kept], centring))
