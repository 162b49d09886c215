"""Small data sets and slow, obvious answers that several test files use."""

import importlib.util
import os
import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import kernelclust as kc
from kernelclust.graphs.variance import indicators, variance_from_sums


def solver_names():
    """Every installed solver; libsvm is skipped where it could not be built, but never in CI."""
    absent = importlib.util.find_spec("libsvm") is None and not os.environ.get("CI")
    skip = pytest.mark.skipif(absent, reason="needs the extra libsvm")
    return [pytest.param(name, marks=skip) if name == "libsvm" else name for name in kc.available("solver")]


def peak_bytes(function):
    """The most memory that Python and NumPy held at once during a call, above what they held before."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def two_views(n=60, n_clusters=2, seed=0):
    """A view with clear clusters and a view of noise, and the true labels."""
    centres = 8 * np.eye(n_clusters, max(4, n_clusters))
    signal, truth = make_blobs(n, centers=centres, random_state=seed)
    return {"signal": signal, "noise": np.random.default_rng(seed).normal(size=(n, 5))}, truth


def intra_cluster_variance(kernel, labels, weights=None):
    """Return the mean squared feature-space distance from a sample to its cluster's centre."""
    clusters, codes = np.unique(labels, return_inverse=True)
    members = indicators(codes, len(clusters), weights)
    within = np.einsum("cn,cn->c", members @ kernel, members)
    return variance_from_sums(members.sum(axis=0) @ kernel.diagonal(), within, members.sum(axis=1))


def variance_by_definition(kernel, labels):
    total = 0.0
    for label in np.unique(labels):
        block = kernel[np.ix_(labels == label, labels == label)]
        total += np.trace(block) - block.sum() / len(block)
    return total / len(labels)
