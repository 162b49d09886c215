"""What `fit`, `compare` and `demo` share: a data set made ready, and one fit of it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import attrs
import joblib
import numpy as np
import pandas as pd

from kernelclust._messages import examples
from kernelclust.cli.console import aligned, plural
from kernelclust.data.names import natural_key, unified
from kernelclust.estimators.base import method_of
from kernelclust.io.dataset.assembly import Dataset, take_samples
from kernelclust.io.recipe import Recipe, edited
from kernelclust.model.model import model_of
from kernelclust.report import summary

_CONNECT_SECONDS = 10


def _sorted_views(data: Dataset, rows: dict[str, np.ndarray]) -> dict[str, Any]:
    """Random starts depend on the order of the rows; sorted by identifier, the files' order plays no part."""
    if isinstance(data.sample_ids, pd.RangeIndex):
        return data.views
    keys = [(natural_key(str(sample)), str(sample)) for sample in data.sample_ids]
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    views = {}
    for name, view in data.views.items():
        own = rows[name][order]
        views[name] = take_samples(view, own[own >= 0], name in data.precomputed)
    return views


@contextmanager
def workers(scheduler: str | None, jobs: int | None) -> Iterator[int | None]:
    """The `n_jobs` to use, with joblib pointed at a Dask cluster if there is one."""
    if jobs == 0:
        raise ValueError("--jobs must be a number of threads, or -1 for all")
    if scheduler is None:
        yield jobs
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs an extra: pip install 'kernelclust[dask]'") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ValueError(f"--scheduler {scheduler}: no Dask scheduler answers there ({error})") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise ValueError(f"--scheduler {scheduler}: the cluster has no workers") from None
        with joblib.parallel_config(backend="dask"):
            yield jobs or -1


@attrs.frozen(eq=False)
class Fit:
    """A fitted model, and its result in the order of the files."""

    model: Any
    order: np.ndarray
    """The model's row for each of the data set's samples."""
    seconds: float

    @property
    def labels(self) -> np.ndarray:
        return self.model.labels_[self.order]

    def named(self, labels: np.ndarray) -> np.ndarray:
        """Return the titles of some of the model's clusters."""
        return np.array(model_of(self.model).titles, dtype=object)[labels]


@attrs.frozen(eq=False)
class Training:
    """A data set, with its views in the order in which they are fitted."""

    data: Dataset
    views: dict[str, Any]
    rows: dict[str, np.ndarray]

    @classmethod
    def of(cls, data: Dataset) -> "Training":
        return cls(data, _sorted_views(data, rows := data.rows), rows)

    def overview_text(self) -> str:
        overview, rows = summary.overview(self.data), []
        for view in overview["views"]:
            remarks = [plural(view["n_missing"], "empty cell")] if view["n_missing"] else []
            remarks += [f"text in {examples(view['text_columns'], 3)}"] if view["text_columns"] else []
            size = (
                "a kernel" if view["name"] in self.data.precomputed else plural(view["n_features"], "feature")
            )
            rows.append([view["name"], plural(view["n_samples"], "sample"), size, "; ".join(remarks)])
        how = "position" if isinstance(self.data.sample_ids, pd.RangeIndex) else "identifier"
        shared = f", matched by {how}; all views share {overview['n_shared']:,}" if len(rows) > 1 else ""
        return f"Read {plural(overview['n_samples'], 'sample')}{shared}:\n{aligned(rows, '  ')}"

    def _known(self, recipe: Recipe, model: Any) -> dict[str, Any]:
        """Return the argument of `fit` for the known labels, if there are any."""
        if self.data.known_labels is None:
            return {}
        if "known_labels" not in method_of(model).needs.arguments:
            raise ValueError(f"{recipe.method} takes no --known-labels; choose auto, wkpca or rmkc")
        known = self.data.known_labels.mask(self.data.known_labels == "-1")
        names = sorted(set(unified(known.dropna())), key=natural_key)
        if not names:
            raise ValueError("--known-labels gives no label for any of the samples")
        asked = model.n_clusters if isinstance(model.n_clusters, list) else [model.n_clusters]
        if asked and all(isinstance(count, int) and count < len(names) for count in asked):
            raise ValueError(
                f"--known-labels has {len(names)} classes ({examples(names)}), so -k must be at least that"
            )
        return {"known_labels": known}

    def fit(self, recipe: Recipe, n_jobs: int | None, verbose: bool = False) -> Fit:
        model = recipe.build().set_params(n_jobs=n_jobs)
        if model.views is not None:
            raise ValueError("the parameter views is for Python; on the command line, each file is a view")
        arguments = self._known(recipe, model)
        if self.data.batch is not None:
            arguments["batch"] = self.data.batch
        if self.data.groups is not None:
            arguments["groups"] = self.data.groups
        talks = verbose and hasattr(model, "verbose")
        start = time.perf_counter()
        (model.set_params(verbose=True) if talks else model).fit(self.views, **arguments)
        seconds = time.perf_counter() - start
        model.set_params(n_jobs=None, **({"verbose": False} if talks else {}))  # those were for this run only
        return self.of_model(edited(model, recipe.edits), seconds)

    def of_model(self, model: Any, seconds: float) -> Fit:
        return Fit(model, pd.Index(model.sample_ids_).get_indexer(self.data.sample_ids), seconds)
