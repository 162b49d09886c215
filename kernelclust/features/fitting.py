"""Learns the steps between the training views and a method: prepare, correct, denoise and weigh."""

import itertools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust._messages import note, warn
from kernelclust._numeric.arrays import Matrix, column_order, squared_norms, without_nan
from kernelclust.cohorts.correction import Correction, correct
from kernelclust.cohorts.spaces import FeatureSpace, FittedPreparation
from kernelclust.data.read import name_samples
from kernelclust.data.resources import PEAK_COPIES, Resources
from kernelclust.data.table import View, Views
from kernelclust.features.agreement import learn_weights
from kernelclust.features.basis import fit_scaling
from kernelclust.features.pipeline import ViewFeatures, spread_out, without_zero_rows
from kernelclust.features.plans import Decision, ViewPlan, decision_for
from kernelclust.features.points import Points
from kernelclust.features.prepare import COPIES, PreparedView
from kernelclust.graphs.dependence import probe_size

_OVERLAP = 10
_COHERENCE_PROBE = 500
_NO_SUPPORT = "agrees with no other view that has structure, and shows no clusters, so it gets no weight"


def _total_variance(rows: np.ndarray) -> float:
    rows = without_nan(rows)
    level = float(squared_norms(rows).mean())
    variance = level - float(np.square(rows.mean(axis=0)).sum())
    return variance if variance > 1e-12 * level else 0.0


def _warn_of_absences(weights: np.ndarray, views: Views) -> None:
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


def _plain(preparation: FittedPreparation, view: View, resources: Resources) -> Matrix:
    """Return some samples' features before denoising, which mixes the columns."""
    count = min(_COHERENCE_PROBE, resources.rows_to_prepare(8 * view.row_entries, COPIES))
    few = view.take(np.flatnonzero(view.present)[:count])
    if not isinstance(preparation, PreparedView):
        return preparation.transform(few)
    if not hasattr(preparation.part, "unmixed"):
        return preparation.plain(few)
    return preparation.part.unmixed(preparation.rows(few), preparation.state)


def _learned_weights(
    fitted: list[Any], sample: Views, points: Points, variances: np.ndarray, seed: int, resources: Resources
) -> np.ndarray:
    varies, names = variances > 0, sample.names
    if not varies.any():
        return np.ones(len(names))
    probe = points.take(slice(probe_size(int(varies.sum()))))
    blocks = [
        block / np.sqrt(variance) for block, variance in zip(probe.blocks, variances, strict=True) if variance
    ]
    weights = np.zeros(len(names))
    plain = (
        _plain(*pair, resources) for pair in itertools.compress(zip(fitted, sample, strict=True), varies)
    )
    weights[varies] = learn_weights(Points(blocks, probe.present[varies]), plain, seed)
    return weights


def feature_spaces(
    plans: list[ViewPlan], fitted: list[Any], scalings: Mapping[str, str], joined: bool
) -> dict[str, FeatureSpace]:
    """Return the space in which each view is corrected and compared; a view that has no features has none."""
    return {
        plan.name: FeatureSpace(
            own,
            own is None and scalings[plan.name] == "standard",
            joined or all(kernel.takes == "scaled" for kernel in plan.kernels),
        )
        for plan, own in zip(plans, fitted, strict=True)
        if own is not None or plan.form == "numbers"
    }


def _scalings(plans: list[ViewPlan], sample: Views, resources: Resources) -> dict[str, str]:
    """Return how the columns of each unprepared view are scaled, with "auto" settled."""
    few = resources.rows_to_prepare(8 * sample.row_entries, PEAK_COPIES)
    return {
        view.name: fit_scaling(view.take(np.flatnonzero(view.present)[:few]), plan.scaling)[1]["scaling"]
        for plan, view in zip(plans, sample, strict=True)
        if plan.form == "numbers"
    }


@attrs.frozen(eq=False)
class Prepared:
    """The fitted steps of each view, and the training samples."""

    steps: list[ViewFeatures]
    decisions: dict[str, Decision]
    views: Views
    """All the samples, with rows of zeros marked absent, and with their batches' shifts."""
    points: Points | None
    """The weighted features of the samples that were learned from; None if the views need no features."""
    correction: Correction | None
    unweighted: dict[str, str] = attrs.field(factory=dict)
    """By the name of a view whose weight was learned and is zero, why."""

    @property
    def weights(self) -> np.ndarray:
        return np.array([each.weight for each in self.steps])

    def note_unweighted(self, weights: np.ndarray) -> None:
        """Say why views got no weight, unless the method has given them some in these final `weights`."""
        for name, weight in zip(self.views.names, weights, strict=True):
            if not weight and name in self.unweighted:
                note(f"view {name!r} {self.unweighted[name]}")

    def attributes(self, has_preparation: bool) -> dict[str, Any]:
        """Return the fitted attributes that say what was done."""
        found: dict[str, Any] = {}
        if has_preparation:
            found["preparation"] = {name: dict(each.settings) for name, each in self.decisions.items()}
            found["preparation_notes"] = {name: each.note for name, each in self.decisions.items()}
        return found


def _weighed(
    fitted: list[Any],
    sample: Views,
    weights: np.ndarray | None,
    seed: int,
    resources: Resources,
    joined: bool,
) -> tuple[list[ViewFeatures], Points]:
    own = [each.transform(view) for each, view in zip(fitted, sample, strict=True)]
    present, variances = np.array([view.present for view in sample]), np.array([*map(_total_variance, own)])
    blocks = [spread_out(*pair) for pair in zip(own, present, strict=True)]
    narrow = (joined and isinstance(each, PreparedView) and each.denoiser is None for each in fitted)
    orders = [column_order(block) if wanted else None for block, wanted in zip(own, narrow, strict=True)]
    if weights is None:
        ordered = [
            b if order is None else b.take(order, axis=1) for b, order in zip(blocks, orders, strict=True)
        ]
        weights = _learned_weights(fitted, sample, Points(ordered, present), variances, seed, resources)
    if not np.isclose(weights.sum(), 1, rtol=1e-12):  # a recipe's are left to the bit
        weights = weights / weights.sum()
    steps = [
        ViewFeatures(each, float(variance), float(weight), block[:0].copy(), order)
        for each, variance, weight, block, order in zip(
            fitted, variances, weights, blocks, orders, strict=True
        )
    ]
    used = [each.weighted(block) for each, block in zip(steps, blocks, strict=True) if each.weight]
    return steps, Points(used, present[weights > 0])


def fit_steps(
    plans: list[ViewPlan],
    views: Views,
    rows: np.ndarray,
    weights: np.ndarray | None,
    seed: int,
    batches: pd.DataFrame | None = None,
    joined: bool = True,
) -> Prepared:
    """Learn from these rows, which are in random order. The weights are learned too if they are None.

    A view that goes to its kernels unprepared gets features only where they are needed: if the views are
    `joined`, or to help impute a prepared view.
    """
    resources, correction = plans[0].resources, None
    needs_features = joined or not all(plan.kernels for plan in plans)
    found = [
        p.fit(v, rows, views.ids) if needs_features else (None, "") for p, v in zip(plans, views, strict=True)
    ]
    fitted: list[Any] = [own for own, _ in found]
    views = without_zero_rows(fitted, views)
    if batches is not None:
        scalings = {} if needs_features else _scalings(plans, views.take(rows), resources)
        correction = correct(views, batches, feature_spaces(plans, fitted, scalings, joined), rows, resources)
        views = correction.views
    sample = views.take(rows)
    # After the correction, so that no component is spent on the batches.
    fitted = [
        own.denoised(view, resources) if isinstance(own, PreparedView) else own
        for own, view in zip(fitted, sample, strict=True)
    ]
    if correction is not None:
        some, codes = views.take(correction.rows), correction.codes[correction.rows]
        fitted = [
            own.within_batches(view, codes) if isinstance(own, PreparedView) else own
            for own, view in zip(fitted, some, strict=True)
        ]
        moved = (pair for pair in zip(fitted, some, strict=True) if getattr(pair[0], "local", None))
        corrected = {view.name: without_nan(own.transform(view)) for own, view in moved}
        correction = attrs.evolve(correction, corrected=correction.corrected | corrected)
    decisions = {
        p.name: decision_for(p, own, why, joined)
        for p, own, (_, why) in zip(plans, fitted, found, strict=True)
    }
    if not needs_features:
        return Prepared([ViewFeatures()] * len(plans), decisions, views, None, correction)
    steps, points = _weighed(fitted, sample, weights, seed, resources, joined)
    unweighted = {
        name: _NO_SUPPORT if each.variance else "is constant, so it gets no weight"
        for name, each in zip(views.names, steps, strict=True)
        if weights is None and not each.weight
    }
    prepared = Prepared(steps, decisions, views, points, correction, unweighted)
    _warn_of_absences(prepared.weights, views)
    return prepared
