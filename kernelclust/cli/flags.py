"""From the text of options to recipes and reading options."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from kernelclust.data.columns.views import checked_types
from kernelclust.estimators.making import method_name
from kernelclust.features.plans import OTHER_VIEWS, as_options, split_by_view
from kernelclust.io.recipe import Recipe, parse_value
from kernelclust.report.summary import text_columns

_SWITCHES = ("transpose", "precomputed", "no_ids", "header", "skip_rows")


def _assignment(option: str, text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name:
        raise ValueError(f"{option} takes NAME=VALUE, not {text!r}")
    return name.strip().replace("-", "_"), value


def part_spec(text: str) -> Any:
    """`rbf`, or `rbf,sigma=2`."""
    name, *pairs = re.split(r",\s*(?=\w+=)", text)
    parameters = {key: parse_value(value) for key, value in (_assignment(name, pair) for pair in pairs)}
    return {"name": name, **parameters} if parameters else name


def by_view(option: str, texts: Iterable[str], views: Iterable[str]) -> dict[str | None, list[str]]:
    """Groups `[VIEW=]VALUE`; the key None stands for the views that are not named."""
    groups: dict[str | None, list[str]] = {}
    for text in texts:
        view, equals, value = text.partition("=")
        if not equals or "," in view:
            groups.setdefault(None, []).append(text)
        elif view in views:
            groups.setdefault(view, []).append(value)
        else:
            raise ValueError(f"{option} {text}: there is no view {view!r}; the views are {', '.join(views)}")
    return groups


def with_flags(
    recipe: Recipe, method: str | None, seed: int | None, settings: Iterable[str], **flags: Any
) -> Recipe:
    """The recipe, overridden by the options that were given. A dotted name in --set reaches into a table."""
    if types := [text.rpartition("=") for text in flags.pop("column_types", None) or ()]:
        for _, _, text in (each for each in types if not each[0]):
            raise ValueError(f"--type takes COLUMN=TYPE, not {text!r}")
        flags["column_types"] = checked_types(recipe.parameters.get("column_types")) | {
            name: kind for name, _, kind in types
        }
    parameters = recipe.parameters | {name: value for name, value in flags.items() if value is not None}
    for name in parameters.keys() & {"combiner", "weighting", "solver", "label_search"}:
        parameters[name] = parameters[name] if flags.get(name) is None else part_spec(flags[name])
    for text in settings:
        _assignment("--set", text)
        path, _, value = text.partition("=")
        first, *inner = path.strip().split(".")
        table, key = parameters, first.replace("-", "_")
        for following in inner:
            held = table.get(key) or {}
            table[key] = dict(held) if isinstance(held, Mapping) else {} if held == "auto" else {"name": held}
            table, key = table[key], following
        table[key] = parse_value(value)
    seed = recipe.seed if seed is None else seed
    return attrs.evolve(recipe, method=method_name(method or recipe.method), seed=seed, parameters=parameters)


def _text_views(tables: Mapping[str, Any]) -> list[str]:
    """The names that the tables' columns get as views of their own, if the fit takes them for free text."""
    found = [(name, column) for name, table in tables.items() for column in text_columns(table)]
    taken = Counter([*tables, *(column for _, column in found)])
    return [*dict.fromkeys(column for _, column in found if column not in tables)] + [
        f"{name}.{column}" for name, column in found if taken[column] > 1
    ]


def _with_kinds(
    given: Any, groups: Mapping[str | None, list[str]], names: list[str], precomputed: list[str]
) -> Any:
    """The parameter `preparation` with the kinds of --preparation, and the options that it already had."""
    if list(groups) == [None] and not isinstance(given, Mapping):
        return part_spec(groups[None][-1])
    named, others = split_by_view(given or "auto", names)
    options = {name: as_options(own) for name, own in named.items()}
    if others != "auto" or None in groups:
        options[OTHER_VIEWS] = as_options(others)
    for name, own in options.items():
        if name in groups or (None in groups and name not in precomputed):
            options[name] = {key: value for key, value in own.items() if key not in ("kind", "name")}
    for view, texts in groups.items():
        spec = part_spec(texts[-1])
        asked = {"name": spec} if isinstance(spec, str) else spec
        options.setdefault(view or OTHER_VIEWS, {}).update(kind=asked.pop("name"), **asked)
    return options


def with_views(
    recipe: Recipe,
    tables: Mapping[str, Any],
    precomputed: list[str],
    kernels: Iterable[str] = (),
    scaling: Iterable[str] = (),
    preparation: Iterable[str] = (),
) -> Recipe:
    """Adds the choices that can be made view by view."""
    parameters, names = dict(recipe.parameters), list(tables)
    prepared = [*names, *_text_views(tables)] if preparation else names
    if groups := by_view("--preparation", preparation, prepared):
        parameters["preparation"] = _with_kinds(parameters.get("preparation"), groups, prepared, precomputed)
    if groups := by_view("--scaling", scaling, names):
        each = {name: groups.get(name, groups.get(None, ["auto"]))[-1] for name in names}
        parameters["scaling"] = groups[None][-1] if list(groups) == [None] else each
    if groups := by_view("--kernel", kernels, names):
        specs = {view: list(map(part_spec, texts)) for view, texts in groups.items()}
        own = {name: specs.get(name, specs.get(None)) for name in names}
        parameters["kernels"] = specs[None] if list(groups) == [None] else {k: v for k, v in own.items() if v}
    chosen = parameters.get("kernels")
    if precomputed == names and chosen is None:
        parameters["kernels"] = "precomputed"
    elif precomputed and precomputed != names:
        by_name = (
            chosen if isinstance(chosen, Mapping) and "name" not in chosen else dict.fromkeys(names, chosen)
        )
        parameters["kernels"] = {k: v for k, v in by_name.items() if v} | dict.fromkeys(
            precomputed, "precomputed"
        )
    elif precomputed and "precomputed" not in str(chosen):
        raise ValueError(f"the files hold precomputed kernels, so the kernels {chosen} cannot be put on them")
    return attrs.evolve(recipe, parameters=parameters)


def reading_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `read_views`: the pairs of --for become a dict for each file."""
    per_file: dict[str, dict[str, Any]] = {}
    for file, text in given.get("per_file", ()):
        name, value = _assignment("--for", text)
        own = per_file.setdefault(file, {})
        if name in ("drop", "missing", "categorical"):
            own[name] = [*own.get(name, ()), value]
        else:
            own[name] = parse_value(value.lower()) if name in _SWITCHES else value
    return {**given, "per_file": per_file} if per_file else dict(given)


def check_survival(survival: str | None, adjust: Sequence[str], has_annotations: bool) -> None:
    if survival is not None and not has_annotations:
        raise ValueError("--survival names two columns of the annotations; add --annotations FILE")
    if adjust and survival is None:
        raise ValueError("--adjust is for the hazard ratios; add --survival TIME,EVENT")
