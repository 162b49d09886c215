"""What the plots and the report show of a fitted model, computed once and for any kind of clusterer."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.metrics import silhouette_samples
from sklearn.utils.validation import check_is_fitted

from kernelclust._numeric.eigen import kernel_components
from kernelclust.explain.profiles import Profiles
from kernelclust.methods.solution import KernelSolution
from kernelclust.model.levels import levels_of
from kernelclust.model.model import model_of

DRAWN = 1000  # samples; the kernel among them is dense
_FEWEST = 5  # samples of each cluster, or a rare one would vanish
_FLAT = 4  # up to this many clusters show well in two principal components


class Facts(Profiles):
    """A model and the X that it was fitted on."""

    @classmethod
    def of(cls, model: Any, X: Any) -> "Facts":
        check_is_fitted(model, "labels_")
        return X if isinstance(X, cls) else cls(model, X)

    @cached_property
    def _columns(self) -> np.ndarray:
        """The training samples that the model's kernel can be evaluated against."""
        has_kernel = isinstance(model_of(self.model).solution, KernelSolution)
        landmarks = self.model.landmarks_ if has_kernel else None
        return np.arange(len(self.model.labels_)) if landmarks is None else landmarks

    @cached_property
    def rows(self) -> np.ndarray:
        """The samples to draw, ordered by cluster, with some of every cluster."""
        pool = self._columns
        pool = pool[np.argsort(self.model.labels_[pool], kind="stable")]
        starts = np.unique(self.model.labels_[pool], return_index=True)[1]
        spaced = np.linspace(0, len(pool) - 1, min(DRAWN, len(pool))).round().astype(int)
        return pool[np.union1d(starts, spaced)]

    @cached_property
    def kernel(self) -> np.ndarray:
        """The learned kernel among `rows`."""
        model = model_of(self.model)
        if not isinstance(model.solution, KernelSolution):
            return (self._coordinates @ self._coordinates.T).clip(min=0)
        features = model.features(self.views.take(self.rows))
        return model.solution.kernel.among(features, np.searchsorted(self._columns, self.rows))

    @cached_property
    def _coordinates(self) -> np.ndarray:
        """The model's own embedding of `rows`, or else the learned kernel's principal components."""
        if hasattr(self.model, "embedding_"):
            return self.model.embedding_[self.rows]
        if "embedding" in (model := model_of(self.model)).outputs:
            return model.score(self.views.take(self.rows), {"embedding"})["embedding"]
        values, vectors = kernel_components(self.kernel, len(self.rows))
        return vectors * np.sqrt(values) if len(values) else np.zeros((len(self.rows), 1))

    @cached_property
    def plane(self) -> tuple[np.ndarray, str]:
        """Two coordinates for each of `rows`, and how they were found."""
        points = self._coordinates[:, :100] - self._coordinates[:, :100].mean(axis=0)
        if self.model.labels_.max() >= _FLAT and len(points) > 50 and points.shape[1] > 2:
            from sklearn.manifold import TSNE  # slow to load

            tsne = TSNE(perplexity=min(20, len(points) / 5), max_iter=350, angle=0.8, random_state=0)
            return np.asarray(tsne.fit_transform(points)), "t-SNE"
        left, values, _ = linalg.svd(points, full_matrices=False)
        return np.pad((left * values)[:, :2], ((0, 0), (0, max(0, 2 - len(values))))), "component"

    @cached_property
    def certainty(self) -> pd.Series:
        """By sample number: the model's own measure, or else the silhouette under its kernel."""
        for name in ("confidence", "membership"):
            if hasattr(self.model, f"{name}_"):
                return pd.Series(getattr(self.model, f"{name}_"), name=name)
        labels = self.model.labels_[self.rows]
        separable = 1 < len(set(labels)) < len(labels)
        values = silhouette_samples(self._coordinates, labels) if separable else 0.0
        return pd.Series(values, index=self.rows, name="silhouette")


def for_samples(model: Any, values: Any) -> pd.Series:
    """A Series that is indexed by sample, or values in the samples' order, with a row for each."""
    check_is_fitted(model, "labels_")
    if isinstance(values, pd.Series):
        index, ids = values.index, pd.Index(model_of(model).results.ids_among(values.index.to_numpy()))
        counts_rows = isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)
        values = values if counts_rows or index.equals(ids) else values.reindex(ids)
    values = pd.Series(values).reset_index(drop=True)
    if len(values) != len(model.labels_) or values.isna().all():
        raise ValueError(
            f"values must describe the {len(model.labels_):,} samples that the model was fitted on"
        )
    return values


def some_of_each(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """For each cluster, its share of about `count` samples, drawn at random."""
    rng, chosen = np.random.default_rng(0), []
    for cluster in np.flatnonzero(np.bincount(labels)):
        rows = np.flatnonzero(labels == cluster)
        share = max(_FEWEST, round(count * len(rows) / len(labels)))
        chosen.append(np.sort(rng.choice(rows, min(share, len(rows)), replace=False)))
    return chosen


def selection_curve(model: Any) -> pd.Series | None:
    """The score of each number of clusters, if the model chose among them."""
    selection = getattr(model, "selection_", None)
    scores = None if selection is None else selection["score"].dropna()
    return None if scores is None or scores.empty else scores


def keeps_levels(model: Any) -> bool:
    """Has the model the partitions of its levels and resamples, and not only a table of them?"""
    return levels_of(model_of(model)) is not None


def has_curve(model: Any) -> bool:
    return selection_curve(model) is not None or any(
        (own := getattr(model, name, None)) is not None and len(own) > 1
        for name in ("objective_history_", "kernel_selection_", "candidates_")
    )
