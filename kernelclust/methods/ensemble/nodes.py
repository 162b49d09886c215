"""The nodes that AutoCluster clusters: the distinct samples, or landmarks that stand for many."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

from kernelclust._numeric.neighbors import SMOOTHING, Nearest, own_neighbors
from kernelclust.cohorts.reference import Reference
from kernelclust.data.resources import budget_bytes, landmarks_needed
from kernelclust.data.sampling import Sampler
from kernelclust.data.table import Views
from kernelclust.estimators.parameters import check_landmarks
from kernelclust.features.imputation import fill
from kernelclust.features.pipeline import Prepared, to_points
from kernelclust.features.points import Points
from kernelclust.methods.ensemble.floor import projected, signal_axes
from kernelclust.methods.ensemble.landmarks import Districts, nearest_landmarks, place_landmarks

_REFERENCE = 2000  # samples that fill the gaps of others, in a fit on landmarks
_LANDMARKS, _LANDMARKS_PER_CLUSTER = 1000, 10
_PILOTS = 100
_VOTERS, _LANDMARK_VOTERS = 8, 3
_WIDE_VOTERS = 20  # in many dimensions a landmark's cell is ragged, and a vote of many smooths the borders
_AROUND = 14  # a neighbour that is twice as far as the nearest in four dimensions
_MOST_IN_GRAPH = 50_000  # samples; the search compares every pair, and beyond this takes minutes
_GRAPH_BYTES, _FEATURE_COPIES = 12_000, 8  # for each sample: its links and labels in all resamples


def usual_landmarks(n_samples: int, n_clusters: int) -> int:
    return min(max(_LANDMARKS, _LANDMARKS_PER_CLUSTER * n_clusters), n_samples // 2)


def may_keep_graph(views: Views, n_features: int, budget: Any) -> bool:
    """Is there room and time for the neighbour graphs of all the samples, but not for all their distances?"""
    n, allowed = views.n_samples, budget_bytes(budget)
    needed = n * (_GRAPH_BYTES + 8 * _FEATURE_COPIES * n_features)
    return n <= _MOST_IN_GRAPH and needed <= allowed < 8 * n**2 and all(v.form != "kernel" for v in views)


def count_landmarks(n_samples: int, n_clusters: int, budget: Any, asked: Any) -> int | None:
    wanted = usual_landmarks(n_samples, n_clusters)
    count = landmarks_needed(n_samples, 1, budget, check_landmarks(asked), wanted)
    if count is not None and count < 2 * n_clusters:
        raise ValueError(
            f"{count:,} landmarks are too few for {n_clusters} clusters; raise n_landmarks or memory_budget"
        )
    return count


def _is_thin(points: Points) -> bool:
    """Along a curve or a sheet, farther neighbours are much farther. The points are in random order."""
    distances = own_neighbors(points.take(slice(_LANDMARKS)).blocks, _AROUND).distances
    return bool(np.mean(distances[:, -1] >= SMOOTHING * distances[:, 0]) > 0.5)


def fills_many_dimensions(points: Points) -> bool:
    """In a few, landmarks follow the samples closely, and are much the quicker."""
    points = points.without_nan()
    return not _is_thin(projected(points, signal_axes(points)))


@attrs.frozen(eq=False)
class Nodes:
    points: Points
    reference: Points
    """Distinct samples with their gaps, from which other gaps are filled."""
    reference_mass: np.ndarray
    rows: np.ndarray
    """The samples that the nodes were made from, in random order."""
    homes: np.ndarray
    """The node of each of those."""
    voters: int
    """How many nodes have a say in a new sample's cluster."""
    sample: np.ndarray | None = None
    """Those samples' features, if the nodes are landmarks."""
    districts: Districts | None = None
    axes: np.ndarray | None = None
    """The directions that are kept of the features, if a floor of noise is left out."""

    @classmethod
    def of_samples(cls, points: Points, rows: np.ndarray) -> "Nodes":
        reference, homes, mass = points.distinct()
        filled = fill(reference, reference)
        axes = signal_axes(filled)
        return cls(projected(filled, axes), reference, mass, rows, homes, _VOTERS, axes=axes)

    @classmethod
    def of_landmarks(
        cls, prepared: Prepared, sampler: Sampler, rows: np.ndarray, count: int, least: int
    ) -> "Nodes":
        """The most remote samples join the random ones, so that a small cluster gets a landmark."""
        points, pilots = prepared.points, prepared.points.take(slice(_PILOTS)).without_nan()

        def to_pilots(some: Views) -> np.ndarray:
            placed = to_points(prepared.features, some).without_nan()
            return nearest_landmarks(placed, pilots, 1).distances[:, 0]

        remote = sampler.remotest(to_pilots, sampler.views.row_entries, count)[0]
        reference, _, mass = points.take(slice(_REFERENCE)).distinct()
        if (added := remote[~np.isin(remote, rows)]).size:
            rows = np.concatenate([rows, added])
            points = points.append(to_points(prepared.features, prepared.views.take(added)))
        points = fill(points, reference)
        axes = signal_axes(points)
        points = projected(points, axes)
        landmarks, homes = place_landmarks(points, np.flatnonzero(np.isin(rows, remote)), count, least)
        voters = _LANDMARK_VOTERS if _is_thin(points) else _WIDE_VOTERS
        voters = int(np.clip(len(landmarks) // (4 * least), _LANDMARK_VOTERS, voters))
        districts = Districts.survey(points, landmarks, voters + 1)
        sample = points.matrix().astype(np.float32)
        return cls(landmarks, reference, mass, rows, homes, voters, sample, districts, axes)

    @property
    def smooth(self) -> bool:
        return self.sample is not None and self.voters > _LANDMARK_VOTERS

    def known_labels(self, known: np.ndarray) -> np.ndarray:
        """The commonest known label among the samples of each node, or −1."""
        own, votes = known[self.rows], np.zeros((len(self.points), known.max() + 1))
        np.add.at(votes, (self.homes[own >= 0], own[own >= 0]), 1)
        return np.where(votes.any(axis=1), votes.argmax(axis=1), -1)


def sparing_small(homes: np.ndarray, shares: np.ndarray, node_labels: np.ndarray) -> np.ndarray:
    """Wide votes, cut to as many nodes as the nearest one's cluster has, or a small one would be outvoted."""
    sizes = np.bincount(node_labels)[node_labels]
    if sizes.min() >= homes.shape[1]:
        return shares
    shares = shares * (np.arange(homes.shape[1]) < sizes[homes[:, :1]])
    return shares / shares.sum(axis=1, keepdims=True)


@attrs.frozen(eq=False, slots=False)
class Placed:
    """A block of samples among the nodes."""

    views: Views
    neighbors: Nearest
    examples: Reference | None
    smooth: bool
    """Is the vote wide and even, and not one that interpolates?"""

    @cached_property
    def shares(self) -> np.ndarray:
        """How much each of a sample's neighbours counts for it: rows that sum to 1, the nearest first."""
        return self.neighbors.smoothing() if self.smooth else self.neighbors.interpolation()

    @cached_property
    def strangeness(self) -> np.ndarray:
        """Above 1 for a novel sample. One that lies on a node was seen in training."""
        if self.examples is None:
            return np.zeros(self.views.n_samples)
        return np.where(self.neighbors.distances[:, 0] > 0, self.examples.strangeness(self.views), 0.0)
