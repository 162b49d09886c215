"""WeightedKernelPCA: held-out accuracy, selection criteria, known labels and speed."""

from functools import partial

import numpy as np
from harness import on_all_cores, peak_bytes, public_data, run_sections, table, timed
from sklearn import datasets
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score, rand_score
from sklearn.model_selection import train_test_split
from sklearn.semi_supervised import LabelSpreading

import kernelclust as kc
from kernelclust.metrics import accuracy


def single_view(name):
    views, truth = public_data.load(name)
    (values,) = views.values()
    return values, truth


def held_out():
    """accuracy in % on optdigits, trained on a third; mean of five splits"""
    pixels, truth = single_view("optdigits")
    rows = []
    for seed in range(5):
        train, test = train_test_split(np.arange(len(truth)), train_size=1 / 3, random_state=seed)
        model = kc.WeightedKernelPCA(10, random_state=seed).fit(pixels[train])
        refitted = SpectralClustering(10, affinity="nearest_neighbors", random_state=seed).fit_predict(pixels)
        found = [(train, model.labels_), (test, model.predict(pixels[test])), (test, refitted[test])]
        rows.append([100 * accuracy(truth[part], labels) for part, labels in found])
    table(
        ["Training samples", "Held-out samples", "SpectralClustering on everything"], [np.mean(rows, axis=0)]
    )


def criteria():
    """adjusted Rand index under each criterion, mean of three seeds"""
    names = ["modularity", "line_fit", "eigengap", "variance", None]
    sets = {
        "rings": datasets.make_circles(150, factor=0.5, noise=0.05, random_state=0),
        "moons": datasets.make_moons(150, noise=0.06, random_state=0),
        "iris": datasets.load_iris(return_X_y=True),
        "wine": datasets.load_wine(return_X_y=True),
        "breast_cancer": datasets.load_breast_cancer(return_X_y=True),
        "digits": datasets.load_digits(return_X_y=True),
        **{name: public_data.load(name) for name in ("golub", "tcga_breast", "msrcv1", "coil20")},
    }

    def score(kernel, criterion, X, truth, seed):
        model = kc.WeightedKernelPCA(len(set(truth)), kernels=kernel, criterion=criterion, random_state=seed)
        return adjusted_rand_score(truth, model.fit_predict(X))

    def row(kernel):
        return kernel, *(
            np.mean([score(kernel, c, *d, s) for d in sets.values() for s in range(3)]) for c in names
        )

    table(["Kernel", *map(str, names)], on_all_cores(row, ("neighbors", "rbf")))


def counts():
    """the levels that "auto" finds, and the adjusted Rand index at the first and at the true count"""
    sets = {
        "rings": datasets.make_circles(150, factor=0.5, noise=0.05, random_state=0),
        "moons": datasets.make_moons(150, noise=0.06, random_state=0),
        "iris": datasets.load_iris(return_X_y=True),
        "wine": datasets.load_wine(return_X_y=True),
        "breast_cancer": datasets.load_breast_cancer(return_X_y=True),
        "digits": datasets.load_digits(return_X_y=True),
    }

    def row(name):
        X, truth = sets[name]
        chosen, given = (kc.WeightedKernelPCA(k, random_state=0).fit(X) for k in ("auto", len(set(truth))))
        scores = (adjusted_rand_score(truth, model.labels_) for model in (chosen, given))
        return name, given.n_clusters_, ", ".join(map(str, chosen.levels_["n_clusters"])), *scores

    table(["Set", "Classes", "Levels, best first", "ARI, chosen", "ARI, given"], map(row, sets))


def published():
    """held-out scores with an RBF kernel, trained on half; mean of 20 splits"""
    published_iris = {"alignment": (0.60, 0.60), "ncut": (0.63, 0.72), "njw": (0.72, 0.86)}

    def scores(X, truth, weighting, extension, seed):
        train, test, _, test_truth = train_test_split(X, truth, train_size=0.5, random_state=seed)
        model = kc.WeightedKernelPCA(
            len(set(truth)),
            kernels="rbf",
            preparation=None,
            weighting=weighting,
            extension=extension,
            random_state=seed,
        )
        labels = model.fit(train).predict(test)
        return [metric(test_truth, labels) for metric in (accuracy, rand_score, adjusted_rand_score)]

    def row(weighting, extension, figure):
        sets = datasets.load_iris(return_X_y=True), single_view("golub")
        means = [
            np.mean([scores(*data, weighting, extension, s) for s in range(20)], axis=0) for data in sets
        ]
        return weighting, extension, figure, *means[0], *means[1]

    metrics = [f"{name} {metric}" for name in ("Iris", "Golub") for metric in ("accuracy", "Rand", "ARI")]
    table(
        ["Weighting", "Extension", "Published, Iris", *metrics],
        (
            row(weighting, extension, figure)
            for weighting, figures in published_iris.items()
            for extension, figure in zip(("nystrom", "scores", "relaxed"), (*figures, ""), strict=True)
        ),
    )


def known_labels():
    """accuracy in % on the unlabelled samples of optdigits, with five labels per class; five draws"""
    pixels, truth = single_view("optdigits")
    rows = []
    for seed in range(5):
        rng, known = np.random.default_rng(seed), np.full(len(truth), -1)
        for digit in range(10):
            known[rng.choice(np.flatnonzero(truth == digit), 5, replace=False)] = digit
        found = [
            kc.WeightedKernelPCA(10, random_state=seed).fit(pixels, known_labels=known).labels_,
            LabelSpreading("knn").fit(pixels, known).transduction_,
            LabelSpreading("knn", n_neighbors=10, alpha=0.99, max_iter=1000).fit(pixels, known).transduction_,
        ]
        rows.append([100 * (labels == truth)[known < 0].mean() for labels in found])
    table(["Ours", "LabelSpreading (knn)", "The same, tuned"], [np.mean(rows, axis=0)])


def _speed(graph):
    letters, classes = single_view("letter")
    sets = {
        "blobs, 20 features": datasets.make_blobs(
            9000, n_features=20, centers=10, cluster_std=5, random_state=0
        ),
        "letter": (letters[:9000], classes[:9000]),
        "blobs, 2 features": datasets.make_blobs(9000, centers=[[0, 0], [5, 0], [0, 5]], random_state=0),
    }

    def row(name):
        X, truth = sets[name]
        train, k, variance = X[:8000], len(set(truth)), X.var(axis=0).sum()
        kernel = (
            {"name": "neighbors", "n_neighbors": 10}
            if graph
            else {"name": "rbf", "sigma": (variance / 4) ** 0.5}
        )
        ours = kc.WeightedKernelPCA(k, kernels=[kernel], scaling=None, random_state=0)
        affinity = "nearest_neighbors" if graph else "rbf"
        theirs = SpectralClustering(k, affinity=affinity, gamma=2 / variance, random_state=0)
        kc.WeightedKernelPCA(k, kernels=[kernel]).fit(train[:2100])  # load the compiled code
        rounds = [[timed(partial(m.fit, train))[0] for m in (ours, theirs)] for _ in range(7 if graph else 1)]
        seconds = np.median(rounds, axis=0)
        scores = [100 * accuracy(truth[:8000], model.labels_) for model in (ours, theirs)]
        share = timed(partial(ours.predict, X[8000:]), 3)[0] / seconds[0]
        peaks = ["" if graph else round(peak_bytes(partial(m.fit, train)) / 1e6) for m in (ours, theirs)]
        return name, kernel["name"], *seconds, seconds[1] / seconds[0], *scores, *peaks, share

    table(
        ["Data", "Kernel", "Ours", "Theirs", "Ratio", "Accuracy", "Theirs", "MB", "Theirs", "Predict / fit"],
        map(row, sets),
    )


def graph_speed():
    """seconds at N = 8,000 on a neighbour graph, against SpectralClustering; median of 7 fits in turn"""
    _speed(graph=True)


def rbf_speed():
    """seconds and peak megabytes at N = 8,000 with an RBF kernel, against SpectralClustering"""
    _speed(graph=False)


if __name__ == "__main__":
    run_sections(held_out, criteria, counts, published, known_labels, graph_speed, rbf_speed)
