"""What every method must satisfy inside its estimator, and every member inside the ensemble."""

from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

import kernelclust
from kernelclust.graphs.neighbor_graphs import SampleGraphs
from kernelclust.methods.ensemble.ensemble import Ensemble
from kernelclust.testing._case import Case, Inapplicable, require

_TRUTH = np.arange(60) % 3
_LEAST_AGREEMENT = 0.9  # in adjusted Rand index, which lets one sample stray


def estimator(part: Any, n_clusters: int, **parameters: Any) -> Any:
    """Return the estimator that runs this method, or an ensemble of this member alone."""
    if part.kind == "member":
        return kernelclust.AutoCluster(n_clusters, candidates=[part], **parameters)
    return kernelclust.Clusterer(n_clusters, method=part, random_state=0, **parameters)


def _blobs(case: Case) -> dict[str, np.ndarray]:
    """Return two views of three round clusters, which lie 14 standard deviations apart in each."""
    return {name: 10 * np.eye(3, 4)[_TRUTH] + case.rng.normal(size=(len(_TRUTH), 4)) for name in "ab"}


def _ensemble(rows: np.ndarray) -> Ensemble:
    return Ensemble(SampleGraphs(rows.copy(), np.ones(len(rows))), seed=0)


def _labels(part: Any, rows: np.ndarray, n_clusters: int) -> np.ndarray:
    if part.kind == "member":
        return _ensemble(rows).partition(part, n_clusters)
    return estimator(part, n_clusters).fit_predict(rows)


def _require_blobs(labels: np.ndarray, when: str) -> None:
    score = adjusted_rand_score(_TRUTH, labels)
    require(
        score >= _LEAST_AGREEMENT, f"{when}, it misses three plain clusters: adjusted Rand index {score:.2f}"
    )


def any_count(case: Case) -> None:
    """The fit itself refuses labels of the wrong length, type or range."""
    for n_clusters in (1, 2, 4):
        _labels(case.part, case.samples, n_clusters)


def one_column(case: Case) -> None:
    _labels(case.part, case.rng.normal(size=(case.n, 1)), 2)


def same_seed(case: Case) -> None:
    noise = case.rng.uniform(size=(24, 6))  # which has many local optima
    first, *others = (_labels(case.part, noise, 3) for _ in range(3))
    source = "nodes.seed" if case.part.kind == "member" else "resources.seeds"
    require(all(np.array_equal(first, each) for each in others), f"one seed gave two results; use `{source}`")


def plain_clusters(case: Case) -> None:
    _require_blobs(estimator(case.part, 3).fit_predict(_blobs(case)), "on two views")


def landmarks(case: Case) -> None:
    _require_blobs(estimator(case.part, 3, n_landmarks=30).fit_predict(_blobs(case)), "on landmarks")


def known_labels(case: Case) -> None:
    if "known_labels" not in case.part.needs.arguments:
        raise Inapplicable("it takes none")
    X = _blobs(case)
    for truth in (_TRUTH, (_TRUTH + 1) % 3):
        known = np.where(np.arange(len(truth)) < 12, truth, -1)
        labels = estimator(case.part, 3).fit(X, known_labels=known).labels_
        require(np.mean(labels == truth) > 0.9, "its clusters are not numbered as the known labels are")


def sample_weight(case: Case) -> None:
    if "sample_weight" not in case.part.needs.arguments:
        raise Inapplicable("it takes none")
    weights = case.rng.uniform(0.5, 2.0, len(_TRUTH))
    _require_blobs(estimator(case.part, 3).fit(_blobs(case), sample_weight=weights).labels_, "with weights")


def unchanged_nodes(case: Case) -> None:
    """All the members share the nodes."""
    nodes = _ensemble(case.samples)
    before = {name: getattr(nodes, name).copy() for name in ("rows", "mass", "scores")}
    nodes.partition(case.part, 2)
    for name, values in before.items():
        require(np.array_equal(getattr(nodes, name), values), f"it wrote to `nodes.{name}`; work on a copy")


_SHARED = [any_count, one_column, same_seed, plain_clusters, landmarks]
METHOD_CHECKS: list[Any] = [*_SHARED, known_labels, sample_weight]
MEMBER_CHECKS: list[Any] = [*_SHARED, unchanged_nodes]
