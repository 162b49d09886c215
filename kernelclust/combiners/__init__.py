"""The built-in kernel combiners."""

from kernelclust import hookimpl
from kernelclust.combiners.linear import LinearCombiner
from kernelclust.combiners.nonlinear import PolynomialCombiner, ProductCombiner


@hookimpl
def kernelclust_parts() -> list[type]:
    return [LinearCombiner, PolynomialCombiner, ProductCombiner]
