"""Coordinates for a view that is known only through kernels: their kernel principal components."""

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import dense, row_blocks, squared_norms
from kernelclust._numeric.eigen import kernel_components
from kernelclust.data.table import View, Views
from kernelclust.features.basis import Basis, BasisPlan
from kernelclust.protocols import BasisKernel, KernelBlocks, Matrix

_COMPONENTS = 256
_ANCHORS = 2000  # samples against which a kernel is evaluated, unless it is precomputed
_MANY_DIMENSIONS = 15


def _total(blocks: KernelBlocks) -> Matrix:
    first, *others = blocks.matrices
    return sum(others, first)


@attrs.frozen(eq=False)
class KernelFeatures:
    """The fitted preparation of a view that is a precomputed kernel, or was given kernels."""

    basis: Basis
    floor: float | None
    """Set for a kernel of the form exp(−distance), whose logarithm is taken: its smallest value."""
    projection: np.ndarray
    offset: np.ndarray
    unit_rows: bool
    """In many dimensions, samples near the centre are everyone's neighbours; directions have no such hubs."""

    @classmethod
    def fit(cls, view: View, kernels: list[BasisKernel], scaling: str) -> "KernelFeatures":
        """Learn from a view whose samples are in random order."""
        anchors = np.flatnonzero(view.present)[: None if view.form == "kernel" else _ANCHORS]
        plan = BasisPlan.make(Views([view.take(anchors)]), {view.name: kernels}, {view.name: scaling})
        basis, blocks = plan.fit()
        kernel, floor = _total(blocks), None
        # A neighbour graph applies its own decay, so it needs the distances and not a second one.
        if (
            not sparse.issparse(kernel)
            and kernel.min() > 0
            and np.ptp(kernel.diagonal()) < 1e-4 * kernel.max()
        ):
            floor = float(kernel.min())
            kernel = np.log(kernel)
        else:  # no logarithm undoes the decay
            basis.warn_of_narrow_kernels()
        values, vectors = kernel_components(kernel, _COMPONENTS)
        if not values.size:
            return cls(basis, floor, np.zeros((len(anchors), 1)), np.zeros(1), False)
        projection = (vectors - vectors.mean(axis=0)) / np.sqrt(values)
        many = values.sum() ** 2 > _MANY_DIMENSIONS * (values**2).sum()
        return cls(basis, floor, projection, np.asarray(kernel.mean(axis=0)) @ projection, bool(many))

    def _project(self, view: View) -> np.ndarray:
        kernel = _total(self.basis.blocks(Views([view])))
        if self.floor is not None:
            kernel = np.log(np.maximum(dense(kernel), self.floor))
        return kernel @ self.projection - self.offset

    def transform(self, view: View) -> np.ndarray:
        """Return the features of the samples that are present."""
        rows, shift = self.plain(view), view.shift
        return rows if shift is None else rows - shift.members[view.present] @ shift.offsets

    def refuses(self, view: View) -> bool:
        return False

    def plain(self, view: View) -> np.ndarray:
        """Return the features of the samples that are present, with their batch effects still in."""
        present = np.flatnonzero(view.present)
        blocks = row_blocks(len(present), len(self.projection) * len(self.basis.kernels))
        rows = np.vstack([self._project(view.take(present[block])) for block in blocks])
        if self.unit_rows:
            rows /= np.sqrt(np.maximum(squared_norms(rows), 1e-300))[:, None]
        return rows
