"""Kernels that are functions of xᵀx′."""

import attrs
import numpy as np
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import inner_products, squared_norms
from kernelclust._numeric.validators import counting, non_negative
from kernelclust.protocols import BasisKernel, Matrix, State


@attrs.define
class Linear(BasisKernel):
    """xᵀx′."""

    name = "linear"

    def block(self, rows: Matrix, training: Matrix, state: State) -> np.ndarray:
        return inner_products(rows, training)

    def diagonal(self, rows: Matrix, state: State) -> np.ndarray:
        return squared_norms(rows)


@attrs.define
class Polynomial(BasisKernel):
    """(xᵀx′ + offset)^degree."""

    name = "polynomial"
    degree: int = attrs.field(default=2, validator=counting)
    offset: float = attrs.field(default=1.0, validator=non_negative)

    def block(self, rows: Matrix, training: Matrix, state: State) -> np.ndarray:
        products = inner_products(rows, training)
        products += self.offset
        products **= self.degree
        return products

    def diagonal(self, rows: Matrix, state: State) -> np.ndarray:
        return (squared_norms(rows) + self.offset) ** self.degree


@attrs.define
class Cosine(BasisKernel):
    """xᵀx′ / ‖x‖‖x′‖ on the unscaled values; 0 for an all-zero row."""

    name = "cosine"
    takes = "raw"

    def block(self, rows: Matrix, training: Matrix, state: State) -> np.ndarray:
        return inner_products(normalize(rows), normalize(training))

    def diagonal(self, rows: Matrix, state: State) -> np.ndarray:
        return squared_norms(normalize(rows))
