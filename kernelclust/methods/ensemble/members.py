"""The ensemble's members that work on centres or on eigenvectors."""

from typing import Any

import attrs
import numpy as np
from attrs.validators import in_
from scipy import linalg, special
from scipy.cluster.hierarchy import fcluster
from sklearn.preprocessing import normalize

from kernelclust.graphs.kmeans import KMeans, lowest_variance, nearest_center
from kernelclust.graphs.noise_test import ward_tree
from kernelclust.methods.spectral.spectrum import Spectrum

METHODS, GEOMETRIES = ("communities", "mixture", "ward"), ("distance", "angle")

_ROWS = 1200
_ROUNDS = 10
_SPHERICAL = 0.1  # the share of a sphere in the mixture's covariance, which keeps it invertible


@attrs.frozen
class Candidate:
    """One spectral clustering: a kernel on the weighted views, and a weighting."""

    kernel: Any
    weighting: Any


@attrs.frozen
class Method:
    """A member that needs no part."""

    method: str = attrs.field(validator=in_(METHODS))
    geometry: str = attrs.field(default="distance", validator=in_(GEOMETRIES))


def _learned_from(n_clusters: int) -> slice:
    """The first rows, which are in random order. Centres need few, and Ward's method is quadratic."""
    return slice(max(_ROWS, 10 * n_clusters))


def ward_labels(rows: np.ndarray, n_clusters: int, mass: np.ndarray) -> np.ndarray:
    """Ward's clusters of the first rows; the rest go to the nearest centre."""
    if n_clusters == 1:
        return np.zeros(len(rows), dtype=int)
    first = _learned_from(n_clusters)
    labels = fcluster(ward_tree(rows[first]), n_clusters, "maxclust") - 1
    problem = KMeans(rows[first], labels.max() + 1, mass[first], factored=True)
    return np.append(labels, nearest_center(rows[len(labels) :], *problem.centers(labels)))


def mixture_labels(
    rows: np.ndarray, start: np.ndarray, n_clusters: int, mass: np.ndarray, seed: int
) -> np.ndarray:
    """k-means, then Gaussians of one shared covariance, which learn the directions that separate them."""
    first = _learned_from(n_clusters)
    some, mass = rows[first], mass[first]
    problem = KMeans(some, n_clusters, mass, max_iter=3 * _ROUNDS, factored=True)
    runs = [problem.refine(start[first]), problem.from_seed(seed), problem.from_seed(seed + 1)]
    shares, moments = np.eye(n_clusters)[lowest_variance(runs).labels], (some.T * mass) @ some
    for _ in range(_ROUNDS):
        sizes = mass @ shares + 1e-9
        means = (shares.T * mass) @ some / sizes[:, None]
        within = (moments - (means.T * sizes) @ means) / mass.sum()
        sphere = max(np.trace(within), 1e-9 * np.trace(moments) / mass.sum(), 1e-300) / len(within)
        normals = np.linalg.solve(
            (1 - _SPHERICAL) * within + _SPHERICAL * sphere * np.eye(len(within)), means.T
        )
        offsets = np.log(sizes) - (means.T * normals).sum(axis=0) / 2
        shares = special.softmax(some @ normals + offsets, axis=1)
    return (rows @ normals + offsets).argmax(axis=1)


def spectral_embedding(spectrum: Spectrum) -> np.ndarray:
    """Unit rows, each eigenvector counting by how far its eigenvalue stands above the last one's.

    Stopping at exactly K vectors loses a cluster whenever a split inside another ranks higher.
    """
    return normalize(spectrum.vectors * (np.abs(spectrum.values - spectrum.values[-1]) + 1e-9))


def spectral_labels(spectrum: Spectrum, n_clusters: int, mass: np.ndarray, seed: int) -> np.ndarray:
    """k-means on the embedding, from a start by pivoted QR (Damle et al., 2019) and a random one."""
    vectors = spectrum.vectors[:, :n_clusters]
    pivots = linalg.qr(vectors.T, pivoting=True, mode="r")[1][:n_clusters]
    left, _, right = linalg.svd(vectors[pivots].T)
    problem = KMeans(spectral_embedding(spectrum), n_clusters, mass, factored=True)
    start = np.abs(vectors @ (left @ right)).argmax(axis=1)
    return lowest_variance([problem.refine(start), problem.from_seed(seed)]).labels
