"""MVKKM and MVSpec (Tzortzis and Likas 2012) and SimpleMKKM (Liu): a weighted sum of kernels for k-means."""

import attrs
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust._numeric.arrays import dense, reciprocal
from kernelclust._numeric.threads import single_threaded
from kernelclust.data.checks import check_choice, check_count, check_number
from kernelclust.data.resources import Resources
from kernelclust.graphs.kmeans import KMeans, KMeansRun, lowest_variance
from kernelclust.methods.base import KernelMethod
from kernelclust.methods.centres.kernel_kmeans import INITS, Centres, best_centres, starting_runs
from kernelclust.methods.centres.noise import is_noise
from kernelclust.methods.centres.weights import (
    WeightRun,
    leading_pairs,
    least_alignment,
    weighted_kmeans,
    weighted_spectrum,
)
from kernelclust.methods.centring import unit_diagonal
from kernelclust.methods.guards import lets_it_compete
from kernelclust.methods.low_rank import LowRank
from kernelclust.methods.solution import LearnedKernel, Scores, Solved, stacked
from kernelclust.methods.training import KernelTraining
from kernelclust.methods.weights import WeightedKernel
from kernelclust.protocols import KernelBlocks


@attrs.frozen
class _MultiViewMethod(KernelMethod):
    """Learns the weights, without letting a view of noise win, and then groups the leading eigenvectors."""

    n_init: int = 10
    max_iter: int = 100
    tol: float = 1e-4
    guard_noise: bool = True

    def __attrs_post_init__(self) -> None:
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol)
        check_number("p", getattr(self, "p", 1), low=1)

    def _centred(self, blocks: KernelBlocks) -> tuple[KernelBlocks, np.ndarray | None]:
        """Return the kernels whose weights are learned, and the `centring` that makes them."""
        return blocks, None

    def _learn_weights(self, kernel: WeightedKernel, n_clusters: int, resources: Resources) -> WeightRun:
        raise NotImplementedError

    def _group(
        self,
        kernel: LearnedKernel,
        blocks: KernelBlocks,
        run: WeightRun,
        wider: LowRank | None,
        data: KernelTraining,
    ) -> tuple[Centres, Scores]:
        """Return the centres under the learned kernel, of the `wider` samples if there are landmarks."""
        resources = data.settings.resources
        if wider is None:
            values, vectors, converged = run.solution
            projection = vectors * reciprocal(values)
        else:  # the eigenvectors of FFᵀ are those of the small FᵀF, carried through F
            values, axes, converged = leading_pairs(wider.features.T @ wider.features, data.n_clusters)
            axes = axes / np.sqrt(values)
            vectors, projection = wider.features @ axes, wider.projection @ axes
        if not converged:
            warn("the eigensolver did not converge", ConvergenceWarning)
        problem = KMeans(embedding := normalize(vectors), data.n_clusters, factored=True)
        labels = problem.from_seeds(resources.seeds(self.n_init), resources.n_jobs).labels
        return Centres(kernel, *problem.centers(labels), projection), {
            "labels": labels,
            "embedding": embedding,
        }

    def fit(self, data: KernelTraining, n_clusters: int, resources: Resources) -> Solved:
        linear = registry.part("combiner", "linear")
        basis, blocks, usable = data.fit_kernels(linear)
        with single_threaded():
            (blocks, centring), owners = self._centred(blocks), basis.view_of_kernel
            while True:
                weighted = WeightedKernel(blocks, linear, 1, usable)
                run = self._learn_weights(weighted, n_clusters, resources)
                winner = int(np.bincount(owners, run.theta).argmax())
                if not (self.guard_noise and is_noise(weighted, owners, winner, n_clusters)):
                    break
                usable = usable & (owners != winner)
                problem = (
                    f"view {data.views.names[winner]!r} would take most weight, but looks like noise: it is "
                    "unrelated to every other view and far less clustered; it gets no weight "
                )
                warn(lets_it_compete(problem, "guard_noise"))
            if not run.converged:
                warn(
                    f"the weights did not settle in max_iter={self.max_iter} rounds; raise it",
                    ConvergenceWarning,
                )
            kernel = LearnedKernel(basis, linear, run.theta, centring)
            # With one cluster the kernel may be zero, and have no features.
            wider = None if data.sampling is None or n_clusters == 1 else data.low_rank(kernel)
            centres, samples = self._group(kernel, blocks, run, wider, data)
        history = np.array(run.history)
        return data.solved(
            centres, samples, objective=run.history[-1], objective_history=history, n_iter=len(history)
        )


@attrs.frozen
class MVKKMMethod(_MultiViewMethod):
    """Kernel k-means on Σ wᵥᵖKᵥ with Σw = 1, where kernels with tighter clusters get more weight."""

    name = "mvkkm"
    title = "multi-view kernel k-means"
    p: float = 2.0
    init: str = attrs.field(default="global", validator=lambda _, __, init: check_choice("init", init, INITS))

    def _learn_weights(self, kernel: WeightedKernel, n_clusters: int, resources: Resources) -> WeightRun:
        def start(problem: KMeans) -> KMeansRun:
            return lowest_variance(starting_runs(problem, self.init, self.n_init, resources))

        return weighted_kmeans(kernel, n_clusters, self.p, start, self.max_iter, self.tol)

    def _group(
        self,
        kernel: LearnedKernel,
        blocks: KernelBlocks,
        run: WeightRun,
        wider: LowRank | None,
        data: KernelTraining,
    ) -> tuple[Centres, Scores]:
        resources, runs = data.settings.resources, [run.solution]
        if wider is None:
            problem = KMeans(dense(kernel.combine(blocks)), data.n_clusters)
        else:  # one partition of the landmarks is often a poor local optimum of the rest, so others compete
            problem = KMeans(wider.features, data.n_clusters, factored=True)
            few = KMeans(wider.features[wider.landmarks], data.n_clusters, factored=True)
            runs += starting_runs(few, "k-means++", self.n_init, resources)
        centres, best = best_centres(kernel, problem, runs, wider, resources.n_jobs)
        return centres, {"labels": best.labels}


@attrs.frozen
class MVSpecMethod(_MultiViewMethod):
    """MVKKM with the labels relaxed to eigenvectors. At p = 2 it is multiple kernel k-means (MKKM)."""

    name = "mvspec"
    title = "multi-view spectral clustering"
    p: float = 2.0

    def _learn_weights(self, kernel: WeightedKernel, n_clusters: int, resources: Resources) -> WeightRun:
        return weighted_spectrum(kernel, n_clusters, self.p, self.max_iter, self.tol)


@attrs.frozen
class SimpleMKKMMethod(_MultiViewMethod):
    """Minimises over Σw = 1 the largest tr YᵀKY, for K = Σ wᵥ²Kᵥ on centred kernels of unit diagonal."""

    name = "simple_mkkm"
    title = "simple multiple kernel k-means"
    tol: float = 1e-6

    def _centred(self, blocks: KernelBlocks) -> tuple[KernelBlocks, np.ndarray | None]:
        stack = stacked(blocks)
        centring = np.array([unit_diagonal(matrix) for matrix in stack])  # which changes the stack
        return KernelBlocks.square(stack), centring

    def _learn_weights(self, kernel: WeightedKernel, n_clusters: int, resources: Resources) -> WeightRun:
        return least_alignment(kernel, n_clusters, self.max_iter, self.tol)
