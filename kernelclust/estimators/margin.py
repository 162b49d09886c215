"""The estimators that part clusters or classes by hyperplanes."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from kernelclust.estimators.base import Estimator, Guided, KernelClusterer
from kernelclust.estimators.parameters import with_parameters
from kernelclust.methods.margin.method import IterSVRMethod, MKLMethod, MMCMethod, RMKCMethod
from kernelclust.model.dask import holds_dask


class _Decides(Estimator):
    def decision_function(
        self, X: Any, *, diagonals: Any = None, batch: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """Return f(x), positive for the second of two groups and ±1 on the margins; for more, the votes."""
        return self._score(X, "decision", diagonals, batch, covariates)


@with_parameters
class RMKC(_Decides, Guided, KernelClusterer):
    """Finds clusters and kernel weights that minimise the ratio J of variance to margin.

    Parameters
    ----------
    kernels : part, list of parts, or dict from view name to either
        By default ten RBF widths for one view, and one linear kernel per view for several.
    combiner, solver, label_search : part
        How the kernels become one, how the margin is solved for, and how better labels are sought.
    norm : float or None
        The p of the constraint ‖θ‖ₚ = 1, at least 1; None for no constraint.
    C : float or "auto"
        The cost of a margin violation. "auto" fits at 0.01, 0.1, … 100 and keeps the partition that
        agrees best with the others.
    balance : float
        The limit on the difference in size between two clusters, as a share of the samples.
        With more clusters, the smaller of two may lose this share of its size in one search.
    n_init : int
        Random restarts for two clusters in unprepared views; the one with the lowest J is kept.
    n_candidates : int
        Each of those begins from the best of this many random partitions.
    max_iter, tol
        A restart ends when one round lowers J by less than the share `tol`.

    Attributes
    ----------
    objective_history_ : J at the start and after each round of the restart that was kept.
    initial_labels_ : the partition that it started from; of the landmarks, if there are any.
    C_ : the cost that was used.
    """

    _method_class = RMKCMethod
    combiner: Any = "linear"
    solver: Any = "smo"
    label_search: Any = "least_confident"
    norm: float | None = 1
    C: float | str = 1.0
    balance: float = 0.5
    n_init: int = 10
    n_candidates: int = 10
    max_iter: int = 200
    tol: float = 1e-3


@with_parameters
class MMC(_Decides, Guided, KernelClusterer):
    """Finds the labels on which an SVM has the lowest objective: `RMKC` without the variance.

    Parameters
    ----------
    learn_weights : bool
        Learn the kernel weights too, rather than keep them equal.
    norm : float
        The p of the constraint ‖θ‖ₚ = 1. Unlike RMKC's, the result depends on it, and learning needs it.
    kernels, combiner, solver, label_search, C, balance, n_init, n_candidates, max_iter, tol
        As in `RMKC`, whose attributes it also has.
    """

    _method_class = MMCMethod
    combiner: Any = "linear"
    solver: Any = "smo"
    label_search: Any = "least_confident"
    learn_weights: bool = False
    norm: float | None = 1
    C: float | str = 1.0
    balance: float = 0.5
    n_init: int = 10
    n_candidates: int = 10
    max_iter: int = 200
    tol: float = 1e-3


@with_parameters
class IterSVR(_Decides, Guided, KernelClusterer):
    """Alternates a regression on the labels, with absolute loss, and relabelling by its sign.

    Parameters
    ----------
    kernels : part, list of parts, or dict from view name to either
        As in `RMKC`, but their weights stay equal.
    balance : float
        The limit on the difference in size between two clusters, as a share of the samples. The
        published values are 0.03 for classes known to be balanced, and 0.3 otherwise.
    combiner, solver, C, n_init, n_candidates, max_iter, tol
        As in `RMKC`, whose attributes it also has.
    """

    _method_class = IterSVRMethod
    combiner: Any = "linear"
    solver: Any = "smo"
    C: float | str = 1.0
    balance: float = 0.3
    n_init: int = 10
    n_candidates: int = 10
    max_iter: int = 200
    tol: float = 1e-3


@with_parameters
class MKLClassifier(ClassifierMixin, _Decides):
    """A support vector classifier that learns its kernel weights; one against one, with shared weights.

    Parameters
    ----------
    objective : "margin" or "ratio"
        "margin" is the SVM objective, and "ratio" is RMKC's; summed over the pairs of classes.
    norm : float or None
        The p of the constraint ‖θ‖ₚ = 1, at least 1. None, for no constraint, needs the ratio.
    C : float
        The cost of a margin violation.
    max_iter, tol
        The fit ends when a step of the weights lowers the objective by less than the share `tol`.
    kernels, normalize_kernels, combiner, solver
        As in `RMKC`.

    Attributes
    ----------
    classes_, n_iter_ : the classes, and the number of steps.
    objective_history_ : the objective at equal weights and after each step.
    """

    _method_class = MKLMethod
    combiner: Any = "linear"
    solver: Any = "smo"
    objective: str = "margin"
    norm: float | None = 1
    C: float = 1.0
    max_iter: int = 500
    tol: float = 1e-5
    normalize_kernels: bool = True

    def fit(self, X: Any, y: Any, *, batch: Any = None, covariates: Any = None) -> Self:
        """Learn the classes `y` from X: one view, or a list or dict of views.

        `batch` names each sample's batch, and `covariates` are measurements such as age, each in one column
        or several; their effects are removed.
        """
        if y is None:
            raise ValueError("MKLClassifier requires y to be passed, but the target y is None")
        return self._fit(X, y=y, batch=batch, covariates=covariates)

    def predict(
        self, X: Any, *, diagonals: Any = None, batch: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """Return the class of each new sample."""
        codes: Any = super().predict(X, diagonals=diagonals, batch=batch, covariates=covariates)
        return (
            codes.map_blocks(self.classes_.take, dtype=self.classes_.dtype)
            if holds_dask(X)
            else self.classes_[codes]
        )
