"""Chooses C without labels, by the agreement between partitions. J cannot choose it, as it grows with C."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import adjusted_rand_score

COSTS = (1.0, 10.0, 0.1, 100.0, 0.01)  # the published grid, in the order that breaks ties


def most_agreed(partitions: Sequence[np.ndarray], cramped: Sequence[bool]) -> int:
    """Return the index of the partition that agrees best with the others, preferring those not `cramped`."""
    voters = [place for place, pressed in enumerate(cramped) if not pressed] or list(range(len(cramped)))
    support = [
        sum(adjusted_rand_score(partitions[a], partitions[b]) for b in voters if b != a) for a in voters
    ]
    return voters[int(np.round(support, 9).argmax())]
