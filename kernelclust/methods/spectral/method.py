"""Spectral clustering as weighted kernel PCA."""

from collections.abc import Set
from typing import Any

import attrs
import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust._numeric.arrays import row_blocks, stack
from kernelclust._numeric.eigen import EIGEN_SOLVERS
from kernelclust._numeric.threads import stream_all
from kernelclust.data.checks import check_choice, check_count
from kernelclust.data.resources import Resources, require_memory
from kernelclust.data.table import Views
from kernelclust.features.basis import BasisPlan
from kernelclust.methods.base import KernelMethod
from kernelclust.methods.solution import KernelSolution, LearnedKernel, Scores, Solved
from kernelclust.methods.spectral import sparse_graphs
from kernelclust.methods.spectral.novelty import Familiarity
from kernelclust.methods.spectral.prototypes import Partition
from kernelclust.methods.spectral.selection import CRITERIA
from kernelclust.methods.spectral.spectrum import EXTENSIONS, Spectrum
from kernelclust.methods.spectral.steps import SpectralSteps, subset_size
from kernelclust.methods.spectral.tuning import Choice, Selector
from kernelclust.methods.training import KernelTraining
from kernelclust.protocols import KernelBlocks, Matrix, Needs, describe


@attrs.frozen(eq=False)
class SpectralMap(KernelSolution):
    """Embeds a sample by its kernel PCA scores, and gives it the cluster of the nearest prototype."""

    spectrum: Spectrum
    partition: Partition
    width: int
    familiarity: Familiarity | None
    """Judges novelty by the kernel, where the model has no reference set that could."""

    @property
    def outputs(self) -> Set[str]:  # type: ignore[override]
        return {"labels", "decision", "embedding", "membership", *["novel"] * (self.familiarity is not None)}

    def describe(self, scores: np.ndarray, wanted: Set[str]) -> Scores:
        readings = {
            name: getattr(self.partition, name) for name in wanted & {"labels", "decision", "membership"}
        }
        return {name: read(scores) for name, read in readings.items()} | {
            "embedding": scores[:, : self.width]
        }

    def score(self, block: Views, wanted: Set[str]) -> Scores:
        blocks = self.kernel.basis.blocks(block)
        combined = self.kernel.combine(blocks)
        found = self.describe(self.spectrum.embed(combined), wanted)
        if self.familiarity is not None and "novel" in wanted:
            found["novel"] = self.familiarity.is_novel(blocks, combined, self.kernel.theta)
        return found


def _warn_of_faults(spectrum: Spectrum, sizes: np.ndarray, wanted: int) -> None:
    widen = "widen the kernel (more n_neighbors, or a larger sigma)"
    if not spectrum.converged:
        warn(f"the eigensolver did not converge; {widen}, or use eigen_solver='dense'", ConvergenceWarning)
    if spectrum.n_pieces > wanted > 1:
        warn(
            f"the graph falls into {spectrum.n_pieces} pieces, more than the {wanted} clusters, "
            f"so pieces were grouped arbitrarily; raise n_clusters, or {widen}"
        )
    elif len(sizes) < wanted:
        warn(f"the embedding separates only {len(sizes)} of {wanted} clusters; try another kernel")
    elif sizes[sizes > 0].min() == 1 and sizes.sum() >= 10 * wanted:
        warn(f"an isolated sample or outlier has taken a cluster for itself; remove it, or {widen}")


@attrs.frozen(eq=False)
class _Subset:
    """More samples than the landmarks, on which the eigenproblem is solved."""

    data: KernelTraining
    steps: SpectralSteps
    theta: np.ndarray
    rows: np.ndarray

    @property
    def known(self) -> np.ndarray | None:
        return None if self.data.given.known_labels is None else self.data.given.known_labels[self.rows]

    def fit(
        self, choice: Choice, solved: Spectrum | None = None, graph: Matrix = None
    ) -> tuple[Spectrum, Partition, np.ndarray]:
        """Return what `SpectralSteps.fit` gives for the samples' kernel against the landmarks of `choice`."""
        data, kernel = self.data, LearnedKernel(choice.basis, self.steps.combiner, self.theta)
        blocks = [self.rows[block] for block in row_blocks(len(self.rows), choice.basis.row_entries)]
        pieces = stream_all(
            lambda rows: kernel(data.steps(data.views.take(rows))), blocks, data.settings.resources.n_jobs
        )
        matrix = stack(list(pieces))
        factor = self.steps.landmark_factor(
            choice.basis, self.steps.graph(choice.basis, choice.blocks, self.theta), matrix
        )
        return self.steps.fit(matrix, data.n_clusters, self.known, solved, factor, graph)

    def fit_own_graph(self, landmarks: Selector) -> tuple[Choice, tuple[Spectrum, Partition, np.ndarray]]:
        """Solve on the samples' own graph, which keeps gaps that two steps through landmarks would bridge."""
        n_clusters, plan = self.data.n_clusters, self.data.plan(self.rows)
        own = Selector(self.steps, plan, landmarks.criterion, landmarks.n_jobs).choose_kernels(n_clusters)
        graph = self.steps.graph(own.basis, own.blocks, self.theta)
        solved, partition, embedding = self.steps.fit(
            graph, n_clusters, self.known, own.solved_at(self.theta)
        )
        labels, agreement = partition.labels(embedding), -np.inf
        # The landmarks only interpolate that solution. A narrow kernel keeps thin gaps and a wide one evens
        # out noise, so it is widened for as long as more of the solution comes through.
        for candidate in landmarks.candidates:
            found = self.fit(choice := landmarks.fitted(candidate), solved, graph)
            if (score := adjusted_rand_score(labels, found[1].labels(found[2]))) <= agreement:
                break
            best, agreement = (attrs.evolve(choice, scores=own.scores), found), score
        return best


@attrs.frozen
class SpectralMethod(KernelMethod):
    """Spectral clustering that predicts: new samples are placed by their kernel PCA scores."""

    name = "wkpca"
    title = "spectral clustering in the form of weighted kernel principal component analysis"
    weighting: Any = "njw"
    combiner: Any = "linear"
    view_weights: Any = None
    criterion: str | None = "modularity"
    extension: str = "relaxed"
    center: bool = False
    n_components: int | None = None
    eigen_solver: str = "auto"
    n_init: int = 5

    def __attrs_post_init__(self) -> None:
        registry.resolve("combiner", self.combiner)
        weighting = registry.resolve("weighting", self.weighting)
        check_choice("eigen_solver", self.eigen_solver, EIGEN_SOLVERS)
        check_choice("extension", self.extension, EXTENSIONS)
        if self.extension != "relaxed" and not hasattr(weighting, "extension_factors"):
            raise ValueError(f"{describe(weighting)} has no extension {self.extension!r}; use 'relaxed'")
        if self.criterion is not None:
            check_choice("criterion", self.criterion, CRITERIA)
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        if isinstance(self.view_weights, str):
            check_choice("view_weights", self.view_weights, ("auto",))
        check_count("n_init", self.n_init, 0)

    @property
    def needs(self) -> Needs:
        return Needs(
            kernel="neighbors",
            definite=False,
            absent_views=True,
            arguments=("known_labels",),
            matrices=1,
            landmarks=1000,
            view_weights=self.view_weights,
            # A sum of graphs links two groups that any one view confuses; a joint graph, only if all do.
            joined=self.combiner == "linear",
        )

    def _steps(self, shares: np.ndarray, resources: Resources) -> SpectralSteps:
        combiner, weighting = (
            registry.resolve("combiner", self.combiner),
            registry.resolve("weighting", self.weighting),
        )
        settings = self.center, self.extension, self.eigen_solver, self.n_components, self.n_init
        return SpectralSteps(combiner, shares, weighting, *settings, resources.seeds(1)[0])

    def is_sparse(self, probe: BasisPlan) -> bool:
        kernel = LearnedKernel(
            (fitted := probe.fit())[0], registry.resolve("combiner", self.combiner), np.ones(probe.n_kernels)
        )
        return sparse.issparse(kernel.combine(fitted[1]))

    def affords_graph(self, data: KernelTraining, probe: BasisPlan) -> bool:
        """Is there room and time for a sparse kernel of all the samples? `probe` has a few of them."""
        resources = data.settings.resources

        def widest(rows: np.ndarray) -> KernelBlocks:
            selector = Selector(self._steps(np.ones(1), resources), data.plan(rows), self.criterion, None)
            return selector.fitted(selector.candidates[-1]).blocks

        if all(view.form == "kernel" and sparse.issparse(view.data.values) for view in data.views):
            return True  # it is there already
        return self.eigen_solver != "dense" and sparse_graphs.is_affordable(
            data.views, probe.views.row_entries, probe.n_kernels, widest, resources
        )

    def fit(self, data: KernelTraining, n_clusters: int, resources: Resources) -> Solved:
        steps, plan = self._steps(data.shares, resources), data.plan(data.rows)
        if self.eigen_solver == "dense":  # even of a sparse kernel
            require_memory(plan.views.n_samples, 2)
        selector = Selector(steps, plan, self.criterion, resources.n_jobs)
        choice = None if data.sampling is None else selector.fitted(selector.candidates[0])
        if choice is None or not sparse.issparse(steps.combine(choice.blocks, np.ones(len(choice.blocks)))):
            del choice
            choice = selector.choose_kernels(n_clusters)
        theta = steps.theta(choice.basis, data.usable(choice.basis, choice.blocks, steps.combiner))
        graph = steps.graph(choice.basis, choice.blocks, theta)
        if data.sampling is None:
            found = steps.fit(graph, n_clusters, data.known_labels, choice.solved_at(theta))
        else:
            subset = _Subset(
                data, steps, theta, data.sampling.subset(subset_size(graph, n_clusters, resources))
            )
            choice, found = (
                subset.fit_own_graph(selector) if sparse.issparse(graph) else (choice, subset.fit(choice))
            )
        (spectrum, partition, embedding), familiarity = found, None
        if data.steps.imputer is None and any(view.form != "numbers" for view in data.views):
            familiarity = Familiarity.fit(choice.blocks, steps.combine(choice.blocks, theta), theta)
        width, count = min(steps.width(n_clusters), len(embedding)), len(partition.prototypes)
        solution = SpectralMap(
            LearnedKernel(choice.basis, steps.combiner, theta), spectrum, partition, width, familiarity
        )
        samples, values = solution.describe(embedding, {"labels", "membership"}), spectrum.values[:width]
        _warn_of_faults(spectrum, np.bincount(samples["labels"], minlength=count), n_clusters)
        attributes = {
            "eigenvalues": values,
            "objective": float(values.sum()),
            "kernel_selection": choice.scores,
        }
        return data.solved(solution, samples, n_clusters=count, **attributes)
