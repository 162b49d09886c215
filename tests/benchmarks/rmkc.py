"""Two-cluster RMKC: accuracy, label searches, solver speed, threads and memory.

`--case N`, from 1 to 4, runs one row of the sections `fits` and `threads`.
"""

import argparse
import sys
from functools import partial, update_wrapper

import numpy as np
from harness import peak_bytes, public_data, run_sections, table, timed
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import kernelclust as kc
from kernelclust.metrics import accuracy
from kernelclust.protocols import Box


def in_turn(functions, rounds):
    """The shortest time of each. They take turns, so that a slow spell of the machine falls on all."""
    kc.RMKC(n_init=1).fit(np.eye(8))  # load the compiled code
    return np.min([[timed(function)[0] for function in functions] for _ in range(rounds)], axis=0)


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
        models = [
            kc.RMKC(label_search=search, preparation=None, n_init=1, random_state=seed) for seed in range(10)
        ]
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


def _all_problems():
    mfeat, _ = public_data.load("mfeat")
    pixels, truth = public_data.load("optdigits")
    yield "mfeat 2-3, 5 views", public_data.pair("mfeat", 2, 3)[0]
    yield "digits 2-3, 10 widths", public_data.pair("optdigits", 2, 3)[0]
    yield "mfeat, 5 views", dict(list(mfeat.items())[:5])
    yield "optdigits 0 to 3, 10 widths", {name: view[truth < 4][:2000] for name, view in pixels.items()}


def _problems(case):
    return (problem for number, problem in enumerate(_all_problems(), 1) if case in (None, number))


def fits(case=None):
    """seconds for a whole fit of unprepared views, on one thread"""

    def row(name, views):
        models = [kc.RMKC(solver=solver, preparation=None, random_state=0) for solver in ("smo", "libsvm")]
        small = len(next(iter(views.values()))) < 1000
        with threadpool_limits(1):
            ours, theirs = in_turn([partial(model.fit, views) for model in models], 5 if small else 1)
        return name, len(models[0].labels_), ours, theirs, theirs / ours, *(m.objective_ for m in models)

    table(["Data", "N", "smo", "libsvm", "Ratio", "J, smo", "J, libsvm"], (row(*p) for p in _problems(case)))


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


def threads(case=None):
    """seconds for 20 restarts on one and two threads, and peak memory in N × N matrices"""

    def row(name, views):
        models = [kc.RMKC(n_init=20, preparation=None, n_jobs=n_jobs, random_state=0) for n_jobs in (1, 2)]
        n = len(next(iter(views.values())))
        with threadpool_limits(1):
            one, two = in_turn([partial(model.fit, views) for model in models], 15 if n < 1000 else 2)
        peaks = [peak_bytes(partial(m.set_params(n_init=4).fit, views)) / (8 * n * n) for m in models]
        return name, n, one, two, one / two, len(models[0].kernel_names_), *peaks

    header = ["Data", "N", "One", "Two", "Ratio", "V", "Memory, one", "Memory, two"]
    table(header, (row(*problem) for problem in _problems(case)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", type=int, choices=range(1, 5))
    options, sys.argv[1:] = parser.parse_known_args()
    by_case = (update_wrapper(partial(section, options.case), section) for section in (fits, threads))
    run_sections(pairs, searches, solves, *by_case)
