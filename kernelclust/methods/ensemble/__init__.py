"""The steps of AutoCluster: weigh the views, fill their gaps, build graphs, combine their embeddings."""

from kernelclust import hookimpl


@hookimpl
def kernelclust_parts() -> list[type]:
    return []
