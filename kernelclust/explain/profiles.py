"""What a fitted model's clusters are, in the units of the tables that it was fitted on."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust.data.table import View, Views
from kernelclust.explain.depth import gauges
from kernelclust.explain.markers import Contrast, Gauge, contrast, feature_names, has_columns, marker_table
from kernelclust.model.model import model_of

COLUMNS = ["cluster", "view", "feature", "measure", "inside", "outside", "effect"]
SHARE, MEAN, AT_ONE_DEPTH = "share", "mean", "mean at one depth"


@attrs.define(eq=False, slots=False)
class Profiles:
    """A model and the X that it was fitted on."""

    model: Any
    X: Any

    @cached_property
    def views(self) -> Views:
        """The views of X, with the samples in the model's order."""
        return model_of(self.model).training_views(self.X)

    @cached_property
    def gauges(self) -> dict[str, Gauge]:
        return gauges(model_of(self.model).features, self.views)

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
