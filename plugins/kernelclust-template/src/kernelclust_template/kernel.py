"""A basis kernel: the similarity between two samples of one view."""

import operator

import attrs
import numpy as np
from scipy import sparse, stats

from kernelclust.protocols import BasisKernel, Matrix, State


def _unit_ranks(rows: Matrix) -> np.ndarray:
    ranks = stats.rankdata(rows.toarray() if sparse.issparse(rows) else rows, axis=1)
    ranks -= ranks.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(ranks, axis=1, keepdims=True)
    return ranks / np.where(lengths > 0, lengths, 1.0)


@attrs.define
class Spearman(BasisKernel):
    """((1 + ρ) / 2)^degree, with ρ the rank correlation of two samples across their features.

    It is blind to any increasing distortion of a sample, such as another exposure or instrument.
    """

    name = "spearman"
    takes = "raw"  # scaling the columns would change the ranks
    degree: int = attrs.field(default=4, converter=operator.index, validator=attrs.validators.ge(1))

    def block(self, rows: Matrix, training: Matrix, state: State) -> np.ndarray:
        return ((1 + _unit_ranks(rows) @ _unit_ranks(training).T) / 2) ** self.degree

    def diagonal(self, rows: Matrix, state: State) -> np.ndarray:
        # Not always 1: a sample whose features are all equal has ρ = 0 even with itself.
        return ((1 + (_unit_ranks(rows) ** 2).sum(axis=1)) / 2) ** self.degree
