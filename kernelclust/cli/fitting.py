"""`kernelclust fit`."""

from pathlib import Path
from typing import Any

import attrs
import numpy as np

from kernelclust.cli.console import Console
from kernelclust.cli.flags import check_survival, reading_arguments, with_flags, with_views
from kernelclust.cli.results import RESULTS, input_paths, write_results
from kernelclust.cli.summary import summarise, summary_text
from kernelclust.cli.training import Fit, Training, workers
from kernelclust.io.dataset.assembly import read_views
from kernelclust.io.options import as_names
from kernelclust.io.output import result_folder
from kernelclust.io.recipe import Recipe
from kernelclust.report.findings import Findings
from kernelclust.report.outcomes import Survival


def _warn_of_other_versions(recipe: Recipe, console: Console) -> None:
    now = recipe.current_versions() if recipe.versions else {}
    if changed := [
        f"{name} {then} (now {now[name]})"
        for name, then in recipe.versions.items()
        if now.get(name, then) != then
    ]:
        console.warn(f"the recipe was written with {', '.join(changed)}, so the result may differ")


def read(console: Console, plan: Recipe, column_types: Any) -> tuple[Training, Survival | None]:
    """Return the data that a recipe's input names, and the survival among their annotations."""
    reading = dict(plan.input)
    files, survival, adjust = (
        reading.pop("files"),
        reading.pop("survival", None),
        as_names(reading.pop("adjust", ())),
    )
    check_survival(survival, adjust, "annotations" in reading)
    with console.waiting("Reading"):
        data, outcome = read_views(*files, column_types=column_types, **reading), None
        if survival is not None:
            outcome = Survival.read(str(survival), data.annotations, adjust)
            data = outcome.kept_out_of(data)
        training = Training.of(data)
    console.say(training.overview_text())
    return training, outcome


def write(
    console: Console,
    folder: Path,
    out: Path,
    training: Training,
    fit: Fit,
    plan: Recipe,
    outcome: Survival | None,
    **wanted: Any,
) -> tuple[dict[str, Any], str]:
    """Write a run, and return its summary and the text for the console."""
    with console.waiting("Writing"):
        findings = Findings.of(training.data, outcome, np.argsort(fit.order), fit.model)
        summary = summarise(training, fit, plan, findings, console) | {"out": str(out)}
        write_results(folder, training, fit, plan, findings, summary, **wanted)
    return (
        summary,
        f"{summary_text(summary)}\nSee {out / ('report.html' if wanted['report'] else 'labels.csv')}",
    )


def _check_edits(recipe: Recipe, plan: Recipe) -> None:
    same = attrs.evolve(recipe, input=plan.input) == plan and recipe.input.get("files") == plan.input["files"]
    if not same and any(edit["step"] != "refine" for edit in plan.edits):
        raise ValueError(
            "the recipe merges, splits or renames the clusters of its own fit, and other files or options "
            "would give other clusters; take those [[edits]] out of it"
        )


def run(
    console: Console,
    reading: dict[str, Any],
    files: tuple[str, ...],
    out: Path,
    recipe: Path | None,
    kernels: tuple[str, ...],
    scaling: tuple[str, ...],
    preparation: tuple[str, ...],
    survival: str | None,
    adjust: tuple[str, ...],
    scheduler: str | None,
    jobs: int | None,
    force: bool,
    **flags: Any,
) -> None:
    wanted = {name: flags.pop(name) for name in ("report", "figures", "identifiers", "n_questions")}
    plan = with_flags(written := Recipe.read(recipe) if recipe else Recipe(), **flags)
    unfitted = plan.build()  # a misspelt name should not wait for the files to be read
    _warn_of_other_versions(plan, console)
    reading = plan.input | reading_arguments(reading)
    recorded, reading = reading.pop("files", []), reading | ({"adjust": list(adjust)} if adjust else {})
    views = [str(file) for file in files or (recorded if isinstance(recorded, list) else [recorded])]
    plan = attrs.evolve(
        plan, input={"files": views, **reading} | ({} if survival is None else {"survival": survival})
    )
    with (
        result_folder(out, RESULTS, force, input_paths(views, reading, [recipe] if recipe else [])) as folder,
        workers(scheduler, jobs) as n_jobs,
    ):
        training, outcome = read(console, plan, unfitted.column_types)
        plan = with_views(plan, training.views, training.data.precomputed, kernels, scaling, preparation)
        _check_edits(written, plan)
        with console.waiting("Fitting"):
            fit = training.fit(plan, n_jobs, console.shows_progress)
        ending = write(console, folder, out, training, fit, plan, outcome, **wanted)
    console.finish(*ending)
