"""Flags samples that are far from everything seen in training."""

import attrs
import numpy as np

from kernelclust.protocols import KernelBlocks, Matrix

_RARE = 0.02


def _signals(blocks: KernelBlocks, combined: Matrix, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.zeros(blocks.shape[0]) if blocks.row_diagonals is None else theta @ blocks.row_diagonals
    return np.asarray(combined.sum(axis=1)), lengths


@attrs.frozen
class Familiarity:
    """A far sample has little similarity to the rest or, under an unbounded kernel, a large k(x, x)."""

    least_degree: float
    largest_length: float

    @classmethod
    def fit(cls, blocks: KernelBlocks, combined: Matrix, theta: np.ndarray) -> "Familiarity":
        degrees, lengths = _signals(blocks, combined, theta)
        others = degrees - combined.diagonal()  # a new sample has no edge to itself
        least = 0.5 * float(np.quantile(others, _RARE)) if combined.min() >= 0 else -np.inf
        return cls(
            max(least, 1e-9 * float(degrees.mean())) if least >= 0 else least,
            4 * float(np.quantile(lengths, 1 - _RARE)),
        )

    def is_novel(self, blocks: KernelBlocks, combined: Matrix, theta: np.ndarray) -> np.ndarray:
        degrees, lengths = _signals(blocks, combined, theta)
        return (degrees < self.least_degree) | (lengths > self.largest_length)
