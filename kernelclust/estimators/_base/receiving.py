"""What every estimator does about batches and new samples."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from kernelclust._messages import Advised, warn
from kernelclust.cohorts import admission as cohorts
from kernelclust.cohorts.admission import Reception
from kernelclust.cohorts.correction import Batching, Correction
from kernelclust.cohorts.reference import Reference
from kernelclust.cohorts.spaces import Space, reduced
from kernelclust.data.batches import batch_table
from kernelclust.data.table import Views
from kernelclust.estimators._base.output import with_identifiers
from kernelclust.estimators._base.views import ViewEstimator
from kernelclust.features import pipeline as features
from kernelclust.graphs.dependence import lone_split
from kernelclust.model import dask as distributed


class ReceivingEstimator(ViewEstimator):
    """Keeps some training samples, by which new ones are checked, and new cohorts aligned.

    Models saved before format 3 have none, and take new samples as they are.
    """

    preparation: Any
    view_weights_: np.ndarray
    _categories: list[Any]
    _features: list[features.ViewFeatures]

    @property
    def _is_prepared(self) -> bool:
        return hasattr(self, "_features")

    def _split(self, X: Any) -> tuple[dict[str, Any], bool]:
        tables, named = super()._split(X)
        return (tables if self.preparation is None else features.as_frames(tables)), named

    def _keep_examples(
        self,
        views: Views,
        spaces: Mapping[str, Space],
        correction: Correction | None,
        labels: np.ndarray,
        order: np.ndarray,
    ) -> np.ndarray:
        """The last step of a fit. Returns the samples that were kept; `order` is random."""
        self.__dict__.pop("batch_effects_", None)
        batching, codes = Batching({}, {}), np.empty((views.n_samples, 0), dtype=int)
        if correction is not None:
            batching, codes, self.batch_effects_ = correction.batching, correction.codes, correction.effects
        self._examples, rows = Reference.of(views, spaces, self.view_weights_, batching, codes, labels, order)
        return rows

    def _warn_of_lone_split(self, labels: np.ndarray) -> None:
        """For the clusters of the examples."""
        examples = attrs.evolve(self._examples)  # what it works out here need not stay with the model
        if len(examples.tables) < 2:
            return
        presence = np.array(list(examples.presence.values()))
        if (found := lone_split(list(examples.rows.values()), presence, labels, reduced)) is not None:
            warn(
                Advised.of(
                    f"the clusters follow a split that only view {list(examples.tables)[found]!r} has, while "
                    "the views agree on something else. It may be a batch effect in that view; if so, give "
                    "each sample's batch as ",
                    "batch=, or leave the view out",
                    "--batch, or leave the view out",
                )
            )

    def _read_new(self, tables: Mapping[str, Any], named: bool, diagonals: Any = None) -> Views:
        views = super()._read_new(tables, named, diagonals)
        if not self._is_prepared:
            return views
        tables = tables if named else dict(zip(views.names, tables.values(), strict=True))
        preparations = [each.preparation for each in self._features]
        return features.without_zero_rows(preparations, features.encoded(self._categories, views, tables))

    def _receive(self, views: Views, batches: pd.DataFrame | None, all_new: bool = False) -> Reception:
        if not hasattr(self, "_examples"):
            if batches is None:
                return Reception()
            raise ValueError(
                "this model was saved by kernelclust 0.2 or earlier, which kept too little to align a "
                "cohort; fit it again"
            )
        rows = cohorts.studied_rows(batches, views.n_samples)
        some = None if batches is None else batches.iloc[rows]
        return cohorts.receive(self._examples, views.take(rows), some, all_new)

    def _admit(self, views: Views, batches: pd.DataFrame | None, reception: Reception) -> Views:
        """The samples as they are scored."""

        def checked(some: Views) -> Views:
            return features.refuse_new_faults(self._features, some) if self._is_prepared else some

        if not hasattr(self, "_examples"):
            return checked(views)
        if reception.alignments:  # which may be what makes the values acceptable
            return checked(reception.applied(self._examples, views, batches))
        return reception.applied(self._examples, checked(views), batches)

    def _new_views(self, X: Any, diagonals: Any, batch: Any, reception: Reception | None = None) -> Views:
        views = self._read_new(*self._split(X), diagonals)
        batches = batch_table(batch, views.ids, views.n_samples)
        return self._admit(views, batches, reception or self._receive(views, batches))

    def _map_new(self, X: Any, diagonals: Any, batch: Any, score: Callable[[Any], Any]) -> Any:
        """`score`, a method of this estimator, on new samples. Lazy if they are in Dask arrays."""
        check_is_fitted(self, "view_weights_")
        if distributed.holds_dask(X):
            return distributed.map_rows(self, X, batch, score.__name__)
        return self._map_views(self._new_views(X, diagonals, batch), score)

    def _transform_new(self, X: Any, diagonals: Any, batch: Any, embed: Callable[[Any], np.ndarray]) -> Any:
        """As `_map_new`, with the samples' identifiers if the output is to be a frame."""
        check_is_fitted(self, "view_weights_")
        if distributed.holds_dask(X) or isinstance(X, pd.DataFrame):  # scikit-learn keeps its very index
            return self._map_new(X, diagonals, batch, embed)
        views = self._new_views(X, diagonals, batch)
        return with_identifiers(self, self._map_views(views, embed), views.ids)
