"""A summary of some columns, from which the markers of any number of clusters can be had without the data."""

from collections.abc import Collection, Mapping

import attrs
import numpy as np
import pandas as pd

from kernelclust._numeric.arrays import column_moments, reciprocal, row_blocks, without_nan
from kernelclust._numeric.scales import magnified
from kernelclust.data.pooling import FEWEST_POOLED, averaging, large_groups, runs
from kernelclust.data.table import View, Views
from kernelclust.explain.markers import (
    Gauge,
    Gauges,
    contrast,
    feature_names,
    has_columns,
    less_batches,
    marker_table,
    nuisances,
    strongest,
)

_COLUMNS = 200  # of a view
_BLOCK = 1 << 19  # numbers


def _telling_columns(view: View, partitions: np.ndarray, gauges: Gauges) -> np.ndarray:
    """Return all the columns of a narrow view, or those that most mark a cluster of these partitions."""
    if (width := view.data.shape[1]) <= _COLUMNS:
        return np.arange(width)
    groups = row_blocks(len(partitions), (partitions.max() + 1) * width, _BLOCK)
    effects = (contrast(view, list(partitions[group]), gauges).effects for group in groups)
    ranks = np.array([strongest(own[None], _COLUMNS) for each in effects for own in each])
    return np.sort(pd.unique(ranks.T.ravel())[:_COLUMNS])


@attrs.frozen(eq=False)
class Excerpt:
    """Up to 200 columns of each view for some samples; once saved, as means of a few like samples."""

    tables: dict[str, pd.DataFrame]
    """By view, pools × columns."""
    spreads: dict[str, np.ndarray] | None
    """The columns' standard deviations among the samples. None if each pool is one sample."""
    nodes: np.ndarray
    """The node of each sample."""
    pools: np.ndarray
    """The pool of each sample."""
    counted: dict[str, float] = attrs.field(factory=dict)
    """The `log_of_base` of each view of counts."""

    @classmethod
    def of(
        cls, views: Views, nodes: np.ndarray, levels: np.ndarray, gauges: Mapping[str, Gauge]
    ) -> "Excerpt":
        """Take it from the samples of these `nodes`. `levels` are partitions of the nodes."""
        tables = {}
        for view in filter(has_columns, views):
            columns = _telling_columns(view, levels[:, nodes], gauges)
            table = gauges[view.name].table(view, columns)
            if nuisances(view) is not None:
                offsets = contrast(view, [levels[0, nodes]], gauges).offsets
                table = less_batches(view, table, offsets if offsets is None else offsets[:, columns])
            tables[view.name] = pd.DataFrame(table, columns=feature_names(view)[columns].tolist())
        counted = {name: base for name, own in gauges.items() if (base := own.log_of_base) is not None}
        return cls(tables, None, nodes, np.arange(len(nodes)), counted)

    def pooled(self, levels: np.ndarray, resampled: np.ndarray) -> "Excerpt":
        """Return it with samples pooled that share a cluster at every level and in most resamples."""
        if self.spreads is not None:
            return self
        groups = large_groups(np.unique(levels[:, self.nodes], axis=1, return_inverse=True)[1].ravel())
        order, pools = np.lexsort(resampled[:, self.nodes]), np.empty(len(groups), dtype=int)
        pools[order] = runs(groups[order])
        means, tables, spreads = averaging(pools), {}, {}
        for name, table in self.tables.items():
            values, enlarged = magnified(table.to_numpy(float))
            known = means @ ~np.isnan(values)
            # A pool in which few values are known would give those away.
            whole = known * np.bincount(pools)[:, None] > FEWEST_POOLED - 0.5
            pooled = np.where(whole, means @ without_nan(values) * reciprocal(known) / enlarged, np.nan)
            tables[name], spreads[name] = (
                pd.DataFrame(pooled, columns=table.columns),
                column_moments(values)[1] ** 0.5 / enlarged,
            )
        return Excerpt(tables, spreads, self.nodes, pools, self.counted)

    def without(self, views: Collection[str]) -> "Excerpt":
        tables = {name: table for name, table in self.tables.items() if name not in views}
        return attrs.evolve(
            self, tables=tables, spreads=self.spreads and {name: self.spreads[name] for name in tables}
        )

    def markers(self, node_labels: np.ndarray) -> pd.DataFrame:
        views = [
            View(name, "numbers", t.to_numpy(), t.columns.tolist(), self.pools)
            for name, t in self.tables.items()
        ]
        gauges, contrasts = {name: Gauge(log_of_base=base) for name, base in self.counted.items()}, {}
        for view in views:
            found = contrast(view, [node_labels[self.nodes]], gauges)
            if self.spreads is not None:  # the pools' means spread less than the samples did, and hide zeros
                differences = np.nan_to_num(found.inside - found.outside) * (found.effects != 0)
                unknown = np.full_like(differences, np.nan)
                effects = differences * reciprocal(self.spreads[view.name])
                found = attrs.evolve(found, effects=effects, expressed=(unknown, unknown))
            contrasts[view.name] = found
        return marker_table(Views(views), contrasts)
