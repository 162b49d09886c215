"""The tree of how clusters split from one level to the next."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from sklearn.utils.validation import check_is_fitted

from kernelclust.model.levels import level_labels
from kernelclust.model.model import model_of
from kernelclust.plot.facts import keeps_levels
from kernelclust.plot.style import MUTED, Names, axes_for, cluster_names, colours

_GAPS = 0.2  # between a level's clusters, together; the samples have a height of 1
_WIDTH = 0.2  # of a block; the levels are 1 apart
_LINE = 0.045  # the height that a label needs
_THIN = 0.004  # a block of less needs an outline to be seen
_ALONG = np.linspace(0, 1, 12)
_EASED = _ALONG**2 * (3 - 2 * _ALONG)


def _shares(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The share of the samples that each cluster of one partition has in common with each of another."""
    height, width = first.max() + 1, second.max() + 1
    return np.bincount(first * width + second, minlength=height * width).reshape(height, width) / len(first)


def _tops(sizes: np.ndarray, order: np.ndarray) -> np.ndarray:
    gap, tops = _GAPS / len(sizes), np.empty(len(sizes))
    tops[order] = np.cumsum(sizes[order] + gap) - sizes[order] - gap / 2
    return tops


def _under_parents(flow: np.ndarray, parents_tops: np.ndarray) -> np.ndarray:
    """An order in which few bands cross: by the main parent, then towards the others."""
    pull = parents_tops @ flow / flow.sum(axis=0).clip(min=1e-12)
    return np.lexsort((pull, parents_tops[flow.argmax(axis=0)]))


def _bands(x: int, flow: np.ndarray, left: np.ndarray, right: np.ndarray, colour: Any) -> PolyCollection:
    pairs = sorted(np.argwhere(flow).tolist(), key=lambda pair: (left[pair[0]], right[pair[1]]))
    along, left, right = x + _WIDTH / 2 + (1 - _WIDTH) * _ALONG, left.copy(), right.copy()
    outlines, shades = [], []
    for parent, child in pairs:
        top, share = left[parent] + (right[child] - left[parent]) * _EASED, flow[parent, child]
        outlines.append(np.column_stack([[*along, *along[::-1]], [*top, *top[::-1] + share]]))
        shades.append(colour[child])
        left[parent] += share
        right[child] += share
    # An outline keeps a rare cluster's main band in sight, and stray samples faint.
    widths = [0.5 * (flow[parent, child] == flow[:, child].max()) for parent, child in pairs]
    return PolyCollection(outlines, facecolors=shades, edgecolors=shades, linewidths=widths, alpha=0.4)


def _label_blocks(ax: Axes, x: int, middles: np.ndarray, sizes: np.ndarray, labels: list[str]) -> None:
    """As many as have room and hide no other block, the largest first."""
    box = {"boxstyle": "round,pad=0.1", "facecolor": "white", "edgecolor": "none", "alpha": 0.75}
    taken: list[float] = []
    for cluster in np.argsort(-sizes, kind="stable"):
        covers = np.sum(np.abs(middles - middles[cluster]) < _LINE / 2)
        if covers == 1 and all(abs(middles[cluster] - y) > _LINE for y in taken):
            taken.append(middles[cluster])
            ax.text(x, taken[-1], labels[cluster], ha="center", va="center", size="x-small", bbox=box)


def tree(model: Any, ax: Axes | None = None, *, names: Names = None) -> Axes:
    """The clusters of each level, coarsest first, joined by bands as wide as the samples that they share.

    A finer cluster has the colour of the model's cluster that holds most of it; coarser ones are grey.
    """
    check_is_fitted(model, "labels_")
    if not keeps_levels(model):
        raise ValueError(
            f"this {type(model).__name__} keeps the labels of no other level; a new fit of AutoCluster does"
        )
    partitions = level_labels(model_of(model))
    if len(partitions) < 2:
        raise ValueError(
            "the model has one level, so nothing splits; fit it without n_clusters, or draw model.at(k) "
            "for another k"
        )
    ax, shown = axes_for(model, ax), cluster_names(model, names)
    own, counts = next(iter(partitions)), sorted(partitions)
    numbered = shown == cluster_names(model, None)  # beside names, other levels' numbers would mislead
    flows = [_shares(partitions[a], partitions[b]) for a, b in itertools.pairwise(counts)]
    tops = np.empty(0)
    for x, count in enumerate(counts):
        in_own = _shares(partitions[count], model.labels_)
        sizes, colour = in_own.sum(axis=1), colours(len(shown))[in_own.argmax(axis=1)]
        if count < own:
            colour[:] = to_rgb(MUTED)
        order = _under_parents(flows[x - 1], tops) if x else np.arange(len(sizes))
        before, tops = tops, _tops(sizes, order)
        if x:
            ax.add_collection(_bands(x - 1, flows[x - 1], before, tops, colour))
        ax.bar(x, sizes, _WIDTH, tops, color=colour, edgecolor=colour, linewidth=0.6 * (sizes < _THIN))
        if count == own or numbered:
            labels = shown if count == own else list(map(str, range(len(sizes))))
            _label_blocks(ax, x, tops + sizes / 2, sizes, labels)
    ax.set_xticks(range(len(counts)), [f"{count:,}" for count in counts])
    ax.get_xticklabels()[counts.index(own)].set_fontweight("bold")
    ax.set(xlim=(-_WIDTH, len(counts) - 1 + _WIDTH), ylim=(1 + _GAPS, 0), yticks=[], xlabel="clusters")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax
