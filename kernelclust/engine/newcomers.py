"""Finds groups of new samples that have no reference sample among them.

Noise can hide a new kind in any one sample. But such samples are one another's nearest neighbours, while
those of a known kind mingle with the reference, however many of them there are.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import distinct_groups, without_nan
from kernelclust._numeric.neighbors import NeighborSearch

_NEAREST, _FEWEST = 3, 10
_HALFWAY = 0.5  # the strangeness from which a group of its own is of a new kind
_TYPICAL = 0.25  # up to this, a sample in such a group is taken to be of a known kind that lies beside it
_STEPS = 20  # of a walk between neighbours; enough to meet a reference that is outnumbered twenty to one


def _directions(new: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """In the columns that the new rows have. By distance, the least noisy rows would be near to all."""
    columns = ~np.isnan(new).all(axis=0)
    return [normalize(without_nan(rows[:, columns])) for rows in (new, *others)]


def _closed(steps: sparse.csr_array) -> np.ndarray:
    """The samples from which a walk between neighbours seldom reaches the reference."""
    staying = np.ones(steps.shape[0])
    for _ in range(_STEPS):
        staying = steps @ staying
    return np.flatnonzero(staying > 0.5)


def _smoothed(values: np.ndarray, steps: sparse.csr_array) -> np.ndarray:
    """Not one mean for each connected group, as a stray sample can connect a new kind to a known one."""
    averaging = normalize(steps + steps.T + sparse.eye_array(len(values)) / _NEAREST, "l1")
    for _ in range(_STEPS):
        values = averaging @ values
    return values


def new_groups(
    rows: np.ndarray, reference: np.ndarray, measure: Callable[[], np.ndarray], are_aligned: bool
) -> np.ndarray:
    """Which rows are in groups of a new kind. `measure` gives their strangeness, which is seldom needed."""
    found = np.zeros(len(rows), dtype=bool)
    if len(rows) < _FEWEST or np.isnan(rows).all():
        return found
    rows, reference = _directions(rows, reference)
    # Copies of one sample would keep each other company.
    _, firsts, originals = np.unique(distinct_groups(rows), return_index=True, return_inverse=True)
    near = NeighborSearch(np.vstack([rows[firsts], reference])).nearest(rows[firsts], _NEAREST, True)
    steps = near.matrix(np.full(near.indices.shape, 1 / _NEAREST))[:, : len(firsts)]
    if not (closed := _closed(steps)).size:
        return found
    strangeness = measure()
    strange = closed[_smoothed(strangeness[firsts[closed]].clip(-1, 1), steps[closed][:, closed]) > _HALFWAY]
    count, groups = connected_components(steps[strange][:, strange], directed=False)
    others = strangeness[~np.isin(originals, strange)]
    # What an alignment leaves of a batch sets known kinds apart too, but all of them alike.
    least = 0.0 if not are_aligned else 2 * np.median(others) if others.size else np.inf
    for group in range(count):
        members = np.isin(originals, strange[groups == group])
        found[members] = members.sum() >= _FEWEST and np.median(strangeness[members]) > least
    return found & (strangeness > _TYPICAL)


def are_among(
    rows: np.ndarray, strangeness: np.ndarray, newcomers: np.ndarray, reference: np.ndarray
) -> np.ndarray:
    """Which rows are not typical, and have more newcomers than reference samples among their nearest."""
    newcomers, reference, rows = _directions(newcomers, reference, rows)
    found = NeighborSearch(np.vstack([newcomers, reference])).nearest(rows, _NEAREST)
    return (np.mean(found.indices < len(newcomers), axis=1) > 0.5) & (strangeness > _TYPICAL)
