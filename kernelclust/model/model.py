"""A fitted model: what is saved, drawn, sent to Dask and edited."""

import warnings
from collections.abc import Set
from typing import Any

import attrs
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from kernelclust.cohorts.admission import Cohort
from kernelclust.data.batches import batch_table
from kernelclust.data.columns.table import UNKNOWN_LEVELS
from kernelclust.data.identifiers import Fingerprint
from kernelclust.data.table import Views
from kernelclust.features.pipeline import Features
from kernelclust.methods.solution import Scores, Solution

COLUMNS = ("confidence", "membership", "novel")
_PUBLIC = ("labels", "confidence", "membership", "embedding", "outliers")


@attrs.frozen(eq=False)
class Results:
    """What a fit found out about its training samples."""

    n_samples: int
    ids: np.ndarray | Fingerprint | None
    """The samples' identifiers: a fingerprint once saved without them, and None if they had none."""
    samples: Scores
    """Their "labels", and whatever else the solution says of each."""
    attributes: dict[str, Any]
    """The estimator's other fitted attributes, named without the last underscore."""

    @property
    def sample_ids(self) -> np.ndarray:
        return self.ids if isinstance(self.ids, np.ndarray) else np.arange(self.n_samples)

    def ids_among(self, names: np.ndarray) -> np.ndarray:
        """Return the samples' identifiers. A fingerprint gives them back if `names` are the very same set."""
        positions = self.ids.positions(names) if isinstance(self.ids, Fingerprint) else None
        return self.sample_ids if positions is None else np.asarray(names)[positions]


@attrs.frozen(eq=False)
class Model:
    """The steps from tables to features, a method's solution on those, and the results of the fit."""

    features: Features
    solution: Solution
    results: Results

    @property
    def attributes(self) -> dict[str, Any]:
        """The estimator's fitted attributes, but for the samples' identifiers."""
        samples = {name: values for name, values in self.results.samples.items() if name in _PUBLIC}
        return {**self.results.attributes, **samples, "view_names": self.features.schema.names}

    @property
    def outputs(self) -> Set[str]:
        """The scores that it can give."""
        return self.solution.outputs | ({"novel"} if self.features.reference is not None else set())

    @property
    def described(self) -> Set[str]:
        """The scores that its results hold for each training sample."""
        return self.solution.outputs - {"decision", "novel"}

    def admit(
        self, X: Any, diagonals: Any = None, batch: Any = None, cohort: Cohort | None = None
    ) -> tuple[Views, Cohort]:
        """Return new samples ready to be scored, and what was decided of them, unless `cohort` says."""
        views = self.features.read(*self.features.schema.split(X), diagonals)
        batches = batch_table(batch, views.ids, views.n_samples)
        cohort = cohort or self.features.assess(views, batches)
        return self.features.admit(views, batches, cohort), cohort

    def score(
        self, views: Views, wanted: Set[str], cohort: Cohort | None = None, n_jobs: int | None = None
    ) -> Scores:
        """Return the `wanted` scores, a block at a time. Only the samples of a `cohort` can be novel."""

        def of_block(block: Views) -> Scores:
            scores, reference = self.solution.score(self.features(block), wanted), self.features.reference
            if (
                cohort is not None
                and reference is not None
                and wanted & {"confidence", *{"novel"} - scores.keys()}
            ):
                strangeness = np.where(
                    scores.get("seen", False), 0.0, reference.strangeness(block, cohort.newcomers)
                )
                scores.setdefault("novel", strangeness > 1)
                if "confidence" in scores:
                    scores["confidence"] *= cohort.trust / np.maximum(strangeness, 1)
            return {name: scores[name] for name in wanted}

        return views.map_blocks(of_block, self.solution.row_entries, n_jobs)

    def training_views(self, X: Any) -> Views:
        """Return the X that it was fitted on as views, in the order of its results."""
        with warnings.catch_warnings():  # `columns_` has said which levels were taken for gaps
            warnings.filterwarnings("ignore", f".*{UNKNOWN_LEVELS}")
            views = self.features.read(*self.features.schema.split(X), every_view=True)
        views, n = self.features.admit(views, None, Cohort()), self.results.n_samples
        rows = np.arange(views.n_samples)
        if views.ids is not None:
            rows = pd.Index(views.ids).get_indexer(self.results.ids_among(views.ids))
        if views.n_samples != n or (rows < 0).any():
            raise ValueError(f"X must hold the {n:,} samples that the model was fitted on")
        return views if (np.diff(rows) == 1).all() else views.take(rows)


def model_of(estimator: Any) -> Model:
    """Return a fitted estimator's model."""
    check_is_fitted(estimator)
    return estimator._model


def score_columns(estimator: Any, scores: Scores) -> Scores:
    """Return scores as the columns of a result: "cluster", and "confidence", "membership" or "novel"."""
    labels = estimator.classes_[scores["labels"]] if hasattr(estimator, "classes_") else scores["labels"]
    return {"cluster": labels} | {name: scores[name] for name in COLUMNS if name in scores}
