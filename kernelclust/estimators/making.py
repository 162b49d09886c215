"""The estimator of any registered method."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

from kernelclust import registry
from kernelclust.estimators.auto import AutoCluster
from kernelclust.estimators.base import Estimator, KernelClusterer
from kernelclust.estimators.centres import MVKKM, KernelKMeans, MVSpec, SimpleMKKM
from kernelclust.estimators.margin import MMC, RMKC, IterSVR, MKLClassifier
from kernelclust.estimators.parameters import with_parameters
from kernelclust.estimators.spectral import WeightedKernelPCA
from kernelclust.protocols import Needs, describe


@with_parameters
class Clusterer(KernelClusterer):
    """The estimator of a method that has no class of its own, such as a plugin's. `make` builds it.

    Parameters
    ----------
    method : part
        A name from `available("method")`, a dict of `name` and parameters, or an instance.
    """

    method: Any = "kernel_kmeans"

    def _method(self) -> Any:
        method = registry.resolve("method", self.method)
        # `make`, recipes and the command line give both sets of parameters side by side.
        if taken := sorted(registry.parameters_of(method).keys() & {*self.get_params(deep=False), "seed"}):
            raise ValueError(
                f"{describe(method)} may not have a parameter {taken[0]}: every method gets that one"
            )
        if not isinstance(method.needs, Needs):
            raise ValueError(f"{describe(method)} has needs = {method.needs!r}; it must be a protocols.Needs")
        return method

    def _title(self) -> str:
        return self._method().name

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        known_labels: Any = None,
        sample_weight: Any = None,
        batch: Any = None,
        covariates: Any = None,
        groups: Any = None,
    ) -> Self:
        """Cluster X: one view, or a list or dict of views. `y` is ignored.

        `known_labels` and `sample_weight` are for methods that take them. `batch` names each sample's batch.
        """
        given, method = {"known_labels": known_labels, "sample_weight": sample_weight}, self._method()
        for name, own in given.items():
            if own is not None and name not in method.needs.arguments:
                raise ValueError(f"{describe(method)} takes no {name}")
        return self._fit(X, batch=batch, covariates=covariates, groups=groups, **given)


_OWN = AutoCluster, WeightedKernelPCA, RMKC, KernelKMeans, MVKKM, MVSpec, SimpleMKKM, IterSVR, MMC
ESTIMATORS: dict[str, type[Estimator]] = {cls.__name__: cls for cls in (*_OWN, MKLClassifier, Clusterer)}


def method_names() -> list[str]:
    """Return the name of each method once, the built-in ones first."""
    methods = registry.installed().of_kind("method")
    return [name for name, entry in methods.items() if name.rpartition(":")[2] == entry.cls.name]


def method_name(given: Any) -> str:
    """Return a method's name, however it is capitalised or hyphenated. Its estimator's name serves too."""

    def plain(name: Any) -> str:
        return str(name).lower().replace("_", "").replace("-", "")

    names = method_names()
    spellings = {plain(name): name for name in reversed(names)}  # so that the built-in ones keep theirs
    spellings |= {plain(cls.__name__): cls._method_class.name for cls in _OWN}
    name = given if given in names else spellings.get(plain(given), given)
    registry.installed().find("method", name)
    return name


def _class_of(name: str) -> type[Estimator]:
    method = registry.installed().find("method", name).cls
    return next((cls for cls in _OWN if cls._method_class is method), Clusterer)


def parameters_of(name: str) -> Mapping[str, inspect.Parameter]:
    """Return the parameters that `make` takes for a method."""
    own = inspect.signature(registry.installed().find("method", name).cls).parameters
    shared = inspect.signature(_class_of(name)).parameters
    return {key: value for key, value in {**own, **shared}.items() if key != "method"}


def make(method: str, /, **parameters: Any) -> Any:
    """Return the unfitted estimator of a method in `available("method")`: `make("rmkc", n_clusters=3)`."""
    name = method_name(method)
    cls, known = _class_of(name), parameters_of(name)
    for key in (key for key in parameters if key.partition("__")[0] not in known):
        if takers := [other for other in method_names() if key.partition("__")[0] in parameters_of(other)]:
            raise ValueError(f"method {name} has no {key}; that is for {', '.join(takers)}")
        raise ValueError(f"method {name}: {registry.unknown_name('parameter', key, known)}")
    if cls is Clusterer:
        shared = inspect.signature(cls).parameters
        own = {key: parameters.pop(key) for key in list(parameters) if key.partition("__")[0] not in shared}
        registry.part("method", name, **own)
        parameters["method"] = {"name": name, **own} if own else name
    return cls().set_params(**parameters)
