"""Landmarks against exact fits, and Dask on data larger than its workers' memory."""

import pickle
from functools import partial

import numpy as np
import psutil
from harness import public_data, run_sections, table, timed
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc
from kernelclust.metrics import accuracy
from kernelclust.model.model import model_of


def _overlapping(n, width):
    """Eight Gaussians, four deviations apart."""
    rng = np.random.default_rng(0)
    truth = rng.choice(8, n)
    return np.eye(width)[truth] * 4 / 2**0.5 + rng.normal(size=(n, width)), truth


def _accuracy(name, X, truth, seeds, **settings):
    kernels = None if name == "WeightedKernelPCA" else "rbf"
    models = (getattr(kc, name)(truth.max() + 1, kernels=kernels, random_state=s, **settings) for s in seeds)
    return np.mean([100 * accuracy(truth, model.fit_predict(X)) for model in models])


def landmarks():
    """accuracy in % on up to 6,000 samples: exact (one seed) / on 1,000 landmarks (mean of three)"""
    sets = [
        ({view: rows[:6000] for view, rows in views.items()}, truth[:6000])
        for views, truth in map(public_data.load, ("optdigits", "pendigits"))
    ] + [_overlapping(6000, 100)]

    def cell(name, X, truth):
        exact = _accuracy(name, X, truth, [0], memory_budget=None)
        return f"{exact:.1f} / {_accuracy(name, X, truth, range(3), n_landmarks=1000):.1f}"

    names = "RMKC", "MMC", "IterSVR", "KernelKMeans", "MVKKM", "MVSpec", "SimpleMKKM", "WeightedKernelPCA"
    table(
        ["Method", "optdigits", "pendigits", "overlapping"],
        ((name, *(cell(name, *each) for each in sets)) for name in names),
    )


def _chunk(rows, view, number):
    """Ten clusters, by row number, in 100 features."""
    centres = np.random.default_rng(view).normal(size=(10, 100))
    return centres[np.arange(rows) % 10] + np.random.default_rng((view, number)).standard_normal((rows, 100))


def dask_cluster():
    """2,000,000 samples × two views of 100 features, on two workers of 1 GB each"""
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster

    rows, n_chunks = 20_000, 100
    views = [
        da.concatenate(
            [
                da.from_delayed(dask.delayed(_chunk)(rows, view, n), (rows, 100), float)
                for n in range(n_chunks)
            ]
        )
        for view in range(2)
    ]
    local_views = dask.compute(*views, scheduler="threads")
    settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": None}

    def row(client, name):
        make = partial(getattr(kc, name), 10, memory_budget="400MB", random_state=0)
        model = make()
        fit_seconds = timed(partial(model.fit, views))[0]
        predict_seconds = timed(model.predict(views).compute)[0]
        held = max(client.run(lambda: psutil.Process().memory_info().rss).values())
        agreement = adjusted_rand_score(make().fit_predict(list(local_views)), model.labels_)
        per_sample = sum(array.nbytes for array in model_of(model).results.samples.values())
        size = len(pickle.dumps(model)) - per_sample
        return (
            name,
            fit_seconds,
            predict_seconds,
            agreement,
            held / 1e6,
            size / 1e6,
            per_sample // len(model.labels_),
        )

    print(f"{sum(view.nbytes for view in views) / 1e9:.1f} GB of data\n")
    with LocalCluster(host="127.0.0.1", **settings) as cluster, Client(cluster) as client:
        table(
            ["Method", "Fit", "Predict", "ARI with local", "Worker MB", "Model MB", "Bytes kept per sample"],
            (row(client, name) for name in ("WeightedKernelPCA", "AutoCluster")),
        )


if __name__ == "__main__":
    run_sections(landmarks, dask_cluster)
