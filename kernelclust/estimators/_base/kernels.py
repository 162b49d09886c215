"""Estimators built on basis kernels, and the template that every clusterer follows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.base import ClusterMixin

from kernelclust import registry
from kernelclust._messages import Advised
from kernelclust._numeric.arrays import dense
from kernelclust._numeric.threads import single_threaded
from kernelclust.cohorts.correction import Correction
from kernelclust.data.per_sample import check_per_sample
from kernelclust.data.resources import budget_bytes, landmarks_needed, require_memory
from kernelclust.data.sampling import POOL, Sampler, Sampling
from kernelclust.data.table import Views
from kernelclust.estimators._base.preparing import PreparingEstimator, joint_name
from kernelclust.estimators._base.views import draw_seeds, per_view
from kernelclust.estimators.parameters import check_landmarks
from kernelclust.features.basis import Basis, BasisPlan, form_for
from kernelclust.graphs.kmeans import with_known
from kernelclust.methods import counts, guards
from kernelclust.methods.ensemble import surveying
from kernelclust.methods.ensemble.levels import Survey
from kernelclust.methods.low_rank import LowRank, leading_map
from kernelclust.protocols import KernelBlocks, Matrix, checked

_PROBE_SAMPLES = 32
_MOST_LOW_RANK = 50_000  # more samples hardly move a centre or an eigenvector


class KernelEstimator(PreparingEstimator):
    """An estimator that combines basis kernels with weights `kernel_weights_`."""

    normalize_kernels: bool
    n_landmarks: int | None

    _needs_definite: ClassVar[bool] = True
    _works_sparse: ClassVar[bool] = False
    """Does a fit on a sparse combined kernel need no dense N × N array?"""
    _default_landmarks: ClassVar[int] = 2000
    _basis: Basis
    _combiner: Any
    landmarks_: np.ndarray | None

    def _default_kernels(self, n_views: int) -> list[Any]:
        """The published set-up: ten RBF widths for one view, else one linear kernel per view."""
        return ["rbf_bank"] if n_views == 1 else ["linear"]

    def _working_matrices(self) -> float:
        """How many N × N arrays a fit on one thread needs beside the basis kernels."""
        return 3

    def _kernel_parts(self, view_names: list[str]) -> dict[str, list[Any]]:
        kernels = {}
        for name, specs in per_view("kernels", self.kernels, view_names, None).items():
            specs = self._default_kernels(len(view_names)) if specs is None else specs
            listed = specs if isinstance(specs, list | tuple) else [specs]
            if not listed:
                raise ValueError(f"view {name!r} has an empty list of kernels")
            try:
                kernels[name] = [registry.resolve("kernel", spec) for spec in listed]
            except ValueError as error:
                raise ValueError(f"view {name!r}: {error}") from None
        return kernels

    def _read_training(self, X: Any, batch: Any) -> tuple[Views, dict[str, list[Any]], Correction | None]:
        """The checked views, the kernel parts for each, and what was done about batches."""
        tables, named = self._split(X)
        kernels = self._kernel_parts(list(tables))
        forms = {name: form_for(name, parts) for name, parts in kernels.items()}
        if not named and len(forms) > 1 and set(forms.values()) == {"objects"}:
            raise ValueError(
                f"X is a list of {len(forms)} arrays, which could be views or one view's samples; "
                "put each view of objects in a dict, as in {'series': X}"
            )
        views, correction = self._read_views(X, tables, kernels, forms, batch)
        joint = {joint_name(views.names): kernels[views.names[0]]}
        return views, joint if self._joined else kernels, correction

    def _finish(
        self,
        views: Views,
        kernels: Mapping[str, list[Any]],
        correction: Correction | None,
        labels: np.ndarray,
    ) -> np.ndarray:
        order = np.random.default_rng(0).choice(views.n_samples, min(views.n_samples, POOL), replace=False)
        return self._keep_examples(
            views, self._spaces(views, kernels, self.scalings_), correction, labels, order
        )

    def _plan(self, views: Views, kernels: Mapping[str, list[Any]]) -> BasisPlan:
        ready, asked = self._for_kernels(views), self._scalings(self.view_names_)
        scalings = dict.fromkeys(ready.names, "none") | {
            v.name: asked[v.name] for v in views if v.form != "mixed"
        }
        return BasisPlan.make(ready, kernels, scalings, self.normalize_kernels)

    def _affords_graph(self, views: Views, kernels: Mapping[str, list[Any]], probe: BasisPlan) -> bool:
        """If it `_works_sparse`, can it hold a sparse kernel of all the samples? `probe` has a few."""
        raise NotImplementedError

    def _sample(
        self, views: Views, kernels: Mapping[str, list[Any]], labels: np.ndarray | None
    ) -> Sampling | None:
        """Choose landmarks, with some of each label from 0 up, if all the samples would be too many."""
        some = np.unique(np.concatenate([np.flatnonzero(v.present)[:_PROBE_SAMPLES] for v in views]))
        probe, asked = self._plan(views.take(some), kernels), check_landmarks(self.n_landmarks)
        n_matrices, self.landmarks_ = probe.n_kernels + self._working_matrices(), None

        def stay_sparse() -> bool:
            theta = np.ones(probe.n_kernels)
            return self._works_sparse and sparse.issparse(self._combined(probe.fit()[1], theta))

        count, too_many = None, 8 * n_matrices * views.n_samples**2 > budget_bytes(self.memory_budget)
        if asked or (too_many and not (stay_sparse() and self._affords_graph(views, kernels, probe))):
            count = landmarks_needed(
                views.n_samples, n_matrices, self.memory_budget, asked, self._default_landmarks
            )
        # Further threads count against the machine but not the budget, or the result would depend on n_jobs.
        require_memory(count or views.n_samples, n_matrices + effective_n_jobs(self.n_jobs) - 1, stay_sparse)
        if count is None:
            return None
        # Numbers are compared in plain distance, as a bounded kernel makes all far samples look alike.
        linear = [registry.part("kernel", "linear")]
        rulers = {v.name: linear if v.form == "numbers" else kernels[v.name][:1] for v in probe.views}
        sampler = Sampler(views, max(POOL, count), labels, draw_seeds(self.random_state, 1)[0])
        sampling = sampler.landmarks(count, rulers, self._for_kernels)
        self.landmarks_ = sampling.landmarks
        return sampling

    def _keep_basis(self, basis: Basis) -> None:
        self._basis = basis
        for kernel in self._basis.kernels:
            if self._needs_definite and not kernel.definite:
                raise ValueError(
                    Advised.of(
                        f"kernel {kernel.name!r} is not positive semi-definite, which {type(self).__name__} "
                        "needs; choose another kernel, or ",
                        "WeightedKernelPCA, which takes graphs",
                        "--method wkpca, which takes graphs",
                    )
                )
        self.kernel_names_ = [kernel.name for kernel in self._basis.kernels]
        own = {inputs.name: inputs.scaler.method for inputs in self._basis.inputs}
        self.scalings_ = self._feature_scalings() if self._joined else own

    def _fit_basis(self, views: Views, kernels: Mapping[str, list[Any]]) -> KernelBlocks:
        basis, blocks = self._plan(views, kernels).fit()
        self._keep_basis(basis)
        return blocks

    def _set_weights(self, theta: np.ndarray) -> None:
        self.kernel_weights_ = theta
        if not self._joined:  # or the views were weighted before any kernel saw them
            self.view_weights_ = np.bincount(self._basis.view_of_kernel, theta) / theta.sum()

    def _combined(self, blocks: KernelBlocks, theta: np.ndarray | None = None) -> Matrix:
        combined = self._combiner.combine(blocks, self.kernel_weights_ if theta is None else theta)
        return checked(self._combiner, "a combined kernel", combined, blocks.shape)

    def _prepare(self, views: Views) -> KernelBlocks:
        return self._basis.blocks(self._for_kernels(views))

    def _row_entries(self) -> int:
        return self._basis.row_entries


class KernelClusterer(ClusterMixin, KernelEstimator):
    """The template of a clusterer: subclasses supply `_cluster` and `_assign`."""

    n_clusters: Any
    guard_discrete: bool
    labels_: np.ndarray
    n_clusters_: int

    def _check_parameters(self) -> None:
        """Check parameters and resolve parts, `_combiner` among them, before any work is done."""
        raise NotImplementedError

    def _cluster(self, blocks: KernelBlocks, usable: np.ndarray, **per_sample: Any) -> None:
        """Set `labels_` and `objective_`, and call `_set_weights`. Only `usable` kernels may take weight."""
        raise NotImplementedError

    def _assign(self, blocks: KernelBlocks) -> np.ndarray:
        """The clusters of the samples in the rows of these blocks."""
        raise NotImplementedError

    def _cluster_large(
        self, views: Views, sampling: Sampling, blocks: KernelBlocks, usable: np.ndarray, **per_sample: Any
    ) -> None:
        """As `_cluster`, when `blocks` covers the landmarks only; `_low_rank` gives many more samples."""
        raise NotImplementedError

    def _low_rank(
        self,
        views: Views,
        sampling: Sampling,
        kernel_of: Callable[[KernelBlocks], Matrix],
        most: int = _MOST_LOW_RANK,
        copies: int = 1,
    ) -> LowRank:
        """As many samples as the budget holds, if the caller needs so many `copies` of their features.

        `kernel_of` combines a block of samples' kernels against the landmarks.
        """
        with single_threaded():
            among = self._map_views(views.take(sampling.landmarks), lambda some: dense(kernel_of(some)))
            projection = leading_map(among, self.n_clusters_)
        del among
        spare = budget_bytes(self.memory_budget) / 8 - len(self.kernel_names_) * len(projection) ** 2
        # Half is left for the blocks in flight and for each run's distances.
        size = spare / 2 / (copies * projection.shape[1] + 4 * self.n_clusters_)
        rows = sampling.subset(int(min(most, size)))
        features = self._map_views(views.take(rows), lambda some: kernel_of(some) @ projection)
        return LowRank(rows, np.searchsorted(rows, sampling.landmarks), features, projection)

    def _per_sample(self, prepared: KernelBlocks) -> dict[str, np.ndarray]:
        return {"labels_": self._assign(prepared)}

    def _allowed_counts(self) -> Sequence[int]:
        return counts.allowed_counts(self.n_clusters)

    def _shares(self, views: Views, kernels: Mapping[str, list[Any]]) -> np.ndarray:
        """Each view's weight before any clusters are known."""
        return np.ones(len(kernels))

    def _survey(
        self,
        views: Views,
        kernels: Mapping[str, list[Any]],
        sampling: Sampling | None,
        shares: np.ndarray,
        per_sample: Mapping[str, Any],
    ) -> Survey:
        allowed, seed = self._allowed_counts(), draw_seeds(self.random_state, 1)[0]
        size = max(self._affordable_rows(views, surveying.MOST_SURVEYED), 2 * allowed[0])
        rows = surveying.surveyed_rows(views, size, sampling, per_sample.get("sample_weight"), seed)
        with single_threaded():
            points = self._coordinates(views, kernels, rows, shares, seed)
            if self.guard_discrete and not self._joined:
                points = surveying.without_discrete_views(points, allowed[0])
            nodes, _, mass = points.distinct()
            room = len(nodes), "distinct sample"
            if sampling is not None and len(sampling.landmarks) < len(nodes):
                room = len(sampling.landmarks), "landmark"
            free, known = counts.is_auto(self.n_clusters), per_sample.get("known_labels")
            possible = counts.feasible_counts(allowed, free, known, *room, views.names, len(rows))
            return surveying.survey_nodes(nodes, mass, possible, seed, self.n_jobs)

    def _keep_count(self, found: Survey | None) -> None:
        """`found` is None if the number of clusters was given."""
        if found is None:
            self.n_clusters_ = int(self.n_clusters)
            self.__dict__.pop("levels_", None)
        else:
            self.n_clusters_, self.levels_ = found.levels[0].clustering.n_clusters, counts.levels_table(found)
            counts.warn_of_doubts(found, keeps_partitions=False)

    def _usable(self, blocks: KernelBlocks) -> np.ndarray:
        """Which kernels may take weight, once the samples and the combiner have been checked."""
        groups, n_clusters = guards.view_groups(self._basis, blocks), self.n_clusters_
        guards.check_distinct(groups, self.view_names_, n_clusters)
        usable = guards.usable_kernels(self._basis, groups, n_clusters, self.guard_discrete)
        some = np.arange(min(_PROBE_SAMPLES, blocks.shape[0]))
        self._combined(blocks.take(some, some), usable / usable.sum())  # name a faulty combiner early
        return usable

    def _cluster_views(
        self,
        views: Views,
        kernels: Mapping[str, list[Any]],
        sampling: Sampling | None,
        shares: np.ndarray,
        **per_sample: Any,
    ) -> None:
        blocks = self._fit_basis(views if sampling is None else views.take(sampling.landmarks), kernels)
        if sampling is None:
            self._cluster(blocks, self._usable(blocks), **per_sample)
        else:
            self._cluster_large(views, sampling, blocks, self._usable(blocks), **per_sample)

    def _fit_local(self, X: Any, **per_sample: Any) -> None:
        fewest, given = self._allowed_counts()[0], counts.fixed_count(self.n_clusters) is not None
        self._check_parameters()
        views, kernels, correction = self._read_training(X, per_sample.pop("batch"))
        per_sample = check_per_sample(per_sample, views, self.n_clusters)
        known = per_sample.get("known_labels")
        sampling = self._sample(views, kernels, known)
        if given and sampling is not None and len(sampling.landmarks) < fewest:
            raise ValueError(f"n_landmarks={len(sampling.landmarks)} is too few for n_clusters={fewest}")
        shares = self._shares(views, kernels)
        self._keep_count(None if given else self._survey(views, kernels, sampling, shares, per_sample))
        self._cluster_views(views, kernels, sampling, shares, **per_sample)
        if sampling is not None:
            self.__dict__.update(self._map_views(views, self._per_sample))
        self.labels_ = with_known(self.labels_, known)
        guards.warn_of_narrow_winner(self._layouts, self.view_weights_)
        self._warn_of_lone_split(self.labels_[self._finish(views, kernels, correction, self.labels_)])

    def predict(self, X: Any, *, diagonals: Any = None, batch: Any = None) -> np.ndarray:
        """The cluster of each new sample, without refitting.

        `diagonals` holds k(x, x) of the new samples, for precomputed kernels under a part that needs it.
        `batch` is as in `fit`, or one name for all; a batch that the fit never saw is aligned to it.
        """
        return self._map_new(X, diagonals, batch, self._assign)
