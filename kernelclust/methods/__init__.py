"""The clustering methods, which turn prepared views into a solution."""

from kernelclust import hookimpl


@hookimpl
def kernelclust_parts() -> list[type]:
    from kernelclust.methods.centres.kernel_kmeans import KernelKMeansMethod
    from kernelclust.methods.centres.multiview import MVKKMMethod, MVSpecMethod, SimpleMKKMMethod
    from kernelclust.methods.ensemble.method import EnsembleMethod
    from kernelclust.methods.margin.method import IterSVRMethod, MMCMethod, RMKCMethod
    from kernelclust.methods.spectral.method import SpectralMethod

    return [
        EnsembleMethod,
        SpectralMethod,
        RMKCMethod,
        KernelKMeansMethod,
        MVKKMMethod,
        MVSpecMethod,
        SimpleMKKMMethod,
        IterSVRMethod,
        MMCMethod,
    ]
