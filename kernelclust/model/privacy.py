"""Takes out of a model, before it is saved, whatever tells of its samples and is not needed to predict."""

from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust.data.identifiers import Fingerprint
from kernelclust.data.table import ViewLayout
from kernelclust.features.pipeline import ViewFeatures
from kernelclust.features.prepare import PreparedView
from kernelclust.methods.ensemble.nodes import NodeVote
from kernelclust.model.model import Model


def summarised(model: Model) -> Model:
    """Return the model with no sample's values as they were given, and nothing learned of unused views."""
    features = model.features.for_weights(model.results.attributes["view_weights"])
    solution, unused, schema = model.solution.without_unused_views(), features.unused, features.schema
    layouts = [
        attrs.evolve(each, types=each.types.forgetting(), used=None) if each.name in unused else each
        for each in schema.layouts
    ]
    features = attrs.evolve(
        features,
        schema=attrs.evolve(schema, layouts=layouts),
        steps=[each if each.weight else ViewFeatures(weight=0.0) for each in features.steps],
        reference=features.reference and features.reference.summarised(unused),
    )
    if isinstance(solution, NodeVote) and (levels := solution.levels) is not None:
        excerpt = levels.excerpt.without(unused).pooled(
            np.vstack([solution.labels, levels.labels]), levels.resampled
        )
        solution = attrs.evolve(solution, levels=attrs.evolve(levels, excerpt=excerpt))
    attributes = dict(model.results.attributes)
    if (markers := attributes.get("markers")) is not None:
        attributes["markers"] = markers[~markers["view"].isin(unused)].reset_index(drop=True)
    return Model(features, solution, attrs.evolve(model.results, attributes=attributes))


def _names_samples(layout: ViewLayout, step: ViewFeatures, ids: np.ndarray | None) -> bool:
    """Are the view's columns named after samples, as those of a kernel or of a table of links are?"""
    if layout.columns is None:
        return False
    own = step.preparation
    if layout.form == "kernel" or (isinstance(own, PreparedView) and own.part.name == "links"):
        return True
    if ids is None:
        return False
    names = pd.Index(layout.columns).map(str)
    # Numbers, such as wavelengths, match numbered samples by chance; so they must match most samples too.
    count = max(len(names), len(ids)) if names.str.isdigit().all() else len(names)
    return bool(2 * names.isin(pd.Index(ids).map(str)).sum() > count)


def anonymous(model: Model) -> Model:
    """Return the model without the samples' identifiers, even where columns are named after them."""
    results, schema, solution = model.results, model.features.schema, model.solution
    ids = results.ids if isinstance(results.ids, np.ndarray) else None
    pairs = zip(schema.layouts, model.features.steps, strict=True)
    hidden = {each.name: each.columns or [] for each, step in pairs if _names_samples(each, step, ids)}
    places = {view: {str(name): str(place) for place, name in enumerate(own)} for view, own in hidden.items()}

    def renamed(view: str, name: Any) -> Any:
        return places[view].get(name, "") if view in places else name

    attributes = {
        name: value
        for name, value in results.attributes.items()
        if not (hidden and name == "feature_names_in")
    }
    if hidden and (markers := attributes.get("markers")) is not None:
        attributes["markers"] = markers.assign(feature=[*map(renamed, markers["view"], markers["feature"])])
    if hidden and (columns := attributes.get("columns")) is not None:
        names = zip(columns["view"], columns["column"], strict=True)
        attributes["columns"] = columns.assign(column=[places.get(v, {}).get(c, c) for v, c in names])
    if isinstance(solution, NodeVote) and (levels := solution.levels) is not None:
        tables = {
            view: t.set_axis([renamed(view, name) for name in t], axis=1)
            for view, t in levels.excerpt.tables.items()
        }
        solution = attrs.evolve(
            solution, levels=attrs.evolve(levels, excerpt=attrs.evolve(levels.excerpt, tables=tables))
        )
    layouts = [
        attrs.evolve(each, columns=None, hidden_columns=Fingerprint.of(hidden[each.name]))
        if each.name in hidden
        else each
        for each in schema.layouts
    ]
    return Model(
        attrs.evolve(model.features, schema=attrs.evolve(schema, layouts=layouts)),
        solution,
        attrs.evolve(results, ids=results.ids if ids is None else Fingerprint.of(ids), attributes=attributes),
    )
