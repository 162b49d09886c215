"""The built-in basis kernels."""

from kernelclust import hookimpl
from kernelclust.parts.kernels.adaptive import AdaptiveNeighbors
from kernelclust.parts.kernels.dot_product import Cosine, Linear, Polynomial
from kernelclust.parts.kernels.local import LocalRBF, Neighbors
from kernelclust.parts.kernels.precomputed import Precomputed
from kernelclust.parts.kernels.radial import RBF, Laplacian, RBFBank


@hookimpl
def kernelclust_parts() -> list[type]:
    return [
        Linear,
        Polynomial,
        Cosine,
        RBF,
        Laplacian,
        RBFBank,
        LocalRBF,
        Neighbors,
        AdaptiveNeighbors,
        Precomputed,
    ]
