"""What every estimator does: fit one model, and ask it for attributes and the scores of new samples."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import attrs
import numpy as np
import pandas as pd
import sklearn
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if

from kernelclust._numeric.threads import using
from kernelclust.data.batches import with_covariates
from kernelclust.data.checks import all_precomputed, any_precomputed
from kernelclust.data.resources import Resources
from kernelclust.estimators.parameters import PartParameters, with_parameters
from kernelclust.features.pipeline import older_model
from kernelclust.methods.ensemble.method import LaterLevels
from kernelclust.methods.settings import Settings
from kernelclust.model import backed, dask
from kernelclust.model.fitting import fit_model
from kernelclust.model.model import first_level_of


def _can_tell_novelty(estimator: "Estimator") -> bool:
    if estimator.__sklearn_is_fitted__() and "novel" not in (model := first_level_of(estimator)).outputs:
        problem = "this model sees only kernels or objects, and keeps no features to judge novelty by"
        raise AttributeError(
            problem if model.features.reference else older_model("no samples to judge novelty by")
        )
    return True


@with_parameters
class Estimator(PartParameters):
    """An estimator whose X is one view or several: tables about the same samples.

    Parameters
    ----------
    views : dict or None
        For one wide X, each view's columns, as names, positions or a slice.
    column_types : dict or None
        From a column's name to its type, such as "category" or "describe"; or a dict of those by view.
    preparation : str, dict or None
        "auto", a preparation's name, or its options; or a dict of those by view, where "*" stands for the
        rest. None only scales the columns.
    scaling : str or dict
        "auto", "standard", "common" or "none"; or a dict of those by view.
    memory_budget : str, int or None
        Above this size the fit works on landmarks. None is no limit.
    n_landmarks : int or None
        Work on this many landmarks, whatever the budget.
    random_state : int, generator or None
        The seed.
    n_jobs : int or None
        The number of threads, which never changes a result. None is the cores that are allowed.

    Attributes
    ----------
    labels_ : each sample's cluster, from 0.
    sample_ids_ : the samples, in the order of `labels_`.
    n_clusters_, cluster_names_ : the number of clusters, and their names.
    levels_, selection_ : if the number was chosen, the best few, and all that were weighed.
    view_names_, view_weights_ : the views, and their weights, which sum to 1.
    kernel_names_, kernel_weights_ : the basis kernels and their coefficients, but not in `AutoCluster`.
    preparation_, preparation_notes_, scalings_ : by view, what was done and why.
    columns_ : each column's type and weight.
    batch_effects_ : by view, the share of the variance between batches, before and after.
    objective_ : the final value of the method's own objective.
    landmarks_ : the landmarks' rows, or None after an exact fit.
    """

    _method_class: ClassVar[Any]
    kernels: Any = None
    views: Any = None
    column_types: Any = None
    preparation: Any = "auto"
    scaling: Any = "auto"
    memory_budget: Any = "2GB"
    n_landmarks: int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def _values_for(self, cls: type) -> dict[str, Any]:
        return {name: getattr(self, name) for name in attrs.fields_dict(cls) if hasattr(self, name)}

    def _method(self) -> Any:
        return self._method_class(**self._values_for(self._method_class))

    def _title(self) -> str:
        return type(self).__name__

    def _fit(self, X: Any, covariates: Any, **arguments: Any) -> Self:
        if isinstance(name := arguments["batch"], str):
            raise ValueError(
                f"batch takes each sample's batch, such as table[{name!r}], and not a column's name"
            )
        arguments["batch"] = with_covariates(arguments["batch"], covariates)
        resources = Resources(**self._values_for(Resources))
        settings = Settings(estimator=self._title(), resources=resources, **self._values_for(Settings))
        fit = dask.fit if dask.holds_dask(X) else backed.fit if backed.is_backed(X) else fit_model
        with using(self.n_jobs):
            self._model = fit(X, self._method(), settings, arguments)
        return self

    def _score(self, X: Any, output: str, diagonals: Any, batch: Any, covariates: Any) -> Any:
        """Return one of the model's scores for new samples; lazily if they are in Dask arrays."""
        model, batch = first_level_of(self), with_covariates(batch, covariates)
        if dask.holds_dask(X):
            return dask.score_lazily(model, X, batch, output)
        with using(self.n_jobs):
            if backed.is_backed(X):
                return backed.score(model, X, batch, {output})[output]
            views, cohort = model.admit(X, diagonals, batch)
            values = model.score(views, {output}, cohort)[output]
        # scikit-learn finds identifiers only in a single frame, but keeps the index of one it is given.
        form = getattr(self, "_sklearn_output_config", {}).get(
            "transform", sklearn.get_config()["transform_output"]
        )
        if (
            output == "embedding"
            and form == "pandas"
            and views.ids is not None
            and not isinstance(X, pd.DataFrame)
        ):
            return pd.DataFrame(values, pd.Index(views.ids), copy=False)
        return values

    def predict(
        self, X: Any, *, diagonals: Any = None, batch: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """Return the cluster of each new sample, without refitting.

        `diagonals` holds k(x, x) of the new samples, for precomputed kernels under a part that needs it.
        `batch` is as in `fit`, or one name for all; a batch that the fit never saw is aligned to it.
        """
        return self._score(X, "labels", diagonals, batch, covariates)

    @available_if(_can_tell_novelty)
    def is_novel(
        self, X: Any, *, diagonals: Any = None, batch: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """Return True for a sample that is unlike all those seen in training, whose label means little."""
        return self._score(X, "novel", diagonals, batch, covariates)

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and (model := vars(self).get("_model")) is not None:
            if name == "sample_ids_":
                return model.results.sample_ids
            if name[:-1] in (attributes := model.attributes):
                value = attributes[name[:-1]]
                return model.whole.attributes[name[:-1]] if isinstance(value, LaterLevels) else value
        return object.__getattribute__(self, name)  # for its own error, which may say more

    def __dir__(self) -> list[str]:
        fitted = [*self._model.attributes, "sample_ids"] if self.__sklearn_is_fitted__() else []
        return [*super().__dir__(), *(f"{name}_" for name in fitted)]

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.views is None and any_precomputed(self.kernels)
        tags.input_tags.allow_nan = self.preparation is not None and not all_precomputed(self.kernels)
        return tags


def method_of(estimator: Estimator) -> Any:
    """Return an estimator's method as a part, with its parameters checked."""
    return estimator._method()


class Named:
    """A clusterer whose clusters have names."""

    predict: Callable[..., np.ndarray]

    @property
    def cluster_names_(self) -> np.ndarray:
        return np.array(first_level_of(self).cluster_names, dtype=object)

    def predict_names(self, X: Any, **arguments: Any) -> np.ndarray:
        """Return the entry of `cluster_names_` for each new sample. The arguments are those of `predict`."""
        labels, names = self.predict(X, **arguments), self.cluster_names_
        return labels.map_blocks(names.take, dtype=object) if hasattr(labels, "map_blocks") else names[labels]


@with_parameters
class KernelClusterer(Named, ClusterMixin, Estimator):
    """A clusterer that puts kernels on the views.

    Parameters
    ----------
    n_clusters : int, range, list or "auto"
        A number is taken as it is. Otherwise it is chosen from the data, among any that are listed.
    kernels : part, list of parts, or dict from view name to either
        The basis kernels. None is the method's own choice.
    normalize_kernels : bool
        Bring the basis kernels to one spread, so that their weights can be compared.
    guard_discrete : bool
        Give no weight to a view with few distinct values, beside a richer one.
    """

    n_clusters: int | Sequence[int] | str = 2
    normalize_kernels: bool = True
    guard_discrete: bool = True

    def fit(
        self, X: Any, y: Any = None, *, batch: Any = None, covariates: Any = None, groups: Any = None
    ) -> Self:
        """Cluster X: one view, or a list or dict of views. `y` is ignored.

        `batch` names each sample's batch, and `covariates` are measurements such as age, each in one column
        or several; their effects are removed. `groups` names each sample's patient, who then counts once.
        """
        return self._fit(X, batch=batch, covariates=covariates, groups=groups)


class Guided(Estimator):
    """A clusterer that takes the labels of some samples."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        known_labels: Any = None,
        batch: Any = None,
        covariates: Any = None,
        groups: Any = None,
    ) -> Self:
        """Cluster X: one view, or a list or dict of views. `y` is ignored.

        `known_labels` holds a name, or 0…K−1, for the samples whose class is known, and None or −1 for the
        rest. A dict or a Series need only hold those samples.
        `batch` names each sample's batch, and `covariates` are measurements such as age, each in one column
        or several; their effects are removed. `groups` names each sample's patient, who then counts once.
        """
        return self._fit(X, known_labels=known_labels, batch=batch, covariates=covariates, groups=groups)


class Embedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """A clusterer that also gives each sample coordinates."""

    def fit_transform(self, X: Any, y: Any = None, **arguments: Any) -> np.ndarray:
        return self.fit(X, y, **arguments).transform(
            X, batch=arguments.get("batch"), covariates=arguments.get("covariates")
        )

    @property
    def _n_features_out(self) -> int:
        return self._model.solution.width
