"""Clusters as centres with shapes: Ward's method, and mixtures of Gaussian or Student distributions."""

import numpy as np
from scipy import special
from scipy.cluster.hierarchy import fcluster

from kernelclust._numeric.arrays import squared_norms
from kernelclust.graphs.kmeans import KMeans, lowest_variance, nearest_center
from kernelclust.graphs.noise_test import ward_tree

_ROWS = 1200
_ROUNDS = 10
_FREEDOM, SHAPED = 6, 20  # of a Student distribution, and the most components in which it has a shape
_SPHERICAL = 0.1  # the share of a sphere in the mixture's covariance, which keeps it invertible


def _learned_from(n_clusters: int) -> slice:
    """Return the first rows, which are in random order. Centres need few, and Ward's method is quadratic."""
    return slice(max(_ROWS, 10 * n_clusters))


def ward_labels(rows: np.ndarray, n_clusters: int, mass: np.ndarray) -> np.ndarray:
    """Return Ward's clusters of the first rows; the rest go to the nearest centre."""
    if n_clusters == 1:
        return np.zeros(len(rows), dtype=int)
    first = _learned_from(n_clusters)
    labels = fcluster(ward_tree(rows[first]), n_clusters, "maxclust") - 1
    problem = KMeans(rows[first], labels.max() + 1, mass[first], factored=True)
    return np.append(labels, nearest_center(rows[len(labels) :], *problem.centers(labels)))


def _invertible(covariance: np.ndarray, rows: np.ndarray) -> np.ndarray:
    sphere = max(np.trace(covariance), 1e-9 * squared_norms(rows).mean(), 1e-300) / len(covariance)
    return (1 - _SPHERICAL) * covariance + _SPHERICAL * sphere * np.eye(len(covariance))


def mixture_labels(
    rows: np.ndarray, start: np.ndarray, n_clusters: int, mass: np.ndarray, seed: int
) -> np.ndarray:
    """Return the clusters of k-means, refined by Gaussians of one shared covariance."""
    first = _learned_from(n_clusters)
    some, mass = rows[first], mass[first]
    problem = KMeans(some, n_clusters, mass, max_iter=3 * _ROUNDS, factored=True)
    runs = [problem.refine(start[first]), problem.from_seed(seed), problem.from_seed(seed + 1)]
    shares, moments = np.eye(n_clusters)[lowest_variance(runs).labels], (some.T * mass) @ some
    for _ in range(_ROUNDS):
        sizes = mass @ shares + 1e-9
        means = (shares.T * mass) @ some / sizes[:, None]
        within = (moments - (means.T * sizes) @ means) / mass.sum()
        normals = np.linalg.solve(_invertible(within, some), means.T)
        offsets = np.log(sizes) - (means.T * normals).sum(axis=0) / 2
        shares = special.softmax(some @ normals + offsets, axis=1)
    return (rows @ normals + offsets).argmax(axis=1)


def student_labels(rows: np.ndarray, start: np.ndarray, n_clusters: int, mass: np.ndarray) -> np.ndarray:
    """Return the clusters refined by Student distributions, each with its own size and shape.

    A cluster's covariance is shrunk towards the shared one at its own scale, by three samples a column.
    """
    first, width = _learned_from(n_clusters), rows.shape[1]
    some, shares = rows[first], np.eye(n_clusters)[start[first]]
    for round_ in range(_ROUNDS):
        weights = shares.T * mass[first]
        sizes = weights.sum(axis=1) + 1e-9
        means = weights @ some / sizes[:, None]
        scatters = np.array(
            [((some - mean).T * own) @ (some - mean) for mean, own in zip(means, weights, strict=True)]
        )
        shared = _invertible(scatters.sum(axis=0) / sizes.sum(), some)
        scales = (np.trace(np.linalg.solve(shared, scatters), axis1=1, axis2=2) / width + 2) / (sizes + 2)
        roots = np.linalg.cholesky(
            (scatters + 3 * width * scales[:, None, None] * shared) / (sizes + 3 * width)[:, None, None]
        )
        placed = some if round_ < _ROUNDS - 1 else rows
        squares = [
            squared_norms((placed - mean) @ own.T)
            for mean, own in zip(means, np.linalg.inv(roots), strict=True)
        ]
        offsets = np.log(sizes) - np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        shares = special.softmax(
            offsets - (width + _FREEDOM) / 2 * np.log1p(np.transpose(squares) / _FREEDOM), axis=1
        )
    return shares.argmax(axis=1)
