import math
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import kernelclust as kc
from kernelclust.testing import assert_conforms, strategies

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=3)
NAMES = ["global_alignment", "shift_invariant"]


def block(name, rows, training, **parameters):
    kernel = kc.part("kernel", name, **parameters)
    return kernel.block(rows, training, kernel.fit(training))


def normalised(similarity, rows, training):
    return [[similarity(a, b) / np.sqrt(similarity(a, a) * similarity(b, b)) for b in training] for a in rows]


def test_every_part_conforms():
    assert_conforms("kernelclust-timeseries")
    assert_conforms(kc.part("kernel", "shift_invariant", periodic=True))


@pytest.mark.parametrize("name", NAMES)
@seeded
@given(series=strategies.series())
def test_any_lengths_and_channels(name, series):
    assert_conforms(name, samples=series)


def alignments(n, m):
    """Every path from the first steps to the last that never goes back."""
    if (n, m) == (0, 0):
        return [[(0, 0)]]
    before = [(i, j) for i, j in [(n - 1, m), (n, m - 1), (n - 1, m - 1)] if min(i, j) >= 0]
    return [[*path, (n, m)] for cell in before for path in alignments(*cell)]


def test_alignment_equals_the_sum_over_enumerated_alignments():
    def similarity(a, b):
        near = np.exp(-((a[:, None] - b) ** 2).sum(axis=2) / (2 * 1.5**2))
        paths = alignments(len(a) - 1, len(b) - 1)
        return sum(math.prod(near[cell] / (2 - near[cell]) for cell in path) for path in paths)

    series = [np.random.default_rng(length).normal(size=(length, 2)) for length in (1, 3, 4, 5)]
    expected = normalised(similarity, series[:3], series[1:])
    np.testing.assert_allclose(block("global_alignment", series[:3], series[1:], sigma=1.5), expected)


def test_alignment_of_long_series_does_not_overflow():
    def delannoy(n, m):  # counts the alignments, in exact integers
        return sum(math.comb(n, k) * math.comb(m, k) * 2**k for k in range(min(n, m) + 1))

    expected = math.log(delannoy(499, 549)) - math.log(delannoy(499, 499) * delannoy(549, 549)) / 2
    assert np.log(block("global_alignment", [np.ones(500)], [np.ones(550)])) == pytest.approx(expected)


def test_shift_kernel_equals_a_direct_sum_over_shifts():
    def similarity(a, b):
        a, b = ((x - x.mean()) / np.linalg.norm(x - x.mean()) for x in (a, b))
        return np.sum(np.exp(5 * np.correlate(a, b, "full")) - 1)

    series = [np.random.default_rng(length).normal(size=length) for length in (2, 7, 12, 31)]
    expected = normalised(similarity, series[:3], series[1:])
    np.testing.assert_allclose(block("shift_invariant", series[:3], series[1:]), expected)


def test_periodic_series_are_the_same_at_any_phase_level_and_amplitude():
    cycle, other = np.random.default_rng(0).normal(size=(2, 17))
    values = block("shift_invariant", [cycle, 3 * np.roll(cycle, 5) + 2], [cycle, other], periodic=True)
    np.testing.assert_allclose(values[0], values[1])
    assert values[1, 0] == pytest.approx(1)
    assert values[1, 1] < 0.5


def test_flat_series_resemble_only_each_other():
    values = block("shift_invariant", [np.full(7, 0.1)], [np.full(3, 5.0), np.arange(4.0)])
    np.testing.assert_array_equal(values, [[1, 0]])


@pytest.mark.parametrize("name", NAMES)
def test_a_table_padded_with_empty_cells_is_the_ragged_list(name):
    series = [np.random.default_rng(length).normal(size=length) for length in range(5, 15)]
    ragged, padded = (
        kc.KernelKMeans(kernels=name, random_state=0).fit({"pulse": view})
        for view in (series, pd.DataFrame(series))
    )
    assert padded.objective_ == pytest.approx(ragged.objective_)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ([1.0, np.nan, 2.0], "gap or infinity at step 1"),
        ("GATTACA", "series of numbers"),
        ([], "needs the shape"),
        (np.ones((4, 2)), "number of channels"),
    ],
)
def test_bad_input_is_named(name, odd, message):
    with pytest.raises(ValueError, match=f"view 'pulse'.*{message}"):
        kc.KernelKMeans(kernels=name).fit({"pulse": [[1.0, 2.0], [3.0, 1.0, 2.0], odd]})


@pytest.mark.parametrize("name", NAMES)
def test_the_example_beats_rbf(name):
    compare = runpy.run_path(Path(__file__).parents[1] / "example.py")["compare"]
    ours, rbf = np.mean([compare(name, seed) for seed in range(3)], axis=0)
    assert ours > rbf + 0.3
