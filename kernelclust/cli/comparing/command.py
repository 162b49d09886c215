"""Runs every method on every task, and writes the tables."""

import itertools
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust.cli.comparing.runs import AVERAGE_KERNEL, BEST_VIEW, Journal, Run, Runner
from kernelclust.cli.comparing.table import Comparison
from kernelclust.cli.comparing.tasks import Task, files_by_set, read_tasks, shares_of
from kernelclust.cli.console import Console, explain
from kernelclust.cli.flags import reading_arguments, with_flags, with_views
from kernelclust.cli.results import input_paths
from kernelclust.cli.training import Training, workers
from kernelclust.data.columns.views import checked_types
from kernelclust.estimators.making import method_name, method_names
from kernelclust.io.output import result_folder, write_csv, write_text
from kernelclust.io.recipe import Recipe
from kernelclust.report.summary import overview

_RESULTS = ("runs.csv", "scores.csv", "table.md", "table.tex", "agreement.csv", "labels.csv")
_REFERENCES = (BEST_VIEW, AVERAGE_KERNEL)


def _plans(methods: tuple[str, ...], recipes: tuple[Path, ...], flags: dict[str, Any]) -> dict[str, Recipe]:
    words = [word.strip() for text in methods for word in text.split(",") if word.strip()]
    names = [word if word in _REFERENCES else method_name(word) for word in words]
    given = {
        name: Recipe("kernel_kmeans" if name in _REFERENCES else name)
        for name in names or (() if recipes else (*_REFERENCES, *method_names()))
    }
    given |= {str(path): Recipe.read(path) for path in recipes}
    return {name: with_flags(plan, method=None, settings=(), **flags) for name, plan in given.items()}


def _check_tasks(tasks: list[Task], plans: dict[str, Recipe]) -> None:
    for task in (task for task in tasks if not task.n_classes):
        if tasks[1:]:
            raise ValueError(f"{task.name} has no true classes, which a table of several needs; see --labels")
        if any("n_clusters" not in plan.parameters for plan in plans.values()):
            raise ValueError(
                "compare needs -k or --labels, so that every method has the same task; -k takes a number, "
                "a range such as 2-6, or auto"
            )


def _how_prepared(plans: dict[str, Recipe], preparation: tuple[str, ...]) -> str:
    own = [
        name
        for name, plan in plans.items()
        if any(plan.parameters.get(key, "auto") != "auto" for key in ("preparation", "scaling"))
    ]
    but = f", but {', '.join(own)} has settings of its own" if own else ""
    return f"Every method gets the same preparation ({', '.join(preparation) or 'auto'}){but}."


def _cell(
    runner: Runner,
    task: Task,
    name: str,
    plan: Recipe,
    seeds: range,
    preparation: tuple[str, ...],
    advance: Callable[[], Any],
) -> list[Run]:
    """Return one method's runs on one task."""
    data, views = task.whole, list(task.whole.views)
    plan = attrs.evolve(plan, parameters={"n_clusters": task.n_classes} | plan.parameters)

    def planned(shown: list[str]) -> Recipe:
        own = [text for text in preparation if text.partition("=")[0] not in set(views) - set(shown)]
        kernels = [view for view in data.precomputed if view in shown]
        # The basis kernels of the methods that learn their weights.
        basis = [f"{view}={'linear' if views[1:] else 'rbf_bank'}" for view in shown if view not in kernels]
        tables = {view: data.views[view] for view in shown}
        return with_views(plan, tables, kernels, basis * (name in _REFERENCES), preparation=own)

    if name == BEST_VIEW and not task.n_classes:
        raise ValueError("it needs the true classes; see --labels")
    alone: list[Any] = views if name == BEST_VIEW else [None]
    found: dict[Any, list[Run]] = {view: [] for view in alone}
    for seed in seeds:
        masked = task.data(seed)
        for view, runs in found.items():
            own = attrs.evolve(planned(views if view is None else [view]), seed=seed)
            runs.append(runner.run(task.title, name, masked, own, view))
        advance()
    return max(found.values(), key=lambda runs: np.mean([run.scores.get("ari", 0) for run in runs]))


def _write(folder: Path, found: Comparison, tasks: list[Task], score: str) -> None:
    columns = {task.title: {"set": task.name, "missing_views": task.share} for task in tasks}
    runs = [
        {**columns[task], "method": method, **run.row()}
        for (task, method), own in found.runs.items()
        for run in own
    ]
    write_csv(pd.DataFrame(runs), folder / "runs.csv")
    rows = [
        {**(columns[task] if tasks[1:] else {}), "method": method, **row}
        for (task, method), row in found.summaries.items()
    ]
    write_csv(pd.DataFrame(rows), folder / "scores.csv")
    for file, form in ("table.md", "markdown"), ("table.tex", "latex"):
        write_text(found.text(form, score) + "\n", folder / file)
    if not tasks[1:]:
        first = {method: own[0].labels for (_, method), own in found.runs.items()}
        write_csv(pd.DataFrame({"sample": tasks[0].whole.sample_ids, **first}), folder / "labels.csv")
        pairs = pd.DataFrame(found.agreements(tasks[0].title)).T
        write_csv(pairs.rename_axis("method").reset_index(), folder / "agreement.csv")


def _summary(found: Comparison, tasks: list[Task], score: str) -> dict[str, Any]:
    def of(task: Task) -> dict[str, Any]:
        return overview(task.whole) | {
            "missing_views": task.share,
            "methods": {method: row for (own, method), row in found.summaries.items() if own == task.title},
            "agreement": found.agreements(task.title),
            "failed": {method: reason for (own, method), reason in found.failed.items() if own == task.title},
        }

    each = {"sets": {task.title: of(task) for task in tasks}} if tasks[1:] else of(tasks[0])
    return each | {"seeds": found.seeds, "mean_ranks": found.ranks(score)}


def run(
    console: Console,
    reading: dict[str, Any],
    files: tuple[str, ...],
    each: bool,
    missing_views: str,
    methods: tuple[str, ...],
    recipes: tuple[Path, ...],
    preparation: tuple[str, ...],
    seeds: int,
    form: str,
    score: str,
    out: Path | None,
    scheduler: str | None,
    jobs: int | None,
    force: bool,
    **flags: Any,
) -> None:
    plans, sets, shares = _plans(methods, recipes, flags), files_by_set(files, each), shares_of(missing_views)
    inputs = input_paths([file for own in sets.values() for file in own], reading, recipes)
    staging = nullcontext() if out is None else result_folder(out, _RESULTS, force, inputs)
    with staging as folder, workers(scheduler, jobs) as n_jobs:
        with console.waiting("Reading"):
            asked = (checked_types(plan.parameters.get("column_types")) for plan in plans.values())
            types = {column: kind for own in asked for column, kind in own.items()}
            tasks = read_tasks(sets, shares, column_types=types, **reading_arguments(reading))
        _check_tasks(tasks, plans)
        if not (methods or tasks[0].n_classes):
            plans.pop(BEST_VIEW, None)
        for task in tasks[:: len(shares)]:
            console.say(f"{task.name}: " * each + Training.of(task.whole).overview_text())
        found = Comparison([task.title for task in tasks], [*plans], seeds, _how_prepared(plans, preparation))
        runner = Runner(Journal(out), console, n_jobs)
        try:
            with console.progress("Comparing", len(tasks) * len(plans) * seeds, "run") as bar:
                for number, (task, name) in enumerate(itertools.product(tasks, plans), 1):
                    bar.set_postfix_str(f"{name} on {task.title}")
                    own, cell = range(plans[name].seed, plans[name].seed + seeds), (task.title, name)
                    try:
                        found.runs[cell] = _cell(
                            runner, task, name, plans[name], own, preparation, bar.update
                        )
                    except (ValueError, MemoryError) as error:
                        found.failed[cell] = explain(error)
                    bar.update(number * seeds - bar.n)
                    if tasks[1:] and not console.shows_progress:  # a log has no bar
                        console.say(f"{number} of {len(tasks) * len(plans)}: {name} on {task.title}")
        except KeyboardInterrupt:
            if found.runs:
                console.finish(_summary(found, tasks, score), found.text(form, score), is_result=True)
            if (path := runner.journal.path) is not None and path.exists():
                console.warn(f"the finished runs are in {path}; the same command goes on from there")
            raise
        if not found.runs:
            raise ValueError(next(iter(found.failed.values())))
        if folder:
            _write(folder, found, tasks, score)
    runner.journal.close()
    console.finish(_summary(found, tasks, score) | console.messages, found.text(form, score), is_result=True)
