"""Other ways to measure distance between the nodes, each of which mends one failing of the plain one."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import membership, reciprocal
from kernelclust._numeric.neighbors import NeighborSearch, tapered
from kernelclust.graphs.communities import sweep
from kernelclust.graphs.neighbor_graphs import FLAT, Graphs

GEOMETRIES = ("distance", "shared", "learned", "angle")
_DONORS = 3000  # nodes among which neighbours in the other views are sought, so that the cost is linear
_SHRINKAGE = 0.2  # of a typical variance, added to each so that whitening does not blow up the faintest


def principal_scores(rows: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Return the rows on their principal components, the leading one first."""
    centred = rows - mass @ rows / mass.sum()
    return centred @ linalg.eigh((centred.T * mass) @ centred)[1][:, ::-1][:, : len(centred)]


def _evened(block: np.ndarray) -> np.ndarray:
    """Return centred rows halfway to one length, as in many dimensions a row's length is mostly its noise."""
    products, lengths = block.T @ block, np.linalg.norm(block, axis=1, keepdims=True)
    if np.trace(products) ** 2 <= 2 * FLAT * np.square(products).sum():
        return block
    return block * np.sqrt(lengths.mean() * reciprocal(lengths))


def shared(graphs: Graphs, widths: Sequence[int]) -> np.ndarray:
    """Return each view plus its mean over the nodes that are nearest in the other views.

    What the views agree on is doubled, and a knot that one view alone ties is loosened.
    """
    blocks = np.split(graphs.rows - graphs.rows.mean(axis=0), np.cumsum(widths)[:-1], axis=1)
    supported = list(blocks)
    for view, block in enumerate(blocks if len(blocks) > 1 else ()):
        others = np.hstack(blocks[:view] + blocks[view + 1 :])
        search, count = NeighborSearch(others[:_DONORS], np.float32), min(graphs.usual, len(block) // 3 + 1)
        found = [search.nearest(others[:_DONORS], count + 1, others_only=True)]
        found += [search.nearest(others[_DONORS:], count + 1)] if len(others) > _DONORS else []
        means = [
            normalize(each.matrix(tapered(each.distances, count)), "l1") @ block[:_DONORS] for each in found
        ]
        supported[view] = block + np.vstack(means)
    return np.hstack([_evened(block) for block in supported])


def learned(graphs: Graphs, scores: np.ndarray) -> np.ndarray:
    """Return the scores whitened within communities, so that a direction along them counts for less."""
    labels = sweep(graphs.with_neighbors(graphs.usual), [2.0, 1.0])[-1]
    members = normalize(membership(labels, labels.max() + 1, graphs.mass.astype(float)), "l1")
    residuals = scores - (members @ scores)[labels]
    variances, axes = linalg.eigh((residuals.T * graphs.mass) @ residuals / graphs.mass.sum())
    if not variances.max() > 0:
        return scores
    return scores @ axes * (variances + _SHRINKAGE * (variances @ variances) / variances.sum()) ** -0.5
