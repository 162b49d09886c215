"""`kernelclust fit`."""

from pathlib import Path
from typing import Any

import attrs
import numpy as np

from kernelclust.cli.console import Console
from kernelclust.cli.flags import reading_arguments, with_flags, with_views
from kernelclust.cli.results import RESULTS, input_paths, write_results
from kernelclust.cli.summary import summarise, summary_text
from kernelclust.cli.training import Training, workers
from kernelclust.io.dataset.assembly import read_views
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
    report: bool,
    figures: str | None,
    identifiers: bool,
    scheduler: str | None,
    jobs: int | None,
    force: bool,
    **flags: Any,
) -> None:
    plan = with_flags(Recipe.read(recipe) if recipe else Recipe(), **flags)
    unfitted = plan.build()  # a misspelt name should not wait for the files to be read
    _warn_of_other_versions(plan, console)
    reading = plan.input | reading_arguments(reading)
    if reading.get("categorical") and unfitted.preparation is None and not preparation:
        raise ValueError(
            f"{plan.method} takes no --categorical columns without a preparation; add --preparation auto, "
            "use --method auto, or --drop them"
        )
    recorded, declared = reading.pop("files", []), reading.pop("survival", None)
    if (survival := declared if survival is None else survival) is not None and "annotations" not in reading:
        raise ValueError("--survival names two columns of the annotations; add --annotations FILE")
    views = [str(file) for file in files or (recorded if isinstance(recorded, list) else [recorded])]
    with (
        result_folder(out, RESULTS, force, input_paths(views, reading, [recipe] if recipe else [])) as folder,
        workers(scheduler, jobs) as n_jobs,
    ):
        with console.waiting("Reading"):
            data, outcome = read_views(*views, column_types=unfitted.column_types, **reading), None
            if survival is not None:
                outcome = Survival.read(str(survival), data.annotations)
                data = outcome.kept_out_of(data)
            training = Training.of(data)
        console.say(training.overview_text())
        plan = with_views(plan, training.views, training.data.precomputed, kernels, scaling, preparation)
        plan = attrs.evolve(
            plan, input={"files": views, **reading} | ({"survival": survival} if survival else {})
        )
        with console.waiting("Fitting"):
            fit = training.fit(plan, n_jobs, console.shows_progress)
        with console.waiting("Writing"):
            findings = Findings.of(data, outcome, np.argsort(fit.order), fit.model.labels_)
            summary = summarise(training, fit, plan, findings, console) | {"out": str(out)}
            write_results(folder, training, fit, plan, findings, summary, report, figures, identifiers)
    console.finish(
        summary, f"{summary_text(summary)}\nSee {out / ('report.html' if report else 'labels.csv')}"
    )
