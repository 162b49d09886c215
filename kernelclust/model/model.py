"""A fitted model: what is saved, drawn, sent to Dask and edited."""

import copy
import warnings
from collections.abc import Set
from functools import cached_property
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
from kernelclust.explain.names import automatic_names, distinct, titles
from kernelclust.features.pipeline import Features
from kernelclust.graphs.kmeans import with_known
from kernelclust.methods.ensemble.method import LaterLevels
from kernelclust.methods.solution import Scores, Solution

COLUMNS = ("confidence", "membership", "novel")
_PUBLIC = ("labels", "confidence", "membership", "embedding", "outliers")
EVIDENCE = (
    "levels",
    "structure",
    "selection",
    "candidates",
    "objective",
    "recipe",
)  # of the fit's own clusters


@attrs.frozen(eq=False)
class Edits:
    """What the user has said of the clusters since the fit. Samples are given by their positions."""

    answers: dict[int, str] = attrs.field(factory=dict)
    """A name, or "" for a question that was skipped."""
    implied: dict[int, str] = attrs.field(factory=dict)
    """Typical members of the clusters that were named as a whole."""
    together: np.ndarray = attrs.field(factory=lambda: np.empty((0, 2), dtype=int))
    apart: np.ndarray = attrs.field(factory=lambda: np.empty((0, 2), dtype=int))
    steps: list[str] = attrs.field(factory=list)
    """Each is "refine", "merge", "split" or "rename"."""
    view_weights: np.ndarray | None = None
    """How much each view counts for the answers."""

    @property
    def named(self) -> dict[int, str]:
        return {row: name for row, name in self.answers.items() if name}

    @property
    def n_pairs(self) -> int:
        return len(self.together) + len(self.apart)

    @property
    def asked(self) -> np.ndarray:
        return np.concatenate([[*self.answers], self.together.ravel(), self.apart.ravel()]).astype(int)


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
    names: list[str] = attrs.field(factory=list)
    """The user's names for the first clusters; "" for one that has none."""
    edits: Edits | None = None

    @property
    def sample_ids(self) -> np.ndarray:
        return self.ids if isinstance(self.ids, np.ndarray) else np.arange(self.n_samples)

    def ids_among(self, names: np.ndarray) -> np.ndarray:
        """Return the samples' identifiers. A fingerprint gives them back if `names` are the very same set."""
        positions = self.ids.positions(names) if isinstance(self.ids, Fingerprint) else None
        return self.sample_ids if positions is None else np.asarray(names)[positions]


@attrs.frozen(eq=False, slots=False)
class Model:
    """The steps from tables to features, a method's solution on those, and the results of the fit."""

    features: Features
    solution: Solution
    results: Results

    @cached_property
    def _with_later_levels(self) -> "Model":
        labels, evidence = self.results.attributes["levels"].find()
        vote: Any = self.solution
        results = attrs.evolve(self.results, attributes=self.results.attributes | evidence)
        return Model(
            self.features, attrs.evolve(vote, levels=attrs.evolve(vote.levels, labels=labels)), results
        )

    @property
    def whole(self) -> "Model":
        """The model with the levels that a fit leaves until they are asked for."""
        return (
            self._with_later_levels
            if isinstance(self.results.attributes.get("levels"), LaterLevels)
            else self
        )

    @property
    def attributes(self) -> dict[str, Any]:
        """The estimator's fitted attributes, but for the samples' identifiers."""
        samples = {name: values for name, values in self.results.samples.items() if name in _PUBLIC}
        attributes = {**self.results.attributes, **samples, "view_names": self.features.schema.names}
        if (edits := self.results.edits) is not None and edits.view_weights is not None:
            attributes["view_weights"] = edits.view_weights
        return attributes | dict.fromkeys(EVIDENCE if self.is_edited else ())

    @property
    def is_edited(self) -> bool:
        """Has the user changed the clusters, and not only their names?"""
        return self.results.edits is not None and bool(set(self.results.edits.steps) - {"rename"})

    @property
    def given_names(self) -> list[str]:
        """The user's name for each cluster, or ""."""
        count = self.results.attributes.get("n_clusters") or int(self.results.samples["labels"].max()) + 1
        return [*self.results.names, *[""] * count][:count]

    @property
    def titles(self) -> list[str]:
        """What each cluster is called in files: its given name, or else its number."""
        return titles(self.results.names, len(self.given_names))

    @property
    def cluster_names(self) -> list[str]:
        """The given names, and for the other clusters names made of their markers."""
        given, markers = self.given_names, self.results.attributes.get("markers")
        found = automatic_names(markers, len(given))
        return distinct([name or other for name, other in zip(given, found, strict=True)], given)

    @property
    def outputs(self) -> Set[str]:
        """The scores that it can give."""
        return self.solution.outputs | (
            {"novel"} if getattr(self.features.reference, "used", None) else set()
        )

    def extended(
        self,
        rows: np.ndarray,
        n_samples: int,
        ids: np.ndarray | None,
        samples: Scores,
        known: np.ndarray | None,
    ) -> "Model":
        """Return a model of some `rows` with these scores of all the samples as its results."""
        samples = samples and samples | {"labels": with_known(samples["labels"], known)}
        if known is not None and "known" in self.results.samples:
            samples |= {"known": known, "outliers": samples["outliers"] & (known < 0)}
        landmarks = rows if (own := self.results.attributes["landmarks"]) is None else rows[own]
        attributes = self.results.attributes | {"landmarks": landmarks}
        results = attrs.evolve(
            self.results, n_samples=n_samples, ids=ids, samples=samples, attributes=attributes
        )
        return attrs.evolve(self, results=results)

    @property
    def described(self) -> Set[str]:
        """The scores that its results hold for each training sample."""
        return self.solution.outputs - {"decision", "novel"}

    def admit(
        self, X: Any, diagonals: Any = None, batch: Any = None, cohort: Cohort | None = None
    ) -> tuple[Views, Cohort]:
        """Return new samples ready to be scored, and what was decided of them, unless `cohort` says."""
        views = self.features.read(*self.features.schema.split(X), diagonals)
        batches = batch_table(batch, views.ids, views.n_samples, self.features.covariates)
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
                strangeness = np.where(scores.get("seen", False), 0.0, reference.strangeness(block))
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


def first_level_of(estimator: Any) -> Model:
    """Return a fitted estimator's model, for uses that need none of its other levels."""
    check_is_fitted(estimator)
    return estimator._model


def model_of(estimator: Any) -> Model:
    """Return a fitted estimator's whole model."""
    return first_level_of(estimator).whole


def with_model(estimator: Any, model: Model) -> Any:
    """Return a copy of an estimator that holds another model."""
    other = copy.copy(estimator)
    other._model = model
    return other


def score_columns(estimator: Any, scores: Scores) -> Scores:
    """Return scores as the columns of a result: "cluster", and "confidence", "membership" or "novel"."""
    labels = estimator.classes_[scores["labels"]] if hasattr(estimator, "classes_") else scores["labels"]
    return {"cluster": labels} | {name: scores[name] for name in COLUMNS if name in scores}
