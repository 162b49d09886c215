"""Plots with a mark for each sample."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from kernelclust.plot.facts import Facts
from kernelclust.plot.style import ACCENT, MOST_TICKS, Names, axes_for, cluster_names, colours, label_blocks


def embedding(model: Any, X: Any, ax: Axes | None = None, *, names: Names = None) -> Axes:
    """Up to about 1,000 samples as the model sees them, flattened to a plane and coloured by cluster."""
    facts, ax, shown = Facts.of(model, X), axes_for(model, ax), cluster_names(model, names)
    (points, method), labels = facts.plane, model.labels_[facts.rows]
    size = float(np.clip(6000 / len(points), 8, 36))
    ax.scatter(points[:, 0], points[:, 1], c=colours(len(shown))[labels], s=size, linewidths=0, alpha=0.8)
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "none", "alpha": 0.75}
    for cluster in np.unique(labels) if len(shown) <= MOST_TICKS else ():
        x, y = np.median(points[labels == cluster], axis=0)
        ax.text(x, y, shown[cluster], ha="center", va="center", weight="bold", bbox=box)
    ax.set(xlabel=f"{method} 1", ylabel=f"{method} 2", xticks=[], yticks=[])
    return ax


def kernel(model: Any, X: Any, ax: Axes | None = None, *, names: Names = None) -> Axes:
    """The learned kernel among up to about 1,000 samples, ordered by cluster. Darker is more alike."""
    facts, ax, shown = Facts.of(model, X), axes_for(model, ax), cluster_names(model, names)
    matrix = facts.kernel
    others = matrix[~np.eye(len(matrix), dtype=bool)]
    low, high = np.quantile(others, [0.02, 0.98]) if len(others) else (0, 1)
    ax.imshow(matrix, cmap="Blues", vmin=low, vmax=high if high > low else matrix.max())
    label_blocks(ax, model.labels_[facts.rows], shown)
    return ax


def confidence(model: Any, X: Any, ax: Axes | None = None) -> Axes:
    """A histogram of how firmly the samples sit in their clusters."""
    certainty, ax = Facts.of(model, X).certainty, axes_for(model, ax)
    ax.hist(
        certainty, bins=20, range=(min(0, certainty.min()), max(1, certainty.max())), color=ACCENT, rwidth=0.9
    )
    ax.set(xlabel=certainty.name, ylabel="samples")
    return ax
