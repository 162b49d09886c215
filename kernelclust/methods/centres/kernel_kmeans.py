"""Kernel k-means, and the solution of every method that assigns samples to the nearest centre."""

from collections.abc import Set
from typing import Any

import attrs
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust._numeric.arrays import dense
from kernelclust._numeric.threads import run_all, single_threaded
from kernelclust.data.checks import check_choice, check_count
from kernelclust.data.resources import Resources
from kernelclust.data.table import Views
from kernelclust.graphs.kmeans import KMeans, KMeansRun, lowest_variance, nearest_center
from kernelclust.methods.base import KernelMethod
from kernelclust.methods.low_rank import LowRank
from kernelclust.methods.solution import KernelSolution, LearnedKernel, Scores, Solved
from kernelclust.methods.training import KernelTraining
from kernelclust.protocols import Needs

INITS = ("k-means++", "global")


@attrs.frozen(eq=False)
class Centres(KernelSolution):
    """Gives a sample the cluster of the nearest centre."""

    centers: np.ndarray
    """K × N coefficients on the training samples, or K points in the embedding if there is one."""
    norms: np.ndarray
    projection: np.ndarray | None = None
    """From a sample's kernel values to its embedding, before that is brought to unit length."""

    @property
    def outputs(self) -> Set[str]:  # type: ignore[override]
        return {"labels"} if self.projection is None else {"labels", "embedding"}

    def score(self, block: Views, wanted: Set[str]) -> Scores:
        if self.projection is None:
            return {"labels": nearest_center(self.kernel(block), self.centers, self.norms)}
        embedding = normalize(self.kernel(block) @ self.projection)
        return {"labels": nearest_center(embedding, self.centers, self.norms), "embedding": embedding}


def starting_runs(problem: KMeans, init: str, n_init: int, resources: Resources) -> list[KMeansRun]:
    """Return the finished runs of k-means from a named kind of start."""
    if init == "global":
        grown = problem.grow(n_init, resources.n_jobs)
        # Among many noisy columns a centre that starts on a sample may never attract another.
        stranded = np.bincount(grown.labels).min() == 1
        return [grown, *run_all(problem.from_seed, range(n_init * bool(stranded)), resources.n_jobs)]
    return run_all(problem.from_seed, resources.seeds(n_init), resources.n_jobs)


def best_centres(
    kernel: LearnedKernel, problem: KMeans, runs: list[KMeansRun], wider: LowRank | None, n_jobs: int | None
) -> tuple[Centres, KMeansRun]:
    """Return the centres of the best run. Runs on landmarks go on in the `wider` samples' `problem`."""
    if wider is not None:
        runs = run_all(problem.refine, (wider.spread(run.labels, problem) for run in runs), n_jobs)
    best = lowest_variance(runs)
    if not best.converged:
        warn(f"k-means was still moving samples after {best.n_iter} rounds (max_iter)", ConvergenceWarning)
    centers, norms = problem.centers(best.labels)
    return Centres(kernel, centers if wider is None else centers @ wider.projection.T, norms), best


@attrs.frozen
class KernelKMeansMethod(KernelMethod):
    """k-means in the feature space of the kernels, equally weighted."""

    name = "kernel_kmeans"
    title = "kernel k-means"
    combiner: Any = "linear"
    init: Any = "k-means++"
    n_init: int = 10
    max_iter: int = 300

    def __attrs_post_init__(self) -> None:
        if np.ndim(self.init) == 0:
            check_choice("init", self.init, INITS)
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        registry.resolve("combiner", self.combiner)

    @property
    def needs(self) -> Needs:
        return Needs(arguments=("sample_weight",))

    def _given_start(self, data: KernelTraining, n_clusters: int) -> np.ndarray:
        if not isinstance(data.settings.n_clusters, int | np.integer):
            raise ValueError("an init of labels settles the number of clusters; give that as n_clusters")
        if np.ndim(self.init) > 1 or not np.isin(self.init, np.arange(n_clusters)).all():
            raise ValueError(f"init must be a name, or a cluster in 0…{n_clusters - 1} for each sample")
        if len(self.init) != data.views.n_samples:
            raise ValueError(
                f"init has {len(self.init)} labels, but there are {data.views.n_samples} samples"
            )
        return np.asarray(self.init)[data.rows]

    def fit(self, data: KernelTraining, n_clusters: int, resources: Resources) -> Solved:
        start = None if isinstance(self.init, str) else self._given_start(data, n_clusters)
        combiner, weights, wider = registry.resolve("combiner", self.combiner), data.given.sample_weight, None
        basis, blocks, usable = data.fit_kernels(combiner)
        kernel = LearnedKernel(basis, combiner, usable / usable.sum())
        with single_threaded():
            problem = KMeans(dense(kernel.combine(blocks)), n_clusters, data.sample_weight, self.max_iter)
            runs = (
                starting_runs(problem, self.init, self.n_init, resources)
                if start is None
                else [problem.refine(start)]
            )
            if data.sampling is not None:
                del problem
                wider = data.low_rank(kernel)
                weights = None if weights is None else weights[wider.rows]
                problem = KMeans(wider.features, n_clusters, weights, self.max_iter, factored=True)
            centres, best = best_centres(kernel, problem, runs, wider, resources.n_jobs)
        return data.solved(centres, {"labels": best.labels}, objective=best.variance, n_iter=best.n_iter)
