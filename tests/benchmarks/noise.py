"""How often AutoCluster finds clusters in data that have none.

python tests/benchmarks/noise.py [SEEDS]
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.neighbors import kneighbors_graph

import kernelclust as kc

Rng = np.random.Generator


def correlated(rng: Rng, n: int, d: int) -> np.ndarray:
    rank = rng.integers(1, 4)
    rows = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d)) + rng.normal(size=(n, d))
    return rows / rows.std(axis=0)


def with_gaps(rng: Rng, rows: np.ndarray) -> np.ndarray:
    missing = rng.random(rows.shape) < 0.2
    return np.where(missing & ~missing.all(axis=1, keepdims=True), np.nan, rows)


def categories(rng: Rng, n: int, d: int) -> pd.DataFrame:
    shares = [rng.dirichlet(np.full(rng.integers(2, 6), 4)) for _ in range(d)]
    return pd.DataFrame({f"c{i}": rng.choice(list("abcde")[: len(p)], n, p=p) for i, p in enumerate(shares)})


def graph(links: Any) -> sparse.csr_array:
    return sparse.csr_array((links + links.T) > 0).astype(float)


def random_graph(rng: Rng, n: int) -> sparse.csr_array:
    activity = rng.lognormal(0, rng.uniform(0, 0.7), n)
    return graph(np.triu(rng.random((n, n)) < 12 / n * np.outer(activity, activity), 1))


def shuffled(rng: Rng, n: int, table: np.ndarray) -> np.ndarray:
    return rng.permuted(table, axis=0)[:n]


def narrow(rng: Rng) -> int:
    return int(rng.choice([1, 2, 3, 5, 10, 30]))


KINDS: dict[str, Callable[[Rng, int], Any]] = {
    "Gaussian": lambda r, n: r.normal(size=(n, narrow(r))),
    "Gaussian, wide": lambda r, n: r.normal(size=(n, 500)),
    "correlated": lambda r, n: correlated(r, n, 1 + narrow(r)),
    "correlated, wide": lambda r, n: correlated(r, n, 400),
    "skewed": lambda r, n: np.exp(correlated(r, n, narrow(r))),
    "skewed, wide": lambda r, n: r.lognormal(size=(n, 300)),
    "heavy tails": lambda r, n: r.standard_t(3, (n, narrow(r))),
    "unequal noise": lambda r, n: r.normal(size=(n, r.choice([20, 300]))) * r.lognormal(0, 0.3, (n, 1)),
    "uniform": lambda r, n: r.random((n, narrow(r))),
    "gaps": lambda r, n: with_gaps(r, r.normal(size=(n, 2 + narrow(r)))),
    "correlated, gaps": lambda r, n: with_gaps(r, correlated(r, n, 2 + narrow(r))),
    "absent views": lambda r, n: [
        (rows := correlated(r, n, 16))[:, :8],
        np.where(r.random((n, 1)) < 0.3, np.nan, rows[:, 8:]),
    ],
    "categories": lambda r, n: categories(r, n, r.integers(2, 9)),
    "mixed": lambda r, n: categories(r, n, 2).assign(
        age=r.normal(40, 10, n).round(), pay=r.lognormal(size=n)
    ),
    "flags": lambda r, n: (r.random((n, d := 2 + narrow(r))) < r.uniform(0.1, 0.5, d)).astype(float),
    "ratings": lambda r, n: np.rint(correlated(r, n, 3 + narrow(r)) + 3).clip(1, 5),
    "counts": lambda r, n: r.poisson(r.lognormal(0.5, 1, d := 1 + narrow(r)), (n, d)),
    "counts, wide": lambda r, n: r.poisson(r.lognormal(-1, 1.5, 600) * r.lognormal(0, 0.5, (n, 1))),
    "mutations": lambda r, n: (r.random((n, 300)) < 0.5 / np.arange(1, 301) ** 0.7).astype(float),
    "pairs": lambda r, n: np.repeat(r.normal(size=(n // 2, 300)), 2, axis=0) + r.normal(0, 0.4, (n, 300)),
    "neighbour graph": lambda r, n: graph(kneighbors_graph(r.normal(size=(n, 1 + narrow(r))), 10)),
    "random graph": random_graph,
    "shuffled digits": lambda r, n: shuffled(r, n, load_digits().data),
    "shuffled tumours": lambda r, n: shuffled(r, n, load_breast_cancer().data),
}


def inputs(seeds: range) -> Iterator[tuple[str, Any]]:
    for seed in seeds:
        for number, (kind, make) in enumerate(KINDS.items()):
            yield kind, make(np.random.default_rng([seed, number]), (60, 120, 250)[(seed + number) % 3])


def main(seeds: range) -> None:
    from harness import on_all_cores  # the tests import the inputs alone

    fits = on_all_cores(lambda case: (case[0], kc.AutoCluster().fit(case[1]).structure_), inputs(seeds))
    print(pd.crosstab(*np.array(fits).T, rownames=["input"], colnames=["structure"], margins=True))


if __name__ == "__main__":
    main(range(int(sys.argv[1]) if sys.argv[1:] else 9))
