"""The built-in kernel combiners."""

from kernelclust import hookimpl
from kernelclust.parts.combiners.linear import LinearCombiner
from kernelclust.parts.combiners.nonlinear import PolynomialCombiner, ProductCombiner


@hookimpl
def kernelclust_parts() -> list[type]:
    return [LinearCombiner, PolynomialCombiner, ProductCombiner]
