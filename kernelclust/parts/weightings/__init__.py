"""The built-in spectral weightings."""

from kernelclust import hookimpl
from kernelclust.parts.weightings.degree import NJW, RandomWalk, Regularized
from kernelclust.parts.weightings.plain import Identity, MinCut


@hookimpl
def kernelclust_parts() -> list[type]:
    return [Identity, RandomWalk, NJW, Regularized, MinCut]
