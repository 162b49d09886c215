"""Runs a method that only returns labels, and gives it a solution: a vote of the nearest training samples."""

import itertools
from collections.abc import Mapping, Set
from functools import cached_property
from typing import TYPE_CHECKING

import attrs
import numpy as np

from kernelclust import registry
from kernelclust._numeric.arrays import column_moments, dense
from kernelclust._numeric.eigen import kernel_components
from kernelclust._numeric.neighbors import Nearest
from kernelclust.data.table import Views
from kernelclust.features.basis import Basis
from kernelclust.graphs.resampling import voted
from kernelclust.methods.centring import unit_diagonal
from kernelclust.methods.solution import KernelSolution, LearnedKernel, Scores, Solved
from kernelclust.protocols import Clusters, Method, blaming, checked_labels, describe

if TYPE_CHECKING:
    from kernelclust.methods.training import KernelTraining

_VOTERS = 8
_RESERVED = {
    "labels",
    "n_clusters",
    "landmarks",
    "view_names",
    "view_weights",
    "kernel_names",
    "kernel_weights",
}
_RESERVED |= {"preparation", "levels", "selection", "scalings", "sample_ids", "samples", "solution"}


def _read_only(array: np.ndarray) -> np.ndarray:
    array = array.view()
    array.flags.writeable = False
    return array


@attrs.frozen(eq=False, slots=False)
class PlainTraining:
    """The `protocols.Training` of one fit."""

    basis: Basis
    kernels: dict[str, np.ndarray]
    view_weights: dict[str, float]
    known_labels: np.ndarray | None
    sample_weight: np.ndarray | None
    present: np.ndarray | None
    """V × N booleans, if any sample is absent from a kernel's view."""

    @cached_property
    def features(self) -> dict[str, np.ndarray]:
        """A view that holds no numbers is given its kernel's components. Absent samples get the mean."""
        features = {}
        for number, kernel in enumerate(self.basis.kernels):
            inputs = self.basis.inputs[kernel.view]
            if kernel.name in self.kernels and inputs.name not in features:
                if (rows := inputs.training.get("scaled", inputs.training.get("raw"))) is None:
                    values, vectors = kernel_components(self.kernels[kernel.name], self.basis.n_samples)
                    rows = vectors * np.sqrt(values)
                elif self.present is not None:
                    own, rows = dense(rows), np.tile(column_moments(rows)[0], (self.basis.n_samples, 1))
                    rows[self.present[number]] = own
                spread = np.sqrt(column_moments(rows)[1].sum() or 1.0)
                features[inputs.name] = _read_only(dense(rows) / spread)
        return features


@attrs.frozen(eq=False)
class NeighborVote(KernelSolution):
    """Gives a sample the cluster of its nearest training samples in the kernel's feature space."""

    labels: np.ndarray

    def score(self, block: Views, wanted: Set[str]) -> Scores:
        blocks, theta = self.kernel.basis.blocks(block), self.kernel.theta
        distances = theta @ blocks.column_diagonals - 2 * dense(self.kernel.combine(blocks))
        nearest = np.argsort(distances, axis=1, kind="stable")[:, : _VOTERS + 1]
        distances = np.take_along_axis(distances, nearest, axis=1)
        # Where k(x, x) is unknown, or the kernel is a graph, the sample counts as lying on its nearest.
        own = -np.inf if blocks.row_diagonals is None else theta @ blocks.row_diagonals
        neighbors = Nearest(nearest, distances + np.maximum(own, -distances[:, 0])[:, None], len(self.labels))
        return {
            "labels": voted(neighbors.matrix(neighbors.interpolation()), self.labels[None])[0].astype(int)
        }


def _view_weights(data: "KernelTraining", basis: Basis, usable: np.ndarray) -> dict[str, float]:
    """Return the weights of the views that have a usable kernel; equal ones if only the others had any."""
    used = np.bincount(basis.view_of_kernel, usable) > 0
    shares = data.shares * used if data.shares[used].any() else used
    pairs = zip((each.name for each in basis.inputs), (shares / shares.sum()).tolist(), strict=True)
    return dict(itertools.compress(pairs, used))


def _theta(weights: Mapping[str, float], basis: Basis, usable: np.ndarray) -> np.ndarray:
    """Return each kernel's share, from weights by the name of a kernel or of a view."""
    owners, views = basis.view_of_kernel, [each.name for each in basis.inputs]
    weights = dict(weights)
    shares = np.array([weights.pop(name, 0.0) for name in views]) / np.bincount(owners, usable).clip(min=1)
    theta = usable * (shares[owners] + [weights.get(kernel.name, 0.0) for kernel in basis.kernels])
    if weights.keys() - {kernel.name for kernel in basis.kernels} or not (
        theta.min() >= 0 < theta.sum() < np.inf
    ):
        raise ValueError("weights must go by the names in `features` or `kernels`, from 0 up and not all 0")
    return theta / theta.sum()


def solve_plain(method: Method, data: "KernelTraining", n_clusters: int) -> Solved:
    linear = registry.part("combiner", "linear")
    basis, blocks, usable = data.fit_kernels(linear)
    pairs = itertools.compress(zip(basis.kernels, blocks.matrices, strict=True), usable)
    kernels = {kernel.name: dense(matrix) for kernel, matrix in pairs}
    for matrix in kernels.values() if data.needs.centered else ():
        unit_diagonal(matrix)
    kernels = {name: _read_only(matrix) for name, matrix in kernels.items()}
    weights = _view_weights(data, basis, usable)
    known, sample_weight = (
        None if own is None else _read_only(own) for own in (data.known_labels, data.sample_weight)
    )
    training = PlainTraining(basis, kernels, dict(weights), known, sample_weight, blocks.row_present)
    with blaming(method, errors=Exception):
        one = np.zeros(basis.n_samples, dtype=int)
        found = one if n_clusters == 1 else method.fit(training, n_clusters, data.settings.resources)
        found = found if isinstance(found, Clusters) else Clusters(found)
        theta = _theta(weights if found.weights is None else found.weights, basis, usable)
        if taken := sorted(_RESERVED & found.attributes.keys()):
            raise ValueError(f"the estimator has its own {taken[0]}_; give that attribute another name")
    labels = checked_labels(method, found.labels, basis.n_samples)
    if not 0 <= labels.min() <= labels.max() < n_clusters:
        raise ValueError(
            f"{describe(method)} returned labels from {labels.min()} to {labels.max()}; "
            f"expected 0 to {n_clusters - 1}"
        )
    labels = labels if data.known_labels is not None else np.unique(labels, return_inverse=True)[1]
    kernel = LearnedKernel(basis, linear, theta)
    attributes = {
        **found.attributes,
        "n_clusters": int(labels.max()) + 1 if data.known_labels is None else n_clusters,
    }
    return data.solved(NeighborVote(kernel, labels), {"labels": labels}, **attributes)
