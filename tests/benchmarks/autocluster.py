"""AutoCluster's robustness and scale: `python tests/benchmarks/autocluster.py [SECTION ...]`."""

import functools
import itertools

import numpy as np
from harness import on_all_cores, peak_bytes, public_data, run_sections, table, timed
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc

SEEDS = range(5)


def percent(truth, labels):
    return 100 * kc.metrics.accuracy(truth, labels)


def score(views, truth, **settings):
    return percent(truth, kc.AutoCluster(truth.max() + 1, **settings).fit_predict(views))


def useless_views():
    """Noise views as many and as wide as the real ones, in random units; and one random 0/1 column."""

    def trial(views, truth, seed):
        rng = np.random.default_rng(seed)
        noise = [rng.normal(size=view.shape) * 10 ** rng.uniform(-6, 6) for view in views]
        rescaled = [view * 10 ** rng.uniform(-6, 6) for view in reversed(views)]
        plain, noisy, coin, other_units = (
            kc.AutoCluster(truth.max() + 1, random_state=seed).fit(X)
            for X in (views, views + noise, [*views, rng.integers(2, size=(len(truth), 1))], rescaled)
        )
        return (
            *(percent(truth, model.labels_) for model in (plain, noisy, coin)),
            100 * noisy.view_weights_[len(views) :].sum(),
            100 * np.mean(other_units.labels_ == plain.labels_),
        )

    def row(name):
        views, truth = public_data.load(name)
        return name, *np.mean([trial([*views.values()], truth, seed) for seed in SEEDS], axis=0).tolist()

    rows = on_all_cores(row, ("mfeat", "msrcv1", "bbcsport", "tcga_breast"))
    table(["set", "plain", "with noise", "with 0/1", "noise's weight %", "same labels, rescaled %"], rows)


def incomplete():
    """mfeat with gaps, and fitted on half to predict the rest."""
    views, truth = public_data.load("mfeat")

    def trial(seed):
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(truth))
        lost = np.where(order < 0.3 * len(truth), rng.integers(len(views), size=len(truth)), -1)
        absent = [np.where((lost == v)[:, None], np.nan, view) for v, view in enumerate(views.values())]
        holed = [np.where(rng.random(view.shape) < 0.2, np.nan, view) for view in views.values()]
        seen, new = np.split(order, 2)
        model = kc.AutoCluster(10, random_state=seed).fit([view[seen] for view in views.values()])
        predicted = model.predict([view[new] for view in views.values()])
        return score(absent, truth), score(holed, truth), percent(truth[new], predicted)

    header = ["30 % of samples lack a view", "20 % of cells missing", "the other half predicted"]
    table(header, [np.mean(on_all_cores(trial, SEEDS), axis=0).tolist()])


def landmarks():
    """The landmark path against the exact one."""

    def row(name):
        data = public_data.load(name)
        scores = [score(*data, n_landmarks=1000, random_state=seed) for seed in SEEDS]
        return name, score(*data, memory_budget=None), float(np.mean(scores))

    table(["set", "exact", "1,000 landmarks"], on_all_cores(row, ("letter", "optdigits", "mfeat")))


def rings(n_samples):
    """Five pairs of concentric rings, placed differently in each of two noisy views of 25 features."""
    rng = np.random.default_rng(0)
    truth, angles = rng.integers(10, size=n_samples), rng.uniform(0, 2 * np.pi, n_samples)
    plane = np.column_stack([np.cos(angles), np.sin(angles)]) * (1 + 1.5 * (truth % 2))[:, None]
    views = [rng.normal(scale=0.05, size=(n_samples, 25)) for _ in range(2)]
    for view in views:
        view += rng.normal(size=(5, 25))[truth // 2] + plane @ np.linalg.qr(rng.normal(size=(25, 2)))[0].T
    return views, truth


def timed_rows(truth, runs):
    for name, run in runs.items():
        seconds, labels = timed(run, repeats=3)
        yield name, seconds, float(adjusted_rand_score(truth, labels))


def million():
    """A million samples in ten rings."""
    views, truth = rings(1_000_000)
    X, tenth = np.hstack(views), [view[:100_000] for view in views]
    kc.AutoCluster(10).fit(tenth)  # loads the compiled code
    runs = {
        "AutoCluster": lambda: kc.AutoCluster(10).fit_predict(views),
        "KMeans": lambda: KMeans(10, random_state=0).fit_predict(X),
    }
    table(["method", "seconds", "adjusted Rand index"], timed_rows(truth, runs))
    costs = timed(lambda: kc.AutoCluster(10).fit(tenth))[0], peak_bytes(runs["AutoCluster"]) / 1e6
    table(["seconds for a tenth of the samples", "MB above the input for all"], [costs])


def overlapping():
    """Eight Gaussians four deviations apart, where KMeans is about the best possible."""

    def rows():
        for width, n in itertools.product((20, 100), (15_800, 16_000, 100_000)):
            rng = np.random.default_rng(0)
            truth = rng.choice(8, n)
            X = np.eye(width)[truth] * 4 / 2**0.5 + rng.normal(size=(n, width))
            seconds, model = timed(functools.partial(kc.AutoCluster(8).fit, X))
            found = model.labels_, KMeans(8, n_init=3, random_state=0).fit_predict(X)
            chosen = kc.AutoCluster().fit(X).n_clusters_
            yield width, n, *(float(adjusted_rand_score(truth, each)) for each in found), chosen, seconds

    table(["features", "samples", "AutoCluster", "KMeans", "clusters with no K", "seconds"], rows())


def sizes():
    """Rings, on both sides of each switch to landmarks, with no number of clusters given."""
    kc.AutoCluster().fit(rings(8000)[0])

    def row(n_samples):
        views, truth = rings(n_samples)
        seconds, model = timed(lambda: kc.AutoCluster().fit(views), 2)
        return (
            n_samples,
            model.landmarks_ is not None,
            seconds,
            float(adjusted_rand_score(truth, model.labels_)),
        )

    table(["samples", "landmarks", "seconds", "index"], map(row, (7000, 7100, 15_000, 16_000)))


def many_clusters():
    """8,000 samples of 20 features in ever more blobs, with their number given."""

    def row(count):
        X, truth = make_blobs(8000, 20, centers=count, random_state=0)
        seconds, labels = timed(lambda: kc.AutoCluster(count).fit_predict(X))
        return count, seconds, float(adjusted_rand_score(truth, labels))

    row(10)
    table(["clusters", "seconds", "index"], map(row, (50, 100, 200, 400)))


def documents():
    """20,000 documents of 150 words from 100,000, a quarter of them from one of ten topics."""
    rng = np.random.default_rng(0)
    n, length, vocabulary = 20_000, 150, 100_000
    truth, zipf = rng.integers(10, size=n), 1 / np.arange(10, vocabulary + 10)
    words = rng.choice(vocabulary, (n, length), p=zipf / zipf.sum())
    topics = np.array([rng.permutation(vocabulary) for _ in range(10)])
    words = np.where(rng.random(words.shape) < 0.25, topics[truth[:, None], words], words)
    cells = np.ones(words.size), (np.repeat(np.arange(n), length), words.ravel())
    X, model = sparse.csr_array(cells, shape=(n, vocabulary)), kc.AutoCluster(10)
    seconds, peak = timed(lambda: peak_bytes(lambda: model.fit(X)))
    table(
        ["seconds, traced", "MB above the input", "accuracy"],
        [(seconds, peak / 1e6, percent(truth, model.labels_))],
    )


if __name__ == "__main__":
    run_sections(useless_views, incomplete, landmarks, million, sizes, many_clusters, overlapping, documents)
