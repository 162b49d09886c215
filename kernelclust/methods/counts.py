"""The parameter `n_clusters` where it may be left to the data, and what is said about the choice."""

import sys
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from kernelclust._messages import Advised, examples, warn
from kernelclust.data.checks import check_count
from kernelclust.graphs.noise_test import CLEAR
from kernelclust.methods.ensemble.levels import Survey


def is_auto(n_clusters: Any) -> bool:
    return n_clusters is None or (isinstance(n_clusters, str) and n_clusters == "auto")


def allowed_counts(n_clusters: Any, max_clusters: Any = None) -> Sequence[int]:
    """Return the numbers of clusters to choose among, rising."""
    most = sys.maxsize - 1 if max_clusters is None else check_count("max_clusters", max_clusters, 2)
    if is_auto(n_clusters):
        return range(1, most + 1)
    if not isinstance(n_clusters, range | list | tuple | np.ndarray):
        return [check_count("n_clusters", n_clusters)]
    if isinstance(n_clusters, range):
        counts: Sequence[int] = n_clusters if n_clusters.step > 0 else n_clusters[::-1]
    else:
        counts = sorted({check_count("each of n_clusters", count) for count in n_clusters})
    if not counts or counts[0] < 1:
        raise ValueError(
            f"n_clusters={n_clusters!r} {'starts below 1' if counts else 'is empty'}; give a number from "
            "1 up, or several to choose among, such as range(2, 7) for 2 to 6"
        )
    return counts


def possible_counts(counts: Sequence[int], least: int, most: int) -> Sequence[int]:
    if isinstance(counts, range):
        return counts[
            len(range(counts.start, least, counts.step)) : len(range(counts.start, most + 1, counts.step))
        ]
    return [count for count in counts if least <= count <= most]


def feasible_counts(
    allowed: Sequence[int],
    free: bool,
    known: np.ndarray | None,
    most: int,
    nodes: str,
    view_names: list[str],
    n_samples: int,
) -> Sequence[int]:
    """Return the counts that the known labels and `most` nodes leave room for; `nodes` names their kind.

    If the choice is `free`, known labels overrule `max_clusters`.
    """
    least = 1 if known is None else int(known.max()) + 1
    if possible := possible_counts(allowed, least, most):
        return possible
    if free and least <= most:
        return [least]
    asked = (
        f"n_clusters={allowed[0]}" if len(allowed) == 1 else f"the {allowed[0]} to {allowed[-1]} asked for"
    )
    if max(allowed[0], least) <= most:
        raise ValueError(
            f"known_labels names {least} clusters, more than {asked}; {least} to {most} are possible"
        )
    raise ValueError(
        f"view{'s' * (len(view_names) > 1)} {examples(view_names)}: only {most} {nodes}{'s' * (most > 1)} "
        f"among n_samples={n_samples}, fewer than {asked if least <= most else 'known_labels names'}; "
        f"1 to {most} clusters are possible"
    )


def fixed_count(n_clusters: Any) -> int | None:
    return int(n_clusters) if isinstance(n_clusters, Integral) else None


def levels_table(survey: Survey) -> pd.DataFrame:
    return pd.DataFrame(
        [
            (level.clustering.n_clusters, level.clustering.stability, level.above_noise, level.score)
            for level in survey.levels
        ],
        columns=["n_clusters", "stability", "above_noise", "score"],
    )


def _selection_table(survey: Survey) -> pd.DataFrame:
    """Return a row for each number that was weighed. One that was not scored has NaN."""
    best = survey.levels[0]
    curve = {best.clustering.n_clusters: (best.score, best.cut, best.noise_cut)} | survey.curve
    counts = pd.Index(sorted(curve), dtype=int, name="n_clusters")
    table = pd.DataFrame([curve[k] for k in counts], counts, ["score", "cut", "noise_cut"], dtype=float)
    separation = table["noise_cut"] / table["cut"]
    table = table.assign(separation=separation, significant=separation >= CLEAR)
    return table[["separation", "cut", "noise_cut", "significant", "score"]]


def _warn_of_doubts(survey: Survey, keeps_partitions: bool) -> None:
    """Warn of weak evidence for a number of clusters. Only a model that `keeps_partitions` has `at`."""
    best = survey.levels[0]
    count = best.clustering.n_clusters
    if survey.structure == "none":
        reason = "they are no easier to divide than one population with the same columns and correlations"
        reason = "too few of the samples differ to show any" if np.isnan(best.cut) else reason
        problem = f"the data show no cluster structure: {reason}, so "
        if count > 1:
            warn(f"{problem}the {count} clusters are arbitrary")
        else:
            remedy = " to divide them all the same"
            warn(
                Advised.of(
                    f"{problem}all samples are in one cluster; ",
                    f"pass n_clusters{remedy}",
                    f"give -k{remedy}",
                )
            )
    elif survey.structure == "weak":
        warn(
            f"the cluster structure is weak: the data are easier to divide than noise, but the {count} "
            f"clusters overlap and may be slices of a continuum (stability {best.clustering.stability:.2f}, "
            f"{best.above_noise:.2f} times as well separated as noise)"
        )
    if (rival := survey.rival) is not None:
        other = rival.n_clusters
        python, command_line = (
            (f"at({other}) gives the other", "levels.csv has both")
            if keeps_partitions
            else (f"n_clusters={other} fits the other", f"-k {other} fits the other")
        )
        how = "divide them further" if other > count else "join some of them"
        problem = (
            f"it is a near tie between {count} clusters and {other}, which "
            f"{how if rival.nested else 'cut across them'} and so move {rival.moved:.0%} of the samples; "
        )
        warn(Advised.of(problem, f"levels_ compares them, and {python}", command_line))


def evidence(survey: Survey) -> dict[str, Any]:
    """Return the fitted attributes that list a whole survey's levels, and all the numbers that it weighed."""
    return {"levels": levels_table(survey), "selection": _selection_table(survey)}


def chosen(survey: Survey, keeps_partitions: bool) -> int:
    """Return the best number of clusters, and warn of doubts."""
    _warn_of_doubts(survey, keeps_partitions)
    return survey.levels[0].clustering.n_clusters
