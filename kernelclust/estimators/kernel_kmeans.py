"""Kernel k-means."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust._numeric.arrays import dense
from kernelclust._numeric.threads import run_all, single_threaded
from kernelclust.data.sampling import Sampling
from kernelclust.data.table import Views
from kernelclust.estimators._base.kernels import KernelClusterer
from kernelclust.estimators._base.views import draw_seeds
from kernelclust.estimators.parameters import check_choice, check_count, with_parameters
from kernelclust.graphs.kmeans import KMeans, KMeansRun, lowest_variance, nearest_center
from kernelclust.methods.counts import fixed_count
from kernelclust.methods.low_rank import LowRank
from kernelclust.protocols import KernelBlocks

INITS = ("k-means++", "global")


def starting_runs(
    problem: KMeans, init: str, n_init: int, random_state: Any, n_jobs: int | None
) -> list[KMeansRun]:
    """The finished runs of k-means from a named kind of start."""
    if init == "global":
        grown = problem.grow(n_init, n_jobs)
        # Among many noisy columns a centre that starts on a sample may never attract another.
        stranded = np.bincount(grown.labels).min() == 1
        return [grown, *run_all(problem.from_seed, range(n_init * bool(stranded)), n_jobs)]
    return run_all(problem.from_seed, draw_seeds(random_state, n_init), n_jobs)


def carried_on(problem: KMeans, wider: LowRank, runs: list[KMeansRun], n_jobs: int | None) -> list[KMeansRun]:
    """Runs on the landmarks, continued in the `problem` of many more samples."""
    return run_all(problem.refine, (wider.spread(run.labels, problem) for run in runs), n_jobs)


def warn_if_unsettled(partition: KMeansRun) -> None:
    if not partition.converged:
        warn(
            f"k-means was still moving samples after {partition.n_iter} rounds (max_iter)", ConvergenceWarning
        )


@with_parameters
class KernelKMeans(KernelClusterer):
    """k-means in the feature space of the kernels, equally weighted. No cluster is ever empty.

    Parameters
    ----------
    n_clusters : int, range, list or "auto"
        A number is taken as it is. Otherwise it is chosen as in `AutoCluster`, among any that are listed.
    kernels : part, list of parts, or dict from view name to either
        By default one RBF kernel per view.
    combiner : part
    init : "k-means++", "global", or a cluster number for each sample
        "global" is deterministic: it adds one cluster at a time, where that lowers the variance most.
    n_init : int
        Restarts of k-means++, or the samples that "global" tries as each new centre.
    max_iter : int
        Rounds of one run, which otherwise ends when no sample moves.
    preparation : None, or as in `AutoCluster`
        "auto" prepares each view as its values call for, and takes gaps, absent views and categories.
        `preparation_` and `preparation_notes_` then say what was done.
    views, scaling, normalize_kernels, guard_discrete, memory_budget, n_landmarks, random_state, n_jobs
        See the manual's pages on input and on large data.

    Attributes
    ----------
    labels_, sample_ids_, view_names_, view_weights_, kernel_names_, kernel_weights_, objective_, n_iter_
        `objective_` is the weighted mean squared distance from a sample to its centre.
    n_clusters_, levels_ : the number of clusters and, if it was chosen, the evidence for up to five.
    """

    n_clusters: int | Sequence[int] | str = 2
    kernels: Any = None
    combiner: Any = "linear"
    init: Any = "k-means++"
    n_init: int = 10
    max_iter: int = 300
    views: Any = None
    preparation: Any = None
    scaling: Any = "auto"
    normalize_kernels: bool = True
    guard_discrete: bool = True
    memory_budget: Any = "2GB"
    n_landmarks: int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, batch: Any = None) -> Self:
        """Cluster X: one view, or a list or dict of views. `y` is ignored.

        `batch` names each sample's batch, in one column or several; their effects are removed.
        """
        return self._fit(X, sample_weight=sample_weight, batch=batch)

    def _default_kernels(self, n_views: int) -> list[Any]:
        return ["rbf"]

    def _check_parameters(self) -> None:
        if np.ndim(self.init) == 0:
            check_choice("init", self.init, INITS)
        elif (count := fixed_count(self.n_clusters)) is None:
            raise ValueError("an init of labels settles the number of clusters; give that as n_clusters")
        elif np.ndim(self.init) > 1 or not np.isin(self.init, np.arange(count)).all():
            raise ValueError(f"init must be a name, or a cluster in 0…{count - 1} for each sample")
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        self._combiner = registry.resolve("combiner", self.combiner)

    def _runs(
        self, blocks: KernelBlocks, usable: np.ndarray, weights: np.ndarray | None, samples: Any
    ) -> tuple[KMeans, list[KMeansRun]]:
        """k-means on the samples that the blocks cover."""
        self._set_weights(usable / usable.sum())
        problem = KMeans(dense(self._combined(blocks)), self.n_clusters_, weights, self.max_iter)
        if isinstance(self.init, str):
            return problem, starting_runs(problem, self.init, self.n_init, self.random_state, self.n_jobs)
        if len(self.init) != len(self.sample_ids_):
            raise ValueError(
                f"init has {len(self.init)} labels, but there are {len(self.sample_ids_)} samples"
            )
        return problem, [problem.refine(np.asarray(self.init)[samples])]

    def _keep(self, problem: KMeans, runs: list[KMeansRun]) -> None:
        best = lowest_variance(runs)
        self.labels_, self.objective_, self.n_iter_ = best.labels, best.variance, best.n_iter
        self._centers, self._center_norms = problem.centers(best.labels)
        warn_if_unsettled(best)

    def _cluster(self, blocks: KernelBlocks, usable: np.ndarray, **per_sample: Any) -> None:
        with single_threaded():
            self._keep(*self._runs(blocks, usable, per_sample["sample_weight"], slice(None)))

    def _cluster_large(
        self, views: Views, sampling: Sampling, blocks: KernelBlocks, usable: np.ndarray, **per_sample: Any
    ) -> None:
        """Each run on the landmarks is carried on over many more samples, in a low-rank feature space."""
        given, chosen = per_sample["sample_weight"], sampling.landmarks
        weights = np.ones(views.n_samples) if given is None else given
        with single_threaded():
            runs = self._runs(blocks, usable, weights[chosen], chosen)[1]
            wider = self._low_rank(views, sampling, self._combined)
            problem = KMeans(
                wider.features, self.n_clusters_, weights[wider.rows], self.max_iter, factored=True
            )
            self._keep(problem, carried_on(problem, wider, runs, self.n_jobs))
            self._centers = self._centers @ wider.projection.T

    def _assign(self, blocks: KernelBlocks) -> np.ndarray:
        return nearest_center(self._combined(blocks), self._centers, self._center_norms)
