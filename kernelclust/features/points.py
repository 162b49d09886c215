"""Samples as the prepared features of several views side by side."""

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import (
    distinct_groups,
    squared_norms,
    stack,
    without_nan,
)
from kernelclust._numeric.denoise import Denoiser
from kernelclust.protocols import Matrix


@attrs.frozen(eq=False)
class Points:
    """One feature matrix per view, each dense or sparse.

    A missing cell is NaN. A sample that is absent from a view has zeros there, and False in `present`.
    """

    blocks: list[Matrix]
    present: np.ndarray
    """Whether each view has each sample, as (V, n) booleans."""

    @classmethod
    def complete(cls, blocks: list[Matrix]) -> "Points":
        return cls(blocks, np.ones((len(blocks), blocks[0].shape[0]), dtype=bool))

    def __len__(self) -> int:
        return self.present.shape[1]

    def take(self, rows: np.ndarray | slice | list[int]) -> "Points":
        return Points([block[rows] for block in self.blocks], self.present[:, rows])

    def append(self, other: "Points") -> "Points":
        blocks = [stack([*pair]) for pair in zip(self.blocks, other.blocks, strict=True)]
        return Points(blocks, np.hstack([self.present, other.present]))

    def without_nan(self) -> "Points":
        """Return the points with missing values at zero, which is their column's mean."""
        return Points([b if sparse.issparse(b) else without_nan(b) for b in self.blocks], self.present)

    def matrix(self) -> np.ndarray:
        """Return all the views in one dense matrix. Sparse ones, which only old models hold, are reduced."""
        each = (Denoiser.fit([b], len(self)).transform(b) if sparse.issparse(b) else b for b in self.blocks)
        return np.hstack(list(each))

    def distinct(self) -> tuple["Points", np.ndarray, np.ndarray]:
        """Return the distinct samples, each sample's index among them, and how often each occurs."""
        keys = np.vstack([*(distinct_groups(block) for block in self.without_nan().blocks), self.present])
        _, firsts, groups = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        kept = np.sort(firsts)
        places = np.searchsorted(kept, firsts[groups.ravel()])
        return self if len(kept) == len(self) else self.take(kept), places, np.bincount(places)

    def means(self, members: sparse.csr_array) -> "Points":
        """Return the mean of each group, given a sparse groups × samples matrix of weights."""
        averaging = sparse.diags_array(1 / members.sum(axis=1)) @ members
        return Points.complete([averaging @ block for block in self.blocks])


def at_mean_length(means: Matrix, averaging: sparse.csr_array, block: Matrix) -> Matrix:
    """Stretch means of rows to those rows' mean length; a mean is shorter, and so near to everything."""
    lengths = np.sqrt(squared_norms(means))
    wanted = averaging @ np.sqrt(squared_norms(block))
    return sparse.diags_array(wanted / np.where(lengths > 0, lengths, 1)) @ means
