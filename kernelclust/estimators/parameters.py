"""Declares estimators' parameters, and lets a grid search reach inside parts."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, dataclass_transform

import attrs
from sklearn.base import BaseEstimator

from kernelclust import registry

Estimator = TypeVar("Estimator")

PART_KINDS = {
    "kernels": "kernel",
    "combiner": "combiner",
    "solver": "solver",
    "label_search": "label_search",
    "weighting": "weighting",
    "method": "method",
}


def _nested(kind: str, prefix: str, spec: Any) -> Iterator[tuple[str, Any]]:
    if registry.is_group(spec):
        for key, member in spec.items() if isinstance(spec, Mapping) else enumerate(spec):
            yield from _nested(kind, f"{prefix}__{key}", member)
        return
    try:
        parameters = registry.parameters_of(registry.resolve(kind, spec))
    except ValueError:  # a bad part is reported by fit
        return
    yield from ((f"{prefix}__{name}", value) for name, value in parameters.items())


def _replaced(kind: str, spec: Any, path: str, value: Any) -> Any:
    """Return a copy of `spec` with one parameter changed."""
    if not registry.is_group(spec):
        instance = registry.resolve(kind, spec)
        if path not in (known := registry.parameters_of(instance)):
            raise ValueError(registry.unknown_name(f"{kind} parameter", path, known))
        if instance is spec:
            return attrs.evolve(spec, **{path: value})
        return {**({"name": spec} if isinstance(spec, str) else spec), path: value}
    members: Any = copy.copy(spec) if isinstance(spec, Mapping) else list(spec)
    keys = {str(key): key for key in (members if isinstance(spec, Mapping) else range(len(members)))}
    head, _, rest = path.partition("__")
    if head not in keys or not rest:
        raise ValueError(f"name one of several {kind}s first, as in {next(iter(keys), 0)}__{path}")
    members[keys[head]] = _replaced(kind, members[keys[head]], rest, value)
    return members


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_parameters(cls: type[Estimator]) -> type[Estimator]:
    """Write the `__init__` that scikit-learn expects, from the class's annotated attributes.

    A dataclass will not do: Dask tells two of those apart by their fields alone, however they were fitted.
    """

    def by_keyword(_: type, fields: list[Any]) -> list[Any]:
        return [field.evolve(kw_only=field.name != "n_clusters") for field in fields]

    return attrs.define(cls, slots=False, eq=False, repr=False, field_transformer=by_keyword)


class PartParameters(BaseEstimator):
    """An estimator that also takes `solver__tol`, `kernels__0__sigma` and the like."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters = super().get_params(deep=False)
        if deep:
            for name in sorted(PART_KINDS.keys() & parameters.keys()):
                parameters.update(_nested(PART_KINDS[name], name, parameters[name]))
        return parameters

    def set_params(self, **parameters: Any) -> Any:
        inner = {key: value for key, value in parameters.items() if key.partition("__")[2]}
        super().set_params(**{key: value for key, value in parameters.items() if key not in inner})
        for key, value in inner.items():
            name, _, path = key.partition("__")
            spec = getattr(self, name, None)
            if name not in PART_KINDS or spec is None:
                raise ValueError(f"{key!r} names no parameter: {name} is not set to a part")
            if dict(_nested(PART_KINDS[name], name, spec)).get(key, ...) is not value:
                setattr(self, name, _replaced(PART_KINDS[name], spec, path, value))
        return self
