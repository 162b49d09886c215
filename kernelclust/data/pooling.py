"""Pools samples into small groups, so that a model keeps the groups' means and no sample's own values."""

import numpy as np
import pandas as pd

from kernelclust._numeric.arrays import Matrix, membership

FEWEST_POOLED = 3  # from the mean of two samples, one who knows either knows the other


def large_groups(strata: np.ndarray) -> np.ndarray:
    """Return each sample's stratum, numbered from 0, with those that are too small to pool made one."""
    groups = pd.factorize(strata)[0]
    sizes = np.bincount(groups)
    small = sizes[groups] < FEWEST_POOLED
    return pd.factorize(np.where(small, -1 if small.sum() >= FEWEST_POOLED else sizes.argmax(), groups))[0]


def runs(groups: np.ndarray) -> np.ndarray:
    """Return a pool for each sample: runs of a few consecutive members of one group, numbered from 0."""
    sizes, ranks = np.bincount(groups), pd.Series(groups).groupby(groups).cumcount().to_numpy()
    counts = np.maximum(sizes // FEWEST_POOLED, 1)
    return (np.cumsum(counts) - counts)[groups] + ranks * counts[groups] // sizes[groups]


def averaging(pools: np.ndarray) -> Matrix:
    """Return the sparse pools × samples matrix that takes each pool's mean."""
    return membership(pools, pools.max() + 1, 1 / np.bincount(pools)[pools])
