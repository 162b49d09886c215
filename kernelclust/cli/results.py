"""The files of a fit."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kernelclust.cli.console import printable
from kernelclust.cli.training import Fit, Training
from kernelclust.explain.profiles import COLUMNS, Profiles
from kernelclust.io.dataset.sources import Source
from kernelclust.io.models import write_model
from kernelclust.io.options import as_names
from kernelclust.io.output import write_csv, write_text
from kernelclust.io.recipe import Recipe
from kernelclust.model.levels import level_labels
from kernelclust.model.model import model_of, score_columns
from kernelclust.report import FIGURE_FILES
from kernelclust.report.findings import Findings

RESULTS = (
    *FIGURE_FILES,
    "weights.csv",
    "levels.csv",
    "markers.csv",
    "silhouette.csv",
    "profiles.csv",
    "recipe.toml",
    "summary.json",
    "report.html",
    "model.kcm",
    "labels.csv",
)


def _named_aside(reading: Mapping[str, Any]) -> list[str]:
    """The columns and files that hold labels or batches."""
    return [given for key in ("labels", "known_labels", "batch") for given in as_names(reading.get(key, ()))]


def input_paths(files: Iterable[Any], reading: Mapping[str, Any], recipes: Iterable[Path] = ()) -> list[Path]:
    named = [*files, *_named_aside(reading), *as_names(reading.get("annotations", ()))]
    return [*(source.path for given in named if (source := Source.find(str(given)))), *recipes]


def _for_prediction(training: Training, reading: Mapping[str, Any]) -> dict[str, Any]:
    """The reading options that say what the columns mean, and so hold for next month's files too."""

    def lasting(options: Mapping[str, Any]) -> dict[str, Any]:
        kept = "transpose", "id_column", "id_pattern", "missing", "drop"
        return {key: options[key] for key in kept if key in options}

    columns = [source.part if (source := Source.find(given)) else given for given in _named_aside(reading)]
    features = {name for view in training.views.values() for name in getattr(view, "columns", ())}
    return {
        "common": lasting(reading),
        "label_columns": [name for name in columns if name and name not in features],
        "per_file": {Path(file).name: lasting(own) for file, own in reading.get("per_file", {}).items()},
    }


def _write_tables(folder: Path, training: Training, fit: Fit, profiles: Profiles) -> None:
    model = fit.model
    columns = {
        name: own[fit.order] for name, own in score_columns(model, model_of(model).results.samples).items()
    }
    columns["cluster"] = fit.named(model.labels_)
    if hasattr(model, "outliers_"):
        columns["outlier"] = model.outliers_[fit.order]
    write_csv(pd.DataFrame({"sample": training.data.sample_ids, **columns}), folder / "labels.csv")
    levels = {f"k{count}": fit.named(labels) for count, labels in level_labels(model_of(model)).items()}
    write_csv(pd.DataFrame({"sample": training.data.sample_ids, **levels}), folder / "levels.csv")
    write_csv(
        pd.DataFrame({"view": model.view_names_, "weight": model.view_weights_}), folder / "weights.csv"
    )
    write_csv(pd.DataFrame(columns=COLUMNS), folder / "profiles.csv")
    for name, table in zip(fit.names, profiles.tables(), strict=False):
        write_csv(table.assign(cluster=name), folder / "profiles.csv")


def write_results(
    folder: Path,
    training: Training,
    fit: Fit,
    recipe: Recipe,
    findings: Findings,
    summary: dict[str, Any],
    report: bool = True,
    figures: str | None = None,
    identifiers: bool = False,
) -> None:
    """`figures` is the format of the figures for print, if any are wanted."""
    model = fit.model
    profiles = Profiles(model, training.views)
    if report or figures:
        # These load matplotlib, which --no-report spares.
        from kernelclust.report.figures import drawings, write_figures
        from kernelclust.report.page import render
        from kernelclust.report.privacy import Privacy

        inputs = input_paths(recipe.input.get("files", ()), recipe.input)
        privacy = Privacy(training.data, {printable(str(path.parent)) for path in inputs})
        with threadpool_limits(1):  # the work comes in pieces so small that threads only wait for each other
            facts, shown = privacy.facts(profiles), privacy.cluster_names(fit.names, model.labels_)
            findings = attrs.evolve(findings, links=privacy.links(findings.links))
            drawn = drawings(facts, shown, findings)
            if figures:
                write_figures(drawn, folder, figures)
            if report:
                names = np.array(fit.names, dtype=object)[profiles.markers["cluster"].to_numpy(int)]
                write_csv(profiles.markers.assign(cluster=names), folder / "markers.csv")
                if facts.certainty.name == "silhouette":  # labels.csv has no confidence for such a method
                    scores = facts.certainty.reindex(fit.order).set_axis(training.data.sample_ids).dropna()
                    write_csv(scores.rename_axis("sample").reset_index(), folder / "silhouette.csv")
                page = render(facts, shown, findings, drawn, summary, recipe, privacy)
                write_text(page, folder / "report.html")
    _write_tables(folder, training, fit, profiles)
    write_model(
        model,
        folder / "model.kcm",
        identifiers,
        {"names": fit.names, **_for_prediction(training, recipe.input)},
    )
    write_text(recipe.text(), folder / "recipe.toml")
    write_text(json.dumps(summary, indent=2) + "\n", folder / "summary.json")
