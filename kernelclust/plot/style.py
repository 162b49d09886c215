"""What the plots share: axes, colours, and labels that stay text."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

ACCENT = "#3b6ea5"
MOST_TICKS = 25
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
