"""`kernelclust fit`."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust.cli.console import Console, plural
from kernelclust.cli.flags import reading_arguments, with_flags, with_views
from kernelclust.cli.training import Fit, Training, text_columns, workers
from kernelclust.estimators._base import inspection
from kernelclust.io.dataset.assembly import read_views
from kernelclust.io.dataset.sources import Source
from kernelclust.io.model.archive import write_model
from kernelclust.io.output import result_folder, write_csv
from kernelclust.io.recipe import Recipe

RESULTS = (
    "weights.csv",
    "levels.csv",
    "markers.csv",
    "recipe.toml",
    "summary.json",
    "report.html",
    "model.kcm",
    "labels.csv",
)
_LABELS = ("labels", "known_labels")
_LISTED = 20


def input_paths(files: Iterable[Any], reading: Mapping[str, Any]) -> list[Path]:
    named = [*files, *(reading[key] for key in (*_LABELS, "annotations") if key in reading)]
    return [source.path for given in named if (source := Source.find(str(given)))]


def _for_prediction(training: Training, reading: Mapping[str, Any]) -> dict[str, Any]:
    """The reading options that say what the columns mean, and so hold for next month's files too."""

    def lasting(options: Mapping[str, Any]) -> dict[str, Any]:
        return {key: options[key] for key in ("transpose", "id_column", "missing", "drop") if key in options}

    labels = [reading[key] for key in _LABELS if key in reading]
    columns = [source.part if (source := Source.find(given)) else given for given in labels]
    features = {name for view in training.views.values() for name in getattr(view, "columns", ())}
    return {
        "common": lasting(reading)
        | {"categorical": [c for view in training.views.values() for c in text_columns(view)]},
        "label_columns": [name for name in columns if name and name not in features],
        "per_file": {Path(file).name: lasting(own) for file, own in reading.get("per_file", {}).items()},
    }


def _levels(model: Any) -> list[dict[str, Any]]:
    """JSON has no NaN, so what was not measured is None."""
    rows = model.levels_.to_dict("records") if getattr(model, "levels_", None) is not None else []
    return [{name: value if np.isfinite(value) else None for name, value in row.items()} for row in rows]


def _levels_text(summary: Mapping[str, Any]) -> str:
    levels = summary["levels"]
    counts = ", ".join(str(level["n_clusters"]) for level in levels)
    stable = ", ".join(f"{level['stability']:.2f}" if level["n_clusters"] > 1 else "-" for level in levels)
    remarks = [f"{counts} clusters (stability {stable})"]
    if structure := summary["structure"]:
        remarks.append("no structure" if structure == "none" else f"{structure} structure")
    if levels[0]["n_clusters"] > 1:
        remarks.append(f"separation {levels[0]['above_noise']:.1f}× that of noise")
    return "; ".join(remarks)


def summarise(training: Training, fit: Fit, recipe: Recipe, console: Console) -> dict[str, Any]:
    overview, sizes = training.overview(), np.bincount(fit.labels).tolist()
    for view, weight in zip(overview["views"], fit.model.view_weights_, strict=True):
        view["weight"] = float(weight)
        if note := getattr(fit.model, "preparation_notes_", {}).get(view["name"]):
            view["preparation"] = note
    return {
        "method": recipe.method,
        "estimator": type(fit.model).__name__,
        "seed": recipe.seed,
        "n_clusters": len(sizes),
        "cluster_sizes": dict(zip(fit.names, sizes, strict=False)),
        "structure": getattr(fit.model, "structure_", None),
        "levels": _levels(fit.model),
        **overview,
        "scores": training.scores(fit),
        "seconds": round(fit.seconds, 3),
        "warnings": console.warnings,
    }


def summary_text(summary: Mapping[str, Any]) -> str:
    def listed(items: list[str]) -> str:
        return ", ".join(items[:_LISTED]) + ", …" * (len(items) > _LISTED)

    lines = [
        f"{summary['estimator']} put {plural(summary['n_samples'], 'sample')} in "
        f"{plural(summary['n_clusters'], 'cluster')} in {summary['seconds']:.1f} s.",
        "  sizes    " + listed([f"{size:,}" for size in summary["cluster_sizes"].values()]),
        "  weights  " + listed([f"{view['name']} {view['weight']:.0%}" for view in summary["views"]]),
    ]
    if summary["levels"] and summary["levels"][0]["above_noise"]:
        lines.insert(1, f"  levels   {_levels_text(summary)}")
    if scores := summary["scores"]:
        lines.append("  scores   accuracy {accuracy:.1%}, NMI {nmi:.2f}, ARI {ari:.2f}".format(**scores))
    notes = [f"  {view['name']}: {view['preparation']}" for view in summary["views"] if "preparation" in view]
    return "\n".join(
        [*lines, *notes[:_LISTED], *["  … (summary.json has every view)"] * (len(notes) > _LISTED)]
    )


def _write_report(folder: Path, training: Training, fit: Fit, summary: dict[str, Any], recipe: str) -> None:
    from kernelclust.plot.facts import Facts  # these load matplotlib, which --no-report spares
    from kernelclust.report.page import render

    data, facts = training.data, Facts(fit.model, training.views)
    classes = None if data.labels is None else data.labels.astype("category")
    outside = [part for part in (classes, data.annotations) if part is not None]
    annotations = pd.concat(outside, axis=1).iloc[np.argsort(fit.order)] if outside else pd.DataFrame()
    annotations = annotations.loc[:, ~annotations.columns.duplicated()].reset_index(drop=True)
    names = [fit.names[cluster] for cluster in facts.markers["cluster"]]
    write_csv(facts.markers.assign(cluster=names), folder / "markers.csv")
    (folder / "report.html").write_text(
        render(facts, fit.names, summary, recipe, annotations), encoding="utf-8"
    )


def write_results(
    folder: Path, training: Training, fit: Fit, recipe: Recipe, summary: dict[str, Any], report: bool
) -> None:
    model, text = fit.model, recipe.text()
    columns = {name: values[fit.order] for name, values in inspection.training_columns(model).items()}
    columns["cluster"] = fit.named(model.labels_)
    write_csv(pd.DataFrame({"sample": training.data.sample_ids, **columns}), folder / "labels.csv")
    levels = {f"k{count}": fit.named(labels) for count, labels in inspection.level_labels(model).items()}
    write_csv(pd.DataFrame({"sample": training.data.sample_ids, **levels}), folder / "levels.csv")
    write_csv(
        pd.DataFrame({"view": model.view_names_, "weight": model.view_weights_}), folder / "weights.csv"
    )
    write_model(model, folder / "model.kcm", {"names": fit.names, **_for_prediction(training, recipe.input)})
    (folder / "recipe.toml").write_text(text, encoding="utf-8")
    if report:
        _write_report(folder, training, fit, summary, text)
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")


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
    report: bool,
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
    recorded = reading.pop("files", [])
    views = [str(file) for file in files or (recorded if isinstance(recorded, list) else [recorded])]
    with (
        result_folder(out, RESULTS, force, input_paths(views, reading)) as folder,
        workers(scheduler, jobs) as n_jobs,
    ):
        with console.waiting("Reading"):
            training = Training.of(read_views(*views, **reading))
        console.say(training.overview_text())
        plan = with_views(
            plan, list(training.views), training.data.precomputed, kernels, scaling, preparation
        )
        plan = attrs.evolve(plan, input={"files": views, **reading})
        with console.waiting("Fitting"):
            fit = training.fit(plan, n_jobs, console.shows_progress)
        summary = summarise(training, fit, plan, console) | {"out": str(out)}
        with console.waiting("Writing"):
            write_results(folder, training, fit, plan, summary, report)
    console.finish(
        summary, f"{summary_text(summary)}\nSee {out / ('report.html' if report else 'labels.csv')}"
    )
