"""The fitted preparations of format 1, which only transform. They must go on doing so to the last digit."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import dense, mapped, reciprocal, squared_norms
from kernelclust.data.table import View
from kernelclust.features.prepare import signed_log
from kernelclust.parts.preparations.measurements import scale_columns
from kernelclust.protocols import Matrix


@attrs.frozen(eq=False)
class Frequencies:
    """√count × inverse document frequency, in rows of unit length. A missing cell counts as zero."""

    rarity: np.ndarray
    thin: bool
    steps: Matrix | None = None

    def __call__(self, rows: Matrix) -> Matrix:
        rows = mapped(sparse.csr_array(rows) if self.thin else dense(rows), lambda cells: np.fmax(cells, 0))
        if self.steps is not None:
            rows = rows + rows @ self.steps
        rows = mapped(rows, np.sqrt) @ sparse.diags_array(self.rarity)
        return sparse.diags_array(reciprocal(np.sqrt(squared_norms(rows)))) @ rows


@attrs.frozen(eq=False)
class Measurements:
    factor: np.ndarray
    offset: np.ndarray | None = None
    fences: np.ndarray | None = None

    def __call__(self, rows: Matrix) -> Matrix:
        if self.fences is None:
            return scale_columns(mapped(sparse.csr_array(rows), np.nan_to_num), {"factor": self.factor})
        return scale_columns(dense(rows), attrs.asdict(self, recurse=False))


@attrs.frozen(eq=False)
class ColumnFeatures:
    decided: dict[str, Any]
    kept: np.ndarray | None
    step: Frequencies | Measurements

    def transform(self, view: View) -> Matrix:
        rows = view.read() if self.kept is None else view.read()[:, self.kept]
        return self.step(mapped(rows, signed_log) if self.decided["log"] else rows)


@attrs.frozen(eq=False)
class Projected:
    """Sparse features on their singular vectors, each row keeping its length."""

    features: Any
    axes: np.ndarray

    def transform(self, view: View) -> np.ndarray:
        rows = self.features.transform(view)
        scores = (rows.astype(self.axes.dtype) @ self.axes).astype(float)
        return scores * np.sqrt(squared_norms(rows) * reciprocal(squared_norms(scores)))[:, None]
