"""The nodes that the ensemble clusters: the distinct samples, or landmarks that stand for many."""

from collections.abc import Set
from typing import ClassVar, Self
from weakref import WeakKeyDictionary

import attrs
import numpy as np

from kernelclust._numeric.arrays import row_blocks
from kernelclust._numeric.neighbors import Nearest, NeighborSearch
from kernelclust.data.table import Views
from kernelclust.explain.excerpt import Excerpt
from kernelclust.features.points import Points
from kernelclust.graphs.kmeans import with_known
from kernelclust.graphs.neighbor_graphs import LandmarkGraphs, SampleGraphs
from kernelclust.graphs.resampling import voted
from kernelclust.methods.ensemble.answers import Likeness
from kernelclust.methods.ensemble.ensemble import Ensemble
from kernelclust.methods.ensemble.floor import projected
from kernelclust.methods.ensemble.landmarks import Districts, nearest_landmarks
from kernelclust.methods.solution import Scores

# Beside the nodes and not in them, so that they are neither saved nor sent to a worker.
_LIKENESSES: "WeakKeyDictionary[Nodes, Likeness]" = WeakKeyDictionary()
_LATEST: "WeakKeyDictionary[Nodes, Ensemble]" = WeakKeyDictionary()


@attrs.frozen(eq=False)
class Nodes:
    """The nodes, and how any sample is placed among them. This holds for any number of clusters."""

    points: Points
    mass: np.ndarray
    """How many equal samples each node stands for; on landmarks, each of the imputer's donors."""
    seed: int
    voters: int
    """How many nodes have a say in a new sample's cluster."""
    axes: np.ndarray | None
    """The directions that are kept of the features, if a floor of noise is left out."""
    known: np.ndarray | None
    """The commonest known label among the samples of each node, or −1."""
    on_landmarks: bool = False
    sample: np.ndarray | None = None
    """The features of the samples that the landmarks were placed among."""
    districts: Districts | None = None
    smooth: bool = False
    """Is the vote wide and even, and not one that interpolates?"""
    reach: np.ndarray | None = None
    """For each node, the squared distance beyond which a sample is an outlier. Older models have none."""

    @property
    def row_entries(self) -> int:
        widths = (block.shape[1] for block in self.points.blocks if isinstance(block, np.ndarray))
        return 4 * (sum(widths) + 48)  # several times the need, so that a block stays in cache

    def ensemble(self, n_jobs: int | None) -> Ensemble:
        """Return their ensemble. The latest is kept for further votes, as one for every model is too much."""
        if (found := _LATEST.get(self)) is None:
            _LATEST.clear()
            found = _LATEST[self] = self._new_ensemble()
        found.n_jobs = n_jobs
        return found

    def _new_ensemble(self) -> Ensemble:
        rows = self.points.matrix()
        if grid := 1e-7 * float(np.float32(rows.std())):  # or rounding errors would break ties in distance
            rows = np.rint(rows / grid) * grid
        widths = [block.shape[1] for block in self.points.blocks if isinstance(block, np.ndarray)]
        graphs = SampleGraphs(rows, self.mass) if self.sample is None else LandmarkGraphs(rows, self.sample)
        return Ensemble(graphs, self.seed, None, widths)

    def likeness(self) -> Likeness:
        """Return what answers travel along, which is made once."""
        if self not in _LIKENESSES:
            _LIKENESSES[self] = self.ensemble(None).likeness
        return _LIKENESSES[self]

    def features(self, block: Views) -> Points:
        return projected(Points.complete([view.data for view in block]), self.axes)

    def nearest(self, block: Views) -> tuple[Nearest, np.ndarray]:
        """Return each sample's nearest nodes, and how much each counts for it, in rows that sum to 1."""
        points, count = self.features(block), self.voters + 1
        if not self.on_landmarks:
            found = NeighborSearch(self.points.blocks).nearest(points.blocks, count)
        else:
            found = (nearest_landmarks if self.districts is None else self.districts.nearest)(
                points, self.points, count
            )
        shares = found.smoothing() if self.smooth else found.interpolation()
        shares[self.outliers(found)] = np.arange(shares.shape[1]) == 0
        return found, shares

    def outliers(self, found: Nearest) -> np.ndarray:
        """Return a mask of the samples that are out of their nearest node's reach. It alone labels them."""
        return found.distances[:, 0] > (np.inf if self.reach is None else self.reach[found.indices[:, 0]])

    def compact(self, found: Nearest, shares: np.ndarray) -> Scores:
        """Return the votes in few bytes, without the farthest node, which only marks their zero."""
        homes = found.indices[:, : self.voters].astype(np.min_scalar_type(len(self.points)))
        shares = shares[:, : self.voters].astype(np.float32)
        return {"homes": homes, "shares": shares, "outliers": self.outliers(found)}

    def counted(self, homes: np.ndarray, shares: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return votes cut to the size of the nearest node's cluster, lest a small one be outvoted."""
        sizes = np.bincount(labels)[labels]
        if not self.smooth or sizes.min() >= homes.shape[1]:
            return shares
        shares = shares * (np.arange(homes.shape[1]) < sizes[homes[:, :1]])
        return shares / shares.sum(axis=1, keepdims=True)

    def elected(
        self, homes: np.ndarray, shares: np.ndarray, labels: np.ndarray, wards: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the label that wins each sample's votes; with `wards`, within the ward that wins."""
        if wards is not None:
            shares = shares * (wards[homes] == self.elected(homes, shares, wards)[:, None])
        else:
            shares = self.counted(homes, shares, labels)
        return voted(Nearest(homes, shares, len(self.points)).matrix(shares), labels[None])[0].astype(int)

    def training_labels(
        self, samples: Scores, labels: np.ndarray, wards: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the training samples' clusters, by their `compact` votes, for these labels of the nodes."""
        known = samples.get("known")
        return with_known(self.elected(samples["homes"], samples["shares"], labels, wards), known)


@attrs.frozen(eq=False)
class Levels:
    """The nodes' other partitions."""

    labels: np.ndarray
    """A row for each row of `levels_`."""
    resampled: np.ndarray
    """A row for each resample, at the model's own number of clusters."""
    excerpt: Excerpt


@attrs.frozen(eq=False)
class NodeVote:
    """Gives a sample the cluster that most of its nearest nodes have."""

    nodes: Nodes
    labels: np.ndarray
    memberships: np.ndarray
    """For each node, the share of its links that go to each cluster."""
    embedding: np.ndarray
    levels: Levels | None
    """None in the models of format 1."""
    wards: np.ndarray | None = None
    """The nodes' clusters before any were merged or split. They are voted on first, so no border moves."""
    metric: np.ndarray | None = None
    """A map of the features that was learned from answers, under which the voters are sought."""
    outputs: ClassVar[Set[str]] = frozenset({"labels", "confidence", "embedding"})

    @property
    def row_entries(self) -> int:
        return self.nodes.row_entries

    @property
    def width(self) -> int:
        return self.embedding.shape[1]

    def confidence(self, homes: np.ndarray, shares: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the mean membership of each sample's voters in its cluster."""
        confidence = np.empty(len(homes))
        for block in row_blocks(*homes.shape):
            counted = self.nodes.counted(homes[block], shares[block], self.labels)
            confidence[block] = (self.memberships[homes[block], labels[block, None]] * counted).sum(axis=1)
        return confidence.clip(max=1)

    def _voters(self, block: Views, found: Nearest, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.metric is None:
            return found.indices, shares
        own, theirs = (x.matrix() @ self.metric for x in (self.nodes.features(block), self.nodes.points))
        learned = NeighborSearch(theirs).nearest(own, found.indices.shape[1])
        settled = (self.nodes.outliers(found) | (found.distances[:, 0] <= 0))[:, None]
        return np.where(settled, found.indices, learned.indices), np.where(
            settled, shares, learned.interpolation()
        )

    def score(self, block: Views, wanted: Set[str]) -> Scores:
        """Also gives "homes", "shares" and "outliers", and "seen" for a sample that lies on a node."""
        found, shares = self.nodes.nearest(block)
        scores = self.nodes.compact(found, shares) if "homes" in wanted else {}
        if wanted & {"labels", "confidence"}:
            homes, votes = self._voters(block, found, shares)
            scores["labels"] = labels = self.nodes.elected(homes, votes, self.labels, self.wards)
        if "confidence" in wanted:
            scores["confidence"] = self.confidence(homes, votes, labels) * ~self.nodes.outliers(found)
        if "embedding" in wanted:
            scores["embedding"] = found.matrix(shares) @ self.embedding
        return scores | {"seen": found.distances[:, 0] <= 0}

    def without_unused_views(self) -> Self:
        return self  # the nodes hold only views that have weight
