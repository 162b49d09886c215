"""The steps of weighted kernel PCA, from basis kernels to clusters, under one choice of settings."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.threads import single_threaded
from kernelclust.data.resources import Resources
from kernelclust.features.basis import Basis
from kernelclust.methods.low_rank import nystrom_map
from kernelclust.methods.spectral.prototypes import Partition, fit_partition
from kernelclust.methods.spectral.spectrum import Spectrum, anchor_factor, fit_spectrum
from kernelclust.methods.spectral.supervision import eigenvectors_needed, fit_supervised_partition
from kernelclust.protocols import KernelBlocks, KernelCombiner, Matrix, SpectralWeighting, checked, describe

_SAMPLES_PER_LANDMARK = 15
_SUBSET_BYTES = 2e8


def subset_size(among_landmarks: Matrix, n_clusters: int, resources: Resources) -> int:
    """Return how many samples to solve on, through these landmarks."""
    m = among_landmarks.shape[0]
    stored = among_landmarks.nnz / m if sparse.issparse(among_landmarks) else m
    row_bytes = 8 * (3 * stored + 4 * eigenvectors_needed(n_clusters))
    return resources.rows(row_bytes, min(_SAMPLES_PER_LANDMARK * m, _SUBSET_BYTES / row_bytes), share=0.5)


@attrs.frozen(eq=False)
class SpectralSteps:
    """WeightedKernelPCA's parameters, checked and resolved."""

    combiner: KernelCombiner
    view_shares: np.ndarray
    weighting: SpectralWeighting
    center: bool
    extension: str
    solver: str
    n_components: int | None
    n_init: int
    seed: int

    def theta(self, basis: Basis, usable: np.ndarray) -> np.ndarray:
        owners = basis.view_of_kernel
        theta = usable * self.view_shares[owners] / np.maximum(np.bincount(owners, usable), 1)[owners]
        if not theta.any():
            raise ValueError("view_weights leaves no view that varies with a weight above zero")
        return theta / theta.sum()

    def combine(self, blocks: KernelBlocks, theta: np.ndarray) -> Matrix:
        return checked(self.combiner, "a combined kernel", self.combiner.combine(blocks, theta), blocks.shape)

    def graph(self, basis: Basis, blocks: KernelBlocks, theta: np.ndarray) -> Matrix:
        """Return the combined training kernel, once it is known to suit the weighting."""
        kernel = self.combine(blocks, theta)
        signed = self.weighting.needs_degrees and kernel.min() < 0
        if signed and kernel.sum(axis=1).min() <= 1e-9 * abs(kernel.diagonal()).mean():
            names = [repr(k.name) for k, m in zip(basis.kernels, blocks.matrices, strict=True) if m.min() < 0]
            raise ValueError(
                f"kernel {', '.join(names)} gives negative degrees (or ones that cancel), "
                f"which {describe(self.weighting)} cannot take; use a positive kernel such as 'rbf', or "
                "weighting='identity'"
            )
        return kernel

    def landmark_factor(self, basis: Basis, among_landmarks: Matrix, to_landmarks: Matrix) -> Matrix:
        if self.weighting.needs_degrees or not all(each.definite for each in basis.kernels):
            return anchor_factor(to_landmarks)
        whitening = nystrom_map(among_landmarks)
        return whitening @ (to_landmarks @ whitening).T

    def width(self, n_clusters: int) -> int:
        centred = self.center and not self.weighting.needs_degrees
        return self.n_components or max(1, n_clusters - centred)

    def solve(self, kernel: Matrix, count: int, factor: Matrix | None = None) -> Spectrum:
        options: dict[str, Any] = {"center": self.center, "extension": self.extension, "solver": self.solver}
        return fit_spectrum(kernel, self.weighting, count, landmark_factor=factor, **options)

    def group(self, embedding: np.ndarray, n_clusters: int, n_init: int = 0) -> Partition:
        # A graph's first eigenvector only reflects the degrees, so its second carries the split.
        column = None if (self.n_components or 0) > 2 else int(self.weighting.needs_degrees)
        return fit_partition(embedding, n_clusters, self.weighting.unit_rows, column, n_init, self.seed)

    def fit(
        self,
        kernel: Matrix,
        n_clusters: int,
        known: np.ndarray | None,
        solved: Spectrum | None,
        factor: Matrix | None = None,
        graph: Matrix | None = None,
    ) -> tuple[Spectrum, Partition, np.ndarray]:
        """Return the solution, its clusters and the embedding. `solved` is reused if it has enough vectors.

        With `factor`, the kernel is against the landmarks; `graph`, if given, is solved in its place.
        """
        count = min(self.width(n_clusters), kernel.shape[0])
        if known is not None:
            count = max(count, min(eigenvectors_needed(n_clusters), kernel.shape[1] // 2))
        if solved is None or len(solved.values) < count or not solved.converged:
            solved = self.solve(kernel, count, factor) if graph is None else self.solve(graph, count)
        spectrum = attrs.evolve(solved.leading(count), landmark_factor=factor)
        with single_threaded():
            embedding = spectrum.embed(kernel)
        if known is None:
            partition = self.group(embedding, n_clusters, self.n_init)
        else:
            partition = fit_supervised_partition(embedding, spectrum.values, known, n_clusters, self.seed)
        return spectrum, partition, embedding
