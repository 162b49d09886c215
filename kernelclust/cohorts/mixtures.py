"""Estimates which mixture of known clusters a cohort holds, without using its columns' means or scales.

The columns that set a cluster apart rise and fall together only in a cohort that holds it, beside others.
"""

import numpy as np

from kernelclust._numeric.arrays import reciprocal

_MOST_CLUSTERS = 12  # among more, the lack of one hardly moves a column's distribution
_ROWS, _COLUMNS = 300, 1000
_FACTORS = 0.02, 0.3, 1.0, 3.0  # on a cluster's share in training


def _standardised(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the rows as Z, centred and scaled so that ZᵀZ is their weighted correlation matrix."""
    deviations = (rows - weights @ rows / weights.sum()) * np.sqrt(weights)[:, None]
    return deviations * reciprocal(np.linalg.norm(deviations, axis=0), 1e-12)


def likeliest_mixture(known: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return weights under which the `known` rows, which are in random order, correlate as the new do."""
    factors, step = np.ones(labels.max() + 1), -(-known.shape[1] // _COLUMNS)
    if not 1 < len(factors) <= _MOST_CLUSTERS:
        return np.ones(len(labels))
    some, new = known[:_ROWS, ::step], new[np.random.default_rng(0).permutation(len(new))[:_ROWS], ::step]
    new = _standardised(new, np.ones(len(new)))

    def agreement(cluster: int, factor: float) -> tuple[float, float]:
        """Return how well the two correlation matrices agree: in their pattern, and in their entries."""
        weights = np.where(labels == cluster, factor, factors[labels])[:_ROWS]
        own = _standardised(some, weights)
        products, common = own @ own.T, np.square(own @ new.T).sum()
        np.fill_diagonal(products, 0)  # a sample's own noise would count against a small subset
        size = np.square(products).sum() / (1 - weights @ weights / weights.sum() ** 2)
        return common / (np.sqrt(size) or np.inf), 2 * common - size

    for cluster in np.tile(np.arange(len(factors)), 2):
        # Among few columns the pattern says little, and on a noisier platform all the entries are smaller.
        patterns, entries = np.transpose([agreement(cluster, factor) for factor in _FACTORS])
        closer = entries >= entries[_FACTORS.index(factors[cluster])]
        factors[cluster] = _FACTORS[np.where(closer, patterns, -np.inf).argmax()]
    return factors[labels]
