"""How the labels start and move: for two clusters, for more, and when they are all given."""

from collections.abc import Callable

import attrs
import numpy as np

from kernelclust._numeric.arrays import dense, membership
from kernelclust.methods.margin.kernel_sum import KernelSum
from kernelclust.methods.margin.objective import (
    MarginObjective,
    MarginSettings,
    MarginState,
    gradient_weights,
)
from kernelclust.methods.margin.pairs import (
    PairState,
    PairwiseObjective,
    PairwiseState,
    of_pair,
    pairwise_gradient_weights,
)
from kernelclust.methods.margin.rest import RestObjective, RestState, rest_gradient_weights
from kernelclust.methods.margin.starts import random_splits, within_limit
from kernelclust.protocols import GradientWeights, LabelSearch, Matrix, describe

Whole = Callable[[], np.ndarray]
"""Gives the combined kernel."""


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
    """A start, which is random in the published method, then a label search within the balance limit."""

    margin: MarginSettings
    search: LabelSearch
    limit: int
    n_candidates: int
    known: np.ndarray
    """0 or 1 for a sample that is held fixed, else −1."""
    first: np.ndarray | None = None
    """The partition to start from, in place of random ones."""

    def start(self, matrix: np.ndarray, rng: np.random.Generator) -> MarginObjective:
        if self.first is not None:
            return MarginObjective(
                matrix, within_limit(matrix, self.first, self.known, self.limit), self.margin
            )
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

    def _oriented(self, state: MarginState) -> MarginState:
        """Return it with the first sample in cluster 0, unless known labels name the clusters."""
        return state.mirrored() if (self.known < 0).all() and state.labels[0] > 0 else state

    def labels_of(self, state: MarginState) -> np.ndarray:
        return (self._oriented(state).labels > 0).astype(int)

    def as_pairs(self, state: MarginState, whole: Whole) -> PairwiseState:
        pair = PairState(np.arange(len(state.labels)), self._oriented(state))
        return PairwiseState.of(self.labels_of(state), {(0, 1): pair})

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

    def labels_of(self, state: PairwiseState) -> np.ndarray:
        return state.labels

    def as_pairs(self, state: PairwiseState, whole: Whole) -> PairwiseState:
        return state


def _favoured(graph: Matrix, labels: np.ndarray) -> np.ndarray:
    """Return the cluster to which each sample has the most links, beyond chance."""
    links = dense(membership(labels, labels.max() + 1) @ graph).T
    return np.argmax(links - np.outer(links.sum(axis=1), links.sum(axis=0)) / (links.sum() or 1.0), axis=1)


@attrs.frozen(eq=False)
class ManyClusters:
    """From the start of the lowest J, the two-cluster search on the borders between clusters.

    A sample may move only to the cluster that its neighbours favour: without that second opinion, J falls
    further but the clusters get worse. The graph stays as it was at the start, since one that followed the
    weights would only agree with whichever view was winning.
    """

    margin: MarginSettings
    starts: list[np.ndarray]
    search: LabelSearch
    balance: float
    known: np.ndarray
    graph: Matrix

    def start(self, matrix: np.ndarray, rng: np.random.Generator) -> RestObjective:
        objective = RestObjective(matrix, self.starts[0], self.margin)
        for labels in self.starts[1:]:
            # By a margin, so that rounding does not choose between equal partitions.
            if (state := objective.solved(labels)).value < objective.state.value * (1 - 1e-6):
                objective.restore(state)
        return objective

    def resume(self, matrix: np.ndarray, state: RestState) -> RestObjective:
        return RestObjective(matrix, state.labels, self.margin, state)

    def relabel(self, objective: RestObjective, rng: np.random.Generator) -> None:
        labels = objective.state.labels
        targets, moves = np.where(self.known < 0, _favoured(self.graph, labels), labels), []
        ends = np.sort([labels, targets], axis=0).T
        for pair in np.unique(ends[labels != targets], axis=0):
            members, between = of_pair(objective.kernel, labels, tuple(pair), self.margin)
            before, fixed = between.labels, (ends[members] != pair).any(axis=1)
            smaller = np.bincount(before > 0).min()
            least = max(1, int(np.ceil(smaller * (1 - self.balance))))
            search_labels(self.search, between, len(members) - 2 * least, fixed, rng)
            moves += [moved] if len(moved := members[between.labels != before]) else []
        self._offer(objective, moves, targets)

    def _offer(self, objective: RestObjective, moves: list[np.ndarray], targets: np.ndarray) -> None:
        """Make these moves if together they lower J; if not, offer each half of them."""
        if not moves:
            return
        before, moved = objective.state, np.concatenate(moves)
        labels = before.labels.copy()
        labels[moved] = targets[moved]
        if len(np.unique(labels)) == len(before.solutions):
            objective.restore(min(before, objective.solved(labels, before.solutions), key=lambda s: s.value))
        if objective.state is before and len(moves) > 1:
            self._offer(objective, moves[: len(moves) // 2], targets)
            self._offer(objective, moves[len(moves) // 2 :], targets)

    def gradient_weights(self, state: RestState) -> GradientWeights:
        return rest_gradient_weights(state, self.margin.ratio)

    def labels_of(self, state: RestState) -> np.ndarray:
        return state.labels

    def as_pairs(self, state: RestState, whole: Whole) -> PairwiseState:
        """New samples go by pairs, as no hyperplane parts a cluster from others that lie all around it."""
        return PairwiseObjective(whole(), state.labels, self.margin).state._replace(value=state.value)
