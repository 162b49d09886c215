"""Finds groups of new samples that have no reference sample among them.

Noise can hide a new kind in any one sample. But such samples are one another's nearest neighbours, while
those of a known kind mingle with the reference, however many of them there are.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import distinct_groups, reciprocal, row_blocks, squared_norms, without_nan
from kernelclust._numeric.neighbors import k_smallest

FEWEST_IN_GROUP = 10
_NEAREST, _BLOCK_ENTRIES = 3, 1 << 16
_HALFWAY = 0.5  # the strangeness from which a group of its own is of a new kind
_TYPICAL = 0.25  # up to this, a sample in such a group is taken to be of a known kind that lies beside it
_STEPS = 20  # of a walk between neighbours; enough to meet a reference that is outnumbered twenty to one


def directions(rows: np.ndarray) -> np.ndarray:
    """Return the rows at unit length, keeping NaN. By distance, the least noisy would be near to all."""
    factors = reciprocal(np.sqrt(squared_norms(without_nan(rows))))[:, None]
    return np.multiply(rows, factors, out=np.empty(rows.shape, np.float32))


def _within(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return without_nan(directions(rows if columns.all() else rows[:, columns]))


def _nearest(rows: np.ndarray, pool: np.ndarray, are_first: bool = False) -> np.ndarray:
    """Return each unit row's nearest in the pool by angle. Rows that `are_first` in it skip themselves.

    `NeighborSearch` would hold three more copies of the rows, which a streamed prediction cannot afford.
    """
    found = np.empty((len(rows), _NEAREST), dtype=int)
    for block in row_blocks(len(rows), len(pool), _BLOCK_ENTRIES):
        distances = -rows[block] @ pool.T
        if are_first:
            np.fill_diagonal(distances[:, block], np.inf)
        found[block] = k_smallest(distances, _NEAREST)[0]
    return found


def _closed(steps: sparse.csr_array) -> np.ndarray:
    """Return the samples from which a walk between neighbours seldom reaches the reference set."""
    staying = np.ones(steps.shape[0])
    for _ in range(_STEPS):
        staying = steps @ staying
    return np.flatnonzero(staying > 0.5)


def _smoothed(values: np.ndarray, steps: sparse.csr_array) -> np.ndarray:
    """Average the values locally, not by connected group: one stray can link a new kind to a known one."""
    averaging = normalize(steps + steps.T + sparse.eye_array(len(values)) / _NEAREST, "l1")
    for _ in range(_STEPS):
        values = averaging @ values
    return values


def _groups(among: np.ndarray, steps: sparse.csr_array, originals: np.ndarray) -> list[np.ndarray]:
    """Return a mask, copies included, for each large enough connected group `among` these samples."""
    count, groups = connected_components(steps[among][:, among], directed=False)
    masks = (np.isin(originals, among[groups == group]) for group in range(count))
    return [mask for mask in masks if mask.sum() >= FEWEST_IN_GROUP]


def new_groups(
    rows: np.ndarray, reference: np.ndarray, measure: Callable[[], np.ndarray], are_aligned: bool
) -> np.ndarray:
    """Return a mask of the rows in groups of a new kind. `measure` gives their strangeness, if needed."""
    found = np.zeros(len(rows), dtype=bool)
    if np.isnan(rows).all():
        return found
    columns = ~np.isnan(rows).all(axis=0)
    # Copies of one sample would be each other's nearest neighbours.
    copies = distinct_groups(without_nan(rows))
    _, firsts, originals = np.unique(copies, return_index=True, return_inverse=True)
    pool, n = np.vstack([_within(columns, rows)[firsts], _within(columns, reference)]), len(firsts)
    links = np.arange(n).repeat(_NEAREST), _nearest(pool[:n], pool, are_first=True).ravel()
    steps = sparse.csr_array((np.full(n * _NEAREST, 1 / _NEAREST), links), shape=(n, len(pool)))[:, :n]
    closed = _closed(steps)
    if not _groups(closed, steps, originals):
        return found
    strangeness = measure()
    strange = closed[_smoothed(strangeness[firsts[closed]].clip(-1, 1), steps[closed][:, closed]) > _HALFWAY]
    others = strangeness[~np.isin(originals, strange)]
    # What an alignment leaves of a batch sets known kinds apart too, but all of them alike.
    least = 0.0 if not are_aligned else 2 * np.median(others) if others.size else np.inf
    for members in _groups(strange, steps, originals):
        found[members] = np.median(strangeness[members]) > least
    return found & (strangeness > _TYPICAL)


def are_among(
    rows: np.ndarray, strangeness: np.ndarray, newcomers: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Return a mask of the rows that are not typical, and whose nearest neighbours are mostly newcomers."""
    columns, among = ~np.isnan(newcomers).all(axis=0), strangeness > _TYPICAL
    if among.any():
        found = _nearest(_within(columns, rows[among]), _within(columns, np.vstack([newcomers, others])))
        among[among] = np.mean(found < len(newcomers), axis=1) > 0.5
    return among
