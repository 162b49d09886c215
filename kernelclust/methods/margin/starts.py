"""Two-cluster starting partitions, and the balance limit that they must meet."""

from collections.abc import Iterator

import numpy as np


def balance_limit(balance: float, n_samples: int) -> int:
    """Return the largest |Σy| allowed, which always leaves a sample in each cluster."""
    limit = min(int(balance * n_samples + 1e-9), n_samples - 2)
    if limit < n_samples % 2:
        raise ValueError(
            f"no labelling meets balance={balance}: {n_samples} samples cannot be split evenly; "
            f"use a balance of at least {1 / n_samples:.3g}"
        )
    return limit - (limit - n_samples) % 2


def size_range(n_samples: int, limit: int) -> tuple[int, int]:
    """Return the smallest and largest cluster sizes within the limit."""
    return (n_samples - limit + 1) // 2, (n_samples + limit) // 2


def split_by_score(scores: np.ndarray, limit: int) -> np.ndarray:
    """Return the signs of the scores, with the threshold moved as little as the balance limit demands."""
    n_above, (least, most) = int(np.count_nonzero(scores > 0)), size_range(len(scores), limit)
    if least <= n_above <= most:
        return np.where(scores > 0, 1.0, -1.0)
    n_positive = min(max(n_above, least), most)
    labels = np.full(len(scores), -1.0)
    labels[np.argsort(-scores, kind="stable")[:n_positive]] = 1.0
    return labels


def within_limit(kernel: np.ndarray, labels: np.ndarray, known: np.ndarray, limit: int) -> np.ndarray:
    """Return labels 0 and 1 as signs. A cluster that is too small gets the other's nearest samples."""
    signs = 2.0 * labels - 1
    nearness = kernel @ (signs / np.bincount(labels)[labels])
    return split_by_score(signs * (1 + (known >= 0)) + nearness / (4 * np.abs(nearness).max() or 1.0), limit)


def random_splits(
    kernel: np.ndarray, limit: int, known: np.ndarray, count: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield `count` labellings by the nearer of two distinct random samples, known ones if there are any."""
    diagonal = kernel.diagonal().copy()
    negative, positive = np.flatnonzero(known == 0), np.flatnonzero(known == 1)
    swap = len(negative) > 0 and not len(positive)
    near, far = (negative, positive) if swap else (positive, negative)
    for _ in range(count):
        first = near[rng.integers(len(near))] if len(near) else rng.integers(len(kernel))
        to_first = diagonal + diagonal[first] - 2 * kernel[first]
        widest = to_first.max()
        others = far if len(far) else np.flatnonzero(to_first >= min(1e-9 * widest, widest))
        second = others[rng.integers(len(others))]
        scores = diagonal + diagonal[second] - 2 * kernel[second] - to_first
        scores[near], scores[far] = np.inf, -np.inf
        yield split_by_score(-scores if swap else scores, limit)
