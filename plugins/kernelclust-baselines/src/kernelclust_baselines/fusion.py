"""Similarity network fusion (Wang and others, 2014)."""

import attrs
import numpy as np
from scipy import sparse

from kernelclust.protocols import Method, Needs, Resources, Training
from kernelclust_baselines.embedding import kmeans, leading

_TINY = float(np.spacing(1.0))


def affinities(kernel: np.ndarray, n_neighbors: int, width: float) -> np.ndarray:
    """Return a Gaussian density of the squared distances, whose width follows each pair's neighbourhoods."""
    distances = np.maximum(np.add.outer(kernel.diagonal(), kernel.diagonal()) - 2 * kernel, 0.0)
    local = np.partition(distances, n_neighbors, axis=1)[:, : n_neighbors + 1].sum(axis=1) / n_neighbors
    scales = width / 3 * (np.add.outer(local, local) + distances) + _TINY
    return np.exp(-0.5 * np.square(distances / scales)) / scales


def _symmetric_shares(network: np.ndarray) -> np.ndarray:
    shares = network / (2 * network.sum(axis=1, keepdims=True))
    return shares + shares.T


def _nearest(network: np.ndarray, count: int) -> sparse.csr_array:
    """Return each sample's strongest links, as shares of 1."""
    least = np.partition(network, -count, axis=1)[:, -count, None]
    links = sparse.csr_array(np.where(network >= least, network, 0))
    return sparse.diags_array(1 / links.sum(axis=1)) @ links


def fused(networks: list[np.ndarray], n_neighbors: int, n_steps: int) -> np.ndarray:
    """Return the mean of the networks, after each has diffused the others through its own neighbours."""
    nearest, diagonal = [_nearest(each, n_neighbors) for each in networks], np.diag_indices(len(networks[0]))
    for _ in range(n_steps if networks[1:] else 0):
        total = sum(networks[1:], networks[0])
        for view, links in enumerate(nearest):
            others = np.subtract(total, networks[view], out=networks[view])
            networks[view] = links @ ((links / (len(networks) - 1)) @ others).T
            networks[view][diagonal] += 1
    return _symmetric_shares(sum(networks[1:], networks[0]))


@attrs.define
class SimilarityNetworkFusion(Method):
    """Fuses a network of each view by diffusion, and cuts the result by spectral clustering."""

    name = "snf"
    title = "similarity network fusion"
    needs = Needs(kernel="linear", copies=0.5, matrices=4)
    n_neighbors: int = attrs.field(default=20, validator=attrs.validators.ge(1))
    width: float = attrs.field(default=0.5, validator=attrs.validators.gt(0))
    n_steps: int = attrs.field(default=20, validator=attrs.validators.ge(0))

    def fit(self, data: Training, n_clusters: int, resources: Resources) -> np.ndarray:
        count = min(self.n_neighbors, len(next(iter(data.kernels.values()))) - 1)
        networks = [
            _symmetric_shares(affinities(kernel, count, self.width)).astype(np.float32)
            for kernel in data.kernels.values()
        ]
        network = fused(networks, count, self.n_steps).astype(float)
        np.fill_diagonal(network, 0.0)
        scaling = 1 / np.sqrt(network.sum(axis=1) + _TINY)
        rows = scaling[:, None] * leading(network * np.outer(scaling, scaling), n_clusters)
        return kmeans(rows, n_clusters, resources)
