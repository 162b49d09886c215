"""The method family: the choice of C, kernel k-means, and the scaling problem."""

from functools import partial
from pathlib import Path

import numpy as np
from harness import on_all_cores, public_data, run_sections, table, timed
from helpers import intra_cluster_variance
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits

import kernelclust as kc
from kernelclust.metrics import accuracy


def _load(name):
    return load_digits(return_X_y=True) if name == "digits" else public_data.load(name)


def cost():
    """accuracy in % of RMKC with C = "auto" and with each C, seed 0"""
    grid = ("auto", 0.01, 0.1, 1, 10, 100)

    def mean(keys):
        pairs = [public_data.pair(*key) for key in keys]
        return [
            100
            * np.mean([accuracy(truth, kc.RMKC(C=C, random_state=0).fit_predict(X)) for X, truth in pairs])
            for C in grid
        ]

    hard = [("optdigits", *digits) for digits in ((1, 8), (5, 9), (8, 9), (1, 9))]
    table(
        ["Pairs", *map(str, grid)],
        [["The nine published", *mean(public_data.PUBLISHED)], ["Digits 1-8, 5-9, 8-9, 1-9", *mean(hard)]],
    )


def _kmeans_accuracy(name, n_landmarks, seed):
    views, truth = _load(name)
    model = kc.KernelKMeans(truth.max() + 1, memory_budget=None, n_landmarks=n_landmarks, random_state=seed)
    return 100 * accuracy(truth, model.fit_predict(views))


def low_rank():
    """accuracy in % of KernelKMeans on the whole kernel and on 1,000 landmarks, mean of 3 seeds"""

    def row(name):
        exact, low = (np.mean([_kmeans_accuracy(name, m, seed) for seed in range(3)]) for m in (None, 1000))
        return name, exact, low, low - exact

    table(["Set", "Exact", "Low rank", "Difference"], on_all_cores(row, ("letter", "optdigits", "mfeat")))


def speed():
    """seconds for kernel k-means on 8,000 rows of letter: RBF, 10 clusters, 2 restarts, one thread"""
    try:
        from tslearn.clustering import KernelKMeans
    except ImportError:
        print("This section needs tslearn, which is not one of the project's dependencies.\n")
        return
    (X,) = public_data.load("letter")[0].values()
    X, sigma = X[:8000], 12.0  # about the median distance
    gamma, shared = 1 / (2 * sigma**2), {"n_clusters": 10, "n_init": 2, "random_state": 0}
    ours = kc.KernelKMeans(
        kernels={"name": "rbf", "sigma": sigma}, scaling="none", memory_budget=None, **shared
    )
    theirs = KernelKMeans(kernel="rbf", kernel_params={"gamma": gamma}, **shared)
    with threadpool_limits(1):
        seconds = timed(partial(ours.fit, X), 2)[0], timed(partial(theirs.fit, X))[0]
    kernel = rbf_kernel(X, gamma=gamma)
    variances = [f"{intra_cluster_variance(kernel, model.labels_):.5f}" for model in (ours, theirs)]
    table(
        ["Ours", "tslearn", "Ratio", "E, ours", "E, tslearn"],
        [[*seconds, seconds[1] / seconds[0], *variances]],
    )


def scaling():
    """the objectives as one RBF kernel on the digits 2 and 3 is multiplied; draws docs/images/scaling.svg"""
    import matplotlib
    from matplotlib.figure import Figure

    (X,) = public_data.pair("optdigits", 2, 3)[0].values()
    kernel, factors = rbf_kernel(X, gamma=1 / 2000), 10.0 ** np.arange(-2, 4)
    settings = {"kernels": "precomputed", "normalize_kernels": False, "random_state": 0}
    values = {
        name: [getattr(kc, name)(**settings).fit(factor * kernel).objective_ for factor in factors]
        for name in ("MMC", "RMKC")
    }
    table(
        ["Factor", *values],
        [[f"{number:.4g}" for number in row] for row in zip(factors, *values.values(), strict=True)],
    )
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, marker in zip(values, "so", strict=True):
        axes.loglog(factors, values[name], marker=marker, label=name)
    axes.set(xlabel="factor on the kernel", ylabel="objective after the fit")
    axes.legend(frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "scaling"}):
        figure.savefig(
            Path(__file__).parents[2] / "docs/images/scaling.svg", metadata={"Date": None, "Creator": None}
        )


if __name__ == "__main__":
    run_sections(cost, low_rank, speed, scaling)
