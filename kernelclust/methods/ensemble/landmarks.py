"""A few centres that stand for many samples, without losing small clusters."""

import attrs
import numpy as np

from kernelclust._numeric.arrays import members_of, membership, squared_distances
from kernelclust._numeric.neighbors import Nearest, NeighborSearch
from kernelclust.features.points import Points

_ROUNDS = 3
_FEWEST = 4  # points for a landmark, if there are enough; the mean of fewer is mostly noise
_DISTRICTS = 16
_USUAL = 0.995  # of the samples
_WELL_SAMPLED = 15  # points per landmark
_REMOTE_SHARE = 0.1  # of the landmarks, which start among the remote samples


def nearest_landmarks(points: Points, landmarks: Points, k: int) -> Nearest:
    """Find each point's k nearest landmarks in single precision, which is quicker and close enough."""
    return NeighborSearch(landmarks.blocks, np.float32).nearest(points.blocks, k)


def _farthest_first(points: Points, taken: Points, count: int) -> list[int]:
    to_taken = NeighborSearch(taken.blocks).nearest(points.blocks, 1).distances[:, 0]
    matrix, chosen = points.matrix(), []
    distances = squared_distances(matrix, matrix)
    for _ in range(count):
        chosen.append(int(to_taken.argmax()))
        to_taken = np.minimum(to_taken, distances[chosen[-1]])
    return chosen


def _centres(points: Points, nearest: np.ndarray, least: int) -> Points:
    """Return the means of the groups that have at least `least` members."""
    members = membership(nearest, nearest.max() + 1, np.ones(len(points)))
    return points.means(members[members.sum(axis=1) >= least])


def _halved(points: Points, nearest: np.ndarray, count: int, least: int) -> np.ndarray:
    """Return the groups with the largest cut in two, so that up to `count` have `least` members.

    In many dimensions a few centres draw most points, and would leave a rare cluster a single landmark.
    """
    sizes, groups, rows = np.bincount(nearest), nearest.copy(), points.matrix()
    members = members_of(nearest)
    largest = np.argsort(-sizes, kind="stable")[: max(count - np.sum(sizes >= least), 0)]
    for new, group in enumerate(largest, len(sizes)):
        if len(own := members[group]) >= 2 * _FEWEST:
            places = rows[own] @ (rows[own[0]] - rows[own[1]])
            groups[own[places > np.median(places)]] = new
    return groups


def place_landmarks(
    points: Points, remote: np.ndarray, count: int, at_least: int
) -> tuple[Points, np.ndarray]:
    """Return up to `count` k-means centres, and the index of the nearest one to each point.

    They start at the first points, which are a random sample, and at some of the `remote` ones.
    """
    n_remote = min(int(_REMOTE_SHARE * count), len(remote))
    landmarks, far = points.take(slice(count - n_remote)), points.take(remote)
    if n_remote:
        landmarks = landmarks.append(far.take(_farthest_first(far, landmarks, n_remote)))
    for _ in range(_ROUNDS):
        nearest = nearest_landmarks(points, landmarks, 1).indices[:, 0]
        # A landmark that only an outlier is near to would be a cluster of its own.
        least = int(np.clip(len(points) // (4 * count), 1, _FEWEST))
        least = least if (np.bincount(nearest) >= least).sum() >= at_least else 1
        landmarks = _centres(points, _halved(points, nearest, count, least), least)
    return landmarks, nearest_landmarks(points, landmarks, 1).indices[:, 0]


@attrs.frozen(eq=False)
class Districts:
    """A shortcut to the nearest landmarks: try only those that served samples of the same district."""

    centres: Points
    served_by: np.ndarray
    """Whether each district tries each landmark, as districts × landmarks booleans."""
    reach: float = np.inf
    """A sample beyond this squared distance from its district's landmarks tries all the landmarks."""

    @classmethod
    def survey(cls, points: Points, landmarks: Points, k: int) -> "Districts | None":
        """Build the districts; None if there are too few points to trust them, or they would save little."""
        if len(points) < _WELL_SAMPLED * len(landmarks) or len(landmarks) < 10 * _DISTRICTS:
            return None
        centres, homes = place_landmarks(landmarks, np.empty(0, dtype=int), _DISTRICTS, 1)
        districts = nearest_landmarks(points, centres, 1).indices
        served_by = homes == np.arange(len(centres))[:, None]
        # Twice as many as will be asked for, as a margin for samples that were not seen.
        nearest = nearest_landmarks(points, landmarks, 2 * k)
        served_by[districts, nearest.indices] = True
        served_by[served_by.sum(axis=1) < 2 * k] = True
        reach = float(np.quantile(nearest.distances[:, 0], _USUAL))
        return cls(centres, served_by, reach) if served_by.mean(axis=1)[districts].mean() < 0.5 else None

    def nearest(self, points: Points, landmarks: Points, k: int) -> Nearest:
        districts = nearest_landmarks(points, self.centres, 1).indices[:, 0]
        indices, distances = np.empty((len(points), k), dtype=np.int64), np.empty((len(points), k))
        for district in np.flatnonzero(np.bincount(districts)):
            rows, tried = np.flatnonzero(districts == district), np.flatnonzero(self.served_by[district])
            found = nearest_landmarks(points.take(rows), landmarks.take(tried), k)
            indices[rows], distances[rows] = tried[found.indices], found.distances
        if (strangers := np.flatnonzero(distances[:, 0] > self.reach)).size:
            found = nearest_landmarks(points.take(strangers), landmarks, k)
            indices[strangers], distances[strangers] = found.indices, found.distances
        return Nearest(indices, distances, len(landmarks))
