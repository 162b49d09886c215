"""What a fit found, for summary.json and for the console."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernelclust.cli.console import Console, plural
from kernelclust.cli.training import Fit, Training
from kernelclust.io.recipe import Recipe
from kernelclust.model.model import model_of
from kernelclust.report.findings import Findings

_LISTED = 20


def _levels(model: Any) -> list[dict[str, Any]]:
    """JSON has no NaN, so what was not measured is None."""
    rows = model.levels_.to_dict("records") if getattr(model, "levels_", None) is not None else []
    return [{name: value if np.isfinite(value) else None for name, value in row.items()} for row in rows]


def _levels_text(summary: Mapping[str, Any]) -> str:
    levels = summary["levels"]
    counts = ", ".join(str(level["n_clusters"]) for level in levels)
    stable = ", ".join(f"{level['stability']:.2f}" if level["n_clusters"] > 1 else "-" for level in levels)
    remarks = [f"{counts} clusters (stability {stable})"]
    if structure := summary["structure"]:
        remarks.append("no structure" if structure == "none" else f"{structure} structure")
    if levels[0]["n_clusters"] > 1:
        remarks.append(f"separation {levels[0]['above_noise']:.1f}× that of noise")
    return "; ".join(remarks)


def _survival_text(survival: Mapping[str, Any]) -> str:
    test, remarks = survival["logrank"], ["no log-rank test"]
    if test:
        how = " by permutation" * bool(test["permutations"])
        remarks = [f"log-rank p {'<=' if test['is_bound'] else '='} {max(test['p_value'], 1e-300):.2g}{how}"]
    remarks.append(f"{plural(survival['n_events'], 'event')} among {plural(survival['n_samples'], 'sample')}")
    if survival["n_left_out"]:
        remarks.append(f"{survival['n_left_out']:,} without follow-up left out")
    return "; ".join(remarks)


def _batch(training: Training, model: Any) -> dict[str, Any]:
    if training.data.batch is None or (effects := getattr(model, "batch_effects_", None)) is None:
        return {}
    shares = effects[["before", "after"]].dropna().rename_axis("name").reset_index()
    return {"batch": {"columns": training.data.batch.columns.tolist(), "views": shares.to_dict("records")}}


def summarise(
    training: Training, fit: Fit, recipe: Recipe, findings: Findings, console: Console
) -> dict[str, Any]:
    overview, sizes = training.overview(), np.bincount(fit.labels).tolist()
    tables, overview["views"] = {view["name"]: view for view in overview["views"]}, []
    for layout, weight in zip(
        model_of(fit.model).features.schema.layouts, fit.model.view_weights_, strict=True
    ):
        view = tables[layout.source or layout.name] | {"name": layout.name, "weight": float(weight)}
        if layout.source is not None:
            view |= {"n_features": 1, "n_missing": 0, "text_columns": []}
        overview["views"].append(view)
        if note := getattr(fit.model, "preparation_notes_", {}).get(view["name"]):
            view["preparation"] = note
    known = training.data.known_labels
    return {
        "method": recipe.method,
        "estimator": model_of(fit.model).features.schema.estimator,
        "seed": recipe.seed,
        "n_clusters": len(sizes),
        "cluster_sizes": dict(zip(fit.names, sizes, strict=False)),
        "n_outliers": int(fit.model.outliers_.sum()) if hasattr(fit.model, "outliers_") else None,
        "structure": getattr(fit.model, "structure_", None),
        "levels": _levels(fit.model),
        **overview,
        "columns": fit.model.columns_.to_dict("records"),
        **_batch(training, fit.model),
        "n_known": 0 if known is None else int(np.sum(known.notna() & (known != "-1"))),
        "scores": training.scores(fit),
        **findings.summary(fit.model.labels_, fit.names),
        "seconds": round(fit.seconds, 3),
        "warnings": console.warnings,
    }


def summary_text(summary: Mapping[str, Any]) -> str:
    def listed(items: list[str]) -> str:
        return ", ".join(items[:_LISTED]) + ", …" * (len(items) > _LISTED)

    lines = [
        f"{summary['estimator']} put {plural(summary['n_samples'], 'sample')} in "
        f"{plural(summary['n_clusters'], 'cluster')} in {summary['seconds']:.1f} s.",
        "  sizes    " + listed([f"{size:,}" for size in summary["cluster_sizes"].values()]),
    ]
    if count := summary["n_outliers"]:
        lines.append(f"  outliers {plural(count, 'sample')} far from every cluster, counted with the nearest")
    if len(summary["views"]) > 1:
        lines.append("  weights  " + listed([f"{v['name']} {v['weight']:.0%}" for v in summary["views"]]))
    if batch := summary.get("batch"):
        shares = [f"{v['name']} {v['before']:.0%} before and {v['after']:.0%} after" for v in batch["views"]]
        lines.append(f"  batch    share of the variance in {listed(batch['columns'])}: {listed(shares)}")
    if summary["levels"] and summary["levels"][0]["above_noise"]:
        lines.insert(1, f"  levels   {_levels_text(summary)}")
    if scores := summary["scores"]:
        lines.append("  scores   accuracy {accuracy:.1%}, NMI {nmi:.2f}, ARI {ari:.2f}".format(**scores))
    if survival := summary.get("survival"):
        lines.append(f"  survival {_survival_text(survival)}")
    notes = [f"  {view['name']}: {view['preparation']}" for view in summary["views"] if "preparation" in view]
    return "\n".join(
        [*lines, *notes[:_LISTED], *["  … (summary.json has every view)"] * (len(notes) > _LISTED)]
    )
