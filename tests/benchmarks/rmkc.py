"""Two-cluster RMKC: accuracy, label searches, solver speed, threads and memory."""

from functools import partial

import numpy as np
from harness import peak_bytes, public_data, run_sections, table, timed
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import kernelclust as kc
from kernelclust.metrics import accuracy
from kernelclust.protocols import Box


def pairs():
    """accuracy in % with defaults, mean of 10 seeds"""
    rows = []
    for key, published in public_data.PUBLISHED.items():
        views, truth = public_data.pair(*key)
        scores = [100 * accuracy(truth, kc.RMKC(random_state=seed).fit_predict(views)) for seed in range(10)]
        rows.append(["{} {}-{}".format(*key), published[0], np.mean(scores), np.std(scores)])
    means = np.mean([row[1:3] for row in rows], axis=0)
    table(["Pair", "Published", "Ours", "Deviation"], [*rows, ["Mean", *means, ""]])


def searches():
    """J, accuracy and time of single starts on hard digit pairs, mean of 10 seeds"""

    def row(digits, search):
        views, truth = public_data.pair("optdigits", *digits)
        models = [kc.RMKC(label_search=search, n_init=1, random_state=seed) for seed in range(10)]
        seconds = [timed(partial(model.fit, views))[0] for model in models]
        scores = [100 * accuracy(truth, model.labels_) for model in models]
        return np.mean([model.objective_ for model in models]), np.mean(scores), np.median(seconds)

    table(
        ["Pair", "J, least_confident", "Accuracy", "Seconds", "J, neighborhood", "Accuracy", "Seconds"],
        (
            ["{}-{}".format(*digits), *row(digits, "least_confident"), *row(digits, "neighborhood")]
            for digits in ((1, 8), (5, 9), (8, 9), (1, 9))
        ),
    )


def _problems():
    mfeat, _ = public_data.load("mfeat")
    pixels, truth = public_data.load("optdigits")
    yield "mfeat 2-3, 5 views", public_data.pair("mfeat", 2, 3)[0]
    yield "digits 2-3, 10 widths", public_data.pair("optdigits", 2, 3)[0]
    yield "mfeat, 5 views", dict(list(mfeat.items())[:5])
    yield "optdigits 0 to 3, 10 widths", {name: view[truth < 4][:2000] for name, view in pixels.items()}


def fits():
    """seconds for a whole fit with defaults, on one thread"""

    def row(name, views):
        models = [kc.RMKC(solver=solver, random_state=0) for solver in ("smo", "libsvm")]
        with threadpool_limits(1):
            ours, theirs = timed(partial(models[0].fit, views), 3)[0], timed(partial(models[1].fit, views))[0]
        return name, len(models[0].labels_), ours, theirs, theirs / ours, *(m.objective_ for m in models)

    table(["Data", "N", "smo", "libsvm", "Ratio", "J, smo", "J, libsvm"], (row(*p) for p in _problems()))


def solves():
    """milliseconds for one cold solve at tolerance 1e-3 (optdigits, odd against even, RBF, C = 1)"""
    views, truth = public_data.load("optdigits")
    (pixels,) = views.values()

    def row(n, loss):
        distances = euclidean_distances(pixels[:n], squared=True)
        kernel, y = np.exp(-distances / np.median(distances)), np.where(truth[:n] % 2, 1.0, -1.0)

        def cold(solver):
            return (
                1e3
                * timed(lambda: kc.part("solver", solver).prepare(kernel).solve(y, Box(1, loss), 1.0), 5)[0]
            )

        packed = kc.part("solver", "libsvm").prepare(kernel)
        with threadpool_limits(1):
            ours, adapter = cold("smo"), cold("libsvm")
            theirs = 1e3 * timed(lambda: packed.solve(y, Box(1, loss), 1.0), 5)[0]
            svc = 1e3 * timed(lambda: SVC(kernel="precomputed").fit(kernel, y), 5)[0]
        fairness = (svc, theirs / svc, adapter / svc) if loss == "hinge" else ("", "", "")
        return n, loss, ours, theirs, theirs / ours, *fairness

    table(
        ["N", "Loss", "smo", "libsvm", "Ratio", "SVC", "libsvm / SVC", "The same, with packing K"],
        (row(n, loss) for loss in ("hinge", "absolute") for n in (400, 2000, 5000)),
    )


def threads():
    """seconds for 20 restarts on one and two threads, and peak memory in N × N matrices"""

    def row(name, views):
        models = [kc.RMKC(n_init=20, n_jobs=n_jobs, random_state=0) for n_jobs in (1, 2)]
        with threadpool_limits(1):
            one, two = (timed(partial(model.fit, views), 2)[0] for model in models)
        n = len(models[0].labels_)
        peaks = [peak_bytes(partial(m.set_params(n_init=4).fit, views)) / (8 * n * n) for m in models]
        return name, n, one, two, one / two, len(models[0].kernel_names_), *peaks

    header = ["Data", "N", "One", "Two", "Ratio", "V", "Memory, one", "Memory, two"]
    table(header, (row(*problem) for problem in _problems()))


if __name__ == "__main__":
    run_sections(pairs, searches, fits, solves, threads)
