"""The built-in basis kernels."""

from kernelclust import hookimpl
from kernelclust.kernels.adaptive import AdaptiveNeighbors
from kernelclust.kernels.dot_product import Cosine, Linear, Polynomial
from kernelclust.kernels.local import LocalRBF, Neighbors
from kernelclust.kernels.precomputed import Precomputed
from kernelclust.kernels.radial import RBF, Laplacian, RBFBank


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
