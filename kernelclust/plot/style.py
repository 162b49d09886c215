"""What the plots share: axes, colours, and labels that stay text and have room."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from kernelclust._messages import shortened

ACCENT = "#3b6ea5"
MUTED = "#b8c2cf"
ABSENT = "#d9d9d9"
MOST_TICKS = 25
LINE = 12.0  # points that a line of text takes
LETTER = 6.4  # and a letter, on average
_LINES = 16  # of text, along a side of a matrix
_LONGEST_LABEL = 28
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

Names = Sequence[Any] | None


def axes_for(model: Any, ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    check_is_fitted(model, "labels_")
    if ax is None:
        from matplotlib import pyplot  # only here, since it picks a window system

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def points_across(ax: Axes) -> np.ndarray:
    """The width and the height of the axes, in points, before a layout moves them."""
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi


def told_apart(texts: Iterable[Any], longest: float = _LONGEST_LABEL) -> list[str]:
    """Return the texts shortened. Those that would then look alike are shown from where they differ."""
    whole = [*map(str, texts)]
    short = {text: shortened(text, longest) for text in whole}
    for label in set(short.values()):
        alike = [text for text in short if short[text] == label]
        shared = os.path.commonprefix(alike)  # noqa: RUF071 (these are no paths)
        if len(alike) > 1 and (start := len(re.sub(r"\w{1,8}$", "", shared)) or len(shared)):
            ends = told_apart((text[start:] for text in alike), longest - 1)
            short |= {text: f"…{end}" for text, end in zip(alike, ends, strict=True)}
        elif len(alike) > 1:  # only characters that cannot be printed differ
            short |= {text: f"{label} ({number})" for number, text in enumerate(alike, 1)}
    return [short[text] for text in whole]


def literals(texts: Iterable[Any], longest: float = _LONGEST_LABEL) -> list[str]:
    """Users' texts, shortened, and kept from being read as mathematics."""
    return [text.replace("$", r"\$") for text in told_apart(texts, longest)]


def literal(text: Any, longest: float = _LONGEST_LABEL) -> str:
    return literals([text], longest)[0]


def cluster_names(model: Any, names: Names, longest: float = _LONGEST_LABEL) -> list[str]:
    count = int(model.labels_.max()) + 1
    return literals(range(count) if names is None or not len(names) else list(names)[:count], longest)


def p_text(p_value: float, is_bound: bool = False) -> str:
    """As in "= 0.013", "≤ 1 × 10⁻⁵" or "= 5 × 10⁻²⁹"."""
    sign = "≤" if is_bound or p_value < 1e-300 else "="
    if p_value >= 1e-3:
        return f"{sign} {p_value:#.2g}"
    digit, _, power = f"{max(p_value, 1e-300):.0e}".partition("e")
    return f"{sign} {digit} × 10{str(int(power)).translate(_RAISED)}"


def in_order(levels: pd.Index) -> pd.Index:
    """Categories by name, with plate 2 before plate 10."""

    def padded(level: Any) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(level))

    return levels.sort_values() if levels.dtype.kind in "biuf" else pd.Index(sorted(levels, key=padded))


def colours(count: int) -> np.ndarray:
    first, more = (np.array(matplotlib.colormaps[name].colors) for name in ("tab20", "tab20b"))  # type: ignore[attr-defined]
    palette = np.concatenate([first[::2], first[1::2], more[::2], more[1::2]])
    return palette[np.arange(count) % len(palette)]


def some_ticks(positions: Any, labels: Sequence[str], room: float) -> tuple[Any, Sequence[str]]:
    """As many as can be read in so many points."""
    step = max(1, int(np.ceil(len(labels) * LINE / room)))
    return np.asarray(positions)[::step], labels[::step]


def ticks_below(ax: Axes, positions: Any, labels: Sequence[str], room: float) -> None:
    """Turned on end if they would touch."""
    crowded = len(labels) * LETTER * (max(map(len, labels)) + 1) > room
    ax.set_xticks(*some_ticks(positions, labels, room), rotation=90 * crowded)


def bars(ax: Axes, labels: list[str], lengths: Any, colour: Any, numbers: str) -> None:
    drawn = ax.barh(np.arange(len(labels)), lengths, color=colour)
    positions, shown = some_ticks(np.arange(len(labels)), labels, 1.2 * points_across(ax)[1])
    ax.set_yticks(positions, shown)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.margins(x=0.25)
    if len(shown) == len(labels):
        # Beside the axis and not at the tip, where a negative bar's number would run into its name.
        for row, bar in enumerate(drawn):
            text, tip = numbers.format(bar.get_width()), (max(bar.get_width(), 0), row)
            ax.annotate(text, tip, (3, 0), textcoords="offset points", va="center")
    if np.min(lengths) < 0:
        ax.set_xlim(1.05 * np.min(lengths), max(1.35 * np.max(lengths), -0.4 * np.min(lengths)))


def spaced_blocks(labels: np.ndarray, shown: list[str], room: Any) -> tuple[np.ndarray, list[str]]:
    """The middles and names of as many clusters as have room, the largest first.

    The samples are ordered by their `labels`, and `room` is the share of them that a cluster's name covers.
    """
    clusters, starts, sizes = np.unique(labels, return_index=True, return_counts=True)
    middles, named = starts + sizes / 2 - 0.5, list[int]()
    halves = np.broadcast_to(room, len(shown))[clusters] * len(labels) / 2
    for block in np.argsort(-sizes, kind="stable"):
        if (np.abs(middles[named] - middles[block]) >= halves[named] + halves[block]).all():
            named.append(block)
    return middles[sorted(named)], [shown[cluster] for cluster in clusters[sorted(named)]]


def label_blocks(ax: Axes, labels: np.ndarray, shown: list[str]) -> None:
    """Names the clusters along a matrix of samples that are ordered by their `labels`."""
    ticks = spaced_blocks(labels, shown, 1 / _LINES)
    if max(map(len, shown)) > 3:  # the matrix is symmetric, and long names twice would leave it no room
        ax.set_xticks([])
    else:
        ax.set_xticks(*ticks, rotation=90 * (len(shown) > 10))
    ax.set_yticks(*ticks)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
