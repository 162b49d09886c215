"""AutoCluster on the labelled sets: `python tests/benchmarks/accuracy.py [SECTION ...]`."""

import itertools

import numpy as np
import pandas as pd
from collection import GROUPS, REAL, SHAPES, load
from harness import on_all_cores, run_sections, table
from scipy.spatial.distance import pdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score as ari

import kernelclust as kc
from kernelclust.model.levels import level_labels
from kernelclust.model.model import model_of


def by_set_and_group(measure, each=map):
    scores = pd.DataFrame(list(each(measure, REAL + SHAPES)), REAL + SHAPES)
    table(["set", *scores], scores.astype(float).itertuples())
    parts = {**GROUPS, "all real": REAL, "shapes": SHAPES}
    means = ([part, *(f"{mean:.3f}" for mean in scores.loc[names].mean())] for part, names in parts.items())
    table(["sets", *scores], means)


def scores():
    """With the number of classes given, with nothing given, and the best of the first three levels."""

    def measure(name):
        views, truth = load(name)
        free = kc.AutoCluster().fit(views)
        return {
            "given": ari(truth, free.at(len(set(truth))).labels_),  # the same as a fit with that number
            "free": ari(truth, free.labels_),
            "three levels": max(
                ari(truth, labels) for labels in [*level_labels(model_of(free)).values()][:3]
            ),
            "no structure": free.n_clusters_ == 1,
        }

    by_set_and_group(measure, on_all_cores)


def robustness():
    """With nothing given: the index between the results of two seeds."""

    def measure(name):
        index = ari(*(kc.AutoCluster(random_state=seed).fit_predict(load(name)[0]) for seed in (0, 1)))
        return {"index": index, "0.9 or more": index >= 0.9}

    by_set_and_group(measure, on_all_cores)


def added_views():
    """All the views against the best single one, with the number of classes given."""

    def row(name):
        views, truth = load(name)
        weights = [None, *np.eye(len(views))] if len(views) > 1 else []
        fits = (kc.AutoCluster(len(set(truth)), view_weights=each).fit_predict(views) for each in weights)
        found = [ari(truth, labels) for labels in fits]
        return found and (name, found[0], max(found[1:]))

    rows = list(filter(None, on_all_cores(row, [*REAL, "scicar_a549"])))
    table(["set", "all views", "best view"], rows)
    table(
        ["within 0.05 of the best view, or better", "of"],
        [(sum(a >= b - 0.05 for _, a, b in rows), len(rows))],
    )


def synthetic():
    """How often the number of clusters is right for noise, and for blobs 6 deviations apart or more."""
    rng = np.random.default_rng(2026)

    def blobs(n_clusters, n_features):
        side = 4.0
        while pdist(centres := rng.uniform(0, side, (n_clusters, n_features))).min() < 6:
            side *= 1.02
        return make_blobs(rng.integers(20, 70, n_clusters), centers=centres, random_state=0)[0], n_clusters

    def depths(n, n_genes, level):
        return rng.poisson(rng.lognormal(level, 1.5, n_genes) * rng.lognormal(0, 0.6, (n, 1))), 1

    shapes = list(itertools.product((30, 150, 600), (1, 2, 5, 20, 200)))
    draws = {
        "Gaussian": rng.normal,
        "uniform": rng.uniform,
        "exponential": rng.exponential,
        "log-normal": rng.lognormal,
    }
    cases = {f"{name} noise": [(draw(size=shape), 1) for shape in shapes] for name, draw in draws.items()}
    for name, widths in {"100 to 2,000": (100, 500, 2000), "10 to 40": (10, 40)}.items():
        cases[f"counts of uneven depth, {name} features"] = list(
            itertools.starmap(depths, itertools.product((40, 300), widths, (-1, 2)))
        )
    cases["2 to 40 blobs"] = list(
        itertools.starmap(blobs, itertools.product((2, 3, 5, 8, 12, 40), (2, 5, 50)))
    )

    def row(name):
        return name, sum(kc.AutoCluster().fit(X).n_clusters_ == k for X, k in cases[name]), len(cases[name])

    rows = on_all_cores(row, cases)
    table(["cases", "right", "of"], rows)


if __name__ == "__main__":
    run_sections(scores, robustness, added_views, synthetic)
