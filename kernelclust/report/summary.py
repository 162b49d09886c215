"""What a fit found, as plain data for summary.json, the console and the page."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust import metrics
from kernelclust.io.dataset.assembly import Dataset, is_sparse_frame
from kernelclust.model.model import model_of
from kernelclust.report.findings import Findings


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


def overview(data: Dataset) -> dict[str, Any]:
    shared = np.all([rows >= 0 for rows in data.rows.values()], axis=0)
    views = [_describe(name, view) for name, view in data.views.items()]
    return {"n_samples": len(shared), "n_shared": int(shared.sum()), "views": views}


def scores(data: Dataset, labels: np.ndarray) -> dict[str, float]:
    """Return the scores of the data set's samples' clusters against the true labels, where there are any."""
    if data.labels is None or data.labels.isna().all():
        return {}
    given = data.labels.notna().to_numpy()
    pair = pd.factorize(data.labels[given])[0], labels[given]
    return {
        "accuracy": metrics.accuracy(*pair),
        "nmi": float(metrics.normalized_mutual_info_score(*pair)),
        "ari": float(metrics.adjusted_rand_score(*pair)),
        "purity": metrics.purity(*pair),
    }


def _levels(model: Any) -> list[dict[str, Any]]:
    """JSON has no NaN, so what was not measured is None."""
    rows = model.levels_.to_dict("records") if getattr(model, "levels_", None) is not None else []
    return [{name: value if np.isfinite(value) else None for name, value in row.items()} for row in rows]


def _batch(model: Any, columns: list[str]) -> dict[str, Any]:
    """Return the batches and covariates, and those that something was removed for."""
    if (effects := getattr(model, "batch_effects_", None)) is None:
        return {}
    shares = effects[["before", "after"]].dropna().rename_axis("name").reset_index()
    reference = model_of(model).features.reference
    assert reference is not None
    terms = reference.batches
    moved = np.any(
        [own.any(axis=1) for own in terms.offsets.values()] or [np.zeros(terms.count, dtype=bool)], axis=0
    )
    owners = np.repeat(np.arange(len(terms.levels)), [*map(len, terms.levels.values())])
    titles = [name for name in columns if name not in terms.covariates][: len(terms.levels)]
    removed = [name for number, name in enumerate(titles) if moved[: terms.count][owners == number].any()]
    done = {"removed": removed, "covariates": [*terms.covariates]}
    return {"batch": {"columns": columns, **done, "views": shares.to_dict("records")}}


def _views(model: Any, tables: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return each view's table with its weight and preparation. A column of text is a view by itself."""
    by_name, views = {table["name"]: table for table in tables}, []
    for layout, weight in zip(model_of(model).features.schema.layouts, model.view_weights_, strict=True):
        if (table := by_name.get(layout.source or layout.name)) is None:
            continue
        views.append(view := table | {"name": layout.name, "weight": float(weight)})
        if layout.source is not None:
            view |= {"n_features": 1, "n_missing": 0, "text_columns": []}
        if said := getattr(model, "preparation_notes_", {}).get(view["name"]):
            view["preparation"] = said
    return views


def _edits(model: Any) -> dict[str, int] | None:
    if (edits := model_of(model).results.edits) is None:
        return None
    done = {f"n_{step}s": edits.steps.count(step) for step in ("merge", "split", "rename")}
    return {"n_answers": len(edits.named), "n_pairs": edits.n_pairs, **done}


def summarise(model: Any, data: Dataset, order: np.ndarray, findings: Findings) -> dict[str, Any]:
    """Return the facts of a fit. `order` is the model's row for each of the data set's samples."""
    own, tables = model_of(model), overview(data)
    sizes, known = np.bincount(model.labels_, minlength=len(own.titles)).tolist(), data.known_labels
    return {
        "estimator": own.features.schema.estimator,
        "seed": model.random_state,
        "n_clusters": len(sizes),
        "cluster_sizes": dict(zip(own.titles, sizes, strict=True)),
        "cluster_names": dict(zip(own.titles, own.cluster_names, strict=True)),
        "n_outliers": int(model.outliers_.sum()) if hasattr(model, "outliers_") else None,
        "structure": getattr(model, "structure_", None),
        "levels": _levels(model),
        **tables,
        "views": _views(model, tables["views"]),
        "columns": model.columns_.to_dict("records"),
        **_batch(model, findings.batches),
        "n_known": 0 if known is None else int(np.sum(known.notna() & (known != "-1"))),
        "n_groups": int(own.results.samples["counted"].sum()) if "counted" in own.results.samples else None,
        "edits": _edits(model),
        "scores": scores(data, model.labels_[order]),
        **findings.summary(model.labels_, own.titles),
    }
