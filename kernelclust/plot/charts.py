"""Plots that sum up clusters, views and features."""

import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from kernelclust.metrics.classes import is_measurement
from kernelclust.plot.facts import Facts, for_samples, has_curve, selection_curve
from kernelclust.plot.style import (
    ACCENT,
    LETTER,
    LINE,
    MOST_TICKS,
    MUTED,
    Names,
    axes_for,
    bars,
    cluster_names,
    colours,
    in_order,
    literal,
    literals,
    points_across,
    some_ticks,
    ticks_below,
)


def cluster_sizes(model: Any, ax: Axes | None = None, *, names: Names = None) -> Axes:
    """The number of samples in each cluster."""
    ax, shown = axes_for(model, ax), cluster_names(model, names)
    bars(ax, shown, np.bincount(model.labels_), colours(len(shown)), "{:,.0f}")
    ax.set(xlabel="samples", ylabel="cluster")
    return ax


def view_weights(model: Any, ax: Axes | None = None) -> Axes:
    """Each view's share of the learned kernel."""
    ax = axes_for(model, ax)
    bars(ax, list(map(literal, model.view_names_)), model.view_weights_, ACCENT, "{:.0%}")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(xlabel="weight")
    return ax


def curve(model: Any, ax: Axes | None = None) -> Axes:
    """How the model chose: along its objective, else among numbers of clusters, else among candidates."""
    ax = axes_for(model, ax)
    if not has_curve(model):
        raise ValueError(
            f"this {type(model).__name__} neither chose among alternatives nor took several rounds"
        )
    if len(getattr(model, "objective_history_", ())) > 1:
        ax.plot(model.objective_history_, "o-", color=ACCENT)
        ax.set(xlabel="round", ylabel="objective")
    elif (scores := selection_curve(model)) is not None:
        ax.plot(scores.index, scores, "o-", color=ACCENT)
        ax.axvline(model.n_clusters_, color="grey", linestyle=":")
        ax.set(xlabel="number of clusters", ylabel="score")
    elif hasattr(model, "candidates_"):
        table = model.candidates_
        colour = np.where(table["chosen"], ACCENT, MUTED)
        bars(
            ax,
            [re.sub(r"\(| \+", r"\n\g<0>", literal(name, 70), count=2) for name in table["candidate"]],
            table["cut"],
            colour,
            "{:.3f}",
        )
        ax.set(xlabel="cut (dark: chosen)")
        return ax
    else:
        ax.plot(
            np.arange(len(model.kernel_selection_)) + 1,
            list(model.kernel_selection_.values()),
            "o-",
            color=ACCENT,
        )
        ax.set(xlabel="candidate kernel", ylabel=model.criterion)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def markers(model: Any, X: Any, ax: Axes | None = None, *, names: Names = None) -> Axes:
    """The features that most set each cluster apart from the rest."""
    facts, ax, shown = Facts.of(model, X), axes_for(model, ax), cluster_names(model, names, 12)
    table = model.markers_ if X is not facts and hasattr(model, "markers_") else facts.markers
    top = table.groupby("cluster").head(int(np.clip(MOST_TICKS // len(shown), 1, 5))).head(MOST_TICKS)
    clusters = top["cluster"].to_numpy(int)
    room = 18 if all(len(str(feature)) <= 12 for feature in top["feature"]) else 10  # for a view's name
    labels = [
        f"{shown[cluster]} · {literal(view, room)}: {feature}"
        for cluster, view, feature in zip(clusters, top["view"], literals(top["feature"]), strict=True)
    ]
    if labels:
        bars(ax, labels, top["score"], colours(len(shown))[clusters], "{:.2f}")
    ax.set(xlabel="difference, in deviations")
    return ax


def annotation(model: Any, values: Any, ax: Axes | None = None, *, names: Names = None) -> Axes:
    """The clusters against an outside column: a Series indexed by sample, or values in their order."""
    ax, shown = axes_for(model, ax), cluster_names(model, names)
    values, (width, height) = for_samples(model, values), points_across(ax)
    title = literal("" if values.name is None else values.name)
    if is_measurement(values):
        groups = [values[model.labels_ == cluster].dropna() for cluster in range(len(shown))]
        boxes = ax.boxplot(
            groups, patch_artist=True, showfliers=len(values) < 5000, medianprops={"color": "black"}
        )
        for box, colour in zip(boxes["boxes"], colours(len(shown)), strict=True):
            box.set_facecolor(colour)
        ticks_below(ax, np.arange(len(shown)) + 1, shown, width)
        ax.set(xlabel="cluster", ylabel=title)
        return ax
    counts = pd.crosstab(model.labels_, values).reindex(range(len(shown)), fill_value=0)
    if not getattr(values.dtype, "ordered", False):
        counts = counts.reindex(columns=in_order(counts.columns))
    shares = counts.to_numpy() / np.maximum(counts.to_numpy().sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    width = max(LINE, width - LETTER * (max(map(len, shown)) - 3))
    cell = np.array([LINE, 0.8 * LETTER * len(f"{counts.max(axis=None):,}") + 1])
    fits = len(counts) <= MOST_TICKS and (cell * counts.shape < (height, width)).all()
    for row, column in np.argwhere(shares > 0) if fits else ():
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(
            column, row, f"{counts.iat[row, column]:,}", ha="center", va="center", color=colour, size="small"
        )
    levels = literals((f"{level:g}" if isinstance(level, float) else level for level in counts), 16)
    ticks_below(ax, np.arange(len(levels)), levels, width)
    ax.set_yticks(
        *some_ticks(np.arange(len(shown)), shown, max(LINE, height - LETTER * max(map(len, levels)) / 2))
    )
    ax.set(xlabel=title, ylabel="cluster")
    return ax
