"""Many samples of clusters that overlap, where k-means is about the best possible."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.metrics import adjusted_rand_score as ari

import kernelclust as kc
from kernelclust.features.points import Points
from kernelclust.methods.ensemble.floor import signal_axes


def gaussians(n, width=30):
    rng = np.random.default_rng(0)
    truth = rng.integers(6, size=n)
    return np.eye(width)[truth] * 4 / 2**0.5 + rng.normal(size=(n, width)), truth


def test_a_floor_of_noise_is_left_out_unless_something_stands_on_it():
    X, _ = gaussians(4000)
    axes = signal_axes(Points.complete([X[:, :10], X[:, 10:]]))
    assert axes.shape == (30, 6)
    assert subspace_angles(axes[:, :5], np.eye(30, 6)).max() < 0.2
    assert signal_axes(Points.complete([X * 0.9 ** np.arange(30)])) is None  # no floor
    assert signal_axes(Points.complete([X[:, 6:]])) is None  # nothing but floor
    X[:4, 20] += 9  # too small a cluster to raise a component
    assert signal_axes(Points.complete([X])) is None


@pytest.mark.parametrize(
    ("n", "settings"), [(3000, {"memory_budget": "60MB"}), (12_000, {"n_landmarks": 600})]
)
def test_nearly_as_good_as_the_true_centres(n, settings, tmp_path):
    X, truth = gaussians(n)
    model = kc.AutoCluster(**settings).fit(X)
    assert model.n_clusters_ == 6
    assert ari(truth, model.labels_) > ari(truth, X[:, :6].argmax(axis=1)) - 0.04
    # The budget would not hold all the distances, but it holds a graph of all the samples.
    assert (model.landmarks_ is None) == ("memory_budget" in settings)
    kc.save(model, tmp_path / "m.kcm")
    np.testing.assert_array_equal(kc.load(tmp_path / "m.kcm").predict(X[:500]), model.labels_[:500])
    if model.landmarks_ is None:
        np.testing.assert_array_equal(kc.AutoCluster(**model.recipe_).fit(X).labels_, model.labels_)


def test_global_k_means_does_not_strand_its_centres_on_single_samples():
    X, truth = gaussians(900, 150)
    assert ari(truth, kc.MVKKM(6, scaling="common").fit(X).labels_) > 0.5


@pytest.mark.parametrize("n_apart", [0, 200])
def test_a_few_landmarks_are_a_cluster_only_if_they_stand_apart(n_apart):
    rng = np.random.default_rng(4 if n_apart else 0)
    X = np.eye(100)[rng.choice(8, 100_000)] * 4 / 2**0.5 + rng.normal(size=(100_000, 100))
    X[:n_apart] = rng.normal(size=(n_apart, 100)) - 7.5 * np.eye(100)[9]
    sizes = np.sort(np.bincount(kc.AutoCluster().fit_predict(X)))
    assert (sizes[-8:] > 11_000).all()
    assert sizes[:-8] == pytest.approx([n_apart] if n_apart else [], abs=10)
