"""Fills absent views and missing cells from the samples that are nearest in what is known."""

import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import inner_products, row_blocks, squared_norms, stack
from kernelclust.engine.ensemble.points import Points, at_mean_length
from kernelclust.protocols import Matrix

DONORS = 5


def _holes(block: Matrix) -> np.ndarray:
    """Which rows have a missing cell."""
    return np.zeros(block.shape[0], dtype=bool) if sparse.issparse(block) else np.isnan(block).any(axis=1)


def _shared_distances(rows: Points, donors: Points) -> np.ndarray:
    """Squared distances over what both samples have, as a multiple of the usual distance over that."""
    total, usual = np.zeros((2, len(rows), len(donors)))
    for view, (own, theirs) in enumerate(zip(rows.without_nan().blocks, donors.blocks, strict=True)):
        if sparse.issparse(own):
            known_norms = squared_norms(theirs)[None]
        else:
            known_norms = ~np.isnan(rows.blocks[view]) @ (theirs**2).T
        shared = np.outer(rows.present[view], donors.present[view])
        total += shared * (squared_norms(own)[:, None] + known_norms - 2 * inner_products(own, theirs))
        usual += shared * known_norms.mean(axis=1, keepdims=True)
    unrelated = np.full_like(total, np.finfo(float).max)
    return np.divide(total, usual, out=unrelated, where=usual > 0)


def _filled_view(
    rows: Points, view: int, donors: Points, plain: Matrix, distances: np.ndarray, k: int
) -> Matrix:
    block, absent = rows.blocks[view], ~rows.present[view]
    able = np.flatnonzero(donors.present[view])
    if not len(able) or not (absent | _holes(block)).any():
        return rows.without_nan().blocks[view]
    k = min(k, len(able))
    chosen = able[np.argpartition(distances[:, able], k - 1, axis=1)[:, :k]]
    cells = np.full(chosen.size, 1 / k), chosen.ravel(), np.arange(len(rows) + 1) * k
    averaging = sparse.csr_array(cells, shape=distances.shape)
    means = averaging @ plain
    if not sparse.issparse(block):
        means /= np.maximum(averaging @ ~np.isnan(donors.blocks[view]), 1 / k)
        block = np.where(np.isnan(block), means, block)
    # A sample that is in none of these views has no nearest donors, and stays at the centre.
    wanted = absent & rows.present.any(axis=0)
    return block + sparse.diags_array(wanted.astype(float)) @ at_mean_length(means, averaging, plain)


def fill(points: Points, donors: Points, k: int = DONORS) -> Points:
    """The points with no gaps; the same object if they had none. A row's result depends on no other row."""
    gappy = ~points.present.all(axis=0) | np.any([_holes(block) for block in points.blocks], axis=0)
    if not gappy.any():
        return points
    plain, needy = donors.without_nan(), np.flatnonzero(gappy)
    pieces = [points.take(~gappy).blocks]
    for block in row_blocks(len(needy), 4 * len(donors)):
        rows = points.take(needy[block])
        distances = _shared_distances(rows, plain)
        pieces.append(
            [_filled_view(rows, v, donors, each, distances, k) for v, each in enumerate(plain.blocks)]
        )
    order = np.argsort(np.concatenate([np.flatnonzero(~gappy), needy]))
    return Points.complete([stack([*view])[order] for view in zip(*pieces, strict=True)])
