"""The part under test, the small problems that it is given, and how a check ends."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse

from kernelclust import registry
from kernelclust._numeric.arrays import dense
from kernelclust.data.convert import as_objects
from kernelclust.protocols import KernelBlocks, KernelRows, Samples, takes_text

N_SAMPLES = 24
_TOPICS = (
    ["soup", "bread", "oven", "salt", "onion", "butter", "dinner", "recipe"],
    ["train", "ticket", "station", "delay", "platform", "luggage", "seat", "journey"],
)


class Inapplicable(Exception):
    """A check has nothing to say about this part."""


def require(condition: Any, failure: str) -> None:
    if not condition:
        raise AssertionError(failure)


def require_close(got: Any, expected: Any, failure: str, tolerance: float = 1e-7, unit: float = 0.0) -> None:
    """The tolerance is relative to the largest expected value, or to `unit` if that is larger."""
    got, expected = np.asarray(dense(got), dtype=float), np.asarray(dense(expected), dtype=float)
    require(got.shape == expected.shape, f"{failure}: shape {got.shape} against {expected.shape}")
    gaps = np.abs(got - expected)
    worst = np.unravel_index(gaps.argmax(), gaps.shape)
    place = f" at {[int(index) for index in worst]}" if worst else ""
    require(
        gaps[worst] <= tolerance * max(np.abs(expected).max(), unit),
        f"{failure}: {got[worst]:.8g} against {expected[worst]:.8g}{place}",
    )


def require_plain(state: Any) -> None:
    require(isinstance(state, dict), f"its state must be a dict, not {type(state).__name__}")
    for key, value in state.items():
        is_array = isinstance(value, np.ndarray | np.generic) and value.dtype != object
        require(
            is_array or sparse.issparse(value) or isinstance(value, int | float | str | None),
            f"state[{key!r}] is of type {type(value).__name__}, which cannot be saved; keep numeric or "
            "string arrays, sparse matrices and plain numbers",
        )


def read_only(array: np.ndarray) -> np.ndarray:
    """A copy that a part cannot write to without being caught."""
    array = array.copy()
    array.flags.writeable = False
    return array


def _default_samples(kernel: Any, rng: np.random.Generator) -> Any:
    takes = getattr(kernel, "takes", "scaled")
    if hasattr(kernel, "examples"):
        return kernel.examples(N_SAMPLES, rng)
    if takes_text(kernel):
        return [" and ".join(rng.choice(_TOPICS[row % 2], rng.integers(3, 9))) for row in range(N_SAMPLES)]
    if takes == "objects":
        return ["".join(rng.choice(list("ACGT"), 30)) for _ in range(N_SAMPLES)]
    if takes == "raw" or kernel.kind == "preparation":
        return rng.poisson(rng.gamma(1.0, 8.0, (N_SAMPLES, 12)))
    return rng.normal(size=(N_SAMPLES, 4))


@attrs.frozen(eq=False)
class Case:
    """One check's part and data."""

    part: Any
    samples: Samples
    """In the form that the part takes if it is a kernel or takes text, else a table of numbers."""
    rng: np.random.Generator

    @classmethod
    def make(cls, part: Any, samples: Any, seed: int) -> "Case":
        rng, takes = np.random.default_rng(seed), getattr(part, "takes", "scaled")
        samples = _default_samples(part, rng) if samples is None else samples
        if takes == "objects" or takes_text(part):
            return cls(part, read_only(as_objects("samples", samples)), rng)
        table = read_only(np.asarray(dense(samples), dtype=float))
        if takes == "kernel":
            kernel = table if table.shape[0] == table.shape[1] else read_only(gaussian(table))
            return cls(part, KernelRows(kernel, kernel.diagonal(), np.arange(len(kernel))), rng)
        return cls(part, table, rng)

    @property
    def n(self) -> int:
        return self.samples.shape[0]

    def blocks(self) -> KernelBlocks:
        """Three non-negative basis kernels; the first is the part's own, if it is a kernel."""
        if self.part.kind == "kernel":
            own = dense(self.part.block(self.samples, self.samples, self.part.fit(self.samples)))
            own = own / (np.abs(own).max() or 1.0)
        else:
            own = gaussian(self.samples)
        others = [gaussian(self.rng.normal(size=(self.n, width))) for width in (2, 5)]
        return KernelBlocks.square(read_only(np.array([own, *others])))

    def theta(self) -> np.ndarray:
        return read_only(self.rng.uniform(0.2, 1.0, 3))

    def labels(self, n: int | None = None) -> np.ndarray:
        """Random ±1, as even as can be."""
        return read_only(self.rng.permutation(np.resize([1.0, -1.0], n or self.n)))


def gaussian(table: np.ndarray) -> np.ndarray:
    rbf, centred = registry.part("kernel", "rbf"), table - table.mean(axis=0)
    return rbf.block(centred, centred, rbf.fit(centred))
