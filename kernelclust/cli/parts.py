"""`kernelclust plugins` and `kernelclust plugins check`."""

import json
import textwrap
import warnings
from collections import Counter

import attrs
import click

from kernelclust import registry
from kernelclust.cli.console import aligned, printable
from kernelclust.protocols import KernelclustWarning


def _problems() -> list[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", KernelclustWarning)  # they are listed instead
        return list(registry.installed().problems)


def show(as_json: bool) -> None:
    problems, parts = _problems(), registry.listing()
    if as_json:
        listed = [attrs.asdict(part, recurse=False) for part in parts]
        click.echo(json.dumps({"parts": listed, "problems": problems}, indent=2, default=repr))
        return
    rows = [["KIND", "NAME", "PACKAGE", "PARAMETERS"]]
    for part in parts:
        parameters = [
            name if value is ... else f"{name}={value!r}" for name, value in part.parameters.items()
        ]
        rows.append([part.kind, part.name, f"{part.package} {part.version or ''}", ", ".join(parameters)])
    heading, *lines = aligned(rows).splitlines()
    click.echo(heading)
    for part, line in zip(parts, lines, strict=True):
        about = part.summary + (f" Also called {', '.join(part.aliases)}." if part.aliases else "")
        click.echo(
            printable(
                "\n".join([line, *textwrap.wrap(about, 100, initial_indent="    ", subsequent_indent="    ")])
            )
        )
    for problem in problems:
        click.echo(printable(f"Problem: {problem}"), err=True)


def check(name: str) -> bool:
    """Did no check fail?"""
    from kernelclust.testing import run_checks

    _problems()
    counts: Counter[str] = Counter()
    for outcome in run_checks(name):
        click.echo(printable(str(outcome)))
        counts[outcome.status] += 1
    click.echo(", ".join(f"{counts[status]} {status}" for status in ("passed", "failed", "skipped")))
    return not counts["failed"]
