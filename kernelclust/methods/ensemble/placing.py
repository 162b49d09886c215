"""Decides between a graph of all the samples and landmarks, and makes the ensemble's nodes."""

import attrs
import numpy as np

from kernelclust._numeric.copula import principal
from kernelclust._numeric.neighbors import SMOOTHING, NeighborSearch, own_neighbors
from kernelclust.data.order import shuffled_by_values
from kernelclust.data.resources import PEAK_COPIES, Resources
from kernelclust.data.sampling import Sampler
from kernelclust.data.table import Views
from kernelclust.features.fitting import Prepared
from kernelclust.features.pipeline import DONOR_POOL, Imputer, to_points
from kernelclust.features.points import Points
from kernelclust.methods.ensemble.floor import projected, signal_axes
from kernelclust.methods.ensemble.landmarks import Districts, nearest_landmarks, place_landmarks
from kernelclust.methods.ensemble.nodes import Nodes
from kernelclust.methods.ensemble.outliers import Reach, find_outliers

_LANDMARKS, _LANDMARKS_PER_CLUSTER, _SAMPLES_PER_LANDMARK = 1000, 10, 20
_MANY = 7  # samples for each landmark; with fewer, the graph of all of them costs little more
_PILOTS = 100
_VOTERS, _LANDMARK_VOTERS = 8, 3
_WIDE_VOTERS = 20  # in many dimensions a landmark's cell is ragged, and a vote of many smooths the borders
_AROUND = 14  # a neighbour that is twice as far as the nearest in four dimensions
_FAINT = 0.01  # of the variance; so little only blurs a curve
_MOST_IN_GRAPH = 50_000  # samples; the search compares every pair, and beyond this takes minutes
_GRAPH_BYTES, _FEATURE_COPIES = 12_000, 8  # for each sample: its links and labels in all resamples


def _is_low_dimensional(points: Points) -> bool:
    """Do shuffled points lie along a curve or a sheet? There, farther neighbours are much farther."""
    left, spreads, _ = principal(points.take(slice(_LANDMARKS)).matrix())
    if not spreads.size:
        return True
    kept = np.cumsum(spreads**2) - spreads**2 < (1 - _FAINT) * np.sum(spreads**2)
    distances = own_neighbors([(left * spreads)[:, kept]], _AROUND).distances
    return bool(np.mean(distances[:, -1] >= SMOOTHING * distances[:, 0]) > 0.5)


@attrs.frozen(eq=False)
class Placed:
    """The nodes, and the samples that they were made from."""

    nodes: Nodes
    imputer: Imputer
    rows: np.ndarray
    """Those samples, in random order."""
    homes: np.ndarray
    """The node of each of them; an outlier has the nearest."""
    outliers: np.ndarray
    """Which of them are outliers. On landmarks, `rows` has none."""
    n_landmarks: int | None


class Placing:
    """Chooses the `rows` that the views are prepared from, and then makes the nodes."""

    def __init__(
        self, views: Views, known: np.ndarray | None, fewest: int, sparse_members: bool, resources: Resources
    ) -> None:
        """`fewest` is the least number of clusters. With `sparse_members`, none compares all pairs."""
        self.views, self.known, self.fewest, self.resources = views, known, fewest, resources
        given = isinstance(resources.random_state, int | np.integer)
        self.seed = int(resources.random_state) if given else resources.seeds(1)[0]
        self.usual = min(max(_LANDMARKS, _LANDMARKS_PER_CLUSTER * fewest), views.n_samples // 2)
        # Whether a graph of all the samples is worth its time shows only in the features.
        self.undecided = resources.n_landmarks is None and sparse_members and self._affords_graph(0)
        self.count = self.usual if self.undecided else self._count_landmarks()
        # In random order, so that any leading part is a fair sample and ties favour no end of the table.
        self.rows = self.order = shuffled_by_values(views, self.seed)
        if self.count is not None:
            row_bytes = 8 * PEAK_COPIES * views.row_entries
            if (size := resources.rows(row_bytes, _SAMPLES_PER_LANDMARK * self.count)) < self.count:
                raise resources.too_small(
                    f"{self.count:,} landmarks of these views", self.count * row_bytes, "n_landmarks"
                )
            self.sampler = Sampler(views, size, known, self.seed, self.order)
            self.rows = self.sampler.typical()

    def _affords_graph(self, n_features: int) -> bool:
        """Is there room and time for all the samples' neighbour graphs, but not for all distances?"""
        n, holds = self.views.n_samples, self.resources.holds
        fits = holds(n * (_GRAPH_BYTES + 8 * _FEATURE_COPIES * n_features)) and not holds(8 * n**2)
        return fits and n <= _MOST_IN_GRAPH and all(view.form != "kernel" for view in self.views)

    def _count_landmarks(self) -> int | None:
        count = self.resources.landmarks(self.views.n_samples, 1, self.usual)
        if count is not None and count < 2 * self.fewest:
            raise ValueError(
                f"{count:,} landmarks are too few for {self.fewest} clusters; "
                "raise n_landmarks or memory_budget"
            )
        return count

    def _known(self, rows: np.ndarray, homes: np.ndarray, n_nodes: int) -> np.ndarray | None:
        if self.known is None:
            return None
        own, votes = self.known[rows], np.zeros((n_nodes, self.known.max() + 1))
        np.add.at(votes, (homes[own >= 0], own[own >= 0]), 1)
        return np.where(votes.any(axis=1), votes.argmax(axis=1), -1)

    def place(self, prepared: Prepared) -> Placed:
        """Return the nodes, once the views have been prepared from its `rows`."""
        points = prepared.points
        assert points is not None

        def suits_landmarks() -> bool:
            """In a few dimensions they follow the samples closely, and are much the quicker."""
            known = points.without_nan()
            return _is_low_dimensional(projected(known, signal_axes(known)))

        if self.count is None:
            free = self.resources.n_landmarks is None and not self.resources.holds(np.inf)
            if not (free and len(points) > _MANY * max(self.usual, _LANDMARKS) and suits_landmarks()):
                return self._of_samples(points, self.rows)
            self.sampler = Sampler(self.views, len(points), self.known, self.seed, self.order)
            return self._of_landmarks(prepared, points, self.usual)
        width = sum(block.shape[1] for block in points.blocks)
        if self.undecided and self._affords_graph(width) and not suits_landmarks():
            return self._of_samples(to_points(prepared.steps, prepared.views.take(self.order)), self.order)
        count = self._count_landmarks() or self.count if self.undecided else self.count
        return self._of_landmarks(prepared, points, count)

    def _outliers(
        self, distinct: Points, rows: np.ndarray, homes: np.ndarray, mass: np.ndarray
    ) -> tuple[np.ndarray, Reach]:
        """Return a mask of the outliers among the distinct samples. One with a known label is none."""
        outliers = find_outliers(distinct, mass, reach := Reach.among(distinct))
        if self.known is not None:
            outliers[homes[self.known[rows] >= 0]] = False
        return outliers & (np.sum(~outliers) >= self.fewest), reach

    def _of_samples(self, points: Points, rows: np.ndarray) -> Placed:
        distinct, homes, mass = points.distinct()
        axes = signal_axes(complete := (imputer := Imputer(distinct, local=True))(distinct))
        outliers, reach = self._outliers(points := projected(complete, axes), rows, homes, mass)
        kept, places = points.take(~outliers), np.cumsum(~outliers) - 1
        if outliers.any():
            places[outliers] = (
                NeighborSearch(kept.blocks).nearest(points.take(outliers).blocks, 1).indices[:, 0]
            )
        known = self._known(rows, places[homes], len(kept))
        nodes = Nodes(kept, mass[~outliers], self.seed, _VOTERS, axes, known, reach=reach(kept))
        return Placed(nodes, imputer, rows, places[homes], outliers[homes], None)

    def _of_landmarks(self, prepared: Prepared, points: Points, count: int) -> Placed:
        pilots, rows = points.take(slice(_PILOTS)).without_nan(), self.rows

        def to_pilots(some: Views) -> np.ndarray:
            return nearest_landmarks(to_points(prepared.steps, some).without_nan(), pilots, 1).distances[:, 0]

        # The most remote samples join the random ones, so that a small cluster gets a landmark.
        remote = self.sampler.remotest(to_pilots, self.views.row_entries, count)[0]
        donors, _, mass = points.take(slice(DONOR_POOL)).distinct()
        if (added := remote[~np.isin(remote, rows)]).size:
            rows = np.concatenate([rows, added])
            points = points.append(to_points(prepared.steps, prepared.views.take(added)))
        axes = signal_axes(points := (imputer := Imputer(donors, local=True))(points))
        distinct, homes, copies = (points := projected(points, axes)).distinct()
        outliers, reach = self._outliers(distinct, rows, homes, copies)
        points, rows = points.take(~outliers[homes]), rows[~outliers[homes]]
        landmarks, homes = place_landmarks(points, np.flatnonzero(np.isin(rows, remote)), count, self.fewest)
        voters = _LANDMARK_VOTERS if _is_low_dimensional(points) else _WIDE_VOTERS
        voters = int(np.clip(len(landmarks) // (4 * self.fewest), _LANDMARK_VOTERS, voters))
        nodes = Nodes(
            landmarks,
            mass,
            self.seed,
            voters,
            axes,
            self._known(rows, homes, len(landmarks)),
            on_landmarks=True,
            districts=Districts.survey(points, landmarks, voters + 1),
            sample=points.matrix().astype(np.float32),
            smooth=voters > _LANDMARK_VOTERS,
            reach=reach(landmarks),
        )
        return Placed(nodes, imputer, rows, homes, np.zeros(len(rows), dtype=bool), count)
