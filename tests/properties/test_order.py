"""The order of the rows and of the columns, and a constant column, change nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import kernelclust as kc

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
N = 150


def levels(rng, width, apart):
    """The means of four groups that overlap, so that a small change would move some sample."""
    return rng.normal(0, apart, (4, width))[np.arange(N) % 4]


def measured(rng, width, apart=0.7):
    return rng.normal(levels(rng, width, apart))


def counted(rng, width, level):
    return rng.poisson(
        np.exp(rng.normal(level, 1.5, width) + levels(rng, width, 0.3) + rng.normal(0, 0.4, (N, 1)))
    )


def recurrent(events):
    """Drop the events of one sample. Two samples that have only such differ in nothing but the order."""
    return events[:, events.sum(axis=0) > 1]


TABLES = {
    "table": lambda rng: [measured(rng, 6)],
    "ties": lambda rng: [measured(rng, 5).round()],
    "gaps": lambda rng: [np.where(rng.random((N, 8)) < 0.1, np.nan, measured(rng, 8))],
    "one short of a matrix": lambda rng: [measured(rng, 49, 0.3) * rng.uniform(1, 3, 49)],
    "one short of wide": lambda rng: [measured(rng, 100, 0.2)],
    "wide": lambda rng: [measured(rng, 400, 0.15)],
    "binary": lambda rng: [measured(rng, 30) > 0.7],
    "mutations": lambda rng: [recurrent(measured(rng, 300, 0.4) > 2.5)],
    "counts": lambda rng: [counted(rng, 2500, 0)],
    "words": lambda rng: [counted(rng, 500, -3.5)],
    "views": lambda rng: [measured(rng, 5), measured(rng, 12), measured(rng, 200, 0.3)],
}


def assert_same(model, other, rows):
    assert other.preparation_ == model.preparation_
    assert other.levels_["n_clusters"].tolist() == model.levels_["n_clusters"].tolist()
    assert other.structure_ == model.structure_
    np.testing.assert_allclose(other.view_weights_, model.view_weights_, atol=1e-4)
    np.testing.assert_array_equal(pd.factorize(other.labels_)[0], pd.factorize(model.labels_[rows])[0])


@pytest.mark.parametrize(("seed", "constant"), [(0, 2024.0), (1, -1.0), (2, 0.0)])
@pytest.mark.parametrize("kind", TABLES)
def test_shuffling_and_a_constant_column_change_nothing(kind, seed, constant):
    rng = np.random.default_rng(seed)
    tables, rows = [table.astype(float) for table in TABLES[kind](rng)], rng.permutation(N)
    changed = [rng.permutation(np.c_[table, np.full(N, constant)], axis=1)[rows] for table in tables]
    changed = [sparse.csr_array(table) for table in changed] if kind == "words" else changed
    model, other = (kc.AutoCluster(range(2, 7)).fit(each) for each in (tables, changed))
    assert_same(model, other, rows)
    np.testing.assert_array_equal(other.predict(changed), other.labels_)


def test_the_same_holds_for_typed_columns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(measured(rng, 6), columns=list("abcdef"))
    table = table.assign(d=np.exp(table["d"]), e=table["e"] > 0, f=pd.cut(table["f"], 3, labels=list("xyz")))
    rows = rng.permutation(N)
    changed = table.assign(year=2024, site="north").iloc[rows].sample(frac=1, axis=1, random_state=0)
    assert_same(*(kc.AutoCluster(range(2, 7)).fit(each) for each in (table, changed)), rows)
