"""What the built-in methods have in common."""

from typing import TYPE_CHECKING, ClassVar

from kernelclust.data.resources import Resources
from kernelclust.methods.solution import Solved
from kernelclust.protocols import Needs

if TYPE_CHECKING:
    from kernelclust.methods.training import KernelTraining


class KernelMethod:
    """A method that has a solution of its own, and so takes the whole `KernelTraining`.

    Its fields are the parameters of its estimator, whose docstring explains them.
    """

    kind: ClassVar[str] = "method"
    name: ClassVar[str]
    title: ClassVar[str]
    """What a methods paragraph calls it."""

    @property
    def needs(self) -> Needs:
        return Needs(kernel=None)

    def fit(self, data: "KernelTraining", n_clusters: int, resources: Resources) -> Solved:
        raise NotImplementedError
