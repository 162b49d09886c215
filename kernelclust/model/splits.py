"""The clusters of an AutoCluster model as a tree, with the evidence for each fork."""

import itertools
from collections.abc import Iterator

import attrs
import numpy as np
import pandas as pd

from kernelclust._numeric.threads import single_threaded
from kernelclust.features.pipeline import older_model
from kernelclust.graphs.communities import merges
from kernelclust.graphs.noise_test import PROBE, NoiseTest, Unimodal
from kernelclust.methods.ensemble.consensus import agreements
from kernelclust.methods.ensemble.ensemble import Ensemble
from kernelclust.methods.ensemble.nodes import Levels, NodeVote
from kernelclust.model.model import Model

COLUMNS = ["left", "right", "n_samples", "above_noise", "stability", "views", "features"]
_FEATURES = 3


def _forks(ensemble: Ensemble, labels: np.ndarray) -> list[list[tuple[int, ...]]]:
    """Return the two sides of each fork, from the root down."""
    clusters, own = np.unique(labels, return_inverse=True)
    sides: list[tuple[int, ...]] = [(int(cluster),) for cluster in clusters]
    forks = []
    for gone, kept in merges(ensemble.judge, own, 1, ensemble.rows, ensemble.mass):
        forks.append(sorted([sides[gone], sides[kept]]))
        sides[kept] = tuple(sorted(sides[gone] + sides[kept]))
    return forks[::-1]


def _above_noise(rows: np.ndarray, sides: np.ndarray, seed: int) -> float:
    """Return how many times less the sides leak than one population like them does, cut in two."""
    test = NoiseTest(lambda some: Unimodal(rows[some]), np.arange(len(rows)), seed)
    if not sides.any() or sides.all() or not (test := test.including(sides)).is_possible:
        return np.nan
    cut, noise_cut = test.cuts(sides, 2)
    return noise_cut / cut


def _stability(sides: np.ndarray, resampled: np.ndarray) -> float:
    """Return the mean index between the sides and each resample, whose clusters go to their larger side."""
    each = ((np.bincount(own, 2 * sides - 1) > 0)[own] for own in resampled)
    return float(agreements(np.array([sides, *each]), np.ones(len(sides)))[0, 1:].mean())


def _view_shares(model: Model, difference: np.ndarray) -> dict[str, float]:
    """Return each view's share of the squared length of a difference between nodes, the largest first."""
    features, vote = model.features, model.solution
    assert isinstance(vote, NodeVote)
    assert features.imputer is not None
    squares = np.square(difference if vote.nodes.axes is None else vote.nodes.axes @ difference)
    starts = np.cumsum([0, *(block.shape[1] for block in features.imputer.donors.blocks)])
    names = [name for name in features.schema.names if name not in features.unused]
    shares = [float(squares[a:b].sum() / (squares.sum() or 1)) for a, b in itertools.pairwise(starts)]
    return dict(sorted(zip(names, shares, strict=True), key=lambda item: -item[1]))


def _features(levels: Levels, sides: np.ndarray) -> list[str]:
    """Return the features that differ most between the nodes of sides 0 and 1."""
    kept = sides[levels.excerpt.nodes] >= 0
    excerpt = attrs.evolve(levels.excerpt, nodes=levels.excerpt.nodes[kept], pools=levels.excerpt.pools[kept])
    if not kept.any():
        return []
    table = excerpt.markers(sides)
    table = table[table["cluster"] == 0].sort_values("score", key=lambda scores: -scores.abs())
    return table["feature"].head(_FEATURES).tolist()


def _rows(model: Model, vote: NodeVote, levels: Levels, most: int | None) -> Iterator[tuple[object, ...]]:
    ensemble = vote.nodes.ensemble(None)
    rows, _, homes = ensemble.graphs.samples
    for left, right in _forks(ensemble, vote.labels)[:most]:
        sides = np.select([np.isin(vote.labels, left), np.isin(vote.labels, right)], [0, 1], -1)
        inside = sides[homes] >= 0
        centres = [np.average(ensemble.rows[own], 0, ensemble.mass[own]) for own in (sides == 0, sides == 1)]
        some = np.union1d(*(np.flatnonzero(own)[:PROBE] for own in (sides == 0, sides == 1)))
        yield (
            left,
            right,
            int(np.isin(model.results.samples["labels"], left + right).sum()),
            _above_noise(rows[inside], sides[homes[inside]], vote.nodes.seed),
            _stability(sides[some], levels.resampled[:, some]),
            _view_shares(model, centres[0] - centres[1]),
            _features(levels, sides),
        )


def splits(model: Model, most: int | None = None) -> pd.DataFrame:
    """Return a row for each fork, or for the `most` that are nearest the root."""
    vote = model.solution
    if not isinstance(vote, NodeVote) or vote.levels is None:
        raise ValueError(older_model("no levels"))
    with single_threaded():
        return pd.DataFrame(_rows(model, vote, vote.levels, most), columns=COLUMNS)
