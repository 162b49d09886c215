"""Properties of weighted kernel PCA, for every weighting."""

import numpy as np
import pytest
from properties.cases import combiners, names
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel

import kernelclust as kc

# The matrix whose eigenvectors each weighting returns, from the kernel and its degrees.
MATRICES = {
    "identity": lambda K, d: K,
    "random_walk": lambda K, d: K / d[:, None],
    "njw": lambda K, d: K / np.sqrt(np.outer(d, d)),
    "regularized": lambda K, d: K / np.sqrt(np.outer(d + d.mean(), d + d.mean())),
    "mincut": lambda K, d: np.diag(d) - K,
}
TRUTH = np.repeat([0, 1, 2], [7, 10, 13])  # uneven, so that the degrees matter


def problem(seed):
    rng = np.random.default_rng(seed)
    return [rbf_kernel(7 * np.eye(3)[TRUTH] + rng.normal(size=(30, 3)), gamma=g) for g in (0.05, 0.1)]


def fit(kernels, **parameters):
    return kc.WeightedKernelPCA(3, kernels="precomputed", random_state=0, n_init=2, **parameters).fit(kernels)


@pytest.mark.parametrize("weighting", MATRICES)
@pytest.mark.parametrize("seed", range(2))
def test_embedding_holds_the_leading_eigenvectors(weighting, seed):
    kernel = problem(seed)[0]
    model = fit(kernel, weighting=weighting, normalize_kernels=False)
    matrix = MATRICES[weighting](kernel, kernel.sum(axis=1))
    rising = np.sort(np.linalg.eigvals(matrix).real)
    values = rising[:3] if weighting == "mincut" else rising[:-4:-1]
    np.testing.assert_allclose(model.eigenvalues_, values, atol=1e-8)
    vectors = model.embedding_ / np.linalg.norm(model.embedding_, axis=0)
    np.testing.assert_allclose(matrix @ vectors, vectors * values, atol=1e-8)
    np.testing.assert_allclose(model.transform(kernel[::4]), model.embedding_[::4], atol=1e-8)


@pytest.mark.parametrize("weighting", names("weighting"))
@combiners
@pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
def test_clusters_ignore_scale_and_order(weighting, combiner):
    kernels, order = problem(0), np.random.default_rng(1).permutation(30)
    # Without normalisation only a homogeneous combiner can be invariant, and that is the harder test.
    parts = {"weighting": weighting, "combiner": combiner, "normalize_kernels": not combiner.homogeneous}
    base = fit(kernels, **parts)
    for factor in (1e-4, 1e5):
        scaled = fit([factor * kernel for kernel in kernels], **parts)
        assert adjusted_rand_score(base.labels_, scaled.labels_) == 1
        np.testing.assert_allclose(scaled.membership_, base.membership_, atol=1e-5)
    permuted = fit([kernel[np.ix_(order, order)] for kernel in kernels], **parts)
    assert adjusted_rand_score(base.labels_[order], permuted.labels_) == 1
    np.testing.assert_allclose(permuted.eigenvalues_, base.eigenvalues_, atol=1e-8)
