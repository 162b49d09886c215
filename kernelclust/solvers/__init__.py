"""The built-in dual solvers."""

from kernelclust import hookimpl
from kernelclust.solvers.libsvm import LibSVM
from kernelclust.solvers.osqp import OSQP
from kernelclust.solvers.smo import SMO


@hookimpl
def kernelclust_parts() -> list[type]:
    return [SMO, LibSVM, OSQP]
