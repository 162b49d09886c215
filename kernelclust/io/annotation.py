"""Writes a model's result into an AnnData or a MuData."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from kernelclust._numeric.threads import using
from kernelclust.cohorts.admission import Cohort
from kernelclust.data.annotated import is_annotated, is_multimodal
from kernelclust.io.formats.annotated import chosen_matrices
from kernelclust.model import backed
from kernelclust.model.model import first_level_of, score_columns

Results = dict[str, np.ndarray]
"""A row for each cell under "cluster", and under "confidence" and "embedding" if the model has them."""

_SAME_CELLS = 0.9  # of the training samples, at least, get their own cluster again from `predict`


def _results(model: Any, scores: Results, rows: np.ndarray) -> Results:
    confidence = scores.get("confidence", scores.get("membership"))
    found = {
        "cluster": score_columns(model, scores)["cluster"],
        "confidence": confidence,
        "embedding": scores.get("embedding"),
    }
    return {name: values[rows] for name, values in found.items() if values is not None}


def _predicted(model: Any, X: Any, names: pd.Index, batch: Any, are_new: bool = True) -> Results:
    own = first_level_of(model)
    cohort = None if are_new or batch is not None else Cohort()
    if backed.is_backed(X):
        return _results(model, backed.score(own, X, batch, own.described, cohort), np.arange(len(names)))
    views, cohort = own.admit(X, None, batch, cohort)
    rows = pd.Index(views.ids).get_indexer(names)
    if (rows < 0).any():
        raise ValueError(f"no modality holds the cell {names[rows < 0][0]!r}; call update() on the MuData")
    return _results(model, own.score(views, own.described, cohort), rows)


def _gathered(model: Any, X: Any, names: pd.Index, batch: Any) -> Results:
    """The fit's own results for the cells that it saw, and predictions for the others."""
    if not hasattr(model, "labels_"):
        return _predicted(model, X, names, batch)
    results = first_level_of(model).results
    rows = pd.Index(results.ids_among(names.to_numpy())).get_indexer(names)
    seen = rows >= 0
    fitted = _results(model, results.samples, rows[seen])
    try:
        predicted = _predicted(model, X, names, batch, are_new=not seen.all())
    except ValueError as error:
        raise ValueError(f"{error}; pass the layer= that the model was fitted on") from None
    # Barcodes recur from one experiment to the next, so a known name alone does not prove a known cell.
    if np.sum(predicted["cluster"][seen] == fitted["cluster"]) >= _SAME_CELLS * seen.sum():
        for name in fitted.keys() & predicted.keys():
            predicted[name][seen] = fitted[name]
        return (fitted if seen.all() else {}) | predicted
    return predicted


def annotate(
    adata: Any,
    model: Any,
    key: str = "kernelclust",
    *,
    layer: str | dict[str, str] | None = None,
    batch: Any = None,
) -> None:
    """Write each cell's cluster to `obs[key]` of an AnnData or a MuData, in place.

    If the model has them, `obs[key + "_confidence"]` and `obsm["X_" + key]` are written too. Cells that the
    model was fitted on are found by their `obs_names`, and the others are predicted, from X or from the
    `layer` that `kernelclust.io.as_views` would take. `batch` is as in `predict`.
    """
    if not is_annotated(adata):
        raise ValueError(f"annotate takes an AnnData or a MuData first, not {type(adata).__name__}")
    if is_multimodal(adata) and adata.is_view:  # mudata would reorder the cells in the middle of the writing
        raise ValueError("this MuData is a view of another; annotate its copy()")
    check_is_fitted(model)
    if adata.obs_names.has_duplicates:
        raise ValueError("cells are matched by obs_names, but some repeat; call obs_names_make_unique()")
    X: Any = adata
    if layer is not None:
        chosen = chosen_matrices(adata, layer)
        X = chosen if is_multimodal(adata) else chosen["X"]
    with using(model.n_jobs):
        results = _gathered(model, X, adata.obs_names, batch)
    # As text, which is how scanpy's own functions expect clusters.
    adata.obs[key] = pd.Categorical(results["cluster"]).rename_categories(
        str if hasattr(model, "classes_") else dict(enumerate(first_level_of(model).titles))
    )
    for place, name, result in [
        (adata.obs, f"{key}_confidence", "confidence"),
        (adata.obsm, f"X_{key}", "embedding"),
    ]:
        if result in results:
            place[name] = results[result]
        elif name in place:  # another model's, which would now mislead
            del place[name]
