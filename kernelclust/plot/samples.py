"""Plots with a mark for each sample."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from kernelclust.plot.facts import Facts
from kernelclust.plot.style import (
    ACCENT,
    LETTER,
    LINE,
    Names,
    axes_for,
    cluster_names,
    colours,
    label_blocks,
    points_across,
)


def _places(ax: Axes, points: np.ndarray, labels: np.ndarray, shown: list[str]) -> dict[int, np.ndarray]:
    """For each name that has room, a place at its cluster's middle or just beside it."""
    low, high = points.min(axis=0), points.max(axis=0)
    unit = np.array([1.1, 1.18]) * np.maximum(high - low, 1e-300) / points_across(ax)
    places: dict[int, np.ndarray] = {}
    halves = [unit * (1.15 * LETTER * len(name) + 5, LINE + 3) / 2 for name in shown]
    for cluster in np.unique(labels).tolist():
        half, (first, middle, third) = (
            halves[cluster],
            np.quantile(points[labels == cluster], [0.1, 0.5, 0.9], axis=0),
        )
        if third[1] - first[1] < 3 * half[1]:  # the name would hide the whole cluster
            middle[1] = third[1] + 1.3 * half[1]
        middle[0] = np.clip(middle[0], low[0] + half[0] - LINE * unit[0], high[0] - half[0] + LINE * unit[0])
        for place in (middle + np.array([0, step * half[1]]) for step in (0, 1, -1, 2.1, -2.1)):
            if all((np.abs(place - other) >= half + halves[k]).any() for k, other in places.items()):
                places[cluster] = place
                break
    return places


def embedding(model: Any, X: Any, ax: Axes | None = None, *, names: Names = None) -> Axes:
    """Up to about 1,000 samples as the model sees them, flattened to a plane and coloured by cluster."""
    facts, ax, shown = Facts.of(model, X), axes_for(model, ax), cluster_names(model, names)
    (points, method), labels = facts.plane, model.labels_[facts.rows]
    size = float(np.clip(6000 / len(points), 8, 36))
    ax.scatter(points[:, 0], points[:, 1], c=colours(len(shown))[labels], s=size, linewidths=0, alpha=0.8)
    box = {"boxstyle": "round,pad=0.1", "facecolor": "white", "edgecolor": "none", "alpha": 0.75}
    for cluster, (x, y) in _places(ax, points, labels, shown).items():
        ax.text(x, y, shown[cluster], ha="center", va="center", weight="bold", bbox=box)
    ax.margins(y=0.09)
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
