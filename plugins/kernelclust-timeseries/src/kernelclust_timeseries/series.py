"""What both kernels take: one series per sample."""

from typing import Any

import numpy as np

from kernelclust.protocols import BasisKernel, Samples, State


def _as_series(sample: Any) -> np.ndarray:
    try:
        values = np.array(sample, dtype=float, order="C")
    except (TypeError, ValueError):
        raise ValueError(f"each sample must be a series of numbers, not {sample!r:.60}") from None
    if values.ndim not in (1, 2) or np.isnan(values).all():
        raise ValueError(f"a series needs the shape (steps,) or (steps, channels), not {sample!r:.60}")
    values = values.reshape(len(values), -1)
    # In a table, the shorter series end in empty cells.
    values = values[: np.flatnonzero(~np.isnan(values).all(axis=1))[-1] + 1]
    if not np.isfinite(values).all():
        step = np.argwhere(~np.isfinite(values))[0, 0]
        raise ValueError(
            f"the series that begins {values[:3].squeeze()} has a gap or infinity at step {step}; "
            "interpolate it first"
        )
    return values


def read_series(*groups: Samples) -> list[list[np.ndarray]]:
    """Each group of samples as finite (steps, channels) arrays, all with the same channels."""
    read = [[_as_series(sample) for sample in group] for group in groups]
    if len(channels := {series.shape[1] for group in read for series in group}) > 1:
        raise ValueError(
            f"the series differ in their number of channels ({min(channels)} to {max(channels)}); "
            "time must run down the rows"
        )
    return read


class SeriesKernel(BasisKernel):
    """A kernel on series, normalised so that k(x, x) = 1."""

    takes = "objects"

    def diagonal(self, rows: Samples, state: State) -> np.ndarray:
        return np.ones(len(rows))

    def examples(self, n_samples: int, rng: np.random.Generator) -> list[np.ndarray]:
        lengths = (
            np.full(n_samples, 12) if getattr(self, "periodic", False) else rng.integers(9, 15, n_samples)
        )
        return [rng.normal(size=length).cumsum() for length in lengths]
