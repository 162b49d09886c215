"""Brings what an older format saved up to date as it is read. Code that only old files need lives here.

The tables are keyed by the last format that saved the old shape, then by an estimator's name or a record's
tag. A file passes through the entries of its own format and of each later one, the renamings first.
"""

from collections.abc import Callable
from typing import Any

from kernelclust.model.store.compat import format1

Fields = dict[str, Any]

RENAMED: dict[int, dict[str, dict[str, str]]] = {}
"""From the old name of an attribute or field to its new one."""

CONVERTERS: dict[int, dict[str, Callable[[Fields], Fields]]] = {
    1: {
        "AutoCluster": format1.auto_cluster,
        "kernel_features": format1.kernel_features,
        "view_features": format1.view_features,
    },
    2: {"AutoCluster": lambda fields: fields | {"_axes": None, "_smooth": False}},
}
"""From the attributes or fields of one format to those of the next. Their values are already up to date."""

RETIRED: dict[str, Callable[..., Any]] = {"candidate": dict, "preparation": dict}
"""By tag, for a record that has no class any more: builds what takes its place, from its fields."""


def upgraded(owner: str, fields: Fields, version: int) -> Fields:
    """The fields of an estimator or record, saved in format `version`, as this release knows them."""
    for step in sorted(step for step in {*RENAMED, *CONVERTERS} if step >= version):
        names = RENAMED.get(step, {}).get(owner, {})
        fields = {names.get(name, name): value for name, value in fields.items()}
        if convert := CONVERTERS.get(step, {}).get(owner):
            fields = convert(fields)
    return fields
