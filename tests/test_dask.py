"""Dask arrays and joblib's Dask backend, on worker processes of this machine."""

import os
import signal

import attrs
import dask.array as da
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from helpers import two_views
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc
from kernelclust.model import sampled
from kernelclust.protocols import BasisKernel

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")

N = 60_000
TRUTH = np.arange(N) % 3
LOCAL = {
    name: 8 * np.eye(3, width)[TRUTH] + np.random.default_rng(width).normal(size=(N, width))
    for name, width in (("a", 4), ("b", 6))
}
SETTINGS = {"n_clusters": 3, "n_landmarks": 200, "memory_budget": "4MB", "random_state": 0}


def chunked():
    return {
        "a": da.from_array(LOCAL["a"], chunks=(5000, 4)),
        "b": da.from_array(LOCAL["b"], chunks=(7000, 3)),
    }


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(processes=True, **settings) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", ["WeightedKernelPCA", "KernelKMeans"])
def test_labels_agree_with_the_local_ones(client, name):
    model = getattr(kc, name)(**SETTINGS).fit(chunked())
    assert adjusted_rand_score(getattr(kc, name)(**SETTINGS).fit_predict(LOCAL), model.labels_) >= 0.99
    assert len(model.sample_ids_) == N
    lazy = model.predict(chunked())
    assert isinstance(lazy, da.Array)
    np.testing.assert_array_equal(lazy.compute(), model.labels_)


def test_only_a_sample_reaches_the_client(client, monkeypatch):
    seen, fit = [], sampled.fit_model
    monkeypatch.setattr(sampled, "fit_model", lambda X, *rest: seen.append(X) or fit(X, *rest))
    known = {0: 2, 1: 1, 2: 0}
    model = kc.WeightedKernelPCA(**SETTINGS).fit(chunked(), known_labels=known)
    assert sum(view.nbytes for view in seen[0].values()) < 1.1e6
    assert (model.labels_ == 2 - TRUTH).mean() > 0.999


def test_plugin_kernels_reach_the_workers(client):
    @attrs.define
    class Cauchy(BasisKernel):
        name = "cauchy_for_dask"

        def block(self, rows, training, state):
            return 1 / (1 + np.square(rows[:, None] - training).sum(axis=2)) ** 2

        def diagonal(self, rows, state):
            return np.ones(len(rows))

    kernels = {"a": Cauchy(), "b": "spearman"}  # one defined here, one from an installed package
    assert (
        adjusted_rand_score(TRUTH, kc.WeightedKernelPCA(kernels=kernels, **SETTINGS).fit_predict(chunked()))
        > 0.99
    )


def test_restarts_run_on_the_cluster_with_the_same_result(client):
    views, _ = two_views()
    local = kc.RMKC(n_init=4, random_state=0).fit(views)
    before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    with joblib.parallel_config(backend="dask"):
        remote = kc.RMKC(n_init=4, n_jobs=2, random_state=0).fit(views)
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > before
    np.testing.assert_array_equal(remote.kernel_weights_, local.kernel_weights_)


def test_bad_chunks_are_named(client):
    model = kc.WeightedKernelPCA(**SETTINGS).fit(LOCAL)
    spoiled = chunked()
    spoiled["b"][12_345, 2] = np.inf
    with pytest.raises(ValueError, match="starts at row 10000: view 'b' has infinity at row 2345, column 2"):
        model.predict(spoiled).compute()
    with pytest.raises(ValueError, match="view 'b' has 9 samples"):
        model.fit({"a": chunked()["a"], "b": LOCAL["b"][:9]})


def sequenced(kinds, batches):
    """Counts of three kinds of cell. Each batch, by its number, scales the genes in its own way."""
    rng = np.random.default_rng(0)
    kind_effects, batch_effects = rng.choice([-1.5, 0, 0, 0, 0, 1.5], (3, 120)), rng.normal(size=(3, 120))
    rates = np.exp(rng.normal(size=120) + kind_effects[kinds] + batch_effects[batches])
    return rng.poisson(rates / rates.sum(axis=1, keepdims=True) * rng.lognormal(6, 0.3, (len(kinds), 1)))


def test_counts_with_batches_agree_with_the_local_fit_though_a_worker_is_killed(client, tmp_path):
    kinds, batch, marker = TRUTH[:6000], np.arange(6000) // 3000, tmp_path / "killed"
    counts, settings = sequenced(kinds, batch), SETTINGS | {"n_landmarks": 100}
    chunks = da.from_array(counts, chunks=(800, 70)).map_blocks(sparse.csr_array)
    model = kc.AutoCluster(**settings).fit(chunks, batch=batch)
    local = kc.AutoCluster(**settings).fit(counts, batch=batch)
    assert adjusted_rand_score(local.labels_, model.labels_) >= 0.99
    assert adjusted_rand_score(kinds, model.labels_) >= 0.99
    assert model.preparation_["view0"]["kind"] == "sequencing"
    coarse = model.at(2)
    np.testing.assert_array_equal(coarse.predict(chunks, batch=batch).compute(), coarse.labels_)

    cohort = sequenced(np.arange(300) // 150, 2)  # sorted, so that no chunk is like the whole
    lazy = da.from_array(cohort, chunks=(145, 120))
    assert adjusted_rand_score(np.arange(300) // 150, model.predict(lazy, batch="new").compute()) > 0.95
    for method in model.confidence, model.is_novel:
        np.testing.assert_allclose(method(lazy, batch="new").compute(), method(cohort, batch="new"))
    with pytest.warns(kc.KernelclustWarning, match="aligned as a new cohort"):
        logged = model.predict(np.log1p(lazy) - 2)
    np.testing.assert_array_equal(logged.compute(), model.predict(np.log1p(cohort) - 2))

    def die_once(chunk, block_id=None):
        if block_id == (6, 0) and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)  # the worker process that is running this chunk
        return chunk

    again = kc.AutoCluster(**settings).fit(chunks.map_blocks(die_once, meta=chunks._meta), batch=batch)
    assert marker.exists()
    np.testing.assert_array_equal(again.labels_, model.labels_)
    np.testing.assert_array_equal(again.confidence_, model.confidence_)


def test_sparse_chunks_count_by_what_they_store(client):
    wide = sparse.hstack([LOCAL["a"][:900], sparse.csr_array((900, 50_000))], format="csr")
    chunks = da.from_array(wide, chunks=(300, -1), asarray=False)  # 400 kB a row, if it were dense
    model = kc.KernelKMeans(**SETTINGS).fit(chunks.map_blocks(sparse.csr_array))
    assert adjusted_rand_score(TRUTH[:900], model.labels_) > 0.99
