"""What a fitted model's clusters are, in the units of the tables that it was fitted on."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust._numeric.arrays import reciprocal
from kernelclust.data.table import View, Views
from kernelclust.explain.depth import gauges
from kernelclust.explain.markers import (
    Contrast,
    Gauge,
    contrast,
    feature_names,
    has_columns,
    marker_table,
    strongest,
)
from kernelclust.model.model import model_of

COLUMNS = ["cluster", "view", "feature", "measure", "inside", "outside", "effect", "n_samples"]
SHARE, MEAN, AT_ONE_DEPTH = "share", "mean", "mean at one depth"
_CONSIDERED, _NOTABLE = 200, 4  # features of a view, and of a sample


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
        return marker_table(self.views, self.contrasts)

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

    def notable(self, rows: np.ndarray) -> list[str]:
        """Return, for each of some samples, its most unusual values among the features that mark clusters."""
        found: list[list[tuple[float, str]]] = [[] for _ in rows]
        for view in self.telling_views:
            own, gauge = self.contrasts[view.name], self.gauges[view.name]
            columns = strongest(own.effects, _CONSIDERED)
            values = gauge.table(view.take(rows), columns)
            unusual = np.nan_to_num((values - own.means[columns]) * reciprocal(own.spreads[columns]))
            is_share = own.is_share[columns]
            weights = np.where(is_share | (gauge.log_of_base is not None), unusual, np.abs(unusual)).clip(
                0, 3
            )
            weights *= np.abs(own.effects[:, columns]).max(axis=0)
            titles = self.titles(view, columns)
            for row, place in zip(*np.nonzero(weights), strict=True):
                how = f" {values[row, place]:.5g} ({'high' if unusual[row, place] > 0 else 'low'})"
                found[row].append((weights[row, place], titles[place] + how * (not is_share[place])))
        return ["; ".join(text for _, text in sorted(own, reverse=True)[:_NOTABLE]) for own in found]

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
                [own[cluster] for own in (c.inside, c.outside, c.effects, c.support)]
                for c in self.contrasts.values()
            ]
            table = pd.concat(labels, ignore_index=True).assign(cluster=cluster)
            table[COLUMNS[-4:]] = np.hstack(numbers).T
            yield (
                table[COLUMNS]
                .astype({"n_samples": int})
                .sort_values("effect", ascending=False, kind="stable")
            )


def profiles(model: Any, X: Any) -> pd.DataFrame:
    """Return each feature's mean or share inside and outside each cluster, in the units of the tables.

    X is what the model was fitted on. Each cluster's rows run from the most raised feature down.
    """
    return pd.concat([*Profiles(model, X).tables()] or [pd.DataFrame(columns=COLUMNS)], ignore_index=True)
