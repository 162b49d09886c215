"""The heat map of each view's markers, under bars for the clusters and the annotations."""

from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.offsetbox import AnnotationBbox, HPacker, TextArea
from matplotlib.ticker import MaxNLocator
from scipy import linalg

from kernelclust._numeric.arrays import column_moments, reciprocal
from kernelclust.data.checks import check_count
from kernelclust.data.table import View
from kernelclust.explain.markers import less_batches, strongest
from kernelclust.metrics.classes import is_measurement
from kernelclust.plot.facts import Facts, for_samples, some_of_each
from kernelclust.plot.style import (
    ABSENT,
    LETTER,
    LINE,
    Names,
    axes_for,
    cluster_names,
    colours,
    in_order,
    literal,
    literals,
    points_across,
    spaced_blocks,
)

DRAWN = 600  # samples, about one for each pixel
_ROWS, _FEWEST_ROWS, _PER_CLUSTER = 48, 6, 8  # markers: in all, of a view, and of a cluster in one view
_REACH = 2.5  # deviations, at the ends of the colour scale
_HEADING, _KEY = 1.6, 3.0  # in rows: above a block, and for the colour scale
# Unlike the clusters' colours, so that no match is suggested.
_PALETTE = [
    "#264653",
    "#e9c46a",
    "#2a9d8f",
    "#e76f51",
    "#6d597a",
    "#b5e48c",
    "#00b4d8",
    "#ffafcc",
    "#7f5539",
    "#3a0ca3",
]
_DARK = 0, 4, 2, 8, 9  # where in the palette each bar starts


def _markers(facts: Facts, count: int | None) -> list[tuple[View, np.ndarray]]:
    """The columns to draw of each view that has weight, grouped by the cluster that they mark."""
    views, chosen = facts.telling_views[: _ROWS // _FEWEST_ROWS], []
    times_marked = np.zeros(facts.model.labels_.max() + 1)
    for view in (view for view in facts.views if view in views):
        effects = facts.contrasts[view.name].effects
        # If there are fewer rows than clusters, those that earlier views passed over come first.
        turns = np.lexsort((-np.abs(effects).max(axis=1), times_marked))
        turns = turns[effects[turns].any(axis=1)]
        columns = strongest(effects[turns], count or min(_ROWS // len(views), _PER_CLUSTER * len(effects)))
        columns = columns[effects[:, columns].any(axis=0)]
        # Of two clusters, a feature marks both; it goes with the one where it is high.
        own = effects[:, columns] + 1e-9 * np.abs(effects[:, columns]) * (effects[:, columns] > 0)
        marked = np.abs(own).argmax(axis=0)
        times_marked[marked] += 1
        chosen.append((view, columns[np.lexsort((-own[marked, np.arange(len(columns))], marked))]))
    return chosen


def _rows(markers: list[tuple[View, np.ndarray]], n_annotations: int) -> float:
    return (
        sum(len(columns) + _HEADING for _, columns in markers) + (_HEADING + 1) * (n_annotations + 1) + _KEY
    )


def height(facts: Facts, n_annotations: int, n_markers: int | None = None) -> float:
    """In inches, at which every name can be read."""
    return _rows(_markers(facts, n_markers), n_annotations) * LINE / 72 + 0.6


def _deviations(facts: Facts, view: View, columns: np.ndarray, samples: np.ndarray) -> np.ndarray:
    gauge = facts.gauges[view.name]
    values, offsets = gauge.table(some := view.take(samples), columns), facts.contrasts[view.name].offsets
    values = less_batches(some, values, offsets if offsets is None else offsets[:, columns])
    if gauge.is_skewed:
        values = np.log(values.clip(min=0) + np.min(values, initial=1.0, where=values > 0))
    means, variances = column_moments(values)
    return ((values - means) * reciprocal(np.sqrt(variances))).T


def _alike_together(cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """An order of the columns: by cluster, and within one along its first principal component."""
    cells, places = np.nan_to_num(cells).clip(-_REACH, _REACH), np.zeros(len(labels))
    for own in (labels == cluster for cluster in np.unique(labels)):
        places[own] = linalg.svd(cells[:, own] - cells[:, own].mean(axis=1, keepdims=True), False)[2][0]
    return np.lexsort((places, labels))


def _bar(values: pd.Series, palette: list[str], letters: float) -> tuple[np.ndarray, list[tuple[Any, str]]]:
    """Each sample's colour, and a key that takes at most so many letters."""
    if is_measurement(values):
        # The ends are round numbers, as the extremes would be two samples' own values.
        low, *_, high = MaxNLocator().tick_values(values.min(), values.max())
        dark, pale = np.array(to_rgb(palette[0])), 0.92 + 0.08 * np.array(to_rgb(palette[0]))
        shares = ((values - low) / (high - low)).to_numpy(float, na_value=np.nan)[:, None]
        return pale + shares * (dark - pale), [(tuple(pale), f"{low:.4g}"), (tuple(dark), f"{high:.4g}")]
    counts = values.astype(object).value_counts()
    longest = min(8, max(len(str(level)) for level in counts.index))
    room = int(np.clip(letters // (longest + 4), 2, len(palette)))
    levels = in_order(counts.index[: room - (len(counts) > room)])
    key = list(zip(palette, (f"{v:g}" if isinstance(v, float) else str(v) for v in levels), strict=False))
    shades = np.array([*(to_rgb(colour) for colour, _ in key), to_rgb("grey")])
    key += [("grey", "other")] * (len(levels) < len(counts))
    painted = np.where(
        values.isna().to_numpy()[:, None], np.nan, shades[levels.get_indexer(values.astype(object))]
    )
    fits = sum(len(text) + 4 for _, text in key) <= letters
    texts = literals((text for _, text in key), letters if fits else max(5, letters / len(key) - 4))
    return painted, [(colour, text) for (colour, _), text in zip(key, texts, strict=True)]


def _draw_key(ax: Axes, key: list[tuple[Any, str]], y: float, size: float) -> None:
    entries: list[Any] = [
        HPacker(
            children=[
                TextArea("■", textprops={"color": colour, "size": size}),
                TextArea(text, textprops={"size": size}),
            ],
            sep=2,
            pad=0,
            align="baseline",
        )
        for colour, text in key
    ]
    row = HPacker(children=entries, sep=8, pad=0, align="baseline")
    ax.add_artist(AnnotationBbox(row, (-0.5, y), box_alignment=(0, 0), frameon=False, pad=0))


def heatmap(
    model: Any,
    X: Any,
    ax: Axes | None = None,
    *,
    annotations: Any = None,
    names: Names = None,
    n_markers: int | None = None,
) -> Axes:
    """Each view's best markers in up to about 600 samples, ordered by cluster, under bars for `annotations`.

    `annotations` is a DataFrame or a Series, indexed by sample or in the samples' order. `n_markers` is the
    number of rows for each view; by default the views share 48.
    """
    facts = Facts.of(model, X)
    markers = _markers(facts, None if n_markers is None else check_count("n_markers", n_markers))
    if not markers:
        raise ValueError("there are no markers to draw: there is one cluster, or no view has columns")
    columns = [for_samples(model, column) for _, column in pd.DataFrame(annotations).items()]
    ax = axes_for(model, ax, (9, height(facts, len(columns), n_markers)))
    samples = np.concatenate(some_of_each(model.labels_, DRAWN))
    deviations = [_deviations(facts, view, chosen, samples) for view, chosen in markers]
    order = _alike_together(np.vstack(deviations), model.labels_[samples])
    samples = samples[order]
    labels, (width, tall) = model.labels_[samples], points_across(ax)
    rows = _rows(markers, len(columns))
    size = min(9.0, 1.05 * tall / rows)
    letters = 1.25 * width / (LETTER * size / 10)  # across the names and the map together
    longest = min(30.0, 0.33 * letters)
    top, ticks = 0.0, dict[float, str]()

    def block(cells: np.ndarray, titles: list[str], **style: Any) -> Any:
        nonlocal top
        start, top = top + _HEADING, top + _HEADING + len(cells)
        ticks.update({start + row + 0.5: title for row, title in enumerate(literals(titles, longest))})
        ax.vlines(np.flatnonzero(np.diff(labels)) + 0.5, start, top, color="white", linewidth=1)
        extent = (-0.5, len(samples) - 0.5, top, start)
        return ax.imshow(cells, aspect="auto", interpolation="none", extent=extent, **style)

    shown = cluster_names(model, names, 14)
    room = np.array([1.15 * len(name) + 1.5 for name in shown]) / (letters - longest)
    for middle, name in zip(*spaced_blocks(labels, shown, room), strict=True):
        ax.text(middle, _HEADING - 0.25, name, ha="center", va="bottom", size=size, weight="bold")
    block(colours(len(shown))[labels][None], ["cluster"])
    for position, column in enumerate(columns):
        painted, key = _bar(
            column, np.roll(_PALETTE, -_DARK[position % len(_DARK)]).tolist(), letters - longest - 4
        )
        _draw_key(ax, key, top + _HEADING - 0.15, size)
        block(np.where(np.isnan(painted), to_rgb(ABSENT), painted)[None, samples], [str(column.name)])
    scale = matplotlib.colormaps["RdBu_r"].with_extremes(bad=ABSENT)
    for (view, chosen), cells in zip(markers, deviations, strict=True):
        title = literal(view.name, 0.8 * (letters - longest))
        ax.text(-0.5, top + _HEADING - 0.2, title, va="bottom", size=size, weight="bold")
        image = block(cells[:, order], facts.titles(view, chosen), cmap=scale, vmin=-_REACH, vmax=_REACH)
    ax.set_yticks(list(ticks), list(ticks.values()), size=size)
    ax.set(xticks=[], xlim=(-0.5, len(samples) - 0.5), ylim=(rows, 0))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    share = min(0.8, 150 / width)
    legend = ax.inset_axes(((1 - share) / 2, (_KEY - 1.6) / rows, share, 0.7 / rows))
    ax.figure.colorbar(image, cax=legend, orientation="horizontal", ticks=[-2, 0, 2]).outline.set_visible(
        False
    )
    legend.set_xlabel("standard deviations from the mean", size=size, labelpad=1)
    legend.tick_params(labelsize=size, length=2, pad=1)
    return ax
