"""In a table of unlike columns, no unit decides."""

import functools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import kernelclust as kc

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")

NUMBERS = ["age", "income", "visits", "member", "score"]


def labels(table):
    return kc.AutoCluster(3, random_state=0).fit(table).labels_.tolist()


@functools.cache
def customers(number, has_text):
    """Return a table whose groups overlap, so that a small change moves some label, and its labels."""
    rng, groups = np.random.default_rng(number), np.arange(120) % 3
    table = pd.DataFrame(
        {
            "age": rng.normal(30 + 12 * groups, 6),
            "income": rng.lognormal(10 + 0.7 * (groups == 1), 0.7),
            "visits": rng.poisson(1 + groups).astype(float),
            "member": 1.0 * (rng.random(120) < 0.2 + 0.3 * groups),
            "score": np.where(rng.random(120) < 0.1, np.nan, rng.normal(groups == 2, 0.5)),
        }
    )
    table = table.assign(region=rng.choice(["north", "south", "west"], 120)) if has_text else table
    return table, labels(table)


@seed(0)
@settings(max_examples=30, deadline=None, database=None)
@given(
    number=st.integers(0, 2),
    has_text=st.booleans(),
    column=st.sampled_from(NUMBERS),
    power=st.floats(-6, 6),
    shift=st.floats(-1000, 1000),
)
def test_rescaling_or_shifting_a_column_changes_no_label(number, has_text, column, power, shift):
    table, expected = customers(number, has_text)
    assert labels(table.assign(**{column: (table[column] + shift) * 10**power})) == expected
