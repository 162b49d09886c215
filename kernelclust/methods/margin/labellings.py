"""How the labels start and move: for two clusters, for more, and when they are all given."""

import attrs
import numpy as np

from kernelclust.graphs.cuts import modularity
from kernelclust.methods.margin.kernel_sum import KernelSum
from kernelclust.methods.margin.objective import (
    MarginObjective,
    MarginSettings,
    MarginState,
    gradient_weights,
)
from kernelclust.methods.margin.pairs import (
    Pair,
    PairState,
    PairwiseObjective,
    PairwiseState,
    pairwise_gradient_weights,
)
from kernelclust.methods.margin.starts import random_splits
from kernelclust.protocols import GradientWeights, LabelSearch, Matrix, describe

_RIVALS = 3  # each cluster trades samples with those that it is hardest to tell from


def search_labels(
    search: LabelSearch, objective: MarginObjective, limit: int, fixed: np.ndarray, rng: np.random.Generator
) -> None:
    """Run a label search and hold it to its contract."""
    before = objective.state
    search.search(objective, limit, fixed, rng)
    if objective.value > before.value + objective.tolerance * abs(before.value):
        raise ValueError(f"{describe(search)} raised J from {before.value:g} to {objective.value:g}")
    if abs(objective.labels.sum()) > limit or (objective.labels != before.labels)[fixed].any():
        raise ValueError(f"{describe(search)} broke the balance limit or moved a fixed sample")
    if objective.value > before.value:
        objective.restore(before)


@attrs.frozen(eq=False)
class TwoClusters:
    """The published method: a random start, then a label search within the balance limit."""

    margin: MarginSettings
    search: LabelSearch
    limit: int
    n_candidates: int
    known: np.ndarray
    """0 or 1 for a sample that is held fixed, else −1."""

    def start(self, matrix: np.ndarray, rng: np.random.Generator) -> MarginObjective:
        first, *others = random_splits(matrix, self.limit, self.known, self.n_candidates, rng)
        objective = MarginObjective(matrix, first, self.margin)
        best = objective.checkpoint()
        for labels in others:
            if objective.reset(labels) < best.value:
                best = objective.checkpoint()
        objective.restore(best)
        return objective

    def resume(self, matrix: np.ndarray | KernelSum, state: MarginState) -> MarginObjective:
        return MarginObjective(matrix, state.labels, self.margin, state.solution.beta)

    def relabel(self, objective: MarginObjective, rng: np.random.Generator) -> None:
        search_labels(self.search, objective, self.limit, self.known >= 0, rng)

    def gradient_weights(self, state: MarginState) -> GradientWeights:
        return gradient_weights(state, self.margin.ratio)

    def as_pairs(self, state: MarginState) -> PairwiseState:
        if (self.known < 0).all() and state.labels[0] > 0:  # the first sample is in cluster 0
            state = state.mirrored()
        pair = PairState(np.arange(len(state.labels)), state)
        return PairwiseState.of((state.labels > 0).astype(int), {(0, 1): pair})

    def cramped(self, labels: np.ndarray) -> bool:
        """Did the limit hold these labels back? Not if it asks for equal sizes, or for nothing."""
        return 0 < self.limit == abs(2 * labels.sum() - len(labels)) < len(labels) - 2


@attrs.frozen(eq=False)
class GivenLabels:
    """Labels that never move, which leaves supervised kernel learning."""

    margin: MarginSettings
    labels: np.ndarray

    def start(self, matrix: np.ndarray, rng: np.random.Generator) -> PairwiseObjective:
        return PairwiseObjective(matrix, self.labels, self.margin)

    def resume(self, matrix: np.ndarray, state: PairwiseState) -> PairwiseObjective:
        return PairwiseObjective(matrix, state.labels, self.margin, state)

    def relabel(self, objective: PairwiseObjective, rng: np.random.Generator) -> None:
        pass

    def gradient_weights(self, state: PairwiseState) -> GradientWeights:
        return pairwise_gradient_weights(state, self.margin.ratio)

    def as_pairs(self, state: PairwiseState) -> PairwiseState:
        return state


def _rivals(state: PairwiseState) -> list[Pair]:
    """Return the pairs of clusters that are worth a search, those with the highest J first."""
    met, chosen = np.zeros(state.labels.max() + 1, dtype=int), []
    for pair in sorted(state.pairs, key=lambda pair: -state.pairs[pair].margin.value):
        if met[list(pair)].min() < _RIVALS:
            chosen.append(pair)
        met[list(pair)] += 1
    return chosen


@attrs.frozen(eq=False)
class ManyClusters(GivenLabels):
    """From a given partition, the two-cluster search on one pair of clusters at a time.

    The sum over pairs prefers one giant cluster and some tiny ones. So no cluster may shrink below its
    least size, and no move may lower the modularity of a neighbour graph. That graph stays as it was at
    equal weights: one that followed the weights would only agree with whichever view was winning.
    """

    search: LabelSearch
    least_sizes: np.ndarray
    known: np.ndarray
    graph: Matrix

    def _search(
        self, between: MarginObjective, least: np.ndarray, fixed: np.ndarray, rng: np.random.Generator
    ) -> None:
        start, limit = between.state, int(len(fixed) - 2 * least.min())
        search_labels(self.search, between, limit, fixed, rng)
        if not len(drained := np.flatnonzero(np.bincount(between.labels > 0) < least)):
            return
        # A search knows one limit for both clusters. Hold the surest of the drained one, and search again.
        between.restore(start)
        side = np.flatnonzero((start.labels > 0) == drained[0])
        held = fixed.copy()
        held[side[np.argsort(-between.margins[side], kind="stable")[: least[drained[0]]]]] = True
        search_labels(self.search, between, limit, held, rng)

    def relabel(self, objective: PairwiseObjective, rng: np.random.Generator) -> None:
        for pair in _rivals(objective.state):
            before = objective.state.labels
            members, between = objective.of_pair(pair, before, objective.state.pairs[pair])
            self._search(between, self.least_sizes[list(pair)], self.known[members] >= 0, rng)
            labels = before.copy()
            labels[members] = np.where(between.labels > 0, pair[1], pair[0])
            if (labels != before).any() and modularity(self.graph, labels) >= modularity(self.graph, before):
                objective.offer(labels, pair, PairState(members, between.state))

    def cramped(self, labels: np.ndarray) -> bool:
        sizes = np.bincount(labels)
        return bool(((sizes == self.least_sizes) & (sizes < np.bincount(self.labels))).any())
