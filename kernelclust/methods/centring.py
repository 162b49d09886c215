"""Moves a kernel's origin to the samples' mean, and its samples onto the unit sphere. Works in place."""

import numpy as np

from kernelclust._numeric.arrays import reciprocal


def centre(block: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Centre rows of a kernel whose training columns have these means; return what k(x, x) loses."""
    own = block.mean(axis=1)
    block -= own[:, None]
    block -= means - means.mean()
    return 2 * own - means.mean()


def inverse_lengths(squared: np.ndarray, typical: float) -> np.ndarray:
    """Return 1 / √squared, and 0 for a sample at the origin, which has no direction."""
    return np.sqrt(reciprocal(np.maximum(squared, 0.0), 1e-12 * abs(typical)))


def unit_diagonal(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn a square kernel into cosines about the mean; return its column means and centred diagonal."""
    means = kernel.mean(axis=0)
    centre(kernel, means)
    squared = kernel.diagonal().copy()
    factors = inverse_lengths(squared, squared.mean())
    kernel *= factors
    kernel *= factors[:, None]
    return means, squared


def unit_rows(block: np.ndarray, diagonal: np.ndarray, means: np.ndarray, squared: np.ndarray) -> None:
    """Turn new samples' kernel rows into cosines, given their k(x, x) and the result of `unit_diagonal`."""
    own = diagonal - centre(block, means)
    block *= inverse_lengths(squared, squared.mean())
    block *= inverse_lengths(own, squared.mean())[:, None]
