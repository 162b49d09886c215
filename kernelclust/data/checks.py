"""Checks of the values of parameters, each with an error that names the parameter."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from kernelclust import registry
from kernelclust._messages import examples


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def check_number(name: str, value: Any, low: float = 0.0, high: float = np.inf, above: bool = False) -> float:
    """Return a finite number from `low` (excluded if `above`) to `high`."""
    valid = isinstance(value, Real) and np.isfinite(float(value)) and low <= float(value) <= high
    if not valid or (above and value == low):
        bounds = f"{'above' if above else 'of at least'} {low:g}" + (
            f" and at most {high:g}" if high < np.inf else ""
        )
        raise ValueError(f"{name} must be a number {bounds}, not {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Any) -> Any:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(registry.unknown_name(name, value, choices))
    return value


def per_view(what: str, setting: Any, names: list[str], default: Any) -> dict[str, Any]:
    """Return a setting for each view, from one for all or from a dict by view name."""
    if not (isinstance(setting, Mapping) and (registry.is_group(setting) or "name" in names)):
        return dict.fromkeys(names, setting)
    given = {str(name): value for name, value in setting.items()}
    if unknown := [name for name in given if name not in names]:
        raise ValueError(
            f"{what}= names the view {examples(unknown)}, but the views are {examples(names, 20)}"
        )
    return {name: given.get(name, default) for name in names}


def any_precomputed(kernels: Any) -> bool:
    """Does any of these kernels, for any view, take a matrix of samples × samples?"""
    if registry.is_group(kernels):
        return any(map(any_precomputed, kernels.values() if isinstance(kernels, Mapping) else kernels))
    try:
        return kernels is not None and registry.resolve("kernel", kernels).takes == "kernel"
    except ValueError:  # a bad part is reported by fit
        return False


def all_precomputed(kernels: Any) -> bool:
    """Is every view a precomputed kernel, because that is named for all of them alike?"""
    return any_precomputed(kernels) and not (isinstance(kernels, Mapping) and registry.is_group(kernels))


def given_weights(setting: Any, names: list[str]) -> np.ndarray:
    """Return the parameter `view_weights` as one number for each view, in their order."""
    by_name = {str(name): value for name, value in setting.items()} if hasattr(setting, "items") else None
    if np.shape(setting) != (len(names),) if by_name is None else set(by_name) != set(names):
        raise ValueError(f"view_weights needs one number for each of the views {examples(names, 20)}")
    values = setting if by_name is None else [by_name[name] for name in names]
    weights = np.array(
        [check_number(f"the weight of view {n!r}", v) for n, v in zip(names, values, strict=True)]
    )
    if not weights.any():
        raise ValueError("view_weights must have a weight above zero")
    return weights
