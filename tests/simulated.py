"""Typical views of each kind, of three groups that take turns."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer

N = 120
TRUTH = np.arange(N) % 3


def _shifts(rng, width, share=0.15, size=1.5):
    return ((rng.random((3, width)) < share) * rng.choice([-size, size], (3, width)))[TRUTH]


def _shares(table):
    return table / table.sum(axis=1, keepdims=True)


def umi(rng, genes=1500, depth=500):
    rates = _shares(np.exp(rng.normal(0, 1.5, genes) + _shifts(rng, genes)))
    return rng.poisson(rates * depth * rng.lognormal(0, 0.4, (N, 1)))


def deep(rng, genes=600, level=4):
    means = np.exp(rng.normal(level, 2, genes) + _shifts(rng, genes, size=1) + rng.normal(0, 0.5, (N, 1)))
    return rng.poisson(rng.gamma(10, means / 10))


def fractional(rng, level=4):
    counts = deep(rng, level=level)
    return (counts * rng.uniform(0.9, 1, counts.shape)).round(3)


def tpm(rng):
    counts = deep(rng)
    return 1e6 * _shares(counts / rng.lognormal(7.5, 0.6, counts.shape[1]))


def log_intensities(rng, width=200, level=20):
    return rng.normal(level, 1, width) + rng.normal(0, 0.5, (N, width)) + _shifts(rng, width, size=1)


def intensities(rng, width=200, spread=1.0):
    return np.exp(rng.normal(12, 2, width) + rng.normal(0, spread, (N, width)) + _shifts(rng, width))


def antibodies(rng, width=14):
    stained = (rng.random((3, width)) < 0.35)[TRUTH]
    return rng.poisson(
        np.exp(2.5 + 3 * stained + rng.normal(0, 0.5, (N, width)) + rng.normal(0, 0.4, (N, 1)))
    )


def composition(rng, width=30):
    return _shares(rng.gamma(np.exp(rng.normal(0, 1, width) + _shifts(rng, width, 0.4))))


def words(rng, vocabulary=800, length=60):
    topics = _shares(np.exp(_shifts(rng, vocabulary, 0.4, 2)) / (20 + np.arange(vocabulary)))
    return np.array([rng.multinomial(rng.poisson(length), rng.dirichlet(100 * topic)) for topic in topics])


def binary(rng, width=30, chances=(0.1, 0.9)):
    return (rng.random((N, width)) < rng.choice(chances, (3, width))[TRUTH]).astype(int)


def links(rng):
    edges = np.triu(rng.random((N, N)) < np.where(TRUTH[:, None] == TRUTH, 0.25, 0.01), 1)
    return (edges | edges.T).astype(int)


def categories(rng):
    answers = np.where(rng.random((N, 8)) < 0.85, TRUTH[:, None], rng.integers(3, size=(N, 8)))
    return pd.DataFrame(np.array(["no", "maybe", "yes"])[answers]).add_prefix("q")


def measurements(rng, width=12):
    return 10 + rng.normal(size=(N, width)) + _shifts(rng, width, 0.6, 3)


def genotypes(rng, width=600, rarest=0.05, commonest=0.5):
    return rng.binomial(2, rng.uniform(rarest, commonest, (3, width))[TRUTH])


def likert(rng, width=60, lowest=1):
    scores = rng.normal(1.5, 1, (N, width)) + rng.normal(0, 0.6, (N, 1)) + _shifts(rng, width, 0.4)
    return lowest + np.rint(scores).clip(0, 4)


def pixels(rng):
    """Strokes on a black ground of 28 × 28, as handwritten digits are."""
    strokes = np.kron(load_digits().images[rng.permutation(1000)[:N]], np.ones((2, 2))) * 16
    inked = (strokes * rng.uniform(0.9, 1, strokes.shape)).round().clip(max=255)
    return np.pad(inked, [(0, 0), (6, 6), (6, 6)]).reshape(N, -1)


TYPICAL = {
    "UMI counts": ("sequencing", umi),
    "deep counts": ("sequencing", deep),
    "deep counts without zeros": ("sequencing", lambda rng: deep(rng, level=11)),
    "fractional counts": ("sequencing", fractional),
    "fractional counts without zeros": ("sequencing", lambda rng: fractional(rng, level=11)),
    "CPM": ("sequencing", lambda rng: 1e6 * _shares(deep(rng))),
    "TPM": ("sequencing", tpm),
    "UMI counts at one depth": ("sequencing", lambda rng: 1e4 * _shares(umi(rng))),
    "log-normalised": ("sequencing", lambda rng: np.log1p(1e4 * _shares(umi(rng)))),
    "logged UMI counts": ("sequencing", lambda rng: np.log1p(umi(rng))),
    "log2 CPM": ("sequencing", lambda rng: np.log2(1 + 1e6 * _shares(umi(rng, 300, 300)))),
    "logged fractional counts": ("sequencing", lambda rng: np.log2(1 + fractional(rng, level=1))),
    "intensities": ("intensities", intensities),
    "a few intensities": ("continuous", lambda rng: intensities(rng, 12)),
    "antibodies": ("antibodies", antibodies),
    "shares": ("composition", composition),
    "rounded percentages": ("composition", lambda rng: (100 * composition(rng, 12)).round(1)),
    "shares of many taxa": ("composition", lambda rng: _shares(umi(rng, 300, 2000))),
    "words": ("counts", words),
    "tf-idf": ("counts", lambda rng: TfidfTransformer().fit_transform(words(rng)).toarray()),
    "tf-idf of long texts": (
        "counts",
        lambda rng: TfidfTransformer().fit_transform(words(rng, 2000, 400)).toarray(),
    ),
    "binary": ("binary", binary),
    "mutations": ("binary", lambda rng: binary(rng, 300, (0.01, 0.01, 0.2))),
    "links": ("links", links),
    "categories": ("categorical", categories),
    "categories and numbers": ("mixed", lambda rng: categories(rng).assign(age=rng.normal(50, 9, N))),
    "component scores": (
        "components",
        lambda rng: PCA(20, svd_solver="full").fit_transform(np.log1p(deep(rng))),
    ),
    "measurements": ("continuous", measurements),
    "logged intensities": ("continuous", log_intensities),
    "methylation": ("continuous", lambda rng: 1 / (1 + np.exp(-3 * log_intensities(rng, level=0)))),
    "small images": ("continuous", lambda rng: load_digits().data[rng.permutation(1000)[:N]]),
    "large images": ("continuous", pixels),
    "genotypes": ("continuous", genotypes),
    "rarer genotypes": ("continuous", lambda rng: genotypes(rng, 1000, 0.01, 0.15)),
    "Likert scores": ("continuous", likert),
    "Likert scores from zero": ("continuous", lambda rng: likert(rng, 100, 0)),
    "a few Likert scores": ("continuous", lambda rng: likert(rng, 10)),
    "wine": ("continuous", lambda rng: load_wine().data),
    "tumours": ("continuous", lambda rng: load_breast_cancer().data),
}
