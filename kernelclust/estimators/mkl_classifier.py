"""Supervised multiple kernel learning."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from kernelclust import registry
from kernelclust._messages import examples
from kernelclust._numeric.threads import single_threaded
from kernelclust.data.align import is_row_numbers
from kernelclust.data.table import Views
from kernelclust.estimators._base.margin import MarginEstimator, check_norm
from kernelclust.estimators.parameters import check_choice, check_number, with_parameters
from kernelclust.methods import guards
from kernelclust.methods.margin.alternation import Alternation, alternate
from kernelclust.methods.margin.labellings import GivenLabels
from kernelclust.methods.margin.objective import MarginSettings
from kernelclust.methods.weights import WeightedKernel
from kernelclust.model import dask as distributed


def _in_sample_order(y: Any, views: Views) -> Any:
    """Classes are matched by identifier when both they and the views carry one."""
    if views.ids is None or not isinstance(y, pd.Series) or is_row_numbers(y.index):
        return y
    if y.index.has_duplicates:
        raise ValueError(f"y names samples twice: {examples(y.index[y.index.duplicated()])}")
    if len(missing := views.ids[~pd.Index(views.ids).isin(y.index)]):
        raise ValueError(f"y has no class for sample {examples(missing)}")
    return y.loc[views.ids]


def _encoded(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each sample's place among them."""
    y = column_or_1d(y, warn=True)
    if (blank := pd.isna(y)).any():
        raise ValueError(f"y contains NaN or no class in row {examples(np.flatnonzero(blank))}")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {examples(classes)}; a classifier needs two or more")
    return classes, codes


@with_parameters
class MKLClassifier(ClassifierMixin, MarginEstimator):
    """A support vector classifier that learns its kernel weights; one against one, with shared weights.

    Parameters
    ----------
    objective : "margin" or "ratio"
        The SVM objective, or RMKC's ratio of variance to margin; summed over the pairs of classes.
    norm : float or None
        The p of the constraint ‖θ‖ₚ = 1, at least 1. None, for no constraint, needs the ratio.
    C : float
        The cost of a margin violation.
    max_iter, tol
        The fit ends when a step of the weights lowers the objective by less than the share `tol`.
    kernels, combiner, solver
        As in `RMKC`.
    preparation : None, or as in `AutoCluster`
        "auto" prepares each view as its values call for, and takes gaps, absent views and categories.
        `preparation_` and `preparation_notes_` then say what was done.
    views, scaling, normalize_kernels, memory_budget, n_landmarks, random_state, n_jobs
        See the manual's pages on input and on large data.

    Attributes
    ----------
    classes_, sample_ids_, view_names_, view_weights_, kernel_names_, kernel_weights_, objective_, n_iter_
    objective_history_ : the objective at equal weights and after each step.
    """

    _per_sample_names = ()

    kernels: Any = None
    combiner: Any = "linear"
    solver: Any = "smo"
    objective: str = "margin"
    norm: float | None = 1
    C: float = 1.0
    max_iter: int = 500
    tol: float = 1e-5
    views: Any = None
    preparation: Any = None
    scaling: Any = "auto"
    normalize_kernels: bool = True
    memory_budget: Any = "2GB"
    n_landmarks: int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, *, batch: Any = None) -> Self:
        """Learn the classes `y` from X: one view, or a list or dict of views.

        `batch` names each sample's batch, in one column or several; their effects are removed.
        """
        if y is None:
            raise ValueError("MKLClassifier requires y to be passed, but the target y is None")
        return self._fit(X, classes=y, batch=batch)

    def _fit_local(self, X: Any, **per_sample: Any) -> None:
        ratio = check_choice("objective", self.objective, ("margin", "ratio")) == "ratio"
        check_norm(self.norm, ratio)
        self._check_descent(self.combiner)
        cost = check_number("C", self.C, above=True)
        views, kernels, correction = self._read_training(X, per_sample["batch"])
        self.classes_, codes = _encoded(_in_sample_order(per_sample["classes"], views))
        if len(codes) != views.n_samples:
            raise ValueError(f"y has {len(codes)} values, but there are {views.n_samples} samples")
        everyone, classes = views, codes
        if (sampling := self._sample(views, kernels, codes)) is not None:
            views, codes = views.take(sampling.landmarks), codes[sampling.landmarks]
            if len(lost := np.delete(self.classes_, codes)):
                raise ValueError(
                    f"{len(codes):,} landmarks are too few to hold class {examples(lost)}; "
                    "raise n_landmarks or memory_budget"
                )
        blocks = self._fit_basis(views, kernels)
        groups = guards.view_groups(self._basis, blocks)
        usable = guards.usable_kernels(self._basis, groups, len(self.classes_), guard_discrete=False)
        first = np.arange(2)
        self._combined(blocks.take(first, first), usable / usable.sum())  # name a faulty combiner early
        labels = GivenLabels(MarginSettings(registry.resolve("solver", self.solver), cost, ratio), codes)
        kernel = WeightedKernel(blocks, self._combiner, self.norm, usable)
        with single_threaded():
            self._keep(alternate(Alternation(kernel, labels, True, self.max_iter, self.tol), 0))
        self._finish(everyone, kernels, correction, classes)

    def _per_sample(self, prepared: Any) -> dict[str, np.ndarray]:
        return {}

    def predict(self, X: Any, *, diagonals: Any = None, batch: Any = None) -> np.ndarray:
        """The class of each new sample."""
        codes = self._map_new(X, diagonals, batch, self._assign)
        if distributed.holds_dask(X):
            return codes.map_blocks(self.classes_.take, dtype=self.classes_.dtype)
        return self.classes_[codes]
