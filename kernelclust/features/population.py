"""Draws one population that is like the samples, and takes it through the fitted steps."""

from collections.abc import Callable

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import column_order, dense, squared_distances, without_nan
from kernelclust._numeric.copula import Copula, rotated
from kernelclust._numeric.denoise import WIDE
from kernelclust.data.table import View, Views
from kernelclust.features.geodesics import geodesics, graph_links
from kernelclust.features.pipeline import Imputer, ViewFeatures, spread_out
from kernelclust.features.points import Points
from kernelclust.features.prepare import PreparedView
from kernelclust.graphs.noise_test import with_spreads

Finish = Callable[[np.ndarray, np.ndarray], np.ndarray]


@attrs.frozen(eq=False)
class _Source:
    """One view of the samples that are present in it."""

    features: np.ndarray
    copula: Copula
    finish: Finish
    """Makes features of the copula's table and of a rotation of the `rest`."""
    rest: np.ndarray = attrs.Factory(lambda self: self.features[:, :0], takes_self=True)


def _of_columns(own: PreparedView, view: View) -> _Source:
    """Draw the user's own columns, and prepare them."""

    def finish(table: np.ndarray, rest: np.ndarray) -> np.ndarray:
        return own.transform(View(view.name, view.form, table, view.columns))

    return _Source(own.transform(view), Copula(dense(view.read()), view.leaders), finish)


def _of_components(own: PreparedView, view: View) -> _Source:
    """Draw the columns that weigh most in a wide view. The sum of the many others is Gaussian."""
    assert own.denoiser is not None
    loadings = own.denoiser.axes * own.denoiser.shrinkage
    used = np.argsort(-np.square(loadings).sum(axis=1), kind="stable")[: 2 * WIDE]
    table, loadings = own.plain(view, used), loadings[used]
    scores = attrs.evolve(own, denoiser=attrs.evolve(own.denoiser, unit_rows=False)).transform(view)
    means, unit_rows = own.denoiser.means[used], own.denoiser.unit_rows

    def finish(table: np.ndarray, rest: np.ndarray) -> np.ndarray:
        rows = with_spreads(without_nan(table - means) @ loadings + rest, scores) + scores.mean(axis=0)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-300) if unit_rows else rows

    rest = scores - without_nan(table - means) @ loadings
    return _Source(own.transform(view), Copula(table), finish, rest)


def _of_graph(links: sparse.csr_array, nodes: np.ndarray, variance: float) -> _Source:
    """Draw positions like the nodes', and link each to as many of its nearest as the node has links."""
    positions, degrees = geodesics(links, nodes)[0], np.diff(links.indptr)[nodes].clip(max=len(nodes) - 1)
    positions *= np.sqrt(variance / (positions.var(axis=0).sum() or 1.0))

    def finish(table: np.ndarray, rest: np.ndarray) -> np.ndarray:
        ranks = squared_distances(table, table).argsort(axis=1).argsort(axis=1)
        # A link that either end asks for is made, which adds about a third.
        linked = np.minimum(ranks, ranks.T) <= np.minimum.outer(degrees, degrees) * 0.75
        found = geodesics(sparse.csr_array(linked.astype(float)), np.arange(len(table)))[0]
        return with_spreads(found, positions)

    return _Source(positions, Copula(positions), finish)


def _source(step: ViewFeatures, view: View, rows: np.ndarray) -> _Source:
    own, some = step.preparation, view.take(rows)
    if (links := graph_links(view, isinstance(own, PreparedView) and own.part.name == "links")) is not None:
        return _of_graph(links, (np.cumsum(view.present) - 1)[rows[some.present]], step.variance)
    assert own is not None
    if isinstance(own, PreparedView) and own.denoiser is not None:
        return _of_components(own, some)
    if (
        isinstance(own, PreparedView)
        and not own.takes_text
        and view.shift is None
        and view.data.shape[1] <= 2 * WIDE
    ):
        return _of_columns(own, some)
    features = dense(own.transform(some))
    return _Source(features, Copula(features), lambda table, rest: table)


class Population:
    """The features of some samples, and draws of as many from one population like them.

    Each view keeps its absent samples, and each column its missing values. All the views share a rotation,
    which keeps the correlations between them too.
    """

    def __init__(
        self, steps: list[ViewFeatures], views: Views, rows: np.ndarray, axes: np.ndarray | None
    ) -> None:
        """`axes` are the directions that are kept of the features, if some are left out."""
        self._axes = axes
        used = [
            (s, view) for s, view in zip(steps, views, strict=True) if s.weight and view.present[rows].any()
        ]
        self._present = np.array([view.present[rows] for _, view in used])
        self._sources = [_source(step, view, rows) for step, view in used]
        self._steps = [
            attrs.evolve(step, order=column_order(source.features))
            for (step, _), source in zip(used, self._sources, strict=True)
        ]
        parts = [
            spread_out(part - part.mean(axis=0), present)
            for source, present in zip(self._sources, self._present, strict=True)
            for part in (source.copula.scores, source.rest)
        ]
        self._scores, self._ends = np.hstack(parts), np.cumsum([part.shape[1] for part in parts])
        self.rows = self._completed([source.features for source in self._sources])

    def _completed(self, blocks: list[np.ndarray]) -> np.ndarray:
        each = zip(self._steps, blocks, self._present, strict=True)
        points = Points([spread_out(step.weighted(block), has) for step, block, has in each], self._present)
        rows = Imputer(points)(points).matrix()
        return rows if self._axes is None or len(self._axes) != rows.shape[1] else rows @ self._axes

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        parts = np.split(rotated(self._scores, rng), self._ends[:-1], axis=1)
        each = zip(self._sources, self._present, parts[::2], parts[1::2], strict=True)
        return self._completed(
            [own.finish(own.copula.table(scores[has]), rest[has]) for own, has, scores, rest in each]
        )
