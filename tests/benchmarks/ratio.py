"""RMKC on the labelled sets, and the evidence for the form of its objective."""

import itertools

import numpy as np
import pandas as pd
from collection import GROUPS, REAL, load
from harness import on_all_cores, run_sections, table
from helpers import variance_by_definition
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score as ari

import kernelclust as kc
from kernelclust.methods.margin.objective import MarginSettings
from kernelclust.methods.margin.rest import RestObjective
from kernelclust.model.model import model_of

TEXT_AND_LINKS = [
    "3sources",
    "bbc",
    "bbcsport",
    "citeseer",
    "cora",
    "dblp",
    "movies",
    "ngs",
    "reuters1200",
    "webkb",
    "webkb2",
    "wikipedia",
]
MANY = [name for name in REAL if 3 <= len(set(load(name)[1])) <= 20]


def some(views, rows):
    return {name: view.iloc[rows] if hasattr(view, "iloc") else view[rows] for name, view in views.items()}


def features(views):
    """The prepared and weighted views, side by side."""
    model = model_of(kc.AutoCluster(2).fit(views))
    return np.hstack([view.data for view in model.features(model.admit(views, None, None)[0])])


def classes():
    """the index with the number of classes given, on the sets of 3 to 20 classes"""

    def row(name):
        views, truth = load(name)
        model, auto = (
            method(len(set(truth)), random_state=0).fit(views) for method in (kc.RMKC, kc.AutoCluster)
        )
        start = ari(truth if model.landmarks_ is None else truth[model.landmarks_], model.initial_labels_)
        return ari(truth, auto.labels_), start, (end := ari(truth, model.labels_)), end - start

    found = pd.DataFrame(on_all_cores(row, MANY), MANY, ["AutoCluster", "Start", "RMKC", "Gain"])
    table(["Set", *found], found.itertuples())
    parts = {group: found.index.intersection(names) for group, names in GROUPS.items()} | {"all": MANY}
    table(
        ["Sets", *found],
        ([f"{len(own)} {part}", *found.loc[own].mean().map("{:.3f}".format)] for part, own in parts.items()),
    )


def _forms(kernel, labels):
    sizes, pooled = np.bincount(labels), variance_by_definition(kernel, labels)

    def value(rows, sides, scale):
        settings = MarginSettings(kc.part("solver", "smo"), 1.0, ratio=scale is None)
        return RestObjective(
            kernel[np.ix_(rows, rows)] / (scale or 1), sides[rows].astype(int), settings
        ).state.value

    pairs = list(itertools.combinations(range(len(sizes)), 2))
    own, shared = (
        np.array([value(np.isin(labels, pair), labels == pair[0], scale) for pair in pairs])
        for scale in (None, pooled)
    )
    by_size = np.array([np.sum(1 / sizes[list(pair)]) for pair in pairs])
    return {
        "Pairs, each with its own variance": own.sum(),
        "The same, weighted by size": own @ by_size,
        "Pairs, with one variance, weighted by size": shared @ by_size,
        "Each against the rest, with one variance": sum(
            value(labels >= 0, labels == c, pooled) for c in set(labels)
        ),
        "The same, weighted by size (RMKC)": kc.ratio_objective(kernel, 1, labels),
    }


def forms():
    """the share of the sets on which the true classes have the lower J; 600 samples, linear kernel"""

    def row(name):
        views, truth = load(name)
        X, truth = features(some(views, np.arange(len(truth))[:600])), pd.factorize(truth[:600])[0]
        X, k, giant = X - X.mean(axis=0), truth.max() + 1, np.zeros(len(X), dtype=int)
        giant[np.argsort(-np.linalg.norm(X, axis=1))[: k - 1]] = range(1, k)
        rivals = KMeans(k, n_init=5, random_state=0).fit_predict(X), giant
        true, *others = (pd.Series(_forms(X @ X.T, labels)) for labels in (truth, *rivals))
        return pd.concat([true < other for other in others], axis=1)

    table(["Form", "Than k-means", "Than a giant"], (sum(on_all_cores(row, MANY)) / len(MANY)).itertuples())


def close_pairs():
    """the index on each set's three closest pairs of classes of like size, for text and links"""

    def rows(name):
        views, truth = load(name)
        X, sizes, found = features(views), np.bincount(truth), []
        pairs = [[*pair] for pair in itertools.combinations(np.flatnonzero(sizes >= 20), 2)]
        pairs = [pair for pair in pairs if sizes[pair].max() < 3 * sizes[pair].min()]
        pairs.sort(key=lambda pair: np.linalg.norm(np.subtract(*(X[truth == c].mean(axis=0) for c in pair))))
        for pair in pairs[:3]:
            own = np.flatnonzero(np.isin(truth, pair))[:800]
            models = kc.RMKC(random_state=0), kc.RMKC(preparation=None, random_state=0), kc.AutoCluster(2)
            found.append([ari(truth[own], model.fit_predict(some(views, own))) for model in models])
        return found

    found = [row for own in on_all_cores(rows, TEXT_AND_LINKS) for row in own]
    table(["Pairs", "RMKC", "RMKC, unprepared", "AutoCluster"], [[len(found), *np.mean(found, axis=0)]])


if __name__ == "__main__":
    run_sections(classes, forms, close_pairs)
