"""The built-in preparations."""

from kernelclust import hookimpl
from kernelclust.parts.preparations.frequencies import Binary, Composition, Links, Words
from kernelclust.parts.preparations.intensities import Antibodies, Intensities
from kernelclust.parts.preparations.measurements import Categorical, Components, Measurements, Mixed
from kernelclust.parts.preparations.scaled import Scaled
from kernelclust.parts.preparations.sequencing import Sequencing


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
        Scaled,
    ]
