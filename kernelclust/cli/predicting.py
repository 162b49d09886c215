"""`kernelclust predict`."""

import json
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust._numeric.threads import n_threads
from kernelclust.cli.console import Console, aligned, plural, printable
from kernelclust.cli.flags import check_survival, reading_arguments
from kernelclust.cli.results import write_profiles
from kernelclust.cohorts.admission import Cohort
from kernelclust.io.dataset.labels import read_annotations
from kernelclust.io.dataset.loading import Reading
from kernelclust.io.dataset.sources import Source
from kernelclust.io.dataset.streaming import NewSamples
from kernelclust.io.limits import MAX_SIZE
from kernelclust.io.models import read_model
from kernelclust.io.output import result_folder, write_csv, write_text
from kernelclust.model.model import COLUMNS, model_of
from kernelclust.report.findings import Findings
from kernelclust.report.outcomes import Survival
from kernelclust.report.summary import summarise
from kernelclust.report.validation import cohort_profiles, replication

_VALIDATION = ("markers.csv", "profiles.csv", "summary.json", "report.html")


def _reading(
    given: dict[str, Any], notes: dict[str, Any], sources: list[Source], batch: Sequence[str]
) -> Reading:
    """The options of this run, over those that the model remembers from its own."""
    remembered = notes.get("per_file", {})
    per_file = {file: own for file, own in remembered.items() if any(s.is_called(file) for s in sources)}
    for file, own in given.pop("per_file", {}).items():
        per_file[file] = per_file.get(file, {}) | own
    common = notes.get("common", {})
    for key in ("categorical", "missing", "drop"):
        given[key] = [*np.atleast_1d(common.get(key, [])), *given.get(key, ())]
    given["drop"] += [name for name in notes.get("label_columns", []) if name not in batch]
    return Reading(common | given, per_file)


def _diagonals(file: str, new: NewSamples, reading: Reading) -> pd.DataFrame:
    table = read_annotations(file, reading, new.samples).apply(pd.to_numeric, errors="coerce")
    kernels = [layout.name for layout in new.schema.layouts if layout.form == "kernel"]
    if len(kernels) == table.shape[1] == 1:
        table.columns = kernels
    if not kernels or not set(kernels) <= set(table):
        raise ValueError(
            f"--diagonals {file} needs a column for each precomputed view: {', '.join(kernels) or 'none'}"
        )
    return table[kernels]


def _validate(
    folder: Path,
    new: NewSamples,
    cohort: Cohort,
    diagonals: pd.DataFrame | None,
    outcome: Survival | None,
    console: Console,
) -> dict[str, Any]:
    """Write the report of a new cohort, and return what it found."""
    from kernelclust.report.writing import Report  # it loads matplotlib

    model, (data, views) = model_of(new.model), new.whole(cohort, diagonals)
    scores = model.score(views, model.outputs & {"labels", *COLUMNS}, cohort, new.model.n_jobs)
    profiles = cohort_profiles(new.model, views, scores)
    rows = np.arange(views.n_samples) if views.ids is None else data.sample_ids.get_indexer(views.ids)
    findings = Findings.of(data, outcome, rows, profiles.model)
    summary = summarise(profiles.model, data, np.argsort(rows), findings)
    summary |= {"replication": replication(new.model, profiles), **console.messages}
    folders = {printable(str(Path(table.place).parent)) for table in new.tables}
    report = attrs.evolve(Report.of(profiles, data, findings, folders), is_fit=False)
    write_text(report.page(summary), folder / "report.html")
    write_text(json.dumps(summary, indent=2) + "\n", folder / "summary.json")
    write_profiles(folder, profiles)
    names = np.array(model.titles, dtype=object)[profiles.markers["cluster"].to_numpy(int)]
    write_csv(profiles.markers.assign(cluster=names), folder / "markers.csv")
    return {key: summary[key] for key in ("replication", "annotations", "survival") if key in summary}


def run(
    console: Console,
    reading: dict[str, Any],
    model: Path,
    files: tuple[str, ...],
    out: Path,
    diagonals: str | None,
    new_cohort: bool,
    report: bool | None,
    survival: str | None,
    adjust: tuple[str, ...],
    jobs: int | None,
    force: bool,
) -> None:
    sources, shared_only = [Source.parse(file) for file in files], reading.pop("shared_only", False)
    batch, covariates, n_novel = reading.pop("batch", ()), reading.pop("covariates", ()), 0
    check_survival(survival, adjust, (annotations := reading.pop("annotations", None)) is not None)
    report, aside = annotations is not None if report is None else report, [*batch, *covariates]
    sizes: Counter[str] = Counter()
    inputs = [
        source.path for source in (*sources, *filter(None, map(Source.find, [*aside, annotations or ""])))
    ]
    with (
        result_folder(out, [*_VALIDATION * report, "labels.csv"], force, inputs) as folder,
        tempfile.TemporaryFile(dir=folder) as scratch,  # not in the temporary folder, which may be memory
    ):
        with console.waiting("Reading"):
            estimator, notes = read_model(model, reading.get("max_size", MAX_SIZE))
            if report and hasattr(estimator, "classes_"):
                raise ValueError("the report is of clusters, and this model is a classifier; add --no-report")
            options = _reading(reading_arguments(reading), notes, sources, aside)
            new = NewSamples.read(
                estimator.set_params(n_jobs=jobs or n_threads(None)),
                files,
                options,
                shared_only,
                scratch,
                batch,
                covariates,
                annotations,
            )
            outcome = None if survival is None else Survival.read(survival, new.annotations, adjust)
        if new_cohort and not batch:
            new = attrs.evolve(new, batch=pd.DataFrame(new.batch, new.samples).assign(batch="new cohort"))
        views = [{"name": t.name, "file": t.place, "n_samples": t.data.shape[0]} for t in new.tables]
        n_shared = int(np.all([rows >= 0 for rows in new.rows.values()], axis=0).sum())
        rows = [(view["name"], view["file"], plural(view["n_samples"], "sample")) for view in views]
        console.say(
            f"Read {plural(len(new.samples), 'sample')}; all views share {n_shared:,}:\n{aligned(rows, '  ')}"
        )
        unused = model_of(estimator).features.unused
        titles = model_of(estimator).titles if model_of(estimator).results.names else []
        for name in (each.name for each in new.schema.inputs if each.name not in [*new.rows, *unused]):
            console.warn(f"no file was given for the view {name!r}, so the samples are placed without it")
        with console.progress("Predicting", len(new.samples), "sample") as bar:
            own = None if diagonals is None else _diagonals(diagonals, new, options)
            for block in new.predictions(cohort := new.assess(own, new_cohort), own):
                block["cluster"] = block["cluster"].replace(dict(enumerate(notes.get("names") or titles)))
                write_csv(block, folder / "labels.csv")
                sizes.update(block["cluster"].astype(str))
                n_novel += int(np.sum(block.get("novel", 0)))
                bar.update(len(block))
        with console.waiting("Writing"):
            validation = _validate(folder, new, cohort, own, outcome, console) if report else {}
    summary = {
        **validation,
        "estimator": new.schema.estimator,
        "n_samples": len(new.samples),
        "n_shared": n_shared,
        "views": views,
        "cluster_sizes": dict(sorted(sizes.items())),
        **({"n_novel": n_novel} if hasattr(estimator, "is_novel") else {}),
        **console.messages,
        "out": str(out),
    }
    placed = f"{plural(len(new.samples), 'sample')} in {plural(len(sizes), 'cluster')}"
    novel = f"; {n_novel:,} of them resemble no training sample (novel)" if n_novel else ""
    console.finish(
        summary,
        f"{summary['estimator']} put {placed}{novel}.\nSee "
        f"{out / ('report.html' if report else 'labels.csv')}",
    )
