"""Views count for their clusters."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import kernelclust as kc

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
N = 240


def showing(groups, width, rng):
    return rng.normal(0, 2, (groups.max() + 1, width))[groups] + rng.normal(size=(len(groups), width))


@pytest.mark.parametrize("others", [0, 1, 3])
@pytest.mark.parametrize("ageing", [0, 0.7])
def test_tables_that_share_an_age_do_not_silence_the_one_with_clusters(others, ageing):
    rng, truth = np.random.default_rng(others), np.arange(N) % 3
    age = rng.normal(ageing * truth)[:, None]
    tables = [np.c_[age, rng.normal(size=(N, others))] for _ in range(2)]
    assert ari(truth, kc.AutoCluster().fit([showing(truth, 20, rng), *tables]).labels_) > 0.9


@pytest.mark.parametrize("nested", [False, True])
def test_a_view_that_alone_parts_some_clusters_is_kept(nested):
    rng, truth = np.random.default_rng(0), np.arange(N) % 4
    shared, own = (truth.clip(max=2), truth // 3) if nested else (truth // 2, truth % 2)
    views = [showing(shared, 10, rng), showing(shared, 10, rng), showing(own, 10, rng)]
    assert ari(truth, kc.AutoCluster(4).fit_predict(views)) > 0.95


def test_noise_of_any_type_gets_nothing():
    rng, truth = np.random.default_rng(0), np.arange(N) % 3
    noise = [
        rng.normal(size=(N, 2)),
        rng.normal(size=(N, 2)) @ rng.normal(size=(2, 12)) + rng.normal(size=(N, 12)),
        np.where(rng.random((N, 2)) < 0.3, np.nan, rng.normal(size=(N, 2))),
        rng.lognormal(size=(N, 3)),
        rng.integers(3, size=(N, 1)),
        rng.integers(2, size=(N, 5)),
        rng.integers(20, 80, size=(N, 1)),
        rng.random((N, 200)) < 0.02,
    ]
    model = kc.AutoCluster(3).fit([showing(truth, 10, rng), showing(truth, 10, rng), *noise])
    assert model.view_weights_[2:].tolist() == [0] * len(noise)


@pytest.mark.parametrize("seed", range(3))
def test_a_cluster_that_one_view_lacks_stays_whole(seed):
    rng, truth = np.random.default_rng(seed), np.arange(300) % 3
    views = [5 * np.eye(3, 10)[truth] @ np.linalg.qr(rng.normal(size=(10, 10)))[0] for _ in range(2)]
    views = [view + rng.normal(size=view.shape) for view in views]
    views[1][truth == 2] = np.nan
    model = kc.AutoCluster().fit(views)
    assert model.n_clusters_ == 3
    assert ari(truth, model.labels_) > 0.95
    np.testing.assert_array_equal(model.predict(views), model.labels_)
