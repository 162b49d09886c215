"""The fitted steps between the user's tables and a method."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._messages import warn
from kernelclust._numeric.arrays import Matrix
from kernelclust.cohorts.admission import Cohort, assess, studied_rows
from kernelclust.cohorts.reference import ReferenceSet
from kernelclust.cohorts.spaces import FittedPreparation
from kernelclust.data.read import name_samples
from kernelclust.data.schema import Schema
from kernelclust.data.table import View, Views
from kernelclust.features.imputation import DONORS, fill
from kernelclust.features.points import Points
from kernelclust.features.prepare import PreparedView, refuse_faults

DONOR_POOL = 2000  # samples among which donors are sought; a missing value costs a comparison with each
LEAST_WEIGHT = 1e-6  # that of a view which is imputed for its kernels, but has no say in choosing donors


def older_model(lacking: str) -> str:
    """Return the message for what the models of an earlier format cannot do."""
    return f"this model was saved by an earlier kernelclust, which kept {lacking}; fit it again"


def spread_out(rows: Matrix, present: np.ndarray) -> Matrix:
    """Return the rows of the samples that are present, with rows of zeros for the others."""
    return rows if present.all() else sparse.eye_array(len(present), format="csc")[:, present].tocsr() @ rows


@attrs.frozen(eq=False)
class ViewFeatures:
    """One view's fitted preparation, brought from its own total `variance` to that of its `weight`."""

    preparation: FittedPreparation | None = None
    variance: float = 1.0
    weight: float = 1.0
    """0 for a view that prediction does not use."""
    nothing: Matrix = None
    """A matrix of no rows, in the width and storage of the features."""
    order: np.ndarray | None = None
    """An order of the features that their values settle, so that no tie or random draw follows the user's."""

    def weighted(self, rows: Matrix) -> Matrix:
        rows = rows if self.order is None else rows.take(self.order, axis=1)
        return rows * np.sqrt(self.weight / (self.variance or 1.0))

    def transform(self, view: View) -> Matrix:
        assert self.preparation is not None
        rows = self.weighted(self.preparation.transform(view)) if view.present.any() else self.nothing
        return spread_out(rows, view.present)


def to_points(steps: Sequence[ViewFeatures], views: Views) -> Points:
    """Return the samples' weighted features in the views that have weight."""
    used = [(each, view) for each, view in zip(steps, views, strict=True) if each.weight]
    return Points([each.transform(view) for each, view in used], np.array([view.present for _, view in used]))


def without_zero_rows(preparations: Sequence[FittedPreparation | None], views: Views) -> Views:
    """Return the views with all-zero rows marked as absent, where a preparation treats them so."""
    pairs = zip(preparations, views, strict=True)
    kept = [own.without_zero_rows(view) if isinstance(own, PreparedView) else view for own, view in pairs]
    if (nowhere := ~np.any([view.present for view in kept], axis=0)).any():
        which = name_samples(views.ids, nowhere)
        warn(f"no view with weight holds anything but zeros for {which}, so their clusters are a guess")
    return Views(kept, views.ids)


@attrs.frozen(eq=False)
class Imputer:
    """Fills missing values and absent views from the nearest of some training samples."""

    donors: Points
    count: int = DONORS
    local: bool = False
    """Is an absent view filled only as far as samples nearby have it? Not in older models."""

    @classmethod
    def of(cls, points: Points) -> "Imputer":
        """Take the first samples of each view as donors, so that a rare view has some too."""
        share = DONOR_POOL if points.present.all() else max(DONOR_POOL // len(points.present), 10 * DONORS)
        rows = [
            np.arange(min(DONOR_POOL, len(points))),
            *(np.flatnonzero(has)[:share] for has in points.present),
        ]
        return cls(points.take(np.unique(np.concatenate(rows))).distinct()[0], local=True)

    @property
    def saw_gaps(self) -> bool:
        """Did any of the donors lack a value or a view?"""
        return not self.donors.present.all() or any(np.isnan(block).any() for block in self.donors.blocks)

    def __call__(self, points: Points) -> Points:
        return fill(points, self.donors, self.count, self.local)


@attrs.frozen(eq=False)
class Features:
    """Everything between the user's tables and a method. A sample's features depend on no other sample."""

    schema: Schema
    steps: list[ViewFeatures]
    imputer: Imputer | None
    """None if every view goes to its kernels as it is."""
    output: Literal["separate", "completed", "weighted", "joined"]
    """The prepared views at unit variance each, and the others as they are; all the views at unit variance;
    those with weight at that variance; or these as one view."""
    reference: ReferenceSet | None = None
    """None in the models of formats 1 and 2."""

    @property
    def unused(self) -> list[str]:
        """The views that prediction does not read."""
        return [name for name, each in zip(self.schema.names, self.steps, strict=True) if not each.weight]

    @property
    def covariates(self) -> list[str]:
        return [] if self.reference is None else [*self.reference.batches.covariates]

    def read(
        self, tables: Mapping[str, Any], named: bool, diagonals: Any = None, every_view: bool = False
    ) -> Views:
        """Return new samples as checked views. Unused views are absent, unless `every_view` is asked for."""
        views = self.schema.read(tables, named, diagonals, () if every_view else self.unused)
        return without_zero_rows([each.preparation for each in self.steps], views)

    def assess(self, views: Views, batches: pd.DataFrame | None, all_new: bool = False) -> Cohort:
        """Compare new samples with the training samples, warn of differences, and align new cohorts."""
        if self.reference is None:
            if batches is not None:
                raise ValueError(older_model("no samples to align a cohort with"))
            return Cohort()
        rows = studied_rows(batches, views.n_samples)
        return assess(
            self.reference, views.take(rows), None if batches is None else batches.iloc[rows], all_new
        )

    def admit(self, views: Views, batches: pd.DataFrame | None, cohort: Cohort) -> Views:
        """Return new samples aligned and with their batches' shifts, once the preparations accept them."""
        if not cohort.alignments:  # an alignment may be what makes the values acceptable
            self._refuse_faults(views)
        views = views if self.reference is None else cohort.applied(self.reference, views, batches)
        if cohort.alignments:
            self._refuse_faults(views)
        return views

    def _refuse_faults(self, views: Views) -> None:
        for each, view in zip(self.steps, views, strict=True):
            if isinstance(own := each.preparation, PreparedView) and own.inputs.floor is None:
                refuse_faults(own.part, own.inputs.without_constants(view), views.ids, own.inputs.options)

    def __call__(self, views: Views) -> Views:
        """Return a block of samples as the method takes them."""
        if self.imputer is None:
            return views
        used = [(each, view) for each, view in zip(self.steps, views, strict=True) if each.weight]
        if self.output == "separate":
            return Views(self._separate(used, self.imputer), views.ids)
        points = self.imputer(to_points(self.steps, views))
        if self.output == "joined":
            return Views([View("+".join(views.names), "numbers", points.matrix())], views.ids)
        pairs = zip(used, points.blocks, strict=True)
        if self.output == "completed":
            pairs = zip(used, [block / np.sqrt(each.weight) for (each, _), block in pairs], strict=True)
        return Views([View(view.name, "numbers", block) for (_, view), block in pairs], views.ids)

    @staticmethod
    def _separate(used: list[tuple[ViewFeatures, View]], imputer: Imputer) -> list[View]:
        """Return the prepared views complete, and the others as they are. Those only help to find donors."""
        blocks = [each.transform(view) if view.form == "mixed" else None for each, view in used]
        own = [(block, view) for block, (_, view) in zip(blocks, used, strict=True) if block is not None]
        if any(not view.present.all() or np.isnan(block).any() for block, view in own):
            every = [f.transform(v) if b is None else b for b, (f, v) in zip(blocks, used, strict=True)]
            blocks = list(imputer(Points(every, np.array([view.present for _, view in used]))).blocks)
        return [
            View(view.name, "numbers", block / np.sqrt(each.weight)) if view.form == "mixed" else view
            for block, (each, view) in zip(blocks, used, strict=True)
        ]

    def for_weights(self, view_weights: np.ndarray, helping: bool = True) -> "Features":
        """Return the steps with the views of no weight unused, but for those `helping` to impute others."""
        before, imputer = np.array([each.weight for each in self.steps]), self.imputer
        used = (view_weights > 0) | (helping and imputer is not None) & (before > LEAST_WEIGHT)
        if imputer is not None and not (kept := used[before > 0]).all():
            donors = Points([*itertools.compress(imputer.donors.blocks, kept)], imputer.donors.present[kept])
            imputer = attrs.evolve(imputer, donors=donors)
        steps = [
            each if own else attrs.evolve(each, weight=0.0)
            for each, own in zip(self.steps, used, strict=True)
        ]
        return attrs.evolve(self, steps=steps, imputer=imputer)
