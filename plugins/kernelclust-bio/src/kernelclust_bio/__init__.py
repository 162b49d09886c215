"""Kernels for chemical fingerprints, microbiome counts and biological sequences."""

from kernelclust import hookimpl
from kernelclust_bio.counts import Aitchison, BrayCurtis
from kernelclust_bio.fingerprints import Tanimoto
from kernelclust_bio.sequences import Spectrum

__all__ = ["Aitchison", "BrayCurtis", "Spectrum", "Tanimoto"]


@hookimpl
def kernelclust_parts() -> list[type]:
    return [Tanimoto, BrayCurtis, Aitchison, Spectrum]
