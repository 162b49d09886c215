"""What the plots share: axes, colours, and labels that stay text."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

ACCENT = "#3b6ea5"
MUTED = "#b8c2cf"
MOST_TICKS = 25
_LINES = 20  # of text, along a side of a matrix
_LONGEST_LABEL = 28

Names = Sequence[Any] | None


def axes_for(model: Any, ax: Axes | None) -> Axes:
    check_is_fitted(model, "labels_")
    if ax is None:
        from matplotlib import pyplot  # only here, since it picks a window system

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: Any, longest: int = _LONGEST_LABEL) -> str:
    """Users' text, shortened, and kept from being read as mathematics."""
    text = "".join(character if character.isprintable() else " " for character in str(text))
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")


def cluster_names(model: Any, names: Names) -> list[str]:
    return [literal(names[k] if names else k) for k in range(int(model.labels_.max()) + 1)]


def colours(count: int) -> np.ndarray:
    palette = np.array(matplotlib.colormaps["tab20"].colors)  # type: ignore[attr-defined]
    return np.concatenate([palette[::2], palette[1::2]])[np.arange(count) % len(palette)]


def some_ticks(positions: Any, labels: Sequence[str]) -> tuple[Any, Sequence[str]]:
    """As many as can be read."""
    step = -(-len(labels) // MOST_TICKS)
    return np.asarray(positions)[::step], labels[::step]


def bars(ax: Axes, labels: list[str], lengths: Any, colour: Any, numbers: str) -> None:
    drawn = ax.barh(np.arange(len(labels)), lengths, color=colour)
    ax.set_yticks(*some_ticks(np.arange(len(labels)), labels))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.margins(x=0.2)
    if len(labels) <= MOST_TICKS:
        ax.bar_label(drawn, fmt=numbers, padding=3)


def label_blocks(ax: Axes, labels: np.ndarray, shown: list[str]) -> None:
    """Names the clusters along a matrix of samples that are ordered by their `labels`."""
    clusters, starts, sizes = np.unique(labels, return_index=True, return_counts=True)
    middles, named = starts + sizes / 2 - 0.5, list[int]()
    for block in np.argsort(-sizes, kind="stable"):  # as many as have room, the largest first
        if (np.abs(middles[named] - middles[block]) >= len(labels) / _LINES).all():
            named.append(block)
    ticks = middles[sorted(named)], [shown[cluster] for cluster in clusters[sorted(named)]]
    ax.set_xticks(*ticks, rotation=90 * (max(map(len, shown)) > 3 or len(shown) > 10))
    ax.set_yticks(*ticks)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
