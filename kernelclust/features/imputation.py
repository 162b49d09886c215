"""Imputes absent views and missing values from the donors that are nearest in the observed columns."""

import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import row_blocks, squared_norms, stack, without_nan
from kernelclust._numeric.jit import native
from kernelclust._numeric.neighbors import k_smallest, shared_products
from kernelclust.features.points import Points, at_mean_length
from kernelclust.protocols import Matrix

DONORS = 5
_EXPECTED = 3  # times the donors; where chance gives so many, it gives too few once in a thousand
_FEW_DONORS = 64  # among so few, screening in single precision saves nothing
_ROUNDING = 16  # times the precision, of two samples' squared lengths
_CACHED = 1 << 18  # distances that are still in cache when they are scanned
_FEW_COLUMNS = 8  # among so few, donors lie too close together for single precision


def _incomplete_rows(block: Matrix) -> np.ndarray:
    """Return a mask of the rows that have a missing value."""
    return np.zeros(block.shape[0], dtype=bool) if sparse.issparse(block) else np.isnan(block).any(axis=1)


def _shared_distances(rows: Points, donors: Points) -> np.ndarray:
    """Return rows × donors squared distances over the shared columns, relative to the usual distance."""
    total, usual = np.zeros((2, len(rows), len(donors)))
    for view, (own, theirs) in enumerate(zip(rows.without_nan().blocks, donors.blocks, strict=True)):
        observed = None if sparse.issparse(own) else ~np.isnan(rows.blocks[view])
        products, own_norms, known_norms = shared_products(own, theirs, observed, None)
        shared = np.outer(rows.present[view], donors.present[view])
        total += shared * (own_norms + known_norms - 2 * products)
        usual += shared * known_norms.mean(axis=1, keepdims=True)
    unrelated = np.full_like(total, np.finfo(float).max)
    return np.divide(total, usual, out=unrelated, where=usual > 0)


@native
def _leave_out(distances: np.ndarray, missing: np.ndarray, squares: np.ndarray) -> None:
    """Subtract from the distances, in place, the donors' squares in the columns that each row lacks."""
    for i in range(len(missing)):
        row = distances[i]
        for column in range(missing.shape[1]):
            if missing[i, column]:
                theirs = squares[column]
                for donor in range(len(row)):
                    row[donor] -= theirs[donor]


def _screened(rows: Points, donors: Points, able: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the k nearest `able` donors by one matrix product, and a mask of the rows left in doubt."""
    dtype = np.dtype("float32" if sum(b.shape[1] for b in rows.blocks) > _FEW_COLUMNS else "float64")
    own, missing = rows.without_nan().blocks, [np.isnan(block) for block in rows.blocks]
    lengths, norms = (np.array([squared_norms(block) for block in side]) for side in (own, donors.blocks))
    theirs, has = np.hstack(donors.blocks)[able].T, donors.present[:, able].astype(dtype)
    left = np.hstack([*own, rows.present.T, lengths.T], dtype=dtype)
    right = np.vstack([-2 * theirs, norms[:, able], has], dtype=dtype)
    squares, lacking = np.square(theirs, dtype=dtype, order="C"), np.hstack(missing)
    scale, usual = lengths.sum(axis=0)[:, None], None
    if not has.all():  # the usual distance then differs from donor to donor
        means = [~each @ (block**2).mean(axis=0) for each, block in zip(missing, donors.blocks, strict=True)]
        usual = (rows.present * means).T.astype(dtype)
    places, values = np.empty((len(rows), k + 1), dtype=int), np.empty((len(rows), k + 1), dtype=dtype)
    with np.errstate(divide="ignore", invalid="ignore"):
        for block in row_blocks(len(rows), len(able), _CACHED):
            distances = left[block] @ right
            _leave_out(distances, lacking[block], squares)
            if usual is not None:
                distances /= usual[block] @ has
            places[block], values[block] = k_smallest(distances, k + 1)
        scale = scale + norms.sum(axis=0)[able[places]]
        if usual is not None:
            scale /= np.einsum("iv,vik->ik", usual, has[:, places])
        clear = values[:, k] - values[:, k - 1] > _ROUNDING * np.finfo(dtype).eps * scale.max(axis=1)
    return able[places[:, :k]], ~(clear & np.isfinite(values).all(axis=1))


def _nearest(rows: Points, donors: Points, able: np.ndarray, k: int) -> np.ndarray:
    """Return the indices (n × k) of each row's nearest among the `able` donors."""
    if len(able) > _FEW_DONORS > k and not any(map(sparse.issparse, rows.blocks + donors.blocks)):
        chosen, unsettled = _screened(rows, donors, able, k)
    else:
        chosen, unsettled = np.empty((len(rows), k), dtype=int), np.ones(len(rows), dtype=bool)
    waiting = np.flatnonzero(unsettled)
    for block in row_blocks(len(waiting), len(donors), _CACHED):
        distances = _shared_distances(rows.take(waiting[block]), donors)[:, able]
        chosen[waiting[block]] = able[k_smallest(distances, k, stable=False)[0]]
    return chosen


def _trust(rows: Points, donors: Points, has: np.ndarray, k: int) -> np.ndarray:
    """Return the share of each row's k donors that are as near as they would be if absence were random.

    A cluster that a view lacks as a whole finds donors only in other clusters, which would pull it apart.
    """
    if not len(rows) or (count := int(_EXPECTED * k / has.mean())) >= len(has):
        return np.ones(len(rows))
    return np.minimum(has[_nearest(rows, donors, np.arange(len(has)), count)].sum(axis=1) / k, 1)


def _filled_view(
    rows: Points, view: int, donors: Points, plain: Matrix, chosen: np.ndarray, trust: np.ndarray
) -> Matrix:
    block, k = rows.blocks[view], chosen.shape[1]
    cells = np.full(chosen.size, 1 / k), chosen.ravel(), np.arange(len(rows) + 1) * k
    averaging = sparse.csr_array(cells, shape=(len(rows), len(donors)))
    means = averaging @ plain
    if not sparse.issparse(block):
        means /= np.maximum(averaging @ ~np.isnan(donors.blocks[view]), 1 / k)
        block = np.where(np.isnan(block), means, block)
    if not trust.any():
        return block
    return block + sparse.diags_array(trust) @ at_mean_length(means, averaging, plain)


def _filled(rows: Points, donors: Points, plain: Points, k: int, local: bool) -> list[Matrix]:
    """Return each view's block, imputed. Views that have the same donors share one search."""
    blocks = []
    found: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}
    for view, (block, has) in enumerate(zip(rows.blocks, donors.present, strict=True)):
        needy = ~rows.present[view] | _incomplete_rows(block)
        if not has.any() or not needy.any():
            blocks.append(without_nan(block))
            continue
        chosen, done = found.setdefault(
            has.tobytes(), (np.zeros((len(rows), min(k, has.sum())), dtype=int), np.zeros(len(rows), bool))
        )
        if (new := needy & ~done).any():
            chosen[new], done[new] = (
                _nearest(rows.take(new), plain, np.flatnonzero(has), chosen.shape[1]),
                True,
            )
        # A sample that is in none of these views has no nearest donors, and stays at the centre.
        trust = (wanted := ~rows.present[view] & rows.present.any(axis=0)).astype(float)
        if local:
            trust[wanted] = _trust(rows.take(wanted), plain, has, k)
        blocks.append(_filled_view(rows, view, donors, plain.blocks[view], chosen, trust))
    return blocks


def fill(points: Points, donors: Points, k: int = DONORS, local: bool = False) -> Points:
    """Return the points imputed, or the same object if they are complete. Each row is imputed by itself.

    If `local`, an absent view stays at its centre as far as no sample nearby has it.
    """
    incomplete = ~points.present.all(axis=0) | np.any(
        [_incomplete_rows(block) for block in points.blocks], axis=0
    )
    if not incomplete.any():
        return points
    plain, needy = donors.without_nan(), np.flatnonzero(incomplete)
    pieces = [points.take(~incomplete).blocks]
    width = sum(min(block.shape[1], len(donors)) for block in points.blocks)
    for block in row_blocks(len(needy), width, _CACHED):
        pieces.append(_filled(points.take(needy[block]), donors, plain, k, local))
    order = np.argsort(np.concatenate([np.flatnonzero(~incomplete), needy]))
    return Points.complete([stack([*view])[order] for view in zip(*pieces, strict=True)])
