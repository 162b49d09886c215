"""What every kernel combiner must satisfy."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import dense
from kernelclust.protocols import GradientWeights, KernelBlocks, checked, offers
from kernelclust.testing._case import Case, Inapplicable, read_only, require, require_close

_STEP = 1e-5  # near the cube root of the machine precision, where a central difference is best


def _combine(combiner: Any, blocks: KernelBlocks, theta: np.ndarray) -> np.ndarray:
    return dense(checked(combiner, "a combined kernel", combiner.combine(blocks, theta), blocks.shape))


def _with_absences(blocks: KernelBlocks) -> KernelBlocks:
    present = np.arange(blocks.shape[0]) % 5 != np.arange(len(blocks))[:, None]
    square = KernelBlocks.square(read_only(blocks.matrices * present[:, :, None] * present[:, None, :]))
    return attrs.evolve(square, row_present=present, column_present=present)


def _settings(case: Case) -> dict[str, KernelBlocks]:
    blocks = case.blocks()
    return {
        "with dense kernels": blocks,
        "with sparse kernels": KernelBlocks.square([sparse.csr_array(matrix) for matrix in blocks.matrices]),
        "with samples absent from some views": _with_absences(blocks),
    }


def definiteness(case: Case) -> None:
    theta = case.theta()
    for setting, blocks in _settings(case).items():
        for weights in (theta, theta * [0, 1, 0]):
            combined = _combine(case.part, blocks, weights)
            require_close(combined, combined.T, f"{setting}, the combined kernel is not symmetric")
            values = np.linalg.eigvalsh(combined)
            require(
                values[0] >= -1e-7 * np.abs(values).max(),
                f"{setting}, definite kernels combine to one with the eigenvalue {values[0]:.3g}",
            )


def gradient(case: Case) -> None:
    theta = case.theta()
    weights = GradientWeights(0.3, case.rng.normal(size=(3, case.n)), np.array([1.0, -0.7, 0.4]))
    for setting, blocks in _settings(case).items():
        claimed = checked(case.part, "a gradient", case.part.gradient(blocks, theta, weights), theta.shape)
        changes = [
            _combine(case.part, blocks, theta + step) - _combine(case.part, blocks, theta - step)
            for step in _STEP * np.eye(len(theta))
        ]
        measured = [np.vdot(weights.toarray(), change) / (2 * _STEP) for change in changes]
        require_close(claimed, measured, f"{setting}, the gradient differs from a finite difference", 1e-5)


def new_sample_blocks(case: Case) -> None:
    theta, rows = case.theta(), case.rng.permutation(case.n)[: case.n // 3]
    for setting, blocks in _settings(case).items():
        require_close(
            _combine(case.part, blocks.take(rows, np.arange(case.n)), theta),
            _combine(case.part, blocks, theta)[rows],
            f"{setting}, a block of rows differs from those rows of the whole",
        )


def homogeneity(case: Case) -> None:
    if not case.part.homogeneous:
        raise Inapplicable("it is not declared homogeneous")
    blocks, theta = case.blocks(), case.theta()
    combined = _combine(case.part, blocks, theta)
    for what, rescaled in [
        ("θ", _combine(case.part, blocks, 3 * theta)),
        ("the basis kernels", _combine(case.part, KernelBlocks.square(3 * blocks.matrices), theta)),
    ]:
        require_close(
            rescaled / np.linalg.norm(rescaled),
            combined / np.linalg.norm(combined),
            f"it is declared homogeneous, but rescaling {what} does more than rescale K",
        )


def plain_sum(case: Case) -> None:
    if not offers(case.part, "sums_kernels", "combine", "gradient"):
        raise Inapplicable("it does not declare sums_kernels")
    blocks, theta = case.blocks(), case.theta()
    require_close(
        _combine(case.part, blocks, theta),
        np.tensordot(theta, blocks.matrices, 1),
        "it declares sums_kernels, but `combine` does not give Σ θᵥKᵥ",
    )


CHECKS = [definiteness, gradient, new_sample_blocks, homogeneity, plain_sum]
