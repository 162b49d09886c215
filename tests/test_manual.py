"""The reference pages say what the code has."""

import inspect
import re
from pathlib import Path

import api_reference
import pytest

from kernelclust import registry
from kernelclust.estimators.making import ESTIMATORS

DOCS = Path(__file__).parents[1] / "docs"


def test_the_api_reference_is_current():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.page(), "run python tests/api_reference.py"


@pytest.mark.parametrize("cls", ESTIMATORS.values())
def test_each_parameter_of_an_estimator_has_a_meaning(cls):
    owners = [
        cls,
        *(own for own in (api_reference.Estimator, api_reference.KernelClusterer) if issubclass(cls, own)),
    ]
    entries = (entry for owner in owners for entry in api_reference.entries(owner, "Parameters"))
    assert {name for names, meaning in entries if meaning for name in names} == {
        *inspect.signature(cls).parameters
    }


def test_each_parameter_of_a_part_has_a_meaning():
    assert not [
        (part.name, name)
        for part in registry.listing()
        if part.package == "kernelclust" and part.kind != "method"
        for name in part.parameters
        if name not in (part.summary + api_reference.COMMON.get(part.kind, "")).replace("σ", "sigma")
    ]


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\(([\w-]+\.md)\)", (DOCS / "README.md").read_text("utf-8"))
    assert {*listed, "README.md"} == {page.name for page in DOCS.glob("*.md")}


@pytest.mark.parametrize("hook", [name for name in vars(registry.Hooks) if name.startswith("kernelclust_")])
def test_each_hook_is_shown_with_its_arguments(hook):
    _, *arguments = inspect.signature(getattr(registry.Hooks, hook)).parameters
    assert f"def {hook}({', '.join(arguments)}):" in (DOCS / "plugins.md").read_text("utf-8")
