"""Maximum margin clustering by iterated support vector regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelclust.estimators._base.margin import MarginClusterer
from kernelclust.estimators.parameters import with_parameters
from kernelclust.methods.margin.alternation import MarginRun
from kernelclust.methods.margin.regression import SignOfRegression, separating_bias


@with_parameters
class IterSVR(MarginClusterer):
    """Alternates a regression on the labels, with absolute loss, and relabelling by its sign.

    Parameters
    ----------
    kernels : part, list of parts, or dict from view name to either
        As in `RMKC`, but their weights stay equal.
    balance : float
        The limit on the difference in size between two clusters, as a share of the samples. The
        published values are 0.03 for classes known to be balanced, and 0.3 otherwise.
    n_clusters, combiner, solver, C, n_init, n_candidates, max_iter, tol
        As in `RMKC`, whose attributes it also has.
    preparation : None, or as in `AutoCluster`
        "auto" prepares each view as its values call for, and takes gaps, absent views and categories.
        `preparation_` and `preparation_notes_` then say what was done.
    views, scaling, normalize_kernels, guard_discrete, memory_budget, n_landmarks, random_state, n_jobs
        See the manual's pages on input and on large data.
    """

    _loss = "absolute"

    n_clusters: int | Sequence[int] | str = 2
    kernels: Any = None
    combiner: Any = "linear"
    solver: Any = "smo"
    C: float | str = 1.0
    balance: float = 0.3
    n_init: int = 10
    n_candidates: int = 10
    max_iter: int = 200
    tol: float = 1e-3
    views: Any = None
    preparation: Any = None
    scaling: Any = "auto"
    normalize_kernels: bool = True
    guard_discrete: bool = True
    memory_budget: Any = "2GB"
    n_landmarks: int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def _label_search(self) -> Any:
        return SignOfRegression()

    def _weight_rule(self) -> tuple[Any, float | None, bool]:
        return self.combiner, 1, False

    def _keep(self, run: MarginRun) -> None:
        super()._keep(run)
        self._biases = np.array([separating_bias(pair.margin) for pair in run.state.pairs.values()])
