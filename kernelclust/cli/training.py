"""What `fit`, `compare` and `demo` share: a data set made ready, and one fit of it."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import attrs
import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust import metrics
from kernelclust._messages import examples
from kernelclust.cli.console import aligned, plural
from kernelclust.estimators.base import method_of
from kernelclust.io.dataset.assembly import Dataset, is_sparse_frame, take_samples
from kernelclust.io.dataset.matching import check_complete
from kernelclust.io.formats.variables import natural_key
from kernelclust.io.recipe import Recipe

_CONNECT_SECONDS = 10


def _rows_of(view: Any, samples: pd.Index) -> np.ndarray:
    return view.index.get_indexer(samples) if isinstance(view, pd.DataFrame) else np.arange(len(samples))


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


def text_columns(view: Any) -> list[str]:
    kinds = view.dtypes.items() if isinstance(view, pd.DataFrame) else ()
    return [str(name) for name, dtype in kinds if dtype.kind == "O"]


def _describe(name: str, view: Any) -> dict[str, Any]:
    countable = not (sparse.issparse(view) or is_sparse_frame(view) or isinstance(view, np.memmap))
    return {
        "name": name,
        "n_samples": view.shape[0],
        "n_features": view.shape[1],
        "n_missing": int(np.asarray(pd.isna(view)).sum()) if countable else 0,
        "text_columns": text_columns(view),
    }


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


def _names_for(labels: np.ndarray, names: list[str]) -> list[str]:
    """The names, then unused numbers for the clusters that have none."""
    spare = (name for name in map(str, itertools.count()) if name not in names)
    return [*names, *itertools.islice(spare, max(0, int(labels.max()) + 1 - len(names)))]


@attrs.frozen(eq=False)
class Fit:
    """A fitted model, and its result in the order of the files."""

    model: Any
    names: list[str]
    """The clusters' names."""
    order: np.ndarray
    """The model's row for each of the data set's samples."""
    seconds: float

    @property
    def labels(self) -> np.ndarray:
        return self.model.labels_[self.order]

    def named(self, labels: np.ndarray) -> np.ndarray:
        """Labels of the model's samples, at any level, as names in the order of the files."""
        return np.array(_names_for(labels, self.names), dtype=object)[labels[self.order]]


@attrs.frozen(eq=False)
class Training:
    """A data set, with its views in the order in which they are fitted."""

    data: Dataset
    views: dict[str, Any]
    rows: dict[str, np.ndarray]

    @classmethod
    def of(cls, data: Dataset) -> "Training":
        rows = {name: _rows_of(view, data.sample_ids) for name, view in data.views.items()}
        return cls(data, _sorted_views(data, rows), rows)

    def overview(self) -> dict[str, Any]:
        shared = np.all([rows >= 0 for rows in self.rows.values()], axis=0)
        views = [_describe(name, view) for name, view in self.data.views.items()]
        return {"n_samples": len(shared), "n_shared": int(shared.sum()), "views": views}

    def overview_text(self) -> str:
        overview, rows = self.overview(), []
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

    def _known(self, recipe: Recipe, model: Any) -> tuple[dict[str, Any], list[str]]:
        """The argument of `fit`, and the names of the classes."""
        if self.data.known_labels is None:
            return {}, []
        if "known_labels" not in method_of(model).needs.arguments:
            raise ValueError(f"{recipe.method} takes no --known-labels; choose auto, wkpca or rmkc")
        known = self.data.known_labels.mask(self.data.known_labels == "-1")
        names = sorted(known.dropna().unique(), key=natural_key)
        if not names:
            raise ValueError("--known-labels gives no label for any of the samples")
        asked = model.n_clusters if isinstance(model.n_clusters, list) else [model.n_clusters]
        if asked and all(isinstance(count, int) and count < len(names) for count in asked):
            raise ValueError(
                f"--known-labels has {len(names)} classes ({examples(names)}), so -k must be at least that"
            )
        return {"known_labels": pd.Series(pd.Index(names).get_indexer(known), known.index)}, names

    def fit(self, recipe: Recipe, n_jobs: int | None, verbose: bool = False) -> Fit:
        model = recipe.build().set_params(n_jobs=n_jobs)
        if model.views is not None:
            raise ValueError("the parameter views is for Python; on the command line, each file is a view")
        if model.preparation is None and not method_of(model).needs.absent_views:
            check_complete(self.data.sample_ids, self.rows, recipe.method)
        arguments, names = self._known(recipe, model)
        if self.data.batch is not None:
            arguments["batch"] = self.data.batch
        talks = verbose and hasattr(model, "verbose")
        start = time.perf_counter()
        (model.set_params(verbose=True) if talks else model).fit(self.views, **arguments)
        seconds = time.perf_counter() - start
        model.set_params(n_jobs=None, **({"verbose": False} if talks else {}))  # those were for this run only
        every = _names_for(model.labels_, names)
        return Fit(model, every, pd.Index(model.sample_ids_).get_indexer(self.data.sample_ids), seconds)

    def scores(self, fit: Fit) -> dict[str, float]:
        """Against the true labels, where there are any."""
        if self.data.labels is None or self.data.labels.isna().all():
            return {}
        given = self.data.labels.notna().to_numpy()
        pair = pd.factorize(self.data.labels[given])[0], fit.labels[given]
        return {
            "accuracy": metrics.accuracy(*pair),
            "nmi": float(metrics.normalized_mutual_info_score(*pair)),
            "ari": float(metrics.adjusted_rand_score(*pair)),
            "purity": metrics.purity(*pair),
        }
