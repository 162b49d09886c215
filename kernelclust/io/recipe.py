"""Recipes: an estimator, its parts and its parameters, by name, in TOML."""

import platform
import tomllib
from collections.abc import Mapping
from importlib import metadata
from typing import Any

import attrs
import numpy as np
import tomli_w

from kernelclust import registry
from kernelclust._messages import human_size, warn
from kernelclust.estimators.making import make, method_name, parameters_of
from kernelclust.estimators.parameters import PART_KINDS

_LIBRARIES = ("kernelclust", "numpy", "scipy", "scikit-learn", "pandas", "numba")
_TEXT_INPUTS = ("labels", "known_labels", "groups", "annotations", "sep")
_EDITS: dict[str, dict[str, Any]] = {
    "refine": {"answers": dict, "together": list, "apart": list},
    "merge": {"clusters": list},
    "split": {"cluster": int | str, "n_clusters": int},
    "rename": {"names": dict},
}
_LARGEST = 10_000_000  # bytes
_NONE = "None"  # TOML has no null


def _from_toml(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _from_toml(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_from_toml(item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**63:  # TOML's own limit, which tomllib ignores
        raise ValueError("a whole number is too large")
    return None if value == _NONE else value


def _to_toml(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _to_toml(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_to_toml(item) for item in value]
    return _NONE if value is None else value.item() if isinstance(value, np.generic) else value


def parse_value(text: str) -> Any:
    """A value as TOML writes it, or else the text itself."""
    try:
        return _from_toml(tomllib.loads(f"value = {text}")["value"])
    except (tomllib.TOMLDecodeError, RecursionError):
        return _from_toml(text)


def _table(entries: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(table := entries.pop(name, {}), dict):
        raise ValueError(f"{name} must be a table, not {table!r}")
    return table


def _check_input(options: dict[str, Any]) -> None:
    """The command line can give only text for these, so the readers expect nothing else."""
    for name in _TEXT_INPUTS:
        if not isinstance(value := options.get(name, ""), str) and not (name == "sep" and value is None):
            raise ValueError(f"{name} under [input] must be text in quotes, not {value!r}")
    per_file = _table(dict(options), "per_file")
    for file in per_file:
        _check_input(_table(dict(per_file), file))


def _switch(name: str, value: Any) -> bool:
    """Any text would count as true, even "False"."""
    if isinstance(value, int):
        return bool(value)
    if (word := str(value).lower()) not in ("true", "false"):
        raise ValueError(f"{name} must be true or false, not {value!r}")
    return word == "true"


def _parts_in(kind: str, spec: Any) -> list[Any]:
    if registry.is_group(spec):
        members = spec.values() if isinstance(spec, Mapping) else spec
        return [part for member in members for part in _parts_in(kind, member)]
    return [] if spec is None or spec == "auto" else [registry.resolve(kind, spec)]


def _checked_edits(edits: Any) -> list[dict[str, Any]]:
    for edit in edits if isinstance(edits, list) else [None]:
        edit = edit if isinstance(edit, dict) else {}
        forms = _EDITS.get(str(edit.get("step")))
        if forms is None or not all(
            isinstance(own, forms.get(key, ())) for key, own in edit.items() if key != "step"
        ):
            known = "; ".join(f"{step} with {', '.join(own)}" for step, own in _EDITS.items())
            raise ValueError(f"each of [[edits]] must be a table of one step: {known}")
    return edits


def edited(model: Any, edits: list[dict[str, Any]]) -> Any:
    """Return a fitted model after a recipe's edits."""
    if edits and not hasattr(model, "refine"):
        raise ValueError(f"the clusters of {type(model).__name__} cannot be edited; fit with --method auto")
    for edit in edits:
        match edit["step"]:
            case "refine":
                model = model.refine(**{key: own for key, own in edit.items() if key != "step"})
            case "merge":
                model = model.merge(*edit.get("clusters") or [[]])
            case "split":
                model = model.split(edit.get("cluster"), edit.get("n_clusters"))
            case "rename":
                model = model.rename(edit.get("names", {}))
    return model


@attrs.frozen
class Recipe:
    """A method and its parameters; a run's own recipe also says what it read, and with which versions."""

    method: str = "auto"
    seed: int = 0
    parameters: dict[str, Any] = attrs.field(factory=dict)
    input: dict[str, Any] = attrs.field(factory=dict)
    versions: dict[str, Any] = attrs.field(factory=dict)
    edits: list[dict[str, Any]] = attrs.field(factory=list)
    """What was done to the fitted model, in order: each has a `step` and its arguments."""

    @classmethod
    def read(cls, path: Any) -> "Recipe":
        with open(path, "rb") as file:
            content = file.read(_LARGEST + 1)  # a pipe has no size to ask for
        try:
            if len(content) > _LARGEST:
                raise ValueError(
                    f"it is over the limit of {human_size(_LARGEST)} for a recipe, which holds only "
                    "settings; check that this is the right file"
                )
            entries = tomllib.loads(content.decode("utf-8-sig"))
            edits, entries = _checked_edits(entries.pop("edits", [])), _from_toml(entries)
            if not entries:
                raise ValueError("the recipe is empty")
            method = method_name(entries.pop("method", "auto"))
            seed = entries.pop("seed", 0)
            if type(seed) is not int or not 0 <= seed < 2**32:
                raise ValueError(f"seed must be a whole number from 0, not {seed!r}")
            tables = {name: _table(entries, name) for name in ("input", "versions")}
            _check_input(tables["input"])
            recipe = cls(method, seed, entries, edits=edits, **tables)
            recipe.build()
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(f"{path}: {error}") from None
        return recipe

    def build(self) -> Any:
        """The estimator, with every name checked."""
        known, parameters = parameters_of(method_name(self.method)), dict(self.parameters)
        for name in parameters.keys() & known.keys():
            if isinstance(known[name].default, bool):
                parameters[name] = _switch(name, parameters[name])
        if "random_state" in parameters:
            raise ValueError("the seed is called seed, not random_state")
        model = make(self.method, random_state=self.seed, **parameters)
        self._packages(model)
        return model

    @staticmethod
    def _packages(model: Any) -> set[str]:
        """Where the model's parts come from."""
        specs = [
            (PART_KINDS[name], spec)
            for name, spec in model.get_params(deep=False).items()
            if name in PART_KINDS
        ]
        found = [
            registry.installed().identify(part) for kind, spec in specs for part in _parts_in(kind, spec)
        ]
        # Any installed preparation may be named for a view, or chosen for it.
        preparing = {
            entry.package for entry in registry.installed().entries if entry.cls.kind == "preparation"
        }
        return ({entry.package for _, entry in filter(None, found)} | preparing) - {registry.RUN_TIME}

    def current_versions(self) -> dict[str, str]:
        packages = [*_LIBRARIES, *sorted(self._packages(self.build()))]
        return {"python": platform.python_version(), **{name: metadata.version(name) for name in packages}}

    def text(self) -> str:
        """With every default written out, so that a later release's defaults change nothing."""
        model = self.build()
        known, given = parameters_of(self.method), model.get_params(deep=False)
        if "method" in given:  # a plugin's own parameters stand beside the shared ones
            given |= registry.parameters_of(registry.resolve("method", given.pop("method")))
        parameters = {
            name: value
            for name, value in given.items()
            if name not in ("random_state", "n_jobs", "verbose")
            and not (value is known[name].default is None)
        }
        tables: dict[str, Any] = {"input": self.input, "versions": self.current_versions()}
        tables |= {"edits": self.edits} if self.edits else {}
        return tomli_w.dumps(_to_toml({"method": self.method, "seed": self.seed, **parameters, **tables}))


def read_recipe(path: Any) -> Any:
    """The unfitted estimator that a recipe file describes."""
    if (recipe := Recipe.read(path)).edits:
        warn(f"{path} also holds edits of the fitted model, which only `kernelclust fit --recipe` repeats")
    return recipe.build()
