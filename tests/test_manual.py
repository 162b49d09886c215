"""The reference pages say what the code has."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

import kernelclust as kc
from kernelclust import registry

ROOT = Path(__file__).parents[1]
API = (ROOT / "docs/api.md").read_text(encoding="utf-8")
ROWS = [[cell.strip() for cell in line.split("|")[1:-1]] for line in API.splitlines() if line.startswith("|")]
ESTIMATORS = [name for name in kc.__all__ if hasattr(getattr(kc, name), "fit")]


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def row_of(name):
    return next(row for row in ROWS if row[0] == f"`{name}`")


def test_every_top_level_name_is_listed():
    assert set(kc.__all__) <= {text.partition("(")[0] for row in ROWS for text in quoted(row[0])}


@pytest.mark.parametrize("module", ["metrics", "io", "plot", "protocols", "testing", "testing.strategies"])
def test_each_module_is_listed_with_its_names(module):
    name = f"kernelclust.{module}"
    assert set(quoted(row_of(name)[1])) == set(importlib.import_module(name).__all__)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_estimator_is_listed_with_its_parameters_and_methods(name):
    shared = re.findall(r"^\| `(\w+)`", API.split("### Shared")[1], re.MULTILINE)
    cls, (_, own, methods, _) = getattr(kc, name), row_of(name)
    assert set(quoted(own)) == set(inspect.signature(cls).parameters) - set(shared)
    assert all(hasattr(cls, method) for method in quoted(methods))


def test_each_built_in_part_is_listed_with_its_defaults():
    listed = [(row[0], quoted(row[1]), quoted(row[2])) for row in ROWS if row[0] in registry.PROTOCOLS]
    assert sorted(listed) == sorted(
        (
            part.kind,
            [part.name, *part.aliases],
            [f"{key}={value!r}" for key, value in part.parameters.items()],
        )
        for part in registry.listing()
        if part.package == "kernelclust"
    )


@pytest.mark.parametrize("hook", [name for name in vars(registry.Hooks) if name.startswith("kernelclust_")])
def test_each_hook_is_shown_with_its_arguments(hook):
    _, *arguments = inspect.signature(getattr(registry.Hooks, hook)).parameters
    assert f"def {hook}({', '.join(arguments)}):" in (ROOT / "docs/plugins.md").read_text(encoding="utf-8")
