"""Checks on kernels that the user computed."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from kernelclust._numeric.arrays import dense, row_blocks
from kernelclust.protocols import KernelRows

_ASYMMETRY = 1e-4  # of the largest entry; lets a kernel that was written with few digits through
_PROBE = 400
_SLIGHTLY_INDEFINITE = 0.1  # the negative eigenvalues' share of the spectrum


def _probe(kernel: Any) -> tuple[np.ndarray, np.ndarray]:
    """An evenly spaced sub-kernel, and its eigenvalues once centred."""
    step = -(-kernel.shape[0] // _PROBE)
    part = dense(kernel[::step][:, ::step]).astype(float)
    means = part.mean(axis=0)
    return part, linalg.eigvalsh(part - means - means[:, None] + means.mean())


def looks_definite(kernel: Any) -> bool:
    """False for a graph or another plainly indefinite matrix; True for a slightly indefinite one."""
    part, values = _probe(kernel)
    return bool(-values[values < 0].sum() <= _SLIGHTLY_INDEFINITE * np.abs(values).sum() or np.ptp(part) == 0)


def training_rows(name: str, kernel: Any, present: np.ndarray) -> KernelRows:
    """Check a training kernel. Rows and columns of absent samples are not looked at."""
    known = kernel if present.all() else kernel[present][:, present]
    n = known.shape[0]
    tolerance = _ASYMMETRY * max(abs(float(known.max())), abs(float(known.min())))
    for block in [slice(0, n)] if sparse.issparse(known) else row_blocks(n, n, entries=1 << 18):
        gaps = abs(known[block].astype(float) - known[:, block].T)
        if gaps.max() > tolerance:
            row, column = divmod(int(gaps.argmax()), n)
            i, j = np.flatnonzero(present)[[block.start + row, column]]
            raise ValueError(
                f"view {name!r}: the precomputed kernel is not symmetric: entry ({i}, {j}) is "
                f"{kernel[i, j]:g} but ({j}, {i}) is {kernel[j, i]:g}; pass (K + K.T) / 2"
            )
    part, values = _probe(known)
    # A graph has a zero diagonal too, but distances have (nearly) no positive centred eigenvalue.
    hollow = np.abs(part.diagonal()).max() <= tolerance and part.min() >= -tolerance
    if hollow and (part > 0).mean() >= 0.5 and values[-1] < -0.3 * values[0]:
        raise ValueError(
            f"view {name!r}: the precomputed kernel looks like a distance matrix (zero diagonal, larger for "
            "less similar samples); convert it first, for example with exp(-D**2 / median(D**2))"
        )
    return KernelRows(kernel, np.array(kernel.diagonal(), dtype=float), np.arange(kernel.shape[0]))
