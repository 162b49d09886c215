"""Writes docs/api.md from the docstrings: `python tests/api_reference.py`."""

import importlib
import inspect
import re
from pathlib import Path

import click

import kernelclust as kc
from kernelclust import registry
from kernelclust.cli import main
from kernelclust.cli.options import ReadingOption
from kernelclust.estimators.base import Estimator, KernelClusterer
from kernelclust.estimators.making import ESTIMATORS
from kernelclust.io.options import ReadOptions

PAGE = Path(__file__).parents[1] / "docs/api.md"
OPENING = """<!-- Made from the docstrings by tests/api_reference.py. -->
# API reference

The names on this page are the public API; other modules may change. Estimators follow scikit-learn's
conventions. Bad input raises a `ValueError`.
"""
FIRST = "AutoCluster", "WeightedKernelPCA", "RMKC"
MODULES = "io", "metrics", "plot", "testing", "testing.strategies"
INHERITED = "fit", "fit_transform", "predict", "predict_names", "is_novel", "get_params", "set_params"
# The parameters that several parts of a kind have.
COMMON = {
    "preparation": "`scaling` is [the option](preparation.md#options) of that name.",
    "solver": "`tol` bounds the violation of the optimality conditions, and `max_iter` the steps.",
    "member": "`geometry` is [the space](how-it-works.md#the-vote) in which it compares samples.",
}


def flat(text):
    return " ".join(text.split())


def entries(cls, title):
    """The names and the meaning of each entry in a section of a class's own docstring."""
    section = re.search(rf"^{title}\n-+\n(.*?)(?:\n\n|\Z)", inspect.cleandoc(cls.__doc__), re.M | re.S)
    for head, body in re.findall(r"^(\S.*)((?:\n .*)*)", section[1] if section else "", re.M):
        names, _, rest = head.partition(" : ")
        yield names.split(", "), flat(body if title == "Parameters" else rest + body)


def parameters(cls):
    defaults = inspect.signature(cls).parameters
    for names, meaning in entries(cls, "Parameters"):
        yield "- {}: {}".format(", ".join(f"`{name}={defaults[name].default!r}`" for name in names), meaning)
    for names, meaning in entries(cls, "Attributes"):
        yield "- {}: {}".format(", ".join(f"`{name}`" for name in names), meaning[0].upper() + meaning[1:])


def call(name, function):
    own = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    signature = inspect.Signature([each.replace(annotation=each.empty) for each in own])
    return f"- `{name}{signature}`: {flat(inspect.getdoc(function))}"


def methods(cls):
    for name, function in inspect.getmembers(cls, inspect.isfunction):
        if name[0] != "_" and name not in INHERITED and function.__module__.startswith("kernelclust"):
            yield call(name, function)


def estimators():
    yield "## Every estimator\n"
    yield from parameters(Estimator)
    yield from (
        call(name, getattr(kc.RMKC, name)) for name in ("fit", "predict", "predict_names", "is_novel")
    )
    yield "\nAll clusterers but `AutoCluster` also have these:\n"
    yield from parameters(KernelClusterer)
    for name in sorted(ESTIMATORS, key=lambda name: ((*FIRST, name).index(name), name)):
        cls = ESTIMATORS[name]
        summary = flat(inspect.getdoc(cls).partition("Parameters\n---")[0])
        takes = [
            f"`{key}`"
            for key in ("known_labels", "sample_weight")
            if key in inspect.signature(cls.fit).parameters
        ]
        yield f"\n## {name}\n\n{summary}" + f" `fit` takes {' and '.join(takes)}." * bool(takes) + "\n"
        yield from parameters(cls)
        yield from methods(cls)


def functions(module):
    for name in module.__all__:
        value = getattr(module, name)
        if name in ESTIMATORS or inspect.ismodule(value):
            continue
        if not value.__module__.startswith("kernelclust"):
            yield f"- `{name}`: from `{value.__module__.partition('.')[0]}`."
        elif inspect.isclass(value) and issubclass(value, Warning):
            yield f"- `{name}`: {inspect.getdoc(value)}"
        else:
            yield call(name, value)


def reading_options():
    yield "\n### Reading options\n"
    yield "On the command line, `id_column` is `--id-column`. None is told from the file.\n"
    known = inspect.signature(ReadOptions).parameters
    for option in main.get_command(click.Context(main), "fit").params:
        if isinstance(option, ReadingOption) and option.name in known:
            yield f"- `{option.name}={known[option.name].default!r}`: {option.help.partition('  [')[0]}"


def parts():
    yield "\n## Built-in parts\n"
    yield "A `sigma` is in the units of the scaled view. [Files](files.md#formats) has the readers."
    listed = [part for part in registry.listing() if part.package == "kernelclust"]
    for kind in sorted(registry.PROTOCOLS.keys() - {"method", "reader"}):
        yield f"\n### Kind `{kind}`\n" + (f"\n{COMMON[kind]}\n" if kind in COMMON else "")
        for part in (part for part in listed if part.kind == kind):
            defaults = ", ".join(f"{key}={value!r}" for key, value in part.parameters.items())
            aliases = "".join(f", or `{alias}`" for alias in part.aliases)
            yield f"- `{part.name}{f'({defaults})' * bool(defaults)}`{aliases}: {part.summary}"


def lines():
    yield OPENING
    yield from estimators()
    yield "\n## Functions\n"
    yield from functions(kc)
    for name in MODULES:
        module = importlib.import_module(f"kernelclust.{name}")
        yield f"\n## kernelclust.{name}\n\n{flat(module.__doc__)}\n"
        yield from functions(module)
        yield from reading_options() if name == "io" else ()
    names = ", ".join(f"`{name}`" for name in kc.protocols.__all__)
    yield f"\n## kernelclust.protocols\n\n[Plugins](plugins.md) explains these: {names}."
    yield from parts()


def page():
    return "\n".join(lines()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
