"""Kaplan–Meier curves of the clusters, above the numbers at risk."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from kernelclust.metrics.follow_up import FollowUp
from kernelclust.metrics.survival import Curve, compare_survival
from kernelclust.model.model import model_of
from kernelclust.plot.facts import for_samples
from kernelclust.plot.style import (
    LETTER,
    LINE,
    MUTED,
    Names,
    axes_for,
    cluster_names,
    colours,
    literal,
    p_text,
    points_across,
)

MOST_NAMED = 12  # curves; the others are grey
MOST_BANDS = 2
_MOST_MARKS = 1000  # times in a curve, above which its marks and its band would be a smear
_BELOW = 48.0  # points, for the axis's numbers and title


def height(n_clusters: int) -> float:
    """In inches, with the numbers at risk."""
    return 4 + min(n_clusters, MOST_NAMED) * LINE / 72


def _draw_curve(ax: Axes, curve: Curve, band: bool, **style: Any) -> None:
    times, survival = np.append(0, curve.times), np.append(1, curve.survival)
    ax.plot(times, survival, drawstyle="steps-post", **style)
    if "label" not in style or len(times) > _MOST_MARKS:
        return
    censored = curve.censored > 0
    ax.scatter(curve.times[censored], curve.survival[censored], 22, color=style["color"], marker="|", lw=0.9)
    if band:
        low, high = curve.limits
        ax.fill_between(curve.times, low, high, step="post", color=style["color"], alpha=0.12, lw=0)


def _draw(ax: Axes, follow_up: FollowUp, labels: np.ndarray, names: list[str]) -> None:
    sizes, width = np.bincount(labels[follow_up.known]), points_across(ax)[0]
    followed, palette = np.flatnonzero(sizes), colours(len(names))
    named = np.sort(followed[np.argsort(-sizes[followed], kind="stable")[:MOST_NAMED]])
    end = follow_up.time[follow_up.known].max() or 1.0
    digits = max(len(f"{sizes.max():,}"), len(f"{end:,.0f}")) + 3
    steps = int(np.clip((1.15 * width - LETTER * max(map(len, names))) / (LETTER * digits), 3, 8))
    ticks = np.array(
        [t for t in MaxNLocator(steps, steps=[1, 2, 2.5, 5, 10]).tick_values(0, end) if t <= end]
    )

    def write(text: str, x: float, row: float, shift: float = 0.0, **style: Any) -> None:
        place, below = ax.get_xaxis_transform(), (shift, -_BELOW - LINE * row)
        ax.annotate(text, (x, 0), below, place, "offset points", va="center", size=9, **style)

    margin = -8 - LETTER * len(f"{sizes.max():,}") / 2
    write("Number at risk", 0, 0, margin - 8, weight="bold")
    for cluster in followed:
        curve = Curve.of(follow_up.take(labels == cluster))
        if cluster not in named:
            _draw_curve(ax, curve, False, color=MUTED, linewidth=0.7, zorder=1)
            continue
        _draw_curve(ax, curve, len(followed) <= MOST_BANDS, color=palette[cluster], label=names[cluster])
        row = np.searchsorted(named, cluster) + 1.1
        write("■", 0, float(row), margin, ha="right", color=palette[cluster])
        write(names[cluster], 0, float(row), margin - LINE, ha="right")
        for time, count in zip(ticks, curve.at_risk_from(ticks), strict=True):
            write(f"{count:,}", time, float(row), ha="center")
    ax.set_xticks(ticks, [f"{tick:,.10g}" for tick in ticks])
    ax.set(xlim=(0, 1.03 * end), ylim=(0, 1.02), ylabel="without the event")
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def survival(model: Any, time: Any, event: Any, ax: Axes | None = None, *, names: Names = None) -> Axes:
    """Each cluster's Kaplan–Meier curve, with the numbers at risk and the log-rank test.

    `time` and `event` are as in `metrics.logrank`: Series indexed by sample, or values in their order.
    Samples that lack either are left out. Beyond the twelve largest clusters, curves are grey.
    """
    time, event = (for_samples(model, each).set_axis(model.sample_ids_) for each in (time, event))
    follow_up, shown = FollowUp.read(time, event), cluster_names(model, names, 16)
    ax = axes_for(model, ax, (6.4, height(len(shown))))
    _draw(ax, follow_up, model.labels_, shown)
    if not model_of(model).is_edited and (test := compare_survival(follow_up, model.labels_)) is not None:
        ax.set_title(f"log-rank p {p_text(test.p_value, test.is_bound)}", loc="right", size="medium")
    ax.set_xlabel(literal("time" if time.name is None else time.name))
    return ax
