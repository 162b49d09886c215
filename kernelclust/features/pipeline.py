"""From checked views to the weighted features on which distance is measured."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._messages import examples, warn
from kernelclust._numeric.arrays import squared_norms, without_nan
from kernelclust.cohorts.correction import Correction, correct
from kernelclust.cohorts.spaces import Space
from kernelclust.data.categories import Categories
from kernelclust.data.read import name_samples, read_training_views
from kernelclust.data.resources import rows_within
from kernelclust.data.table import View, Views
from kernelclust.estimators.parameters import check_number
from kernelclust.features.agreement import learn_weights
from kernelclust.features.plans import Decision, ViewPlan
from kernelclust.features.points import Points
from kernelclust.features.prepare import COPIES, PreparedView, refuse_faults
from kernelclust.graphs.dependence import probe_size
from kernelclust.protocols import Matrix

_OVERLAP = 10
_COHERENCE_PROBE = 500


def _total_variance(rows: np.ndarray) -> float:
    rows = without_nan(rows)
    level = float(squared_norms(rows).mean())
    variance = level - float(np.square(rows.mean(axis=0)).sum())
    return variance if variance > 1e-12 * level else 0.0


def _spread_out(rows: Matrix, present: np.ndarray) -> Matrix:
    """With rows of zeros for the absent samples."""
    return rows if present.all() else sparse.eye_array(len(present), format="csc")[:, present].tocsr() @ rows


@attrs.frozen(eq=False)
class ViewFeatures:
    """One view's fitted preparation, brought from its own total `variance` to that of its `weight`."""

    preparation: Any
    variance: float
    weight: float
    nothing: Matrix
    """No rows, in the width and storage of the features."""

    def weighted(self, rows: Matrix) -> Matrix:
        return rows * np.sqrt(self.weight / (self.variance or 1.0))

    def transform(self, view: View) -> Matrix:
        rows = self.weighted(self.preparation.transform(view)) if view.present.any() else self.nothing
        return _spread_out(rows, view.present)


def as_frames(tables: Mapping[str, Any]) -> dict[str, Any]:
    """An array that holds text becomes a frame, whose columns can then be read as categories."""

    def has_text(table: Any) -> bool:
        suspect = isinstance(table, np.ndarray) and table.ndim == 2 and table.dtype.kind in "UO"
        return suspect and any(isinstance(cell, str) for cell in table[:100].flat)

    return {name: pd.DataFrame(table) if has_text(table) else table for name, table in tables.items()}


def read_planned(tables: Mapping[str, Any], plans: list[ViewPlan]) -> tuple[Views, list[ViewPlan]]:
    """The checked views, not yet encoded, and the plans with the categories that were found."""
    views = read_training_views(tables, {plan.name: plan.form for plan in plans}, allow_absent=True)
    return views, [
        plan.with_categories(view, tables[view.name]) for plan, view in zip(plans, views, strict=True)
    ]


def encoded(categories: list[Categories], views: Views, tables: Mapping[str, Any]) -> Views:
    pairs = zip(categories, views, strict=True)
    return Views([each.encode(view, tables.get(view.name)) for each, view in pairs], views.ids)


def _without_zero_rows(preparation: Any, view: View) -> View:
    return preparation.without_zero_rows(view) if isinstance(preparation, PreparedView) else view


def without_zero_rows(preparations: list[Any], views: Views) -> Views:
    """With those marked absent, where a preparation takes them so."""
    kept = attrs.evolve(
        views, views=[_without_zero_rows(*pair) for pair in zip(preparations, views, strict=True)]
    )
    if (nowhere := ~np.any([view.present for view in kept], axis=0)).any():
        which = name_samples(views.ids, nowhere)
        warn(f"no view holds anything but zeros for {which}, so their clusters are a guess")
    return kept


def refuse_new_faults(features: list[ViewFeatures], views: Views) -> Views:
    """The same samples, once each preparation is known to take them."""
    for each, view in zip(features, views, strict=True):
        if isinstance(each.preparation, PreparedView):
            refuse_faults(each.preparation.part, view, views.ids, each.preparation.intake.options)
    return views


def spaces_of(
    names: list[str], preparations: Iterable[Any], unshifted: Collection[str] = ()
) -> dict[str, Space]:
    return {
        name: Space(own, shifts=name not in unshifted) for name, own in zip(names, preparations, strict=True)
    }


def to_points(features: list[ViewFeatures], views: Views) -> Points:
    """The samples in the views that have weight."""
    used = [(each, view) for each, view in zip(features, views, strict=True) if each.weight]
    return Points([each.transform(view) for each, view in used], np.array([view.present for _, view in used]))


def _warn_of_gaps(weights: np.ndarray, views: Views) -> None:
    used = [view for view, weight in zip(views, weights, strict=True) if weight]
    counts = np.sum([view.present for view in used], axis=0, dtype=np.int16)
    for view in used:
        shared = np.sum(view.present & (counts > 1))
        if shared < _OVERLAP and (~view.present & (counts > 0)).any():
            warn(
                f"view {view.name!r} shares only {shared} samples with the other views, too few to match its "
                "clusters to theirs with confidence"
            )
    if (unplaced := (counts == 0) & np.any([view.present for view in views], axis=0)).any():
        warn(
            f"only views that have no weight hold {name_samples(views.ids, unplaced)}, so their clusters "
            "are a guess; pass view_weights to use those views"
        )


def given_weights(setting: Any, names: list[str]) -> np.ndarray:
    by_name = {str(name): value for name, value in setting.items()} if hasattr(setting, "items") else None
    if np.shape(setting) != (len(names),) if by_name is None else set(by_name) != set(names):
        raise ValueError(f"view_weights needs one number for each of the views {examples(names, 20)}")
    values = setting if by_name is None else [by_name[name] for name in names]
    weights = np.array(
        [check_number(f"the weight of view {n!r}", v) for n, v in zip(names, values, strict=True)]
    )
    if not weights.any():
        raise ValueError("view_weights must have a weight above zero")
    return weights


def _plain(preparation: Any, view: View, budget: Any) -> Matrix:
    """Some samples' features before denoising, which mixes the columns."""
    count = min(_COHERENCE_PROBE, rows_within(budget, 8 * view.row_entries, COPIES))
    few = view.take(np.flatnonzero(view.present)[:count])
    if not isinstance(preparation, PreparedView):
        return preparation.transform(few)
    if not hasattr(preparation.part, "unmixed"):
        return preparation.plain(few)
    return preparation.part.unmixed(preparation.intake(few.read()), preparation.state)


def _learned_weights(
    fitted: Any, sample: Views, points: Points, variances: np.ndarray, seed: int, budget: Any
) -> np.ndarray:
    varies, names = variances > 0, sample.names
    if not varies.any():
        return np.ones(len(names))
    probe = points.take(slice(probe_size(int(varies.sum()))))
    blocks = [
        block / np.sqrt(variance) for block, variance in zip(probe.blocks, variances, strict=True) if variance
    ]
    weights = np.zeros(len(names))
    plain = (_plain(*pair, budget) for pair in itertools.compress(zip(fitted, sample, strict=True), varies))
    weights[varies] = learn_weights(Points(blocks, probe.present[varies]), plain, seed)
    for name, constant in zip(np.array(names)[weights == 0].tolist(), ~varies[weights == 0], strict=True):
        if constant:
            warn(f"view {name!r} is constant, so it gets no weight")
        else:
            warn(
                f"view {name!r} agrees with no other view, so it gets no weight "
                "(view_weights can give it some)"
            )
    return weights


@attrs.frozen(eq=False)
class Prepared:
    """What preparing and weighing the training views gave."""

    features: list[ViewFeatures]
    decisions: list[Decision]
    views: Views
    """All the samples, with rows of zeros marked absent."""
    points: Points
    """The samples that were learned from, as `to_points` would give them."""
    correction: Correction | None

    @property
    def weights(self) -> np.ndarray:
        return np.array([each.weight for each in self.features])


def prepare(
    plans: list[ViewPlan],
    views: Views,
    rows: np.ndarray,
    view_weights: Any,
    seed: int,
    batches: pd.DataFrame | None = None,
    unshifted: Collection[str] = (),
) -> Prepared:
    """Learn from these rows, which are in random order. The weights are learned too if they are None."""
    weights = None if view_weights is None else given_weights(view_weights, views.names)
    fitted, decisions = zip(
        *(p.fit(v, rows, views.ids) for p, v in zip(plans, views, strict=True)), strict=True
    )
    views, correction, budget = without_zero_rows(list(fitted), views), None, plans[0].budget
    if batches is not None:
        correction = correct(views, batches, spaces_of(views.names, fitted, unshifted), rows, budget)
        views = correction.views
        # Denoised afresh, so that no component is spent on the shifts. The old axes go first, to make room.
        stale = [
            v.shift is not None and isinstance(f, PreparedView) for f, v in zip(fitted, views, strict=True)
        ]
        fitted = tuple(
            attrs.evolve(f, denoiser=None) if old else f for f, old in zip(fitted, stale, strict=True)
        )
        fitted = tuple(
            each.denoised(view.take(rows), budget) if old else each
            for each, view, old in zip(fitted, views, stale, strict=True)
        )
    sample = views.take(rows)
    own = [each.transform(view) for each, view in zip(fitted, sample, strict=True)]
    present, variances = (
        np.array([view.present for view in sample]),
        np.array(list(map(_total_variance, own))),
    )
    blocks = [_spread_out(*pair) for pair in zip(own, present, strict=True)]
    if weights is None:
        weights = _learned_weights(fitted, sample, Points(blocks, present), variances, seed, budget)
    _warn_of_gaps(weights, views)
    if not np.isclose(weights.sum(), 1, rtol=1e-12):  # a recipe's are left to the bit
        weights = weights / weights.sum()
    features = [
        ViewFeatures(each, float(variance), float(weight), block[:0].copy())
        for each, variance, weight, block in zip(fitted, variances, weights, blocks, strict=True)
    ]
    used = [each.weighted(block) for each, block in zip(features, blocks, strict=True) if each.weight]
    return Prepared(features, list(decisions), views, Points(used, present[weights > 0]), correction)
