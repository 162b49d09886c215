"""What answers are worth: `python tests/benchmarks/steering.py [SECTION ...]`.

The answers come from the true classes, in rounds of ten.
"""

import functools
from pathlib import Path

import numpy as np
from collection import REAL, load
from harness import on_all_cores, public_data, run_sections, table, timed
from matplotlib.figure import Figure
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics import pairwise_distances_argmin
from sklearn.semi_supervised import LabelSpreading

import kernelclust as kc
from kernelclust.model.model import model_of

ROUND, ROUNDS = 10, 10
CHART = Path(__file__).parents[2] / "docs" / "images" / "answers.png"


def rounds(model, truth, count, wrong=0):
    """Yield the model after each round, in which so many answers name another class."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        names = truth[asked := model.questions(ROUND)]
        names[rng.choice(ROUND, wrong, replace=False)] += rng.integers(1, truth.max() + 1, wrong)
        yield (model := model.refine(dict(zip(asked, map(str, names % (truth.max() + 1)), strict=True))))


def peers(model, truth, count):
    """The medoids of k-means on the same features: their names for their clusters, and spread by a graph."""
    own = model_of(model)
    rows = own.solution.nodes.points.matrix()[own.results.samples["homes"][:, 0]]
    kmeans = KMeans(count, n_init=1, random_state=0).fit(rows)
    medoids, known = pairwise_distances_argmin(kmeans.cluster_centers_, rows), np.full(len(rows), -1)
    known[medoids] = truth[medoids]
    spreading = LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.8, max_iter=100).fit(rows, known)
    return ari(truth, truth[medoids][kmeans.labels_]), ari(truth, spreading.transduction_)


def scores():
    """The sets of at least 150 samples and at most 22 classes. This also draws the manual's chart."""

    def of_set(name):
        views, truth = load(name)
        if len(truth) < 150 or len(set(truth)) > 22:
            return None
        score = functools.partial(ari, truth)
        start = score((model := kc.AutoCluster().fit(views)).labels_)
        ours = [score(each.labels_) for each in rounds(model, truth, ROUNDS)]
        others = [peers(model, truth, ROUND * (count + 1)) for count in range(ROUNDS)]
        misled = score([*rounds(model, truth, 3, wrong=1)][-1].labels_)
        return np.column_stack([[start, *ours], [(np.nan, np.nan), *others]]), misled

    curves, misled = zip(*filter(None, on_all_cores(of_set, REAL)), strict=True)
    means, counts = np.mean(curves, axis=0), ROUND * np.arange(ROUNDS + 1)
    names = ["questions and refine", "k-means medoids", "LabelSpreading"]
    table(
        ["Answers", *names],
        ([count, *map("{:.3f}".format, row)] for count, row in zip(counts, means, strict=True)),
    )
    table(["Sets", "With 3 of 30 answers wrong"], [(len(curves), f"{np.mean(misled):.3f}")])
    ax = Figure((5.5, 3.4), layout="constrained").subplots()
    ax.plot(counts, means, "o-", markersize=4, label=names)
    ax.set(xlabel="answers", ylabel="adjusted Rand index")
    ax.legend(frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.savefig(CHART, dpi=110)


def two_meanings():
    """Ten answers on nutrimouse, about its genotypes or about its diets."""
    views, genotypes = public_data.load("nutrimouse")
    diets = np.load(public_data.data_path("nutrimouse.npz"))["y_diet"]
    model = kc.AutoCluster().fit(views)
    rows = (
        (name, ari(truth, next(rounds(model, truth, 1)).labels_), peers(model, truth, ROUND)[0])
        for name, truth in {"genotypes": genotypes, "diets": diets}.items()
    )
    table(["Asked about", "questions and refine", "k-means medoids"], rows)


def speed():
    """The third round beside the fit, for ten overlapping groups in 50 columns."""

    def row(n):
        rng, truth = np.random.default_rng(0), np.arange(n) % 10
        X = rng.normal(rng.normal(0, 0.6, (10, 50))[truth])
        fit, model = timed(lambda: kc.AutoCluster().fit(X), 2)
        *_, model = rounds(model, truth, 2)
        seconds = timed(lambda: next(rounds(model, truth, 1)), 2)[0]
        return f"{n:,}", fit, seconds, seconds / fit

    table(["Samples", "Fit s", "Round s", "Ratio"], map(row, (2000, 100_000)))


if __name__ == "__main__":
    run_sections(scores, two_meanings, speed)
