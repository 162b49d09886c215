"""`kernelclust refine`."""

import time
from pathlib import Path
from typing import Any

import attrs
import pandas as pd

from kernelclust.cli import fitting
from kernelclust.cli.console import Console
from kernelclust.cli.results import RESULTS, input_paths
from kernelclust.cli.training import Training
from kernelclust.data.identifiers import Fingerprint
from kernelclust.io.dataset.labels import read_answers
from kernelclust.io.dataset.sources import Source
from kernelclust.io.models import read_model
from kernelclust.io.output import result_folder
from kernelclust.io.recipe import Recipe, edited
from kernelclust.model.editing import cluster_number
from kernelclust.model.model import Model, model_of, with_model


def _earlier(folder: Path) -> tuple[Any, Recipe]:
    for name in (name for name in ("model.kcm", "recipe.toml") if not (folder / name).is_file()):
        raise ValueError(f"{folder} is not a run of kernelclust fit or refine: it has no {name}")
    recipe = Recipe.read(folder / "recipe.toml")
    for file in (file for file in recipe.input.get("files", [""]) if not Source.find(file)):
        raise ValueError(
            f"{folder} was fitted on {file!r}, which is not found from here; work in the folder that the fit "
            f"was run in, or mend the path in {folder / 'recipe.toml'}"
        )
    estimator = read_model(folder / "model.kcm")[0]
    if not hasattr(estimator, "refine"):
        raise ValueError(f"the clusters of {recipe.method} cannot be edited; fit with --method auto")
    return estimator, recipe


def _with_identifiers(model: Model, training: Training) -> Model:
    """Return a saved model with its samples' names, which only the files hold."""
    results, samples = model.results, training.data.sample_ids
    ids = results.ids.positions(samples) if isinstance(results.ids, Fingerprint) else None
    own = results.sample_ids if ids is None else samples.to_numpy()[ids]
    if len(own) != len(samples) or not pd.Index(own).isin(samples).all():
        raise ValueError("the files no longer hold the samples that the run was fitted on; fit them again")
    return attrs.evolve(model, results=attrs.evolve(results, ids=None if results.ids is None else own))


def _cluster_edits(
    model: Model, rename: tuple[str, ...], split: tuple[str, ...], merge: tuple[str, ...]
) -> list[dict[str, Any]]:
    """Return the edits in an order that keeps the earlier run's numbers true: only a merge changes them."""
    names, edits = {}, list[dict[str, Any]]()
    for text in rename:
        cluster, equals, name = text.partition("=")
        if not equals:
            raise ValueError(f"--rename takes CLUSTER=NAME, not {text!r}")
        names[model.titles[cluster_number(model, cluster)]] = name
    groups = [[cluster_number(model, each) for each in text.split(",")] for text in merge]
    edits += [{"step": "rename", "names": names}] * bool(names)
    for text in split:
        cluster, _, count = text.rpartition("=")
        pieces = {"n_clusters": int(count)} if cluster and count.isdecimal() else {}
        number = cluster_number(model, cluster if pieces else text)
        if any(number in group for group in groups):
            raise ValueError(
                f"cluster {model.titles[number]} is both to be split and merged; do one at a time"
            )
        edits.append({"step": "split", "cluster": number, **pieces})
    return edits + [{"step": "merge", "clusters": groups}] * bool(groups)


def run(
    console: Console,
    earlier: Path,
    out: Path,
    answers: Path | None,
    merge: tuple[str, ...],
    split: tuple[str, ...],
    rename: tuple[str, ...],
    together: tuple[tuple[str, str], ...],
    apart: tuple[tuple[str, str], ...],
    encoding: str | None,
    jobs: int | None,
    force: bool,
    **wanted: Any,
) -> None:
    if out.resolve().is_relative_to(earlier.resolve()):
        raise ValueError(f"--out {out}: the earlier run is never changed, so name a folder outside it")
    estimator, recipe = _earlier(earlier)
    edits, file = (
        _cluster_edits(model_of(estimator), rename, split, merge),
        answers or earlier / "questions.csv",
    )
    with result_folder(
        out, RESULTS, force, input_paths(recipe.input["files"], recipe.input, [file])
    ) as folder:
        training, outcome = fitting.read(console, recipe, estimator.column_types)
        estimator = with_model(estimator, _with_identifiers(model_of(estimator), training))
        named = read_answers(file, training.data.sample_ids, encoding) if file.exists() else {}
        given = {
            "answers": named if any(named.values()) else {},
            "together": [*map(list, together)],
            "apart": [*map(list, apart)],
        }
        if given := {name: own for name, own in given.items() if own}:
            edits.append({"step": "refine", **given})
        if not edits:
            raise ValueError(
                f"there is nothing to do: fill in the column 'answer' of {file}, "
                "or give --merge, --split or --rename"
            )
        with console.waiting("Refining"):
            start = time.perf_counter()
            model = edited(estimator.set_params(n_jobs=jobs), edits).set_params(n_jobs=None)
            fit = training.of_model(model, time.perf_counter() - start)
        plan = attrs.evolve(recipe, edits=recipe.edits + edits)
        ending = fitting.write(console, folder, out, training, fit, plan, outcome, **wanted)
    console.finish(*ending)
