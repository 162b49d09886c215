"""One method on one task, seed by seed. Finished runs are kept, so that an interruption loses none."""

import os
import warnings
from pathlib import Path

import attrs
import joblib
import numpy as np
import pandas as pd

from kernelclust._messages import Note
from kernelclust.cli.console import Console, explain
from kernelclust.cli.training import Training
from kernelclust.io.dataset.assembly import Dataset, is_sparse_frame
from kernelclust.io.output import write_csv
from kernelclust.io.recipe import Recipe
from kernelclust.report.summary import scores

BEST_VIEW, AVERAGE_KERNEL = "best_view", "average_kernel"
JOURNAL = "unfinished.csv"


@attrs.frozen(eq=False)
class Run:
    """One fit."""

    seed: int
    labels: np.ndarray
    seconds: float
    scores: dict[str, float]

    def row(self) -> dict[str, float]:
        return {
            "seed": self.seed,
            "seconds": self.seconds,
            "n_clusters": len(set(self.labels)),
            **self.scores,
        }


class Journal:
    """The file of the runs that have finished. A run is known by a hash of its data and its recipe."""

    def __init__(self, folder: Path | None) -> None:
        self.path, self.used = None if folder is None else folder / JOURNAL, set[str]()
        self.earlier = {}
        if self.path is not None and self.path.exists():
            content = self.path.read_bytes()
            if end := content.rfind(b"\n") + 1:
                os.truncate(self.path, end)  # a killed run may have left half a line
                rows = pd.read_csv(
                    self.path, usecols=["key", "seconds", "labels"], dtype={"key": str, "labels": str}
                )
                self.earlier = {row.key: row for row in rows.itertuples()}
            else:
                self.path.unlink()

    def find(self, key: str) -> tuple[np.ndarray, float] | None:
        self.used.add(key)
        row = self.earlier.get(key)
        return None if row is None else (np.array(row.labels.split(), dtype=int), float(row.seconds))

    def add(self, key: str, task: str, method: str, run: Run) -> None:
        if self.path is not None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            results = (
                dict.fromkeys(["seed", "seconds", "n_clusters", "accuracy", "nmi", "ari", "purity"])
                | run.row()
            )
            row = {
                "set": task,
                "method": method,
                **results,
                "key": key,
                "labels": " ".join(map(str, run.labels)),
            }
            write_csv(pd.DataFrame([row]), self.path)

    def close(self) -> None:
        """Remove the file, unless it holds the runs of another comparison."""
        if self.path is not None and self.earlier.keys() <= self.used:
            self.path.unlink(missing_ok=True)


def _on_one_view(data: Dataset, view: str, plan: Recipe, n_jobs: int | None) -> tuple[np.ndarray, float]:
    """Return the clusters of one view. Samples that it lacks join the largest."""
    present, table = data.rows[view] >= 0, data.views[view]
    if isinstance(table, pd.DataFrame | np.ndarray) and not is_sparse_frame(table):
        present &= pd.DataFrame(table, copy=False).notna().any(axis=1).to_numpy()[data.rows[view]]
    fit = Training.of(data.only([view], present)).fit(plan, n_jobs)
    labels = np.full(len(present), np.bincount(fit.labels).argmax())
    labels[present] = fit.labels
    return labels, fit.seconds


@attrs.frozen
class Runner:
    """Fits, or finds the fit in the journal."""

    journal: Journal
    console: Console
    n_jobs: int | None

    def run(self, task: str, method: str, data: Dataset, plan: Recipe, view: str | None = None) -> Run:
        key = joblib.hash((data, plan.text(), view))
        if (found := self.journal.find(key)) is not None:
            return Run(plan.seed, *found, scores(data, found[0]))
        with warnings.catch_warnings(record=True) as caught:
            if view is None:
                fit = Training.of(data).fit(plan, self.n_jobs)
                found = fit.labels, fit.seconds
            else:
                found = _on_one_view(data, view, plan, self.n_jobs)
        for warning in caught:
            place = task if warning.category is Note else f"{method} on {task}"
            self.console.warn(warning.category(f"{place}: {explain(warning.message)}"))
        run = Run(plan.seed, *found, scores(data, found[0]))
        self.journal.add(key, task, method if view is None else f"{method}: {view}", run)
        return run
