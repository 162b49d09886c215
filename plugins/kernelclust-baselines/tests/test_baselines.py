"""Each method against its paper's formulas, written out densely and slowly."""

import numpy as np
import pytest
from kernelclust_baselines import coregularized, fusion, kernelclust_parts, mkkm
from scipy import linalg, optimize, stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from sklearn.preprocessing import scale

import kernelclust as kc
from kernelclust.testing import assert_conforms

X, TRUTH = load_wine(return_X_y=True)
VIEWS = np.array_split(scale(X), 3, axis=1)
COSINES = [cosine_similarity(view) for view in VIEWS]
NAMES = [part.name for part in kernelclust_parts()]


def fitted(name, **parameters):
    return kc.make(name, n_clusters=3, scaling="none", random_state=0, **parameters).fit(VIEWS)


def top(matrix):
    values, vectors = linalg.eigh(matrix)
    return values[-3:].sum(), vectors[:, -3:]


def squared_sum(weights):
    return sum(weight**2 * kernel for weight, kernel in zip(weights, COSINES, strict=True))


def least_on_simplex(function, start=(0.3, 0.3)):
    def on_simplex(free):
        return function(np.append(free, 1 - free.sum()))

    return optimize.minimize(on_simplex, start, method="Nelder-Mead", options={"xatol": 1e-5})


@pytest.mark.parametrize("name", NAMES)
def test_conformance(name):
    assert_conforms(kc.part("method", name))


@pytest.mark.parametrize("name", NAMES)
def test_it_finds_the_cultivars_predicts_and_is_saved(name, tmp_path):
    model = fitted(name)
    kc.save(model, tmp_path / "model.kcm")
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.6
    assert np.mean(kc.load(tmp_path / "model.kcm").predict(VIEWS) == model.labels_) > 0.95


def test_affinities_are_the_scaled_gaussian_density():
    distances = cdist(VIEWS[0], VIEWS[0], "sqeuclidean")
    local = np.sort(distances, axis=1)[:, 1:21].mean(axis=1)
    expected = stats.norm.pdf(distances, scale=0.5 * (local[:, None] + local + distances) / 3)
    found = fusion.affinities(VIEWS[0] @ VIEWS[0].T, 20, 0.5) / np.sqrt(2 * np.pi)
    np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_fusion_is_the_cross_diffusion():
    networks = [rbf_kernel(view) for view in VIEWS]
    nearest = [each * (stats.rankdata(-each, axis=1, method="min") <= 10) for each in networks]
    nearest, expected = [each / each.sum(axis=1, keepdims=True) for each in nearest], networks
    for _ in range(4):
        pairs = zip(nearest, expected, strict=True)
        expected = [links @ (sum(expected) - own) @ links.T / 2 + np.eye(len(X)) for links, own in pairs]
    shares = sum(expected) / sum(expected).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(fusion.fused(networks, 10, 4), (shares + shares.T) / 2)


def test_coregularized_embeddings_are_those_of_the_whole_eigenproblems():
    kernels = [rbf_kernel(view, gamma=0.1) for view in VIEWS]
    graphs = [each / np.sqrt(np.outer(each.sum(axis=0), each.sum(axis=0))) for each in kernels]
    expected = [top(graph)[1] for graph in graphs]
    for view in [1, 2, 0] * 5:
        pull = sum(own @ own.T for other, own in enumerate(expected) if other != view)
        expected[view] = top(graphs[view] + 0.5 * pull)[1]
    found, expected = coregularized.embeddings(graphs, 3, 0.5, 5), np.hstack(expected)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-3)


def test_a_kernel_with_negative_values_is_no_graph():
    with pytest.raises(ValueError, match="has negative values"):
        fitted("coregularized", kernels="linear")


@pytest.mark.parametrize("penalty", [0.01, 1.0])
def test_regularized_mkkm_reaches_a_minimum(penalty):
    likeness = np.array([[np.trace(a @ b) for a in COSINES] for b in COSINES])

    def objective(weights):
        kernel = squared_sum(weights)
        return np.trace(kernel) - top(kernel)[0] + penalty / 2 * weights @ likeness @ weights

    model = fitted("mkkm_mr", penalty=penalty)
    roots = np.sqrt(model.kernel_weights_)
    assert model.objective_ == pytest.approx(
        least_on_simplex(objective, roots[:2] / roots.sum()).fun, rel=1e-4
    )


def test_localized_mkkm_reaches_the_least_alignment():
    average, mask = sum(COSINES) - 1e9 * np.eye(len(X)), np.zeros((len(X), len(X)))
    for near in np.argsort(-average, axis=1)[:, :71]:
        mask[np.ix_(near, near)] += 1
    np.testing.assert_array_equal(mkkm.shared_neighborhoods(sum(COSINES), 71), mask)
    best, model = (
        least_on_simplex(lambda weights: top(mask * squared_sum(weights))[0]),
        fitted("localized_mkkm"),
    )
    assert model.objective_ == pytest.approx(best.fun, rel=1e-5)
    roots = np.sqrt(model.kernel_weights_)
    assert (roots / roots.sum())[:2] == pytest.approx(best.x, abs=1e-3)


def test_late_fusion_reaches_a_maximum():
    own = [top(kernel)[1] for kernel in COSINES]

    def disagreement(flat):
        consensus = linalg.polar(flat.reshape(-1, 3))[0]
        return -np.linalg.norm([np.linalg.norm(consensus.T @ each, "nuc") for each in own])

    basis = linalg.orth(np.hstack(own))
    start = (basis.T @ top(sum(COSINES))[1]).ravel()
    best = optimize.minimize(lambda flat: disagreement(basis @ flat.reshape(-1, 3)), start)
    assert fitted("late_fusion", anchor=0).objective_ == pytest.approx(-best.fun, rel=1e-4)
