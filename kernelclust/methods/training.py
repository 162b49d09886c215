"""The training samples as a kernel method sees them: all of them, or landmarks if those would be too many."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from kernelclust import registry
from kernelclust._messages import Advised
from kernelclust._numeric.arrays import dense
from kernelclust._numeric.threads import n_threads, single_threaded
from kernelclust.data.checks import given_weights
from kernelclust.data.per_sample import PerSample
from kernelclust.data.resources import require_memory
from kernelclust.data.sampling import POOL, Sampler
from kernelclust.data.table import Views
from kernelclust.features.basis import Basis, BasisPlan, Kernels
from kernelclust.features.fitting import fit_steps
from kernelclust.features.geodesics import geodesic_view
from kernelclust.features.pipeline import LEAST_WEIGHT, Features, Imputer, to_points
from kernelclust.features.plans import ViewPlan
from kernelclust.features.points import Points
from kernelclust.graphs.dependence import probe_size
from kernelclust.methods import counts, guards
from kernelclust.methods.base import KernelMethod
from kernelclust.methods.ensemble.surveying import survey_sample
from kernelclust.methods.landmarks import Sampling, draw_landmarks
from kernelclust.methods.low_rank import LowRank, leading_map
from kernelclust.methods.plugins import solve_plain
from kernelclust.methods.settings import Settings
from kernelclust.methods.solution import LearnedKernel, Scores, Solved
from kernelclust.protocols import KernelBlocks, KernelCombiner, Matrix, Needs

_PROBE_SAMPLES = 32
_MOST_LOW_RANK = 50_000  # more samples hardly move a centre or an eigenvector


def asked_weights(needs: Needs, settings: Settings, names: list[str]) -> np.ndarray | None:
    """Return the views' weights before the method starts, or None if they are to be learned."""
    asked = needs.view_weights
    if asked is None:
        asked = "equal" if settings.preparation is None else "auto"
    if isinstance(asked, str) and asked in ("equal", "auto"):
        return np.ones(len(names)) if asked == "equal" else None
    return given_weights(asked, names)


@attrs.frozen(eq=False, slots=False)
class KernelTraining:
    """What a built-in kernel method's `fit` receives."""

    views: Views
    """All the samples, unprepared, so that a large table is never held twice."""
    steps: Features
    plans: list[ViewPlan]
    parts: Kernels
    """The kernels of each view that `steps` gives."""
    given: PerSample
    settings: Settings
    needs: Needs
    sampling: Sampling | None = None
    n_clusters: int = 2

    @property
    def rows(self) -> np.ndarray | slice:
        """The samples that the basis kernels are fitted on."""
        return slice(None) if self.sampling is None else self.sampling.landmarks

    @property
    def landmarks(self) -> np.ndarray | None:
        return None if self.sampling is None else self.sampling.landmarks

    @property
    def order(self) -> np.ndarray:
        """Samples in random order."""
        n = self.views.n_samples
        return np.random.default_rng(0).choice(n, min(n, POOL), replace=False)

    @property
    def known_labels(self) -> np.ndarray | None:
        return None if self.given.known_labels is None else self.given.known_labels[self.rows]

    @property
    def sample_weight(self) -> np.ndarray | None:
        return None if self.given.sample_weight is None else self.given.sample_weight[self.rows]

    def plan(self, rows: np.ndarray | slice) -> BasisPlan:
        """Return these samples prepared and scaled, with the kernels to put on them."""
        ready = self.steps(self.views.take(rows))
        scalings = dict.fromkeys(ready.names, "none")
        scalings |= {p.name: p.scaling for p in self.plans if p.kernels and self.steps.output == "separate"}
        return BasisPlan.make(ready, self.parts, scalings, self.settings.normalize_kernels)

    def with_landmarks(self, method: Any) -> "KernelTraining":
        """Return it with landmarks, some of each known label, if all the samples' matrices are too large.

        A method that can use a sparse graph instead has `is_sparse(probe)` and `affords_graph(data, probe)`.
        """
        n, resources = self.views.n_samples, self.settings.resources
        probe = self.plan(
            np.unique(np.concatenate([np.flatnonzero(v.present)[:_PROBE_SAMPLES] for v in self.views]))
        )
        n_matrices, count = probe.n_kernels * (1 + self.needs.copies) + self.needs.matrices, None

        def stays_sparse() -> bool:
            return hasattr(method, "is_sparse") and method.is_sparse(probe)

        fits = resources.holds(8 * n_matrices * n**2)
        if resources.n_landmarks is not None or not (
            fits or (stays_sparse() and method.affords_graph(self, probe))
        ):
            count = resources.landmarks(n, n_matrices, self.needs.landmarks)
        # Further threads count against the machine but not the budget, or the result would depend on n_jobs.
        require_memory(count or n, n_matrices + n_threads(resources.n_jobs) - 1, stays_sparse)
        if count is None:
            return self
        # Numbers are compared in plain distance, as a bounded kernel makes all far samples look alike.
        linear = [registry.part("kernel", "linear")]
        rulers = {v.name: linear if v.form == "numbers" else self.parts[v.name][:1] for v in probe.views}
        sampler = Sampler(self.views, max(POOL, count), self.given.known_labels, resources.seeds(1)[0])
        return attrs.evolve(self, sampling=draw_landmarks(sampler, count, rulers, self.steps))

    def choose_count(self, allowed: Sequence[int]) -> tuple[int, dict[str, Any]]:
        """Return the number of clusters, and the fitted attributes that hold the evidence for it."""
        if self.given.classes is not None:
            return len(self.given.classes), {}
        if (count := counts.fixed_count(self.settings.n_clusters)) is None:
            found = survey_sample(self, allowed)
            return counts.chosen(found, keeps_partitions=False), counts.evidence(found)
        if self.sampling is not None and len(self.sampling.landmarks) < count:
            raise ValueError(f"n_landmarks={len(self.sampling.landmarks)} is too few for n_clusters={count}")
        return count, {"selection": None}

    def solve(self, method: Any, n_clusters: int) -> Solved:
        data = attrs.evolve(self, n_clusters=n_clusters)
        if isinstance(method, KernelMethod):
            solved = method.fit(data, n_clusters, self.settings.resources)
        else:
            solved = solve_plain(method, data, n_clusters)
        if self.given.classes is None:
            guards.warn_of_narrow_winner(self.steps.schema.layouts, solved.view_weights)
        return solved

    def _check_definite(self, basis: Basis) -> None:
        for kernel in (kernel for kernel in basis.kernels if self.needs.definite and not kernel.definite):
            raise ValueError(
                Advised.of(
                    f"kernel {kernel.name!r} is not positive semi-definite, which {self.settings.estimator} "
                    "needs; choose another kernel, or ",
                    "WeightedKernelPCA, which takes graphs",
                    "--method wkpca, which takes graphs",
                )
            )

    def usable(self, basis: Basis, blocks: KernelBlocks, combiner: KernelCombiner) -> np.ndarray:
        """Return a mask of the kernels that may take weight, after checking samples and combiner."""
        self._check_definite(basis)
        groups = guards.view_groups(basis, blocks)
        if self.given.classes is None:
            guards.check_distinct(groups, self.views.names, self.n_clusters)
        usable = guards.usable_kernels(basis, groups, self.n_clusters, self.settings.guard_discrete)
        some = np.arange(min(_PROBE_SAMPLES, blocks.shape[0]))  # to name a faulty combiner early
        LearnedKernel(basis, combiner, usable / usable.sum()).combine(blocks.take(some, some))
        return usable

    def fit_kernels(self, combiner: KernelCombiner) -> tuple[Basis, KernelBlocks, np.ndarray]:
        """Return the fitted basis kernels, their training blocks, and which of them are usable."""
        basis, blocks = self.plan(self.rows).fit()
        return basis, blocks, self.usable(basis, blocks, combiner)

    def low_rank(self, kernel: LearnedKernel, most: int = _MOST_LOW_RANK, copies: int = 1) -> LowRank:
        """Return Nyström features of as many samples as the budget holds so many `copies` of."""
        assert self.sampling is not None
        resources, landmarks = self.settings.resources, self.sampling.landmarks

        def mapped(rows: np.ndarray, function: Callable[[Matrix], np.ndarray]) -> np.ndarray:
            return self.views.take(rows).map_blocks(
                lambda block: {"": function(kernel(self.steps(block)))},
                kernel.basis.row_entries,
                resources.n_jobs,
            )[""]

        with single_threaded():
            projection = leading_map(mapped(landmarks, dense), self.n_clusters)
        row_bytes = 8 * (copies * projection.shape[1] + 4 * self.n_clusters)
        # Half is left for the blocks in flight and for each run's distances.
        size = resources.rows(row_bytes, most, 0.5, reserved=8 * len(kernel.theta) * len(projection) ** 2)
        rows = self.sampling.subset(size)
        features = mapped(rows, lambda block: block @ projection)
        return LowRank(rows, np.searchsorted(rows, landmarks), features, projection)

    @cached_property
    def shares(self) -> np.ndarray:
        """The weight of each view that `steps` gives, before any clusters are known."""
        if len(self.parts) == 1:
            return np.ones(1)
        if (asked := asked_weights(self.needs, self.settings, self.views.names)) is not None:
            return asked
        if self.steps.imputer is not None:  # they were learned with the preparations
            return np.array([each.weight * (each.weight > LEAST_WEIGHT) for each in self.steps.steps])
        seed = self.settings.resources.seeds(1)[0]
        rows = Sampler(self.views, probe_size(len(self.plans)), None, seed).typical()
        with single_threaded():
            prepared = fit_steps([plan.as_coordinates() for plan in self.plans], self.views, rows, None, seed)
        prepared.note_unweighted(prepared.weights)
        return prepared.weights

    def coordinates(self, rows: np.ndarray, seed: int) -> Points:
        """Return complete, weighted features of these rows, which are in random order."""
        some = self.views.take(rows)
        if self.steps.imputer is not None:
            blocks = self.steps.imputer(to_points(self.steps.steps, some)).blocks
            weights = (each.weight for each in self.steps.steps if each.weight)
            return Points.complete(
                [b for b, weight in zip(blocks, weights, strict=True) if weight > LEAST_WEIGHT]
            )
        graphs = {view.name: placed for view in self.views if (placed := geodesic_view(view, rows, seed))}
        paths: dict[str, Any] = {"kernels": [registry.part("kernel", "linear")], "scaling": "none"}
        plans = [attrs.evolve(p, **paths) if p.name in graphs else p.as_coordinates() for p in self.plans]
        some = Views([graphs.get(view.name, view) for view in some], some.ids)
        points = fit_steps(plans, some, np.arange(len(rows)), self.shares, seed).points
        assert points is not None
        return Imputer.of(points)(points)

    def solved(self, solution: Any, samples: Scores, **attributes: Any) -> Solved:
        """Return a `KernelSolution` with the attributes that all kernel methods have."""
        basis, theta = solution.kernel.basis, solution.kernel.theta
        inputs, weights = basis.inputs, np.bincount(basis.view_of_kernel, theta) / theta.sum()
        scalings = {each.name: each.state["scaling"] for each in inputs}
        if self.steps.output == "joined":  # the views were scaled and weighted before any kernel saw them
            weights = np.array([each.weight for each in self.steps.steps])
            own = zip(
                self.views.names,
                (getattr(each.preparation, "basis", None) for each in self.steps.steps),
                strict=True,
            )
            scalings = {name: each.inputs[0].state["scaling"] if each else "none" for name, each in own}
        attributes |= {
            "kernel_names": [k.name for k in basis.kernels],
            "kernel_weights": theta,
            "scalings": scalings,
        }
        return Solved(solution, samples if self.sampling is None else None, weights, attributes)
