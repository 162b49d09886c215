"""Spectral clustering as weighted kernel PCA."""

from typing import Any

import numpy as np

from kernelclust.estimators.base import Embedding, Guided, KernelClusterer
from kernelclust.estimators.parameters import with_parameters
from kernelclust.methods.spectral.method import SpectralMethod


@with_parameters
class WeightedKernelPCA(Embedding, Guided, KernelClusterer):
    """Spectral clustering that predicts: new samples are placed by their kernel PCA scores.

    Parameters
    ----------
    max_clusters : int or None
        The most clusters that "auto" considers.
    kernels : part, list of parts, or dict from view name to either
        By default `neighbors`. Parameters left unset, such as `sigma`, are chosen by `criterion`.
    weighting : part
        How samples with many links and with few are evened out.
    combiner : part
        How the basis kernels become one.
    view_weights : "auto", list, or dict from view name to number
        "auto" learns them from how the views agree, as does the default if there is a `preparation`.
        With either parameter, one graph is built on the weighted views side by side; but if `kernels` or
        `combiner` is set too, these are the views' shares of the combined kernel.
    criterion : str or None
        What picks among kernels: "modularity", "variance", "line_fit" or "eigengap". None picks nothing.
    extension : "relaxed", "scores" or "nystrom"
        How samples are embedded: by the "relaxed" solution, the raw "scores", or "nystrom".
    center : bool
        Centre the kernel, which makes `identity` kernel PCA. The graph weightings need no centring.
    n_components : int, optional
        The width of the embedding; by default the number of clusters.
    eigen_solver : str
        "dense", "lanczos" or "lobpcg"; "auto" goes by the kernel's size and sparsity.
    n_init : int
        Random starts of k-means in the embedding, beside the one by pivoted QR.

    Attributes
    ----------
    embedding_, membership_ : `transform` and `membership` of the training samples.
    eigenvalues_ : one for each column of the embedding; `objective_` is their sum.
    kernel_selection_ : the criterion for each candidate kernel, by name.
    """

    _method_class = SpectralMethod
    weighting: Any = "njw"
    combiner: Any = "linear"
    view_weights: Any = None
    criterion: str | None = "modularity"
    extension: str = "relaxed"
    center: bool = False
    n_components: int | None = None
    max_clusters: int | None = None
    eigen_solver: str = "auto"
    n_init: int = 5

    def transform(
        self, X: Any, *, diagonals: Any = None, batch: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """Return the spectral embedding of new samples, the leading eigenvector first."""
        return self._score(X, "embedding", diagonals, batch, covariates)

    def decision_function(
        self, X: Any, *, diagonals: Any = None, batch: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """Return the score less the threshold for two clusters; else a column for each, largest best."""
        return self._score(X, "decision", diagonals, batch, covariates)

    def membership(
        self, X: Any, *, diagonals: Any = None, batch: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """Return a number from 0, midway between two clusters, to 1, at a cluster's prototype."""
        return self._score(X, "membership", diagonals, batch, covariates)
