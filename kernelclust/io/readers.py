"""The built-in file readers."""

from kernelclust import hookimpl


@hookimpl
def kernelclust_parts() -> list[type]:
    return []
