"""What every estimator does the same way: read views, fit basis kernels, score new samples in blocks."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from kernelclust import registry
from kernelclust._numeric.arrays import row_blocks
from kernelclust.estimators import guards
from kernelclust.estimators.memory import require_memory
from kernelclust.estimators.parameters import PartParameters, check_count, is_group
from kernelclust.protocols import KernelBlocks, Matrix, checked
from kernelclust.views.basis import Basis, BasisPlan, form_for
from kernelclust.views.read import read_new_views, read_training_views
from kernelclust.views.split import split_views
from kernelclust.views.table import ViewLayout, Views, examples


def per_view(what: str, setting: Any, names: list[str], default: Any) -> dict[str, Any]:
    """Spread a setting over the views, unless it is already a dict from view name."""
    if not (isinstance(setting, Mapping) and (is_group(setting) or "name" in names)):
        return dict.fromkeys(names, setting)
    given = {str(name): value for name, value in setting.items()}
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"{what}= names the view {examples(unknown)}, but the views are {examples(names, 20)}")
    return {name: given.get(name, default) for name in names}


def draw_seeds(random_state: Any, count: int) -> list[int]:
    """Seeds drawn up front, so that a result does not depend on how its runs are scheduled."""
    if isinstance(random_state, np.random.Generator):
        return random_state.integers(2**31 - 1, size=count).tolist()
    return check_random_state(random_state).randint(2**31 - 1, size=count).tolist()


class ViewEstimator(PartParameters):
    """An estimator whose X is one view or several."""

    views: Any
    kernels: Any

    _allows_absent: ClassVar[bool] = False
    """May a sample be missing from some of the views?"""

    def _is_precomputed(self) -> bool:
        listed = self.kernels if isinstance(self.kernels, list | tuple) else [self.kernels]
        return any(isinstance(spec, str) and spec == "precomputed" for spec in listed)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._is_precomputed()
        return tags

    def _remember_layout(self, X: Any, views: Views) -> None:
        self._layouts = [ViewLayout.of(view) for view in views]
        self.view_names_ = views.names
        self.sample_ids_ = np.arange(views.n_samples) if views.ids is None else views.ids
        one_table = len(getattr(X, "shape", ())) >= 2
        self.n_features_in_ = X.shape[1] if one_table else sum(layout.width or 1 for layout in self._layouts)
        vars(self).pop("feature_names_in_", None)
        if hasattr(X, "columns") and all(isinstance(column, str) for column in X.columns):
            self.feature_names_in_ = np.array(X.columns, dtype=object)

    def _read_new(self, X: Any, diagonals: Any = None) -> Views:
        check_is_fitted(self, "view_weights_")
        tables, named = split_views(X, self.views, self._is_precomputed())
        return read_new_views(tables, named, self._layouts, self._allows_absent, type(self).__name__, diagonals)


class KernelEstimator(ViewEstimator):
    """An estimator that combines basis kernels with weights `kernel_weights_`."""

    scaling: Any
    normalize_kernels: bool
    n_jobs: int | None

    _needs_definite: ClassVar[bool] = True
    _basis: Basis
    _combiner: Any

    def _default_kernels(self, n_views: int) -> list[Any]:
        """The published set-up: ten RBF widths for one view, else one linear kernel per view."""
        return ["rbf_bank"] if n_views == 1 else ["linear"]

    def _working_matrices(self) -> float:
        """How many N × N arrays a fit needs beside the basis kernels."""
        return 2 + effective_n_jobs(self.n_jobs)

    def _read_training(self, X: Any) -> tuple[Views, dict[str, list[Any]]]:
        """The checked views, and the kernel parts for each."""
        tables, _ = split_views(X, self.views, self._is_precomputed())
        kernels = {}
        for name, specs in per_view("kernels", self.kernels, list(tables), None).items():
            specs = self._default_kernels(len(tables)) if specs is None else specs
            listed = specs if isinstance(specs, list | tuple) else [specs]
            if not listed:
                raise ValueError(f"view {name!r} has an empty list of kernels")
            try:
                kernels[name] = [registry.resolve("kernel", spec) for spec in listed]
            except ValueError as error:
                raise ValueError(f"view {name!r}: {error}") from None
        forms = {name: form_for(name, parts) for name, parts in kernels.items()}
        views = read_training_views(tables, forms, self._allows_absent)
        self._remember_layout(X, views)
        return views, kernels

    def _plan(self, views: Views, kernels: dict[str, list[Any]]) -> BasisPlan:
        advice = "use fewer samples, kernels or n_jobs"
        listed = sum(map(len, kernels.values()))
        require_memory(listed + self._working_matrices(), views.n_samples, advice)  # before any N² work
        plan = BasisPlan.make(views, kernels, per_view("scaling", self.scaling, views.names, "auto"))
        require_memory(plan.n_kernels + self._working_matrices(), views.n_samples, advice)
        return plan

    def _fit_basis(self, plan: BasisPlan) -> KernelBlocks:
        self._basis, blocks = plan.fit(bool(self.normalize_kernels))
        for kernel in self._basis.kernels:
            if self._needs_definite and not kernel.definite:
                raise ValueError(
                    f"kernel {kernel.name!r} is not positive semi-definite, which {type(self).__name__} "
                    "needs; choose another kernel, or WeightedKernelPCA, which takes graphs"
                )
        self.kernel_names_ = [kernel.name for kernel in self._basis.kernels]
        self.scalings_ = {inputs.name: inputs.scaler.method for inputs in self._basis.inputs}
        return blocks

    def _set_weights(self, theta: np.ndarray) -> None:
        self.kernel_weights_ = theta
        self.view_weights_ = np.bincount(self._basis.view_of_kernel, theta) / theta.sum()

    def _combined(self, blocks: KernelBlocks, theta: np.ndarray | None = None) -> Matrix:
        combined = self._combiner.combine(blocks, self.kernel_weights_ if theta is None else theta)
        return checked(self._combiner, "a combined kernel", combined, blocks.shape)

    def _map_views(self, views: Views, score: Callable[[KernelBlocks], np.ndarray]) -> np.ndarray:
        """Apply `score` to the kernel blocks of a few samples at a time."""
        row_entries = self._basis.n_samples * len(self._basis.kernels)
        blocks = row_blocks(views.n_samples, max(row_entries, self.n_features_in_))
        return np.concatenate([score(self._basis.blocks(views.take(block))) for block in blocks])

    def _map_new(self, X: Any, diagonals: Any, score: Callable[[KernelBlocks], np.ndarray]) -> np.ndarray:
        return self._map_views(self._read_new(X, diagonals), score)


class KernelClusterer(ClusterMixin, KernelEstimator):
    """The template of a clusterer: subclasses supply `_cluster` and `_assign`."""

    n_clusters: Any
    guard_discrete: bool
    labels_: np.ndarray

    def _check_parameters(self) -> None:
        """Check parameters and resolve parts, `_combiner` among them, before any work is done."""
        raise NotImplementedError

    def _cluster(self, blocks: KernelBlocks, usable: np.ndarray, **per_sample: Any) -> None:
        """Set `labels_` and `objective_`, and call `_set_weights`. Only `usable` kernels may take weight."""
        raise NotImplementedError

    def _assign(self, blocks: KernelBlocks) -> np.ndarray:
        """The clusters of the samples in the rows of these blocks."""
        raise NotImplementedError

    def _fit(self, X: Any, **per_sample: Any) -> Any:
        n_clusters = check_count("n_clusters", self.n_clusters)
        self._check_parameters()
        blocks = self._fit_basis(self._plan(*self._read_training(X)))
        groups = guards.view_groups(self._basis, blocks)
        guards.check_distinct(groups, self.view_names_, n_clusters)
        usable = guards.usable_kernels(self._basis, groups, n_clusters, self.guard_discrete)
        self._combined(blocks, usable / usable.sum())  # a faulty combiner is named here, not deep in a run
        self._cluster(blocks, usable, **per_sample)
        guards.warn_of_narrow_winner(self._layouts, self.view_weights_)
        return self

    def predict(self, X: Any, *, diagonals: Any = None) -> np.ndarray:
        """The cluster of each new sample, without refitting.

        `diagonals` holds k(x, x) of the new samples, for precomputed kernels under a part that needs it.
        """
        return self._map_new(X, diagonals, self._assign)
