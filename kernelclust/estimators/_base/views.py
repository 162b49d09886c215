"""What every estimator does the same way: read views, and score new samples in blocks."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from kernelclust._messages import examples
from kernelclust._numeric.arrays import row_blocks
from kernelclust._numeric.threads import stream_all
from kernelclust.data.read import read_new_views
from kernelclust.data.split import split_views
from kernelclust.data.table import ViewLayout, Views
from kernelclust.estimators.parameters import PartParameters, any_precomputed, is_group
from kernelclust.model import dask as distributed


def per_view(what: str, setting: Any, names: list[str], default: Any) -> dict[str, Any]:
    """Spread a setting over the views, unless it is already a dict from view name."""
    if not (isinstance(setting, Mapping) and (is_group(setting) or "name" in names)):
        return dict.fromkeys(names, setting)
    given = {str(name): value for name, value in setting.items()}
    if unknown := [name for name in given if name not in names]:
        raise ValueError(
            f"{what}= names the view {examples(unknown)}, but the views are {examples(names, 20)}"
        )
    return {name: given.get(name, default) for name in names}


def draw_seeds(random_state: Any, count: int) -> list[int]:
    """Seeds drawn up front, so that a result does not depend on how its runs are scheduled."""
    if isinstance(random_state, np.random.Generator):
        return random_state.integers(2**31 - 1, size=count).tolist()
    return check_random_state(random_state).randint(2**31 - 1, size=count).tolist()


class ViewEstimator(PartParameters):
    """An estimator whose X is one view or several, in memory or in Dask arrays."""

    views: Any
    kernels: Any
    random_state: Any
    n_jobs: int | None
    memory_budget: Any

    _per_sample_names: ClassVar[tuple[str, ...]] = ("labels_",)
    """The keys of `_per_sample`. No scoring method reads these attributes."""

    @property
    def _allows_absent(self) -> bool:
        """May a sample be missing from some of the views?"""
        return False

    def _fit_local(self, X: Any, **per_sample: Any) -> None:
        """Fit on data in memory. Each keyword is None, or has one value per sample."""
        raise NotImplementedError

    def _prepare(self, views: Views) -> Any:
        """What scoring methods receive for a block of samples."""
        return views

    def _row_entries(self) -> int:
        """How many numbers `_prepare` and scoring hold for each sample; this sizes the blocks."""
        raise NotImplementedError

    def _per_sample(self, prepared: Any) -> dict[str, np.ndarray]:
        """The fitted attributes that have a row per sample, such as `labels_`, for a prepared block."""
        raise NotImplementedError

    def _is_precomputed(self) -> bool:
        listed = self.kernels if isinstance(self.kernels, list | tuple) else [self.kernels]
        names = (
            spec.get("name") if isinstance(spec, Mapping) else getattr(spec, "name", spec) for spec in listed
        )
        return any(isinstance(name, str) and name == "precomputed" for name in names)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.views is None and any_precomputed(self.kernels)
        return tags

    def _remember_layout(self, X: Any, views: Views) -> None:
        self._layouts = [ViewLayout.of(view) for view in views]
        self.view_names_ = views.names
        self.sample_ids_ = np.arange(views.n_samples) if views.ids is None else views.ids
        one_table = len(getattr(X, "shape", ())) >= 2
        self.n_features_in_ = X.shape[1] if one_table else sum(layout.width or 1 for layout in self._layouts)
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns") and all(isinstance(column, str) for column in X.columns):
            self.feature_names_in_ = np.array(X.columns, dtype=object)

    def _split(self, X: Any) -> tuple[dict[str, Any], bool]:
        return split_views(X, self.views, any_precomputed(self.kernels))

    def _fit(self, X: Any, **per_sample: Any) -> Any:
        if isinstance(name := per_sample["batch"], str):
            raise ValueError(
                f"batch takes each sample's batch, such as table[{name!r}], and not a column's name"
            )
        if distributed.holds_dask(X):
            distributed.fit(self, X, per_sample, draw_seeds(self.random_state, 1)[0])
        else:
            self._fit_local(X, **per_sample)
        return self

    def _read_new(self, tables: Mapping[str, Any], named: bool, diagonals: Any = None) -> Views:
        return read_new_views(
            tables, named, self._layouts, self._allows_absent, type(self).__name__, diagonals
        )

    def _stream_views(self, views: Views, score: Callable[[Any], Any]) -> Iterator[Any]:
        blocks = list(row_blocks(views.n_samples, self._row_entries()))
        return stream_all(lambda block: score(self._prepare(views.take(block))), blocks, self.n_jobs)

    def _map_views(self, views: Views, score: Callable[[Any], Any]) -> Any:
        """Apply `score`, which returns an array or a dict of arrays, to a few samples at a time."""
        blocks = row_blocks(views.n_samples, self._row_entries())
        joined: dict[Any, np.ndarray] = {}
        for block, result in zip(blocks, self._stream_views(views, score), strict=True):
            for key, values in result.items() if isinstance(result, dict) else [(None, result)]:
                if key not in joined:
                    joined[key] = np.empty((views.n_samples, *values.shape[1:]), dtype=values.dtype)
                joined[key][block] = values
        return joined.get(None, joined)
