"""The p-value of a chi-squared statistic: from its distribution, or by permutation where counts are few."""

from collections.abc import Callable

import attrs
import numpy as np
from scipy import stats

_ENOUGH = 400  # permutations that reach the statistic, which give its p-value to 5 %
_FEWEST, _MOST = 1999, 99_999  # permutations
_WORK = 20_000_000  # numbers drawn in all, about a second's worth
_BATCH = 250_000  # and at a time


@attrs.frozen
class Outcome:
    """Of a test."""

    statistic: float
    p_value: float
    permutations: int = 0
    is_bound: bool = False
    """No permutation reached the statistic, so the true p-value may be far smaller."""


def are_few(expected: np.ndarray) -> bool:
    """Cochran's rule for when the chi-squared distribution cannot be trusted."""
    return bool(expected.min() < 1 or np.mean(expected < 5) > 0.2)


def by_distribution(statistic: float, degrees: int) -> Outcome:
    return Outcome(float(statistic), float(stats.chi2.sf(statistic, degrees)))


def by_permutation(
    statistic: float, draw: Callable[[np.random.Generator, int], np.ndarray], cost: int
) -> Outcome:
    """`draw` gives the statistics of so many permutations, each of which takes `cost` numbers."""
    rng, most = np.random.default_rng(0), int(np.clip(_WORK // cost, _FEWEST, _MOST))
    drawn = reached = 0
    while drawn < most and reached < _ENOUGH:
        count = min(max(1, _BATCH // cost), _FEWEST, most - drawn)
        reached += int(np.sum(draw(rng, count) >= statistic * (1 - 1e-7)))  # a tie counts, however rounded
        drawn += count
    return Outcome(float(statistic), (reached + 1) / (drawn + 1), drawn, not reached)
