"""`kernelclust compare`."""

import itertools
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust.cli.console import Console, aligned, explain
from kernelclust.cli.flags import reading_arguments, with_flags, with_views
from kernelclust.cli.results import input_paths
from kernelclust.cli.training import Training, workers
from kernelclust.data.columns.views import checked_types
from kernelclust.estimators.making import method_name, method_names
from kernelclust.io.dataset.assembly import read_views
from kernelclust.io.output import result_folder, write_csv
from kernelclust.io.recipe import Recipe
from kernelclust.metrics import adjusted_rand_score
from kernelclust.report.summary import overview, scores

_RESULTS = ("scores.csv", "agreement.csv", "labels.csv")
_SCORES = {"accuracy": "accuracy", "nmi": "NMI", "ari": "ARI", "purity": "purity"}


@attrs.define
class Runs:
    """One method over several seeds."""

    labels: list[np.ndarray] = attrs.field(factory=list)
    seconds: list[float] = attrs.field(factory=list)
    scores: list[dict[str, float]] = attrs.field(factory=list)

    def row(self) -> dict[str, float]:
        scores = pd.DataFrame(self.scores)
        # The median, as a method's first run also loads its compiled code.
        row = {"seconds": float(np.median(self.seconds))}
        row["n_clusters"] = float(np.mean([len(np.unique(labels)) for labels in self.labels]))
        for name, values in scores.items():
            row |= {
                str(name): float(values.mean()),
                f"{name}_sd": float(values.std()) if len(values) > 1 else 0.0,
            }
        return row


def _agreement(first: Runs, second: Runs) -> float:
    """The mean adjusted Rand index: seed by seed between methods, and between seeds within one."""
    others = second.labels[1:] + second.labels[:1] if first is second else second.labels
    return float(
        np.mean(list(itertools.starmap(adjusted_rand_score, zip(first.labels, others, strict=True))))
    )


def _run_seeds(
    training: Training, name: str, plan: Recipe, seeds: int, n_jobs: int | None, console: Console
) -> Runs:
    runs = Runs()
    for seed in range(plan.seed, plan.seed + seeds):
        with warnings.catch_warnings(record=True) as caught:
            fit = training.fit(attrs.evolve(plan, seed=seed), n_jobs)
        for warning in caught:
            console.warn(f"{name}: {explain(warning.message)}")
        runs.labels.append(fit.labels)
        runs.seconds.append(fit.seconds)
        runs.scores.append(scores(training.data, fit.labels))
    return runs


def _text(rows: dict[str, dict[str, float]], agreement: dict[str, dict[str, float]], seeds: int) -> str:
    scored = [key for key in _SCORES if key in next(iter(rows.values()))]
    results = [["method", "seconds", "clusters", *(f"{_SCORES[key]} %" for key in scored)]]
    for name, row in rows.items():
        spreads = [f"{100 * row[key]:.1f} ± {100 * row[f'{key}_sd']:.1f}" for key in scored]
        results.append([name, f"{row['seconds']:.2f}", f"{row['n_clusters']:.3g}", *spreads])
    pairs = [
        ["", *agreement],
        *([name, *(f"{v:.2f}" for v in row.values())] for name, row in agreement.items()),
    ]
    return (
        f"Over {seeds} seed{'s' * (seeds > 1)}: the median time{', and mean ± deviation' * bool(scored)}\n"
        f"{aligned(results, '  ')}\n\n"
        f"Agreement (adjusted Rand index; on the diagonal, between seeds)\n{aligned(pairs, '  ')}"
    )


def _plans(methods: tuple[str, ...], recipes: tuple[Path, ...], flags: dict[str, Any]) -> dict[str, Recipe]:
    names = [method_name(name.strip()) for text in methods for name in text.split(",") if name.strip()]
    given = {name: Recipe(name) for name in names or (() if recipes else method_names())}
    given |= {str(path): Recipe.read(path) for path in recipes}
    if flags["n_clusters"] is None and any("n_clusters" not in plan.parameters for plan in given.values()):
        raise ValueError(
            "compare needs -k, so that every method has the same task: a number, a range such as 2-6, or auto"
        )
    return {name: with_flags(plan, method=None, settings=(), **flags) for name, plan in given.items()}


def run(
    console: Console,
    reading: dict[str, Any],
    files: tuple[str, ...],
    methods: tuple[str, ...],
    recipes: tuple[Path, ...],
    preparation: tuple[str, ...],
    seeds: int,
    out: Path | None,
    scheduler: str | None,
    jobs: int | None,
    force: bool,
    **flags: Any,
) -> None:
    plans, results, failed = _plans(methods, recipes, flags), {}, {}
    staging = (
        nullcontext()
        if out is None
        else result_folder(out, _RESULTS, force, input_paths(files, reading, recipes))
    )
    with staging as folder, workers(scheduler, jobs) as n_jobs:
        with console.waiting("Reading"):
            asked = (checked_types(plan.parameters.get("column_types")) for plan in plans.values())
            types = {column: kind for own in asked for column, kind in own.items()}
            training = Training.of(read_views(*files, column_types=types, **reading_arguments(reading)))
        console.say(training.overview_text())
        with console.progress("Comparing", len(plans), "method") as bar:
            for name, plan in plans.items():
                bar.set_postfix_str(name)
                try:
                    full = with_views(
                        plan, training.views, training.data.precomputed, preparation=preparation
                    )
                    results[name] = _run_seeds(training, name, full, seeds, n_jobs, console)
                except ValueError as error:
                    failed[name] = explain(error)
                bar.update()
        if not results:
            raise ValueError(next(iter(failed.values())))
        for name, reason in failed.items():
            console.warn(f"{name} is left out: {reason}")
        rows = {name: runs.row() for name, runs in results.items()}
        agreement = {a: {b: _agreement(results[a], results[b]) for b in results} for a in results}
        if folder:
            first = {name: runs.labels[0] for name, runs in results.items()}
            write_csv(pd.DataFrame({"sample": training.data.sample_ids, **first}), folder / "labels.csv")
            for file, table in ("scores.csv", rows), ("agreement.csv", agreement):
                write_csv(pd.DataFrame(table).T.rename_axis("method").reset_index(), folder / file)
    summary = {
        "seeds": seeds,
        "methods": rows,
        "agreement": agreement,
        "failed": failed,
        **console.messages,
    }
    console.finish(overview(training.data) | summary, _text(rows, agreement, seeds), is_result=True)
