"""The experiment of Tzortzis and Likas on nine pairs of classes, beside their figures.

Accuracy is the mean of 30 single starts. "Tuned" takes the C or p with the best accuracy, so it uses the
true labels, as the published figures presumably do; "untuned" keeps each method's default.
"""

import argparse
import functools

import joblib
import numpy as np
from harness import on_all_cores, public_data, table

import kernelclust as kc
from kernelclust.metrics import accuracy
from kernelclust.model.model import model_of

STARTS = 30
COSTS = (0.01, 0.1, 1, 10, 100)
POWERS = tuple(np.arange(1, 5.5, 0.5).tolist())
PAIRS = {"{}:{}-{}".format(*key): key for key in public_data.PUBLISHED}
PUBLISHED_NORMS = {
    "mfeat": (99.58, 99.53, 99.59),
    "optdigits": (97.77, 97.65, 97.75),
    "coil20": (98.75, 98.61, 98.43),
}


@functools.cache
def _data(pair):
    return public_data.pair(*PAIRS[pair])


@functools.cache
def _basis_kernels(pair):
    """Each of RMKC's basis kernels as a problem of its own: the views, and the kernel to put on them."""
    views, _ = _data(pair)
    if len(views) > 1:
        return [({name: view}, "linear") for name, view in views.items()]
    (pixels,) = views.values()
    fitted = kc.KernelKMeans(1, kernels="rbf_bank", preparation=None, n_init=1).fit(pixels)
    return [(views, kernel.part) for kernel in model_of(fitted).solution.kernel.basis.kernels]


def scores_of(method, pair, kernel, seeds, parameters):
    views, truth = _data(pair)
    if kernel is not None:
        views, part = _basis_kernels(pair)[kernel]
        parameters = {**parameters, "kernels": part}
    models = (getattr(kc, method)(preparation=None, random_state=seed, **parameters) for seed in seeds)
    return [100 * accuracy(truth, model.fit_predict(views)) for model in models]


def score(method, pair, kernel=None, starts=STARTS, **parameters):
    """The mean accuracy in % over some seeds, on all the basis kernels or on one."""
    batches = [range(first, min(first + 10, starts)) for first in range(0, starts, 10)]
    return np.mean([scores_of(method, pair, kernel, seeds, parameters) for seeds in batches])


def _rmkc(pair, norm):
    return [score("RMKC", pair, norm=norm, C=cost, n_init=1) for cost in COSTS]


def _report(header, pairs, row):
    rows = on_all_cores(lambda pair: [pair, *row(pair)], pairs)
    table(["Pair", *header], [*rows, ["Mean", *np.mean([row[1:] for row in rows], axis=0)]])


def _published(pair, column):
    return public_data.PUBLISHED[PAIRS[pair]][column]


def rmkc(pairs):
    """RMKC with the 1-norm"""

    def row(pair):
        scores = _rmkc(pair, 1)
        return _published(pair, 0), max(scores), scores[COSTS.index(1)]

    _report(["Published", "Tuned", "Untuned, C = 1"], pairs, row)


def multiview(pairs):
    """MVKKM, which is deterministic, and MVSpec, whose last k-means has 30 restarts"""

    def row(pair):
        for column, method, settings in ((1, "MVKKM", {}), (2, "MVSpec", {"n_init": STARTS})):
            scores = [score(method, pair, starts=1, p=p, **settings) for p in POWERS]
            yield from (_published(pair, column), max(scores), scores[POWERS.index(2)])

    header = [
        f"{method}, {what}" for method in ("MVKKM", "MVSpec") for what in ("published", "tuned", "p = 2")
    ]
    _report(header, pairs, row)


def single(pairs):
    """iterSVR and kernel k-means on each basis kernel alone: the best kernel, and the mean over kernels"""

    def row(pair):
        kernels, svr = range(len(_basis_kernels(pair))), {"balance": 0.03, "n_init": 1}
        scores = np.array([[score("IterSVR", pair, k, C=cost, **svr) for cost in COSTS] for k in kernels])
        kmeans = [score("KernelKMeans", pair, k, n_init=1) for k in kernels]
        best, mean = scores.max(), scores.max(axis=1).mean()
        untuned = scores[:, COSTS.index(1)].mean()
        return _published(pair, 3), best, _published(pair, 4), mean, untuned, max(kmeans), np.mean(kmeans)

    header = ["iterSVR best, published", "Tuned", "iterSVR mean, published", "Tuned", "Untuned, C = 1"]
    _report([*header, "k-means best, tuned", "k-means mean, untuned"], pairs, row)


def norms(pairs):
    """RMKC with no norm, the 1-norm and the 2-norm: the mean over each set's pairs"""

    def rows(name):
        own = [pair for pair in pairs if PAIRS[pair][0] == name]
        scores = np.array([on_all_cores(functools.partial(_rmkc, pair), (None, 1, 2)) for pair in own])
        for what, values in (
            ("published", PUBLISHED_NORMS[name]),
            ("tuned", scores.max(axis=2).mean(axis=0)),
            ("untuned", scores[:, :, COSTS.index(1)].mean(axis=0)),
        ):
            yield name, what, *values, np.ptp(values)

    names = dict.fromkeys(PAIRS[pair][0] for pair in pairs)
    table(["Set", "", "None", "1", "2", "Spread"], [row for name in names for row in rows(name)])


if __name__ == "__main__":
    sections = {section.__name__: section for section in (rmkc, multiview, single, norms)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--pairs", nargs="+", choices=PAIRS, default=list(PAIRS))
    parser.add_argument("--cache", help="a folder that keeps finished scores, to run in pieces")
    arguments = parser.parse_args()
    scores_of = joblib.Memory(arguments.cache, verbose=0).cache(scores_of)
    score = functools.cache(score)
    for name in arguments.sections:
        print(f"## {name}: {sections[name].__doc__}\n")
        sections[name](arguments.pairs)
