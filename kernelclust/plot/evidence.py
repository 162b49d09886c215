"""Plots of how well the clusters hold up, against resampling and against noise."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter
from scipy.cluster.hierarchy import leaves_list, linkage
from sklearn.utils.validation import check_is_fitted

from kernelclust.graphs.noise_test import CLEAR
from kernelclust.model.levels import resampled_labels
from kernelclust.model.model import model_of
from kernelclust.plot.facts import keeps_levels, some_of_each
from kernelclust.plot.style import (
    ACCENT,
    MUTED,
    Names,
    axes_for,
    bars,
    cluster_names,
    colours,
    label_blocks,
)

PAIRED = 600  # samples in the consensus matrix, about one for each pixel
_ON_WHITE = {"facecolor": "white", "edgecolor": "none", "pad": 1}


def _check_several_clusters(model: Any) -> None:
    if not model.labels_.any():
        raise ValueError("all samples are in one cluster, which no resample can change; draw model.at(2)")


def _value_bars(ax: Axes, values: np.ndarray, start: float, colour: Any, numbers: str, at: float = 0) -> None:
    rows = np.flatnonzero(np.isfinite(values))
    ax.barh(rows, values[rows] - start, height=0.6, left=at + start, color=colour[rows])
    for row in rows:
        tip, text = (at + max(values[row], start), row), numbers.format(values[row])
        ax.annotate(text, tip, (4, 0), textcoords="offset points", va="center", bbox=_ON_WHITE)


def levels(model: Any, ax: Axes | None = None) -> Axes:
    """The rows of `levels_`: their scores, stabilities and leads over noise. Dark is the model's."""
    check_is_fitted(model, "labels_")
    if (table := getattr(model, "levels_", None)) is None:
        raise ValueError(f'this {type(model).__name__} has no levels_; fit it with n_clusters="auto"')
    counts = table["n_clusters"].to_numpy()
    if (counts == 1).all():
        raise ValueError("the only level is one cluster, for which there is no evidence to draw")
    ax, own = axes_for(model, ax), getattr(model, "n_clusters_", model.labels_.max() + 1)
    colour = np.where(counts == own, ACCENT, MUTED)
    # One cluster is perfectly stable, which is no evidence for it.
    stable, ratios = (np.where(counts > 1, table[name], np.nan) for name in ("stability", "above_noise"))
    _value_bars(ax, stable, 0, colour, "{:.2f}", 1.75)
    _value_bars(ax, table["score"].to_numpy(float), 0, colour, "{:.2f}")
    ax.set_yticks(np.arange(len(counts)), [f"{count:,}" for count in counts])
    ax.set_xticks([0, 1, 1.75, 2.75], ["0", "1", "0", "1"])
    ax.set(xlim=(0, 5.4), ylim=(max(len(counts), 3) - 0.4, -0.6), ylabel="clusters, best first")
    ax.set_xticks([0.5, 2.25], ["\nscore", "\nstability"], minor=True)
    ax.tick_params(axis="x", which="minor", length=0, pad=9)
    ax.spines["bottom"].set_bounds(0, 2.75)

    beside = ax.inset_axes((0.66, 0, 0.34, 1), xscale="log", ylim=ax.get_ylim(), yticks=[], facecolor="none")
    _value_bars(beside, ratios, 1, colour, "{:.1f}×")
    low, high = np.nanmin([*ratios, 0.95]), np.nanmax([*ratios, 1.5 * CLEAR])
    beside.axvline(1, color="black", linewidth=0.8)
    beside.axvline(CLEAR, color="grey", linestyle=":")
    ticks = [tick for tick in (1, CLEAR, 5, 20, 100) if tick <= 1.3 * high]
    beside.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    beside.xaxis.set_minor_locator(NullLocator())
    beside.set(xlim=(low, high * (high / low) ** 0.7), xlabel="separation ÷ noise")
    beside.spines[["top", "left", "right"]].set_visible(False)
    for row in np.flatnonzero(np.isnan(ratios)).tolist():
        where, x, text = (ax, 0.05, "no structure") if counts[row] == 1 else (beside, 1.05, "not measured")
        where.text(x, row, text, va="center", style="italic", bbox=_ON_WHITE)
    return ax


def _paired_rows(model: Any) -> np.ndarray:
    """Samples by cluster, and within one so that those that the resamples keep together are adjacent."""
    chosen = []
    for rows in some_of_each(model.labels_, PAIRED):
        if len(rows) > 2:
            rows = rows[leaves_list(linkage(resampled_labels(model_of(model), rows).T, "average", "hamming"))]
        chosen.append(rows)
    return np.concatenate(chosen)


def consensus(model: Any, ax: Axes | None = None, *, names: Names = None) -> Axes:
    """How often the resamples put two samples together, for up to about 600 samples ordered by cluster."""
    check_is_fitted(model, "labels_")
    if not keeps_levels(model):
        raise ValueError(
            f"this {type(model).__name__} keeps no resamples; a new fit of AutoCluster does. "
            "plot.kernel shows how alike the samples are"
        )
    _check_several_clusters(model)
    ax, shown, rows = axes_for(model, ax), cluster_names(model, names), _paired_rows(model)
    resampled = resampled_labels(model_of(model), rows)
    together = sum(labels[:, None] == labels for labels in resampled) / len(resampled)
    image = ax.imshow(together, cmap="Blues", vmin=0, vmax=1)
    label_blocks(ax, model.labels_[rows], shown)
    strip = colours(len(shown))[model.labels_[rows], None]
    ax.inset_axes((-0.03, 0, 0.022, 1)).imshow(strip, aspect="auto", interpolation="nearest")
    ax.child_axes[-1].set_axis_off()
    ax.tick_params(axis="y", pad=10)
    ax.figure.colorbar(
        image,
        cax=ax.inset_axes((1.03, 0.2, 0.035, 0.6)),
        format=PercentFormatter(1),
        ticks=[0, 0.5, 1],
        label=f"together, in {len(resampled)} resamples",
    )
    return ax


def stability(model: Any, ax: Axes | None = None, *, names: Names = None) -> Axes:
    """Each cluster's `cluster_stability()`, which this computes: 1 if every resample finds it again."""
    check_is_fitted(model, "labels_")
    if not hasattr(model, "cluster_stability"):
        raise ValueError(f"{type(model).__name__} has no cluster_stability() to draw; AutoCluster has")
    _check_several_clusters(model)
    ax, shown = axes_for(model, ax), cluster_names(model, names)
    bars(ax, shown, model.cluster_stability()[: len(shown)], colours(len(shown)), "{:.2f}")
    ax.set(xlim=(0, 1.2), xticks=[0, 0.5, 1], xlabel="overlap with its best match", ylabel="cluster")
    ax.spines["bottom"].set_bounds(0, 1)
    return ax
