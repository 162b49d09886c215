import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import sparse, stats
from scipy.spatial.distance import cdist, pdist
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics.pairwise import cosine_similarity

import kernelclust as kc
from kernelclust.testing import assert_conforms, strategies

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=3)
COUNTS = np.random.default_rng(0).poisson(2, (15, 20)).astype(float)


def block(name, rows, training, **parameters):
    kernel = kc.part("kernel", name, **parameters)
    return kernel.block(rows, training, kernel.fit(training))


def test_every_part_conforms():
    assert_conforms("kernelclust-bio")


@pytest.mark.parametrize("name", ["tanimoto", "bray_curtis", "aitchison"])
@seeded
@given(counts=strategies.tables(counts=True))
def test_awkward_counts(name, counts):
    assert_conforms(name, samples=counts)


@seeded
@given(strategies.sequences(alphabet="ACDEFGHIKLMNPQRSTVWY"))
def test_proteins(proteins):
    assert_conforms(kc.part("kernel", "spectrum", k=2), samples=proteins)


def test_tanimoto_is_scipys_jaccard_similarity():
    bits = COUNTS > 2
    bits[[0, 5]] = False
    expected = 1 - cdist(bits[:4], bits[4:], "jaccard")
    np.testing.assert_allclose(block("tanimoto", 1.0 * bits[:4], 1.0 * bits[4:]), expected)


@pytest.mark.parametrize("relative", [False, True])
def test_bray_curtis_is_scipys(relative):
    table = COUNTS / COUNTS.sum(axis=1, keepdims=True) if relative else COUNTS
    expected = 1 - cdist(table[:4], table[4:], "braycurtis")
    np.testing.assert_allclose(block("bray_curtis", COUNTS[:4], COUNTS[4:], relative=relative), expected)


def test_bray_curtis_takes_sparse_indices_of_64_bits():
    table = sparse.csr_array(COUNTS)
    table.indices, table.indptr = table.indices.astype(np.int64), table.indptr.astype(np.int64)
    expected = 1 - cdist(COUNTS, COUNTS, "braycurtis")
    np.testing.assert_allclose(block("bray_curtis", table, table, relative=False), expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_aitchison_is_a_gaussian_on_centred_log_ratios(form):
    ratios = np.log((COUNTS + 0.5) / stats.gmean(COUNTS + 0.5, axis=1, keepdims=True))
    expected = np.exp(-cdist(ratios[:4], ratios[4:], "sqeuclidean") / (2 * np.median(pdist(ratios[4:])) ** 2))
    np.testing.assert_allclose(block("aitchison", form(COUNTS[:4]), form(COUNTS[4:])), expected)


def test_spectrum_is_scikit_learns_cosine_of_character_ngrams():
    known, new = ["GATTACAGATTACA", "CCCCGATT", "TTACAT"], ["GATTNNNACA", "gattacag", "WWWW"]
    counts = CountVectorizer(analyzer="char", ngram_range=(3, 3)).fit_transform(new + known)
    np.testing.assert_allclose(block("spectrum", new, known), cosine_similarity(counts[:3], counts[3:]))


def test_a_wrapped_sequence_is_the_same_sequence():
    assert block("spectrum", ["GATT\r\nACA "], ["GATTACA"]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("kernel", "view", "message"),
    [
        ("bray_curtis", COUNTS - 1, "cannot be negative"),
        ("aitchison", COUNTS - 1, "cannot be negative"),
        ("spectrum", COUNTS, "must be one string"),
        ("spectrum", ["GATTACA", "GA", "CATTAG"], "'GA' is shorter than k=3"),
        ({"name": "spectrum", "k": 0}, ["GATTACA", "CATTAG"], "'k' must be >= 1"),
    ],
)
def test_bad_input_is_named(kernel, view, message):
    with pytest.raises(ValueError, match=f"view 'gut'.*{message}"):
        kc.KernelKMeans(kernels=kernel).fit({"gut": view})


@pytest.mark.parametrize("name", ["tanimoto", "bray_curtis", "aitchison", "spectrum"])
def test_the_example_beats_rbf(name):
    compare = runpy.run_path(Path(__file__).parents[1] / "example.py")["compare"]
    ours, rbf = np.mean([compare(name, seed) for seed in range(3)], axis=0)
    assert ours > max(0.9, rbf + 0.2)
