"""The built-in preparations."""

from kernelclust import hookimpl
from kernelclust.preparations.frequencies import Binary, Composition, Links, Words
from kernelclust.preparations.intensities import Antibodies, Intensities
from kernelclust.preparations.measurements import Categorical, Components, Measurements, Mixed
from kernelclust.preparations.sequencing import Sequencing


@hookimpl
def kernelclust_parts() -> list[type]:
    return [
        Measurements,
        Components,
        Mixed,
        Categorical,
        Intensities,
        Antibodies,
        Sequencing,
        Words,
        Links,
        Binary,
        Composition,
    ]
