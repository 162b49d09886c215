"""What a batch does to each kind of sample, beyond its common shift.

The samples fall into communities. One that lacks a batch is joined with the nearest that holds mostly that
batch. In each, the batch then moves onto the others, unless that is as far as to another kind.
"""

import attrs
import numpy as np
from scipy import special

from kernelclust._numeric.arrays import membership, reciprocal, squared_distances, squared_norms
from kernelclust.graphs.communities import sweep
from kernelclust.graphs.neighbor_graphs import SampleGraphs

_FEWEST = 10  # samples of a batch in a community, from which a move can be measured
_LONE = 0.1  # of a batch's due share of a community
_EVIDENT = 2.0  # deviations between the batches along the common shift; a difference in mixture gives less
_NEAR = 0.75  # of the mean squared distance to the other communities, which another kind would lie at
_SOFT = 0.25  # of the variance within communities: the width of their borders


@attrs.frozen(eq=False)
class LocalShifts:
    """A move for each batch in each community. A sample takes that of the nearest centre of its batch."""

    centres: np.ndarray
    moves: np.ndarray
    batches: np.ndarray
    """The batch of each centre."""
    widths: np.ndarray
    """For each centre, the squared distance over which its share falls by e."""

    def __call__(self, rows: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Return the features of some samples, moved. `members` marks their batches (n × batches)."""
        rows, known = rows.copy(), np.nan_to_num(rows)
        for batch in np.unique(self.batches):
            own, cells = members[:, batch] != 0, self.batches == batch
            distances = squared_distances(known[own], self.centres[cells]) / self.widths[cells]
            rows[own] -= special.softmax(-distances, axis=1) @ self.moves[cells]
        return rows


def _means(rows: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.bincount(labels, minlength=count)
    return membership(labels, count, 1 / sizes[labels]) @ rows, sizes


def _moves(
    own: np.ndarray, others: np.ndarray, common: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Return the centres of a batch in each community, their moves onto the `others`, and the noise."""
    rows = np.vstack([own, others])
    labels = sweep(SampleGraphs(rows, np.ones(len(rows)), (15,)).with_neighbors(15), [2.0, 1.0])[-1]
    count, sides = labels.max() + 1, np.split(labels, [len(own)])
    (mine, n_mine), (theirs, n_theirs) = _means(own, sides[0], count), _means(others, sides[1], count)
    residuals = np.vstack([own - mine[sides[0]], others - theirs[sides[1]]])
    shares = n_mine / len(own) / (n_mine / len(own) + n_theirs / len(others))
    mixed, length = (shares > _LONE) & (shares < 1 - _LONE), common @ common
    spread = (residuals @ common).std()
    if length <= _EVIDENT * spread:
        return None
    lone, lacking = shares >= 1 - _LONE, (shares <= _LONE) & (n_theirs >= _FEWEST)
    distances = squared_distances(mine, theirs)
    partners = np.where(lone, np.where(lacking, distances, np.inf).argmin(axis=1), np.arange(count))
    moves, noise = mine - theirs[partners], squared_norms(residuals).mean()
    lengths = squared_norms(moves)
    apart = (squared_distances(theirs, theirs) @ n_theirs * reciprocal(len(others) - n_theirs))[partners]
    founded = (n_mine >= _FEWEST) & (n_theirs[partners] >= _FEWEST) & (mixed | (lone & lacking[partners]))
    chance = noise * (reciprocal(n_mine) + reciprocal(n_theirs[partners]))
    moves *= (founded * (lengths < _NEAR * apart) * (1 - chance * reciprocal(lengths)).clip(min=0))[:, None]
    return (mine[n_mine > 0], moves[n_mine > 0], noise) if moves.any() else None


def local_shifts(rows: np.ndarray, removed: np.ndarray, codes: np.ndarray) -> LocalShifts | None:
    """Learn from features whose common shifts were `removed`, for each column of batches in `codes`."""
    parts = []
    for column in codes.T:
        sizes, moved = np.bincount(column), rows.copy()
        first, *later = np.argsort(-sizes, kind="stable")
        done = column == first
        for batch in (batch for batch in later if sizes[batch] >= 4 * _FEWEST):
            own = column == batch
            common = removed[own].mean(axis=0) - removed[done].mean(axis=0)
            if found := _moves(rows[own], moved[done], common):
                centres, moves, noise = found
                parts.append((centres, moves, np.full(len(moves), batch), np.full(len(moves), _SOFT * noise)))
                moved[own] = LocalShifts(*parts[-1])(rows[own], np.ones((own.sum(), batch + 1)))
            done |= own
    return LocalShifts(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
