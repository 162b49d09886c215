"""Made-up tables that are large for the number of their samples, and their true clusters."""

import numpy as np
import pandas as pd


def wide_table(n, width, n_clusters=4):
    """Noise, with the clusters in one column of twenty."""
    rng, truth = np.random.default_rng(0), np.arange(n) % n_clusters
    X = rng.standard_normal((n, width))
    X[:, : width // 20] += rng.standard_normal((n_clusters, width // 20))[truth]
    return X, truth


def categories(n, width, n_levels=100):
    """Half of the cells name the sample's cluster, and the rest are random."""
    rng, truth = np.random.default_rng(0), np.arange(n) % 5
    levels = np.array([f"level {i}" for i in range(n_levels)], dtype=object)
    codes = np.where(rng.random((width, n)) < 0.5, truth, rng.integers(n_levels, size=(width, n)))
    return pd.DataFrame({f"c{i}": levels[own] for i, own in enumerate(codes)}, dtype=object), truth
