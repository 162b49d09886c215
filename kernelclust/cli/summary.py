"""What a fit found, for summary.json and for the console."""

from collections.abc import Mapping
from typing import Any

from kernelclust._messages import shortened
from kernelclust.cli.console import Console, plural
from kernelclust.cli.training import Fit, Training
from kernelclust.io.recipe import Recipe
from kernelclust.report import summary as report_summary
from kernelclust.report.findings import Findings

_LISTED, _NAMED, _NAME_WIDTH = 20, 6, 70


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


def summarise(
    training: Training, fit: Fit, recipe: Recipe, findings: Findings, console: Console
) -> dict[str, Any]:
    facts = report_summary.summarise(fit.model, training.data, fit.order, findings)
    return {"method": recipe.method, **facts, "seconds": round(fit.seconds, 3), **console.messages}


def summary_text(summary: Mapping[str, Any]) -> str:
    def listed(items: list[str]) -> str:
        return ", ".join(items[:_LISTED]) + ", …" * (len(items) > _LISTED)

    lines = [
        f"{summary['estimator']} put {plural(summary['n_samples'], 'sample')} in "
        f"{plural(summary['n_clusters'], 'cluster')} in {summary['seconds']:.1f} s.",
        "  sizes    " + listed([f"{size:,}" for size in summary["cluster_sizes"].values()]),
    ]
    if (
        (names := summary["cluster_names"])
        and summary["n_clusters"] > 1
        and summary["estimator"] == "AutoCluster"
    ):
        shown = [shortened(name, _NAME_WIDTH) for name in names.values()][:_NAMED]
        lines.append("  names    " + " | ".join(shown) + " | …" * (len(names) > _NAMED))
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
