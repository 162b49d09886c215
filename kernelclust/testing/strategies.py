"""Hypothesis strategies for testing parts. They need the extra `testing`.

Arrays are drawn through a seed, and so are free of the accidental ties of element-wise floats; the
awkward cases that real data have, such as repeated samples and odd units, are drawn on purpose.
"""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from kernelclust import registry

__all__ = ["kernel_problems", "parts", "sequences", "series", "tables"]

_generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
_sizes = st.integers(8, 20)


@st.composite
def tables(draw: st.DrawFn, *, counts: bool = False) -> np.ndarray:
    """8 to 20 samples, some perhaps repeated: real numbers in any unit, or counts with empty rows."""
    rng, shape = draw(_generators), (draw(_sizes), draw(st.integers(2, 10)))
    if counts:
        table = rng.poisson(rng.gamma(1.0, draw(st.sampled_from([1.0, 30.0])), shape)).astype(float)
        table[: draw(st.integers(0, 2))] = 0
    else:
        table = rng.normal(size=shape) * draw(st.sampled_from([1.0, 1e-3, 1e3]))
    if draw(st.booleans()):
        table[-1] = table[-2]
    return table


@st.composite
def sequences(draw: st.DrawFn, *, alphabet: str = "ACGT", min_length: int = 10) -> list[str]:
    """8 to 20 strings of unequal length."""
    rng = draw(_generators)
    return ["".join(rng.choice(list(alphabet), min_length + rng.integers(20))) for _ in range(draw(_sizes))]


@st.composite
def series(draw: st.DrawFn) -> list[np.ndarray]:
    """8 to 20 random walks of 2 to 15 steps, all of shape (steps,) or all of shape (steps, 2)."""
    rng, channels = draw(_generators), draw(st.sampled_from([(), (2,)]))
    return [rng.normal(size=(rng.integers(2, 16), *channels)).cumsum(axis=0) for _ in range(draw(_sizes))]


@st.composite
def kernel_problems(draw: st.DrawFn) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """One to four definite kernels of any rank, a positive weight for each, and labels of ±1."""
    rng, n = draw(_generators), draw(_sizes)
    ranks = draw(st.lists(st.integers(1, n), min_size=1, max_size=4))
    features = [rng.normal(size=(n, rank)) / np.sqrt(rank) for rank in ranks]
    labels = rng.permutation(np.where(np.arange(n) < draw(st.integers(2, n - 2)), 1.0, -1.0))
    return [each @ each.T for each in features], rng.uniform(0.1, 1.0, len(ranks)), labels


def parts(kind: str) -> st.SearchStrategy[Any]:
    """Each installed part of one kind, with its default parameters."""
    return st.sampled_from(registry.available(kind)).map(lambda name: registry.part(kind, name))
