"""What every basis kernel must satisfy."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from kernelclust import registry
from kernelclust._numeric.arrays import dense
from kernelclust.protocols import Samples, checked, checked_links, is_neighbor_kernel
from kernelclust.testing._case import Case, Inapplicable, require, require_close, require_plain


def _block(kernel: Any, rows: Samples, training: Samples) -> np.ndarray:
    block = kernel.block(rows, training, kernel.fit(training))
    return dense(checked(kernel, "a block", block, (rows.shape[0], training.shape[0])))


def _gram(case: Case) -> np.ndarray:
    return _block(case.part, case.samples, case.samples)


def savable_state(case: Case) -> None:
    require_plain(case.part.fit(case.samples))


def symmetry(case: Case) -> None:
    gram = _gram(case)
    require_close(gram, gram.T, "the training block is not symmetric")


def definiteness(case: Case) -> None:
    if not case.part.definite:
        raise Inapplicable("it is declared indefinite")
    gram = _gram(case)
    values = np.linalg.eigvalsh((gram + gram.T) / 2)
    require(
        values[0] >= -1e-7 * np.abs(values).max(),
        f"it is declared positive semi-definite, but its eigenvalues run from {values[0]:.3g} to "
        f"{values[-1]:.3g}; mend the formula, or declare definite = False",
    )


def diagonal(case: Case) -> None:
    values = case.part.diagonal(case.samples, case.part.fit(case.samples))
    checked(case.part, "a diagonal", values, (case.n,))
    require_close(values, _gram(case).diagonal(), "`diagonal` differs from the diagonal of `block`")


def new_sample_blocks(case: Case) -> None:
    gram = _gram(case)
    for rows in (case.rng.permutation(case.n), case.rng.permutation(case.n)[: case.n // 3], np.array([1])):
        require_close(
            _block(case.part, case.samples[rows], case.samples),
            gram[rows],
            "training samples get other values when they come again as new ones; `block` must take "
            "whatever it estimates from `state`",
        )


def independent_rows(case: Case) -> None:
    """Prediction works in blocks, so a sample's row may not depend on its companions."""
    training, new = case.samples[np.arange(case.n - 3)], case.samples[np.arange(case.n - 3, case.n)]
    one_by_one = np.vstack([_block(case.part, new[np.array([row])], training) for row in range(3)])
    together = _block(case.part, new, training)
    require_close(one_by_one, together, "unseen samples get other values alone than together")


def sparse_views(case: Case) -> None:
    if case.part.takes not in ("raw", "scaled"):
        raise Inapplicable("it does not take tables of numbers")
    gram, table = _gram(case), sparse.csr_array(case.samples)
    try:
        blocks = [
            _block(case.part, *pair)
            for pair in [(table, table), (case.samples, table), (table, case.samples)]
        ]
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise Inapplicable(f"it does not take sparse views ({error!r:.80})") from None
    for block in blocks:
        require_close(block, gram, "a sparse view gives other values than the same view dense")


def variants(case: Case) -> None:
    methods = [name for name in ("members", "candidates") if hasattr(case.part, name)]
    if not methods:
        raise Inapplicable("it has neither `members` nor `candidates`")
    for method in methods:
        kernels = getattr(case.part, method)(case.samples)
        require(isinstance(kernels, list | tuple) and kernels, f"`{method}` must return a list of kernels")
        for kernel in kernels:
            require(
                registry.resolve("kernel", kernel).takes == case.part.takes, f"{kernel} takes other input"
            )
            _block(kernel, case.samples, case.samples)


def link_weights(case: Case) -> None:
    if not is_neighbor_kernel(case.part):
        raise Inapplicable("it has no `link_weights`")
    needed = case.part.n_neighbors + 1
    table = case.rng.uniform(size=(2 * needed + 10, 4))  # not the case's samples, whose distances may tie
    distances = cdist(table, table, "sqeuclidean")
    order = np.argsort(distances)[:, 1:]
    rising = np.take_along_axis(distances, order, axis=1)
    for awkward in (rising[:, :1], rising[:, :2], np.ones((3, needed)), np.zeros((3, needed))):
        checked_links(case.part, awkward)

    def graph(n_distances: int) -> np.ndarray:
        weights, links = checked_links(case.part, rising[:, :n_distances]), np.zeros_like(distances)
        np.put_along_axis(links, order[:, : weights.shape[1]], weights, axis=1)
        return (links + links.T) / 2

    block = _block(case.part, table, table) * (distances > 0)
    require_close(graph(needed), block, "`link_weights` gives another graph than `block`", tolerance=1e-5)
    require_close(
        graph(needed + 5), graph(needed), "`link_weights` reads more than n_neighbors + 1 distances"
    )


CHECKS = [
    savable_state,
    symmetry,
    definiteness,
    diagonal,
    new_sample_blocks,
    independent_rows,
    sparse_views,
    variants,
    link_weights,
]
