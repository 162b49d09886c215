"""The nodes that the ensemble clusters: the distinct samples, or landmarks that stand for many."""

from collections.abc import Set
from typing import ClassVar, Self

import attrs
import numpy as np

from kernelclust._numeric.neighbors import Nearest, NeighborSearch
from kernelclust.data.table import Views
from kernelclust.explain.excerpt import Excerpt
from kernelclust.features.points import Points
from kernelclust.graphs.kmeans import with_known
from kernelclust.graphs.neighbor_graphs import LandmarkGraphs, SampleGraphs
from kernelclust.graphs.resampling import voted
from kernelclust.methods.ensemble.ensemble import Ensemble
from kernelclust.methods.ensemble.floor import projected
from kernelclust.methods.ensemble.landmarks import Districts, nearest_landmarks
from kernelclust.methods.solution import Scores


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
        rows = self.points.matrix()
        if grid := 1e-7 * float(np.float32(rows.std())):  # or rounding errors would break ties in distance
            rows = np.rint(rows / grid) * grid
        widths = [block.shape[1] for block in self.points.blocks if isinstance(block, np.ndarray)]
        graphs = SampleGraphs(rows, self.mass) if self.sample is None else LandmarkGraphs(rows, self.sample)
        return Ensemble(graphs, self.seed, n_jobs, widths)

    def nearest(self, block: Views) -> tuple[Nearest, np.ndarray]:
        """Return each sample's nearest nodes, and how much each counts for it, in rows that sum to 1."""
        points, count = projected(Points.complete([view.data for view in block]), self.axes), self.voters + 1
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

    def training_labels(self, samples: Scores, labels: np.ndarray) -> np.ndarray:
        """Return the training samples' clusters, by their `compact` votes, for these labels of the nodes."""
        shares = self.counted(samples["homes"], samples["shares"], labels)
        votes = Nearest(samples["homes"], shares, len(self.points)).matrix(shares)
        return with_known(voted(votes, labels[None])[0].astype(int), samples.get("known"))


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
    outputs: ClassVar[Set[str]] = frozenset({"labels", "confidence", "embedding"})

    @property
    def row_entries(self) -> int:
        return self.nodes.row_entries

    @property
    def width(self) -> int:
        return self.embedding.shape[1]

    def score(self, block: Views, wanted: Set[str]) -> Scores:
        """Also gives "homes", "shares" and "outliers", and "seen" for a sample that lies on a node."""
        found, shares = self.nodes.nearest(block)
        scores = self.nodes.compact(found, shares) if "homes" in wanted else {}
        if wanted & {"labels", "confidence"}:
            votes = found.matrix(self.nodes.counted(found.indices, shares, self.labels))
            scores["labels"] = labels = voted(votes, self.labels[None])[0].astype(int)
        if "confidence" in wanted:
            scores["confidence"] = (votes @ self.memberships)[np.arange(len(labels)), labels].clip(max=1)
            scores["confidence"][self.nodes.outliers(found)] = 0
        if "embedding" in wanted:
            scores["embedding"] = found.matrix(shares) @ self.embedding
        return scores | {"seen": found.distances[:, 0] <= 0}

    def without_unused_views(self) -> Self:
        return self  # the nodes hold only views that have weight
