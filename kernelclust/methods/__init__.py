"""The clustering methods, which turn prepared views into a solution."""

from kernelclust import hookimpl


@hookimpl
def kernelclust_parts() -> list[type]:
    return []
