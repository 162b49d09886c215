"""The methods paragraph: each sentence comes from what this run did."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import kernelclust
from kernelclust.estimators.base import method_of
from kernelclust.model.model import model_of
from kernelclust.plot.facts import Facts, keeps_levels
from kernelclust.report.association import CATEGORIES, RANKS
from kernelclust.report.descriptions import percent
from kernelclust.report.findings import Findings

_MOST_LISTED = 8
_MEMBERS = {
    "communities": "Louvain communities in resampled neighbour graphs",
    "mixture": "a Gaussian mixture",
    "shapes": "mixtures of Student distributions",
    "small_groups": "a search for small groups that stand apart",
    "ward": "Ward's method",
    None: "spectral clustering",
}
_LEARN_WEIGHTS = ("AutoCluster", "RMKC", "MVKKM", "MVSpec", "SimpleMKKM")
_SCALINGS = {"standard": "standardised", "common": "kept on one scale", "none": "left unscaled"}


def listed(items: Iterable[Any]) -> str:
    *first, last = words = list(map(str, items))
    if len(words) > _MOST_LISTED:
        first, last = words[: _MOST_LISTED - 1], f"{len(words) - _MOST_LISTED + 1} more"
    return f"{', '.join(first)} and {last}" if first else last


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _data(facts: Facts, summary: Mapping[str, Any]) -> Iterator[str]:
    views, n = summary["views"], summary["n_samples"]
    kernels = {view.name for view in facts.views if view.form == "kernel"}
    sizes = [
        f"{v['name']} ({'a kernel' if v['name'] in kernels else count(v['n_features'], 'feature')})"
        for v in views
    ]
    yield (
        f"We clustered {count(n, 'sample')} on {count(len(views), 'table')}, {listed(sizes)}, with "
        f"kernelclust {kernelclust.__version__} ({summary['estimator']}, seed {summary['seed']})."
    )
    model, done = facts.model, dict[str, list[str]]()
    for view in (view for view in views if view["name"] not in kernels):
        if found := re.fullmatch(r"Prepared as (\S+), since .*?(?:: (.*))?\.", view.get("preparation", "")):
            step = f"prepared as “{found[1]}” data" + (f" ({found[2]})" if found[2] else "")
            done.setdefault(step, []).append(view["name"])
        elif summary["estimator"] == "AutoCluster":
            done.setdefault("replaced by their kernel principal components", []).append(view["name"])
        elif scaling := _SCALINGS.get(getattr(model, "scalings_", {}).get(view["name"], "")):
            done.setdefault(scaling, []).append(view["name"])
    for step, names in list(done.items())[:_MOST_LISTED]:
        yield f"The features of {listed(names)} were {step}."
    used = [view for view in views if view["weight"]]
    if lacking := [view for view in used if view["n_missing"] or view["n_samples"] < n]:
        names = [view["name"] for view in lacking]
        if hasattr(model, "preparation_"):
            yield f"What was missing in {listed(names)} was imputed from the observed values."
        else:
            yield f"Samples that were absent from {listed(names)} were compared on the other tables."


def _batches(summary: Mapping[str, Any]) -> Iterator[str]:
    if summary["n_groups"]:
        yield (
            f"The samples came from {count(summary['n_groups'], 'group')}. One of each was used for the "
            "fit and "
            "for every test, and the others were then assigned to the clusters."
        )
    if not (batch := summary.get("batch")) or not batch["views"]:
        return
    if batch["covariates"]:
        yield f"The linear effect of {listed(batch['covariates'])} on each prepared feature was subtracted."
    if batch["removed"]:
        yield (
            f"To remove the effect of {listed(batch['removed'])}, each batch's offset in the prepared "
            "features was estimated within provisional clusters, so that batches may hold different mixtures "
            "of them, and subtracted."
        )
    if left := [name for name in batch["columns"] if name not in batch["removed"] + batch["covariates"]]:
        yield f"Nothing was removed for {listed(left)}, for lack of evidence of an effect."
    shares = [f"{percent(v['after'])} in {v['name']}" for v in batch["views"]]
    yield f"The share of the variance inside the clusters that these still held was {listed(shares)}."


def _clustering(model: Any, summary: Mapping[str, Any], n_known: int) -> Iterator[str]:
    if members := model_of(model).results.attributes.get("recipe", {}).get("candidates"):
        names = (
            each.get("clusterer", each.get("method")) if isinstance(each, dict) else each for each in members
        )
        names = (name if isinstance(name, str | None) else type(name).__name__ for name in names)
        kinds = dict.fromkeys(_MEMBERS.get(name, name) for name in names)
        how = f"a vote among {len(members)} partitions from " * (len(members) > 1) + listed(kinds)
    else:
        kernels = Counter(re.split(r"[(\[]", name.rpartition(":")[2])[0] for name in model.kernel_names_)
        on = listed(count(number, f"{name} kernel") for name, number in kernels.items())
        method = method_of(model)
        how = f"{getattr(method, 'title', f'the method “{method.name}”')}, on {on}"
    if summary["n_clusters"] > 1:
        yield f"Clusters were found by {how}."
    if len(views := summary["views"]) > 1:
        free = getattr(model, "view_weights", None) in (None, "auto")
        learned = free and summary["estimator"] in _LEARN_WEIGHTS
        if len({round(view["weight"], 9) for view in views}) == 1:
            yield "The tables had equal weight."
        else:
            shares = listed(f"{view['name']} {percent(view['weight'])}" for view in views)
            yield f"The tables' weights{', learned from the data,' * learned} were {shares}."
    if n_known and not summary["edits"]:
        yield f"The known classes of {count(n_known, 'sample')} guided the fit, and were kept."
    if model.landmarks_ is not None and len(model.landmarks_) != summary["n_groups"]:
        yield f"The fit worked on {count(len(model.landmarks_), 'landmark')} that stood for all the samples."


def edits(summary: Mapping[str, Any]) -> str:
    """Return a sentence on how the user changed the clusters."""
    done = summary["edits"]
    given = [f"the names of {count(done['n_answers'], 'sample')}"] * bool(done["n_answers"])
    given += [f"{count(done['n_pairs'], 'pair')} that belong together or apart"] * bool(done["n_pairs"])
    steps = [f"redrawn from {' and '.join(given)}"] * bool(given)
    steps += [
        f"changed by {count(done[f'n_{step}s'], step)}" for step in ("merge", "split") if done[f"n_{step}s"]
    ]
    return (
        f"After the fit, the clusters were {listed(steps or ['edited'])}, which left {summary['n_clusters']}."
    )


def _number(model: Any, summary: Mapping[str, Any]) -> Iterator[str]:
    if model_of(model).is_edited:
        yield edits(summary)
        if summary["edits"]["n_answers"] or summary["edits"]["n_pairs"]:
            yield "The answers were spread to the other samples by Gaussian process regression."
        return
    asked, found = model.n_clusters, f"The number of clusters, {summary['n_clusters']},"
    if isinstance(asked, list | tuple | range) and len(asked) > 1:
        whole = sorted(asked) == list(range(min(asked), max(asked) + 1))
        among = f"from {min(asked)} to {max(asked)}" if whole else f"among {listed(asked)}"
    elif asked is None or asked == "auto":
        among = f"up to {most}" if (most := getattr(model, "max_clusters", None)) else "from the data"
    else:
        among = ""
    how = "by the agreement among partitions of random 80% subsets of the samples"
    if among and summary["n_clusters"] == 1:
        yield "The data supported no division, so all samples were left in one cluster."
    else:
        yield f"{found} was chosen {among} {how}." if among else f"{found} was fixed in advance."
    level = summary["levels"][0] if summary["levels"] else {}
    if keeps_levels(model) and summary["n_clusters"] > 1 and level["above_noise"]:
        verdict = {"weak": ", which is weak structure", "none": ", which is no evidence of structure"}
        yield (
            f"The clusters had a stability of {level['stability']:.2f} (the mean adjusted Rand index with "
            f"partitions of 80% subsets), and were {level['above_noise']:.1f} times as well separated as "
            "draws from one population with the same distributions and correlations"
            f"{verdict.get(summary['structure'], '')}."
        )


def _tests(facts: Facts, findings: Findings, summary: Mapping[str, Any]) -> Iterator[str]:
    if facts.telling_views:
        counted = [name for name, gauge in facts.gauges.items() if gauge.to_one_depth]
        depth = f", after the counts of {listed(counted)} were brought to one depth" if counted else ""
        yield (
            "Features were ranked by the difference between their means inside and outside each cluster, in "
            f"standard deviations{depth}."
        )
    if links := [link for link in findings.links if link.test and findings.tested]:
        permuted = any(link.test and link.test.permutations for link in links)
        tests = {
            CATEGORIES: "the chi-squared test for categories"
            + " (by permutation where counts were small)" * permuted,
            RANKS: "the Kruskal–Wallis test for measurements",
        }
        used = listed(test for measure, test in tests.items() if any(x.measure == measure for x in links))
        adjusted = ", and the p-values were adjusted by the Benjamini–Hochberg method" * (len(links) > 1)
        yield f"The clusters were compared with {count(len(links), 'annotation')} by {used}{adjusted}."
    if survival := summary.get("survival"):
        test, left_out = survival["logrank"], survival["n_left_out"]
        compared = " and compared by the log-rank test" if test else ""
        compared += f" with {test['permutations']:,} permutations" if test and test["permutations"] else ""
        yield (
            f"Survival ({survival['time']}), which played no part in the fit, was estimated by the "
            f"Kaplan–Meier method{compared} ({count(survival['n_samples'], 'sample')}, "
            f"{count(survival['n_events'], 'event')}"
            + f"; {left_out:,} without follow-up left out" * bool(left_out)
            + ")."
        )
        if hazards := survival["hazards"]:
            adjusted = f", adjusted for {listed(hazards['adjusted_for'])}" if hazards["adjusted_for"] else ""
            yield f"Hazard ratios came from a Cox model with Efron's rule for ties{adjusted}."


def _validation(summary: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"We assigned {count(summary['n_samples'], 'new sample')} to the "
        f"{count(summary['n_clusters'], 'cluster')} "
        f"of a saved model, without refitting, with kernelclust {kernelclust.__version__} "
        f"({summary['estimator']})."
    )
    yield "Replication was judged by the in-group proportion, and by the directions of the clusters' markers."


def paragraph(facts: Facts, findings: Findings, summary: Mapping[str, Any]) -> str:
    model = facts.model
    if "replication" in summary:
        return " ".join([*_validation(summary), *_tests(facts, findings, summary)])
    return " ".join(
        [
            *_data(facts, summary),
            *_batches(summary),
            *_clustering(model, summary, summary["n_known"]),
            *_number(model, summary),
            *_tests(facts, findings, summary),
        ]
    )
