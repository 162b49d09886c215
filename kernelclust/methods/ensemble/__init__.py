"""AutoCluster's method: a vote among partitions, and the numbers of clusters that the data support."""

from kernelclust import hookimpl


@hookimpl
def kernelclust_parts() -> list[type]:
    from kernelclust.methods.ensemble.members import (
        Communities,
        Mixture,
        ScikitLearn,
        Shapes,
        SmallGroups,
        Spectral,
        Ward,
    )

    return [Spectral, Communities, Mixture, Shapes, SmallGroups, Ward, ScikitLearn]
