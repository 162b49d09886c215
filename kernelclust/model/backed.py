"""An AnnData that is backed by its file as X: it is read a block of cells at a time, and never whole."""

import functools
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from tqdm.auto import tqdm

from kernelclust._numeric.arrays import row_blocks, stack
from kernelclust._numeric.threads import stream_all
from kernelclust.cohorts.admission import Cohort, studied_rows
from kernelclust.data.annotated import NamedMatrix, is_annotated, is_multimodal
from kernelclust.data.batches import batch_table
from kernelclust.methods.settings import Settings
from kernelclust.methods.solution import Scores
from kernelclust.model.fitting import fit_model
from kernelclust.model.model import Model
from kernelclust.model.sampled import Stored, fit_on_sample, some_batches

_PATIENCE = 5  # seconds, after which a progress bar appears unasked on a terminal or in a notebook


def is_backed(X: Any) -> bool:
    """Is it an AnnData whose file holds the cells one after another? A slice of one is loaded at once."""
    if not is_annotated(X) or is_multimodal(X) or not getattr(X, "isbacked", False) or X.is_view:
        return False
    return X.X is not None and getattr(X.X, "format", "csr") == "csr"


def _row_bytes(data: Any) -> float:
    stored = getattr(data.X, "group", None)
    if stored is None:
        return data.n_vars * data.X.dtype.itemsize
    return 8 + (stored["data"].nbytes + 4 * stored["data"].size) / data.n_obs


def _read(data: Any, block: slice) -> Any:
    values = data.X[block]
    return sparse.csr_array(values) if sparse.issparse(values) else values


def _blocks(data: Any) -> list[slice]:
    return [*row_blocks(data.n_obs, int(_row_bytes(data)) // 8 + 1)]


def _shown(results: Iterator[Any], data: Any, title: str, verbose: bool) -> Iterator[tuple[slice, Any]]:
    manner: dict[str, Any] = {} if verbose else {"delay": _PATIENCE, "disable": None}
    with tqdm(desc=title, total=data.n_obs, unit=" cells", unit_scale=True, **manner) as bar:
        for block, result in zip(_blocks(data), results, strict=True):
            yield block, result
            bar.update(block.stop - block.start)


def _fetched(data: Any, rows: np.ndarray, verbose: bool = False) -> NamedMatrix:
    """Return some cells, in rising order. One pass over the file is far quicker than a search for each."""

    def own(block: slice) -> Any:
        some = rows[slice(*np.searchsorted(rows, [block.start, block.stop]))]
        return _read(data, block)[some - block.start] if len(some) else _read(data, slice(0, 1))[:0]

    pieces = [piece for _, piece in _shown(map(own, _blocks(data)), data, "sampling", verbose)]
    return NamedMatrix(stack(pieces), data.obs_names[rows], data.var_names)


def _scores(
    data: Any,
    verbose: bool,
    cohort: Cohort | None,
    model: Model,
    wanted: Set[str],
    batches: pd.DataFrame | None,
) -> Scores:
    """Return the scores of all the cells: new ones of a `cohort`, or with None the training cells."""

    def of_block(block: slice) -> Scores:
        X = NamedMatrix(_read(data, block), data.obs_names[block], data.var_names)
        views, _ = model.admit(X, None, some_batches(batches, block), cohort or Cohort())
        return model.score(views, wanted, cohort)

    found: Scores = {}
    for block, scores in _shown(stream_all(of_block, _blocks(data)), data, "labelling", verbose):
        for key, values in scores.items():
            if key not in found:
                found[key] = np.empty((data.n_obs, *values.shape[1:]), values.dtype)
            found[key][block] = values
    return found


def fit(X: Any, method: Any, settings: Settings, arguments: Mapping[str, Any]) -> Model:
    """Fit on a sample of the cells, and then label them all."""
    if settings.views is not None or arguments.get("groups") is not None:
        return fit_model(X, method, settings, arguments)

    def fetch(rows: np.ndarray) -> Any:
        return _fetched(X, rows, settings.verbose)

    score_all = functools.partial(_scores, X, settings.verbose, None)
    stored = Stored("a backed AnnData", X.n_obs, X.obs_names.to_numpy(), _row_bytes(X), fetch, score_all)
    return fit_on_sample(stored, method, settings, arguments)


def score(model: Model, X: Any, batch: Any, wanted: Set[str], cohort: Cohort | None = None) -> Scores:
    """Return the model's scores for new cells. Unless a `cohort` is given, some of them are studied first."""
    batches = batch_table(batch, X.obs_names.to_numpy(), X.n_obs, model.features.covariates)
    rows = np.sort(studied_rows(batches, X.n_obs))
    _, cohort = model.admit(_fetched(X, rows), None, some_batches(batches, rows), cohort)
    return _scores(X, False, cohort, model, wanted, batches)
