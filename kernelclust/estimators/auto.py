"""Clustering of several views with nothing to tune."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin

from kernelclust.data.checks import check_count
from kernelclust.estimators.base import Embedding, Guided, Named
from kernelclust.estimators.parameters import with_parameters
from kernelclust.features.pipeline import older_model
from kernelclust.methods.ensemble.method import EnsembleMethod
from kernelclust.model import editing, levels, splits
from kernelclust.model.examples import examples
from kernelclust.model.model import model_of, with_model


@with_parameters
class AutoCluster(Named, Embedding, ClusterMixin, Guided):
    """Prepares and weighs each view, finds the levels of structure, and clusters by a vote of methods.

    Parameters
    ----------
    n_clusters : int, range, list, "auto" or None
        A number is taken as it is. Otherwise it is chosen from the data, among those listed if any are.
    max_clusters : int or None
        The most clusters to consider when choosing freely.
    kernels : "precomputed", part, list of parts, or dict from view name to these
        A view that has kernels is seen through them, in place of a preparation.
    view_weights : list, or dict from view name to number
        Weights to use instead of learned ones.
    candidates : list of parts of the kind "member", or of scikit-learn clusterers
        The members of the ensemble, in place of the usual ones and those that plugins offer.
    verbose : bool
        Show a progress bar, and how each view was prepared, on standard error.
    random_state : int, generator or None
        The seed. Here it has a default, so that a fit repeats.

    Attributes
    ----------
    structure_ : "clear", "weak" or "none".
    confidence_ : for each sample, the share of its neighbourhood that is in its own cluster.
    outliers_ : True for a sample that belongs to no cluster. It has the nearest label, and no confidence.
    candidates_ : a DataFrame of the ensemble and its members, with their cuts and votes.
    markers_ : a DataFrame of the ten columns that most set each cluster apart.
    examples_ : a DataFrame of up to five typical samples of each cluster.
    objective_ : the cut of the partition.
    recipe_ : plain parameters such that `AutoCluster(**recipe_)` gives these clusters again.
    """

    _method_class = EnsembleMethod
    n_clusters: int | Sequence[int] | str | None = None
    random_state: Any = 0
    max_clusters: int | None = None
    view_weights: Any = None
    candidates: Any = None
    verbose: bool = False

    def at(self, n_clusters: int) -> Self:
        """Return a fitted model with this many clusters, of the same samples. This one is not changed.

        Any number will do, not only those in `levels_`. Its `markers_` come from a summary of the data.
        """
        other = copy.copy(self).set_params(n_clusters=check_count("n_clusters", n_clusters))
        other._model = levels.at(model_of(self), other.n_clusters, self.candidates, self.n_jobs)
        return other

    @property
    def examples_(self) -> pd.DataFrame:
        if levels.levels_of(model_of(self)) is None:
            raise AttributeError(older_model("no record of its samples' places"))
        return examples(model_of(self))

    def questions(self, n: int = 10) -> np.ndarray:
        """Return the identifiers of the `n` samples whose names would teach `refine` most.

        Typical members come first, and then samples of uncertain and unexplored regions. None has been put
        to `refine` before.
        """
        return self.sample_ids_[editing.questions(model_of(self), check_count("n", n))]

    def refine(self, answers: Any = None, *, together: Iterable[Any] = (), apart: Iterable[Any] = ()) -> Self:
        """Return a model whose clusters follow these answers and all earlier ones. This one is not changed.

        `answers` is a dict or a Series from sample to the name of its class. `together` and `apart` are
        pairs of samples. A cluster that no answer touches stays as it is.
        """
        return with_model(
            self, editing.refine(model_of(self), {} if answers is None else answers, together, apart)
        )

    def merge(self, clusters: Iterable[int | str], *others: Iterable[int | str]) -> Self:
        """Return a model in which these clusters, given by number or name, are one; and so each further list.

        The clusters keep their order, and the numbers close up.
        """
        return with_model(self, editing.merge(model_of(self), [clusters, *others]))

    def split(self, cluster: int | str, n_clusters: int | None = None) -> Self:
        """Return a model with a cluster divided into `n_clusters` pieces, or into as many as it shows.

        The largest piece keeps its number, and the others come last. A warning says if it has no structure.
        """
        count = None if n_clusters is None else check_count("n_clusters", n_clusters)
        return with_model(self, editing.split(model_of(self), cluster, count, self.n_jobs))

    def rename(self, names: Mapping[int | str, str]) -> Self:
        """Return a model with new `cluster_names_`, from a dict whose keys are clusters' numbers or names."""
        return with_model(self, editing.rename(model_of(self), names))

    def splits(self) -> pd.DataFrame:
        """Return the tree of the clusters: a row for each fork, from the root down.

        `left` and `right` are the clusters on its sides. `above_noise` and `stability` are as in `levels_`,
        among the samples of those clusters. `views` has each view's share of the distance between the sides,
        and `features` names those that differ most.
        """
        return splits.splits(model_of(self))

    def confidence(self, X: Any, *, batch: Any = None, covariates: Any = None) -> np.ndarray:
        """Return `confidence_` for new samples; less for those that are unlike the training samples."""
        return self._score(X, "confidence", None, batch, covariates)

    def transform(self, X: Any, *, batch: Any = None, covariates: Any = None) -> np.ndarray:
        """Return each sample's place in the ensemble's embedding: its graphs' eigenvectors side by side."""
        return self._score(X, "embedding", None, batch, covariates)

    def cluster_stability(self, n_resamples: int = 10) -> np.ndarray:
        """Return each cluster's mean Jaccard index with its best match in refits on 80 % of the samples.

        The match may be at any resolution. The preparation and the weights are held fixed, and known labels
        are not used.
        """
        return levels.cluster_stability(model_of(self), check_count("n_resamples", n_resamples), self.n_jobs)
