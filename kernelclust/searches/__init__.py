"""The built-in label searches."""

from kernelclust import hookimpl
from kernelclust.searches.exhaustive import Exhaustive
from kernelclust.searches.least_confident import LeastConfident
from kernelclust.searches.neighborhood import Neighborhood


@hookimpl
def kernelclust_parts() -> list[type]:
    return [LeastConfident, Exhaustive, Neighborhood]
