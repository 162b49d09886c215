"""The built-in dual solvers."""

from kernelclust import hookimpl
from kernelclust.parts.solvers.libsvm import LibSVM
from kernelclust.parts.solvers.osqp import OSQP
from kernelclust.parts.solvers.smo import SMO


@hookimpl
def kernelclust_parts() -> list[type]:
    return [SMO, LibSVM, OSQP]
