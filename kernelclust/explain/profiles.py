"""What a fitted model's clusters are, in the units of the tables that it was fitted on."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust._numeric.arrays import known_counts, mapped, reciprocal, without_nan
from kernelclust.data.table import View, Views
from kernelclust.estimators._base import inspection
from kernelclust.explain.depth import Levels, Ratios, Totals
from kernelclust.explain.markers import Contrast, Gauge, contrast, feature_names, has_columns, marker_table
from kernelclust.features.prepare import PreparedView
from kernelclust.protocols import Matrix

COLUMNS = ["cluster", "view", "feature", "measure", "inside", "outside", "effect"]
SHARE, MEAN, AT_ONE_DEPTH = "share", "mean", "mean at one depth"


def _gauge(view: View, prepared: PreparedView) -> Gauge:
    plain, state = Gauge(prepared.intake.options.zeros == "missing"), prepared.state

    def means(function: Callable[[Matrix], Matrix]) -> np.ndarray:
        sums, counts = np.zeros((2, view.data.shape[1]))
        for _, rows in plain.blocks(view):
            sums += without_nan(function(rows)).sum(axis=0)
            counts += known_counts(rows)
        return sums * reciprocal(counts)

    kind = getattr(prepared.part, "name", None)
    if kind == "antibodies":
        return Gauge(plain.zeros_are_gaps, Ratios(means(lambda rows: mapped(rows, np.log1p))), True)
    if kind not in ("sequencing", "counts"):
        return Gauge(plain.zeros_are_gaps, None, kind == "intensities")
    # The state tells how the part's own input was written, and `log` took the logarithms of that itself.
    written = {} if prepared.intake.options.log else state
    if written.get("logged"):
        return Gauge(plain.zeros_are_gaps, Levels(means(lambda rows: rows)))
    base = written.get("log_of_base", 0.0)
    counted = state.get("counted", 1.0) if prepared.intake.kept is None else 1.0
    return Gauge(
        plain.zeros_are_gaps, Totals(counted * means(lambda r: Totals.counts(r, base)), base), not base
    )


def gauges(model: Any, views: Views) -> dict[str, Gauge]:
    """For each view of columns. Those that the model prepared as counts are read at one depth."""
    fitted = dict(zip(views.names, (f.preparation for f in getattr(model, "_features", ())), strict=False))
    return {
        view.name: _gauge(view, own) if isinstance(own := fitted.get(view.name), PreparedView) else Gauge()
        for view in filter(has_columns, views)
    }


@attrs.define(eq=False, slots=False)
class Profiles:
    """A model and the X that it was fitted on."""

    model: Any
    X: Any

    @cached_property
    def views(self) -> Views:
        """In the model's order."""
        views = inspection.read(self.model, *inspection.split(self.model, self.X))
        wanted = self.model.sample_ids_
        rows = np.arange(views.n_samples) if views.ids is None else pd.Index(views.ids).get_indexer(wanted)
        if views.n_samples != len(wanted) or (rows < 0).any():
            raise ValueError(f"X must hold the {len(wanted):,} samples that the model was fitted on")
        return views if (np.diff(rows) == 1).all() else views.take(rows)

    @cached_property
    def gauges(self) -> dict[str, Gauge]:
        return gauges(self.model, self.views)

    @cached_property
    def contrasts(self) -> dict[str, Contrast]:
        usable = filter(has_columns, self.views)
        return {view.name: contrast(view, [self.model.labels_], self.gauges) for view in usable}

    @cached_property
    def markers(self) -> pd.DataFrame:
        return marker_table(self.views, {name: each.effects for name, each in self.contrasts.items()})

    @cached_property
    def telling_views(self) -> list[View]:
        """Those that have weight and markers, the heaviest first."""
        weights = dict(zip(self.views.names, self.model.view_weights_, strict=True))
        views = [v for v in filter(has_columns, self.views) if self.contrasts[v.name].effects.any()]
        weighted = [view for view in views if weights[view.name] > 0] or views
        return sorted(weighted, key=lambda view: -weights[view.name])

    @staticmethod
    def titles(view: View, columns: np.ndarray) -> list[str]:
        """What to call some features in a figure or a sentence."""
        return [str(view.columns[i]) if view.columns else f"column {i}" for i in columns]

    def tables(self) -> Iterator[pd.DataFrame]:
        """For each cluster, every feature, from the most raised to the most lowered."""
        labels = []
        for view in filter(has_columns, self.views):
            mean = MEAN if self.gauges[view.name].to_one_depth is None else AT_ONE_DEPTH
            measures = np.array([mean, SHARE], dtype=object)[self.contrasts[view.name].is_share.astype(int)]
            labels.append(
                pd.DataFrame({"view": view.name, "feature": feature_names(view), "measure": measures})
            )
        for cluster in range(self.model.labels_.max() + 1) if labels else ():
            numbers = [
                (c.inside[cluster], c.outside[cluster], c.effects[cluster]) for c in self.contrasts.values()
            ]
            table = pd.concat(labels, ignore_index=True).assign(cluster=cluster)
            table[COLUMNS[-3:]] = np.hstack(numbers).T
            yield table[COLUMNS].sort_values("effect", ascending=False, kind="stable")
