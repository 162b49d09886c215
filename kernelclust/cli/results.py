"""The files of a fit."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kernelclust.cli.console import printable
from kernelclust.cli.options import QUESTIONS
from kernelclust.cli.training import Fit, Training
from kernelclust.explain.names import titles
from kernelclust.explain.profiles import COLUMNS, Profiles
from kernelclust.io.dataset.sources import Source
from kernelclust.io.models import write_model
from kernelclust.io.options import as_names
from kernelclust.io.output import write_csv, write_text
from kernelclust.io.recipe import Recipe
from kernelclust.model.editing import questions
from kernelclust.model.examples import typical_rows
from kernelclust.model.levels import level_labels, levels_of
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
    "examples.csv",
    "questions.csv",
    "recipe.toml",
    "summary.json",
    "report.html",
    "model.kcm",
    "labels.csv",
)


def _named_aside(reading: Mapping[str, Any]) -> list[str]:
    """The columns and files that hold labels or batches."""
    return [
        given
        for key in ("labels", "known_labels", "groups", "batch", "covariates")
        for given in as_names(reading.get(key, ()))
    ]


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
    columns["cluster"] = fit.named(fit.labels)
    if hasattr(model, "outliers_"):
        columns["outlier"] = model.outliers_[fit.order]
    write_csv(pd.DataFrame({"sample": training.data.sample_ids, **columns}), folder / "labels.csv")
    own = model_of(model)
    names = own.results.names if own.results.edits is None else []  # known labels name every level's clusters
    levels = {
        f"k{k}": np.array(titles(names, k), dtype=object)[labels[fit.order]]
        for k, labels in level_labels(own).items()
    }
    levels[f"k{len(own.titles)}"] = columns["cluster"]
    write_csv(pd.DataFrame({"sample": training.data.sample_ids, **levels}), folder / "levels.csv")
    write_csv(
        pd.DataFrame({"view": model.view_names_, "weight": model.view_weights_}), folder / "weights.csv"
    )
    write_profiles(folder, profiles)


def write_profiles(folder: Path, profiles: Profiles) -> None:
    write_csv(pd.DataFrame(columns=COLUMNS), folder / "profiles.csv")
    for name, table in zip(model_of(profiles.model).titles, profiles.tables(), strict=False):
        write_csv(table.assign(cluster=name), folder / "profiles.csv")


def _write_samples(folder: Path, fit: Fit, profiles: Profiles, n_questions: int) -> None:
    """Write the typical samples and the next questions, with what is notable about each."""
    model = model_of(fit.model)

    def described(rows: np.ndarray) -> pd.DataFrame:
        labels = fit.model.labels_[rows]
        about = {"cluster": fit.named(labels), "cluster_name": fit.model.cluster_names_[labels]}
        return pd.DataFrame(
            {"sample": model.results.sample_ids[rows], **about, "notable": profiles.notable(rows)}
        )

    write_csv(described(np.concatenate(typical_rows(model))), folder / "examples.csv")
    write_csv(described(questions(model, n_questions)).assign(answer=""), folder / "questions.csv")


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
    n_questions: int = QUESTIONS,
) -> None:
    """`figures` is the format of the figures for print, if any are wanted."""
    model = fit.model
    profiles = Profiles(model, training.views)
    if report or figures:
        from kernelclust.report.writing import Report  # it loads matplotlib, which --no-report spares

        inputs = input_paths(recipe.input.get("files", ()), recipe.input)
        shown = Report.of(profiles, training.data, findings, {printable(str(path.parent)) for path in inputs})
        if figures:
            shown.write_figures(folder, figures)
        if report:
            names = fit.named(profiles.markers["cluster"].to_numpy(int))
            write_csv(profiles.markers.assign(cluster=names), folder / "markers.csv")
            if (certainty := shown.facts.certainty).name == "silhouette":  # labels.csv has no confidence then
                scores = certainty.reindex(fit.order).set_axis(training.data.sample_ids).dropna()
                write_csv(scores.rename_axis("sample").reset_index(), folder / "silhouette.csv")
            write_text(shown.page(summary, recipe), folder / "report.html")
    _write_tables(folder, training, fit, profiles)
    if levels_of(model_of(model)) is not None:
        _write_samples(folder, fit, profiles, n_questions)
    write_model(
        model,
        folder / "model.kcm",
        identifiers,
        {"names": model_of(model).titles, **_for_prediction(training, recipe.input)},
    )
    write_text(recipe.text(), folder / "recipe.toml")
    write_text(json.dumps(summary, indent=2) + "\n", folder / "summary.json")
