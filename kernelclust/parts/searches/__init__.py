"""The built-in label searches."""

from kernelclust import hookimpl
from kernelclust.parts.searches.exhaustive import Exhaustive
from kernelclust.parts.searches.least_confident import LeastConfident
from kernelclust.parts.searches.neighborhood import Neighborhood


@hookimpl
def kernelclust_parts() -> list[type]:
    return [LeastConfident, Exhaustive, Neighborhood]
