"""`kernelclust demo`."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from kernelclust.cli.console import Console
from kernelclust.cli.results import RESULTS, write_results
from kernelclust.cli.summary import summarise, summary_text
from kernelclust.cli.training import Fit, Training, workers
from kernelclust.io.dataset.assembly import Dataset
from kernelclust.io.output import result_folder, write_csv
from kernelclust.io.recipe import Recipe
from kernelclust.report.findings import Findings


def _digits() -> tuple[dict[str, pd.DataFrame], pd.Series]:
    """Three views of each image: its pixels, its edges, and random numbers that should get no weight."""
    digits = load_digits()
    images, n = digits.images, len(digits.images)
    ids = pd.Index([f"image{number}" for number in range(n)], dtype=object, name="sample")
    edges = [np.abs(np.diff(images, axis=axis)).reshape(n, -1) for axis in (1, 2)]
    views = {
        "pixels": pd.DataFrame(digits.data, ids, digits.feature_names),
        "edges": pd.DataFrame(np.hstack(edges), ids).add_prefix("edge_"),
        "noise": pd.DataFrame(np.random.default_rng(0).normal(size=(n, 30)).round(4), ids).add_prefix(
            "random_"
        ),
    }
    return views, pd.Series(digits.target.astype(str), ids, dtype=object, name="digit")


def _findings(training: Training, fit: Fit) -> Findings:
    return Findings.of(training.data, None, np.argsort(fit.order), fit.model)


def run(console: Console, out: Path | None, jobs: int | None, force: bool) -> None:
    views, truth = _digits()
    tables = {f"{name}.csv": table for name, table in {**views, "digits": truth.to_frame()}.items()}
    *files, labels = (str((out or Path()) / name) for name in tables)
    pair = truth.isin(["1", "7"])
    everything = Dataset(views, truth.index, [], truth)
    two_digits = Dataset(
        {name: view[pair] for name, view in views.items()}, truth.index[pair], [], truth[pair]
    )
    staging = nullcontext() if out is None else result_folder(out, [*tables, *RESULTS], force)
    with staging as folder, workers(None, jobs) as n_jobs:
        training = Training.of(everything)
        console.say(
            "Handwritten digits. The fits never see which is which, and the first is not told how many.\n"
            f"{training.overview_text()}\n"
        )
        plan = Recipe("auto", 0, {}, {"files": files, "labels": labels})
        with console.waiting("Fitting"):
            fit = training.fit(plan, n_jobs, console.shows_progress)
        findings = _findings(training, fit)
        summary = summarise(training, fit, plan, findings, console)
        if folder:
            with console.waiting("Writing"):
                for name, table in tables.items():
                    write_csv(table.reset_index(), folder / name)
                write_results(folder, training, fit, plan, findings, summary)
        training, plan = Training.of(two_digits), Recipe("rmkc")
        with console.waiting("Fitting (the first run compiles the solver)"):
            fit = training.fit(plan, n_jobs)
        second = summarise(training, fit, plan, _findings(training, fit), console)
    ending = (
        f"See {out / 'report.html'}"
        if out
        else "For the report and the tables: kernelclust demo --out digits"
    )
    text = f"All ten digits: {summary_text(summary)}\nOnes and sevens: {summary_text(second)}\n{ending}"
    console.finish({"all_digits": summary, "ones_and_sevens": second}, text, is_result=not console.quiet)
