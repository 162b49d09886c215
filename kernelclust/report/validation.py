"""How well a model's clusters replicate in a new cohort."""

from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust._numeric.arrays import without_nan
from kernelclust._numeric.neighbors import own_neighbors
from kernelclust.cohorts.spaces import side_by_side
from kernelclust.data.table import Views
from kernelclust.explain.markers import feature_names
from kernelclust.explain.profiles import Profiles
from kernelclust.methods.solution import Scores
from kernelclust.model.model import EVIDENCE, Model, Results, model_of, with_model

_COMPARED = 5000  # samples, among which the nearest are sought


def cohort_profiles(estimator: Any, views: Views, scores: Scores) -> Profiles:
    """Return the profiles of new samples, through a copy of the model whose results are their `scores`."""
    model = model_of(estimator)
    attributes = {name: own for name, own in model.attributes.items() if name in model.results.attributes}
    attributes |= dict.fromkeys((*EVIDENCE, "landmarks", "batch_effects")) | {"n_clusters": len(model.titles)}
    results = Results(views.n_samples, views.ids, scores, attributes, model.results.names)
    profiles = Profiles(with_model(estimator, attrs.evolve(model, results=results)), None)
    profiles.views = views
    return profiles


def _in_group(model: Model, views: Views, labels: np.ndarray) -> pd.Series:
    """Return, by cluster, the share of its samples whose nearest other sample is in it too."""
    reference, rows = model.features.reference, np.random.default_rng(0).permutation(len(labels))[:_COMPARED]
    if reference is None or not reference.used or len(labels) < 2:
        return pd.Series(dtype=float)
    some = views.take(rows)
    if model.features.imputer is not None and model.features.output != "separate":
        points = np.hstack([view.data for view in model.features(some)])
    else:
        used = [view for view in some if view.name in reference.used]
        blocks = [reference.rows_of(view) * np.sqrt(reference.weights[view.name]) for view in used]
        points = without_nan(side_by_side(blocks, [view.present for view in used], 0.0))
    nearest = own_neighbors([points], 1).indices[:, 0]
    return pd.Series(labels[rows][nearest] == labels[rows]).groupby(labels[rows]).mean()


def _markers(model: Model, profiles: Profiles) -> pd.DataFrame:
    """Return, by cluster, how many training markers the cohort has values for, and how many of those hold."""
    found = []
    views = {
        view.name: pd.Index(feature_names(view)) for view in profiles.views if view.name in profiles.contrasts
    }
    markers = model.results.attributes.get("markers")
    for row in () if markers is None else markers.itertuples():
        if row.view in views and row.cluster < len((own := profiles.contrasts[row.view]).effects):
            for place in np.flatnonzero(views[row.view] == row.feature)[:1]:
                if not np.isnan(own.inside[row.cluster, place] - own.outside[row.cluster, place]):
                    found.append((row.cluster, own.effects[row.cluster, place] / row.score >= 0.5))
    return pd.DataFrame(found, columns=["cluster", "holds"]).groupby("cluster")["holds"].agg(["sum", "size"])


def replication(estimator: Any, profiles: Profiles) -> dict[str, dict[str, Any]]:
    """Return, by each cluster's title, the evidence that the cohort of these profiles holds it too."""
    model, scores = model_of(estimator), model_of(profiles.model).results.samples
    labels, count = scores["labels"], len(model.titles)
    markers = _markers(model, profiles).reindex(range(count), fill_value=0)
    table = pd.DataFrame(
        {
            "share": np.bincount(labels, minlength=count) / len(labels),
            "training_share": np.bincount(estimator.labels_, minlength=count) / len(estimator.labels_),
            "in_group_proportion": _in_group(model, profiles.views, labels).reindex(range(count)),
            "markers_that_hold": markers["sum"].astype(int),
            "n_markers": markers["size"].astype(int),
            "novel": pd.Series(scores.get("novel", np.nan), range(len(labels)))
            .groupby(labels)
            .mean()
            .reindex(range(count)),
        }
    )
    return table.set_axis(model.titles).astype(object).where(lambda own: own.notna(), None).to_dict("index")
