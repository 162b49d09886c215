"""The parameter `preparation` of the estimators that put kernels on each view."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust import registry
from kernelclust._messages import Advised, examples, human_size, warn
from kernelclust._numeric.threads import single_threaded
from kernelclust.cohorts.correction import Correction, correct
from kernelclust.cohorts.spaces import Space
from kernelclust.data.batches import batch_table
from kernelclust.data.read import name_samples, read_training_views
from kernelclust.data.resources import budget_bytes, rows_within
from kernelclust.data.sampling import Sampler
from kernelclust.data.table import View, Views
from kernelclust.estimators._base.receiving import ReceivingEstimator
from kernelclust.estimators._base.views import draw_seeds, per_view
from kernelclust.features import pipeline as features
from kernelclust.features.geodesics import geodesic_view
from kernelclust.features.imputation import DONORS, fill
from kernelclust.features.kernel_features import KernelFeatures
from kernelclust.features.plans import ViewPlan, plans
from kernelclust.features.points import Points
from kernelclust.features.prepare import Options
from kernelclust.features.scaling import fit_scaler
from kernelclust.graphs.dependence import probe_size

Kernels = Mapping[str, list[Any]]

_STATE = (
    "_categories",
    "_features",
    "_reference",
    "_donors",
    "_joined",
    "preparation_",
    "preparation_notes_",
)
_MOST_ROWS = 20_000  # more hardly move a column's scale or a leading component
_FEWEST_ROWS = 1000  # whatever the budget: the kernels keep about as many landmarks, unprepared
_COPIES = 6  # of those rows, at the peak of preparing them
_REFERENCE = 2000  # samples among which donors are sought; a gap costs a comparison with each
_LEAST_SAY = 1e-6  # a view without weight has its gaps filled too, but does not choose the donors
_UNTOUCHED = "Not prepared, since its kernels take it as it is."


def _passes_by(kernels: list[Any]) -> bool:
    return any(kernel.takes in ("kernel", "objects") for kernel in kernels)


def _checked_plan(plan: ViewPlan, by_name: bool, kernels: list[Any], scaling: Any) -> ViewPlan:
    """`by_name` says that the preparation was asked for this view, and not for all alike."""
    if _passes_by(kernels):
        if by_name and (plan.part is not None or plan.options != Options()):
            raise ValueError(
                f"view {plan.name!r} is a precomputed kernel or holds objects, so it takes no preparation"
            )
        return ViewPlan(plan.name, None, Options(), scaling, kernels, plan.budget)
    if plan.kernels:
        raise ValueError(f"view {plan.name!r}: the preparation 'kernel' needs kernels='precomputed' for it")
    if scaling != "auto":
        raise ValueError(
            Advised.of(
                f"view {plan.name!r} is scaled by its preparation, which conflicts with the scaling "
                f"{scaling!r}; leave one of them out, or choose 'standard' or 'common' as in ",
                f"preparation={{{plan.name!r}: {{'scaling': 'standard'}}}}",
                f"--preparation {plan.name}=auto,scaling=standard",
            )
        )
    return plan


def _reference(points: Points) -> Points:
    """The first samples of each view, so that a rare view has donors too."""
    share = _REFERENCE if points.present.all() else max(_REFERENCE // len(points.present), 10 * DONORS)
    rows = [np.arange(min(_REFERENCE, len(points))), *(np.flatnonzero(has)[:share] for has in points.present)]
    return points.take(np.unique(np.concatenate(rows))).distinct()[0]


def joint_name(names: list[str]) -> str:
    return "+".join(names)


def _unprepared(kernels: Kernels, scalings: Mapping[str, Any]) -> list[ViewPlan]:
    """Plans that give coordinates to views that have no preparation, to weigh or join them by."""
    linear = [registry.part("kernel", "linear")]  # plain distance, on which a scaled view's kernels rest
    rulers = {name: linear if all(k.takes == "scaled" for k in own) else own for name, own in kernels.items()}
    return [ViewPlan(name, None, Options(), scalings[name], rulers[name]) for name in kernels]


def agreed_weights(views: Views, kernels: Kernels, scalings: Mapping[str, Any], seed: int) -> np.ndarray:
    """Weights for views that are not prepared, by how far each agrees with the others."""
    planned = _unprepared(kernels, scalings)
    rows = Sampler(views, probe_size(len(planned)), None, seed).typical()
    with single_threaded():
        return features.prepare(planned, views, rows, None, seed).weights


class PreparingEstimator(ReceivingEstimator):
    """Hands each view to its kernels as complete features of unit total variance, if `preparation` is set.

    Views travel unprepared, and `_for_kernels` is applied to a subset or a block at a time, so a large
    table is never held twice.
    """

    scaling: Any

    _joined: bool = False

    _masks_absent: ClassVar[bool] = False
    """Does the method itself cope with a sample that is missing from a view?"""

    @property
    def _allows_absent(self) -> bool:
        return self._masks_absent or self.preparation is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.preparation is not None and not self._is_precomputed()
        return tags

    def _scalings(self, names: list[str]) -> dict[str, Any]:
        return per_view("scaling", self.scaling, names, "auto")

    def _asked_weights(self) -> np.ndarray | None:
        """Each view's say in choosing the donors for a gap, and in joined views; None to learn that."""
        return np.ones(len(self.view_names_))

    def _joins_views(self) -> bool:
        """Do the kernels go on the weighted views side by side, and not on each view?"""
        return False

    def _read_views(
        self, X: Any, tables: Mapping[str, Any], kernels: Kernels, forms: Mapping[str, str], batch: Any
    ) -> tuple[Views, Correction | None]:
        """The checked training views, once any preparation and batch effects have been learned from them."""
        for name in _STATE:
            self.__dict__.pop(name, None)
        if self.preparation is None:
            views = read_training_views(tables, forms, self._masks_absent)
            self._remember_layout(X, views)
            if len(tables) == 1 or not self._joins_views():
                return self._shift_columns(views, kernels, batch)
            prepared = self._learn_features(_unprepared(kernels, self._scalings(views.names)), views, batch)
            return prepared.views, prepared.correction
        named = set(map(str, self.preparation)) if isinstance(self.preparation, Mapping) else set()
        scalings = self._scalings(list(tables))
        planned = [
            _checked_plan(plan, plan.name in named, kernels[plan.name], scalings[plan.name])
            for plan in plans(list(tables), self.preparation, budget=self.memory_budget)
        ]
        views, planned = features.read_planned(tables, planned)
        self._remember_layout(X, views)
        self._refuse_unfillable(views)
        self.preparation_ = {name: {"kind": "kernel"} for name in views.names}
        self.preparation_notes_ = dict.fromkeys(views.names, _UNTOUCHED)
        if all(plan.kernels for plan in planned):
            return self._shift_columns(views, kernels, batch)
        # A view that passes by is still given features, as it helps to choose donors and to weigh the rest.
        prepared = self._learn_features(
            planned, features.encoded([p.categories for p in planned], views, tables), batch
        )
        for plan, decision in zip(planned, prepared.decisions, strict=True):
            if not plan.kernels:
                self.preparation_[plan.name] = decision.settings
                self.preparation_notes_[plan.name] = decision.note
        return prepared.views, prepared.correction

    def _unshifted(self, views: Views, kernels: Kernels) -> list[str]:
        """The views that reach their kernels as they were given, so that no batch effect can be taken off."""
        if self._joined:
            return []
        unscaled = (
            v for v in views if v.form != "mixed" and {k.takes for k in kernels[v.name]} != {"scaled"}
        )
        return [view.name for view in unscaled]

    def _spaces(self, views: Views, kernels: Kernels, scalings: Mapping[str, str]) -> dict[str, Space]:
        unshifted = self._unshifted(views, kernels)
        if self._is_prepared:
            return features.spaces_of(views.names, (each.preparation for each in self._features), unshifted)
        return {
            view.name: Space(None, scalings[view.name] == "standard", view.name not in unshifted)
            for view in views
            if view.form == "numbers"
        }

    def _batches(self, views: Views, batch: Any, unshifted: list[str]) -> pd.DataFrame | None:
        if batch is not None and unshifted:
            problem = (
                f"the kernels of view {examples(unshifted)} take it as it is, so batch effects cannot be "
                "removed from it; "
            )
            message = Advised.of(problem, "AutoCluster can do that", "--method auto can do that")
            if unshifted == views.names:
                raise ValueError(message)
            warn(message)
        return batch_table(batch, views.ids, views.n_samples)

    def _shift_columns(self, views: Views, kernels: Kernels, batch: Any) -> tuple[Views, Correction | None]:
        """With no preparation, batch effects are taken off the views' own columns."""
        if (batches := self._batches(views, batch, self._unshifted(views, kernels))) is None:
            return views, None
        seed, asked = draw_seeds(self.random_state, 1)[0], self._scalings(views.names)
        rows = Sampler(views, self._affordable_rows(views, _MOST_ROWS), None, seed).typical()
        tables = [view for view in views if view.form == "numbers"]
        for view in (view for view in tables if sparse.issparse(view.data)):
            if (needed := 8 * len(rows) * view.data.shape[1]) > budget_bytes(self.memory_budget):
                raise ValueError(
                    Advised.of(
                        f"view {view.name!r} is sparse, and taking batch effects off its columns would fill "
                        f"{human_size(needed)}; raise memory_budget, or fit with ",
                        'preparation="auto"',
                        "--preparation auto",
                    )
                )
        few = rows_within(self.memory_budget, 8 * views.row_entries, _COPIES)
        scalings = {
            v.name: fit_scaler(v.name, v.take(rows[v.present[rows]][:few]).read(), asked[v.name]).method
            for v in tables
        }
        with single_threaded():
            correction = correct(
                views, batches, self._spaces(views, kernels, scalings), rows, self.memory_budget
            )
        return correction.views, correction

    def _affordable_rows(self, views: Views, most: int) -> int:
        """How many samples to hold as features at once."""
        most = _REFERENCE if any(view.form == "kernel" for view in views) else most
        affordable = budget_bytes(self.memory_budget) / (8 * _COPIES * views.row_entries)
        return int(np.clip(affordable, _FEWEST_ROWS, most))

    def _learn_features(self, planned: list[ViewPlan], views: Views, batch: Any) -> features.Prepared:
        seed = draw_seeds(self.random_state, 1)[0]
        rows = Sampler(views, self._affordable_rows(views, _MOST_ROWS), None, seed).typical()
        self._joined = len(planned) > 1 and self._joins_views()
        unshifted = self._unshifted(views, {plan.name: plan.kernels for plan in planned})
        batches = self._batches(views, batch, unshifted)
        with single_threaded():
            prepared = features.prepare(planned, views, rows, self._asked_weights(), seed, batches, unshifted)
            self._features, points = prepared.features, prepared.points
            if not self._joined and prepared.weights.min() < _LEAST_SAY:
                self._features = [attrs.evolve(f, weight=max(f.weight, _LEAST_SAY)) for f in self._features]
                points = features.to_points(self._features, prepared.views.take(rows))
        self._categories, self.view_weights_ = [plan.categories for plan in planned], prepared.weights
        self._reference, self._donors = _reference(points), DONORS
        return prepared

    def _coordinates(
        self, views: Views, kernels: Kernels, rows: np.ndarray, shares: np.ndarray, seed: int
    ) -> Points:
        """These rows, which are in random order, without gaps. `shares` weighs views that are unprepared."""
        if self._is_prepared:
            return fill(features.to_points(self._features, views.take(rows)), self._reference, self._donors)
        graphs = {view.name: placed for view in views if (placed := geodesic_view(view, rows, seed))}
        planned = _unprepared(
            {**kernels, **{name: [registry.part("kernel", "linear")] for name in graphs}},
            self._scalings(views.names) | dict.fromkeys(graphs, "none"),
        )
        some = views.take(rows)
        some = Views([graphs.get(view.name, view) for view in some], some.ids)
        points = features.prepare(planned, some, np.arange(len(rows)), shares, seed).points
        return fill(points, _reference(points))

    def _feature_scalings(self) -> dict[str, str]:
        """How each view was scaled on its way to features, where no preparation did that."""
        fitted = zip(self.view_names_, (each.preparation for each in self._features), strict=True)
        return {
            name: each.basis.inputs[0].scaler.method if isinstance(each, KernelFeatures) else "none"
            for name, each in fitted
        }

    def _refuse_unfillable(self, views: Views) -> None:
        for view in views:
            if view.form != "mixed" and not self._masks_absent and not view.present.all():
                which = name_samples(views.ids, ~view.present)
                raise ValueError(
                    Advised.of(
                        f"view {view.name!r} has no data for {which}, and a precomputed kernel or a view of "
                        "objects is not filled in; keep the samples that it has, or use ",
                        "AutoCluster or WeightedKernelPCA",
                        "--method auto or wkpca",
                    )
                )

    def _read_new(self, tables: Mapping[str, Any], named: bool, diagonals: Any = None) -> Views:
        views = super()._read_new(tables, named, diagonals)
        self._refuse_unfillable(views)
        return views

    def _for_kernels(self, views: Views) -> Views:
        """The views as the kernels take them. A sample's result depends on no other sample."""
        if not self._is_prepared:
            return views
        if self._joined:
            points = fill(features.to_points(self._features, views), self._reference, self._donors)
            return Views([View(joint_name(views.names), "numbers", points.matrix())], views.ids)
        pairs = list(zip(self._features, views, strict=True))
        blocks = [each.transform(view) if view.form == "mixed" else None for each, view in pairs]
        own = [(block, view) for block, view in zip(blocks, views, strict=True) if block is not None]
        if any(not view.present.all() or np.isnan(block).any() for block, view in own):
            every = [f.transform(v) if b is None else b for b, (f, v) in zip(blocks, pairs, strict=True)]
            points = Points(every, np.array([view.present for view in views]))
            blocks = list(fill(points, self._reference, self._donors).blocks)
        return Views(
            [
                View(view.name, "numbers", block / np.sqrt(each.weight)) if view.form == "mixed" else view
                for block, (each, view) in zip(blocks, pairs, strict=True)
            ],
            views.ids,
        )
