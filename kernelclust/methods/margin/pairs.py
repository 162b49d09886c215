"""The objective of any number of clusters: the sum of J over their pairs, under one kernel."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kernelclust._numeric.jit import native
from kernelclust.methods.margin.objective import (
    MarginObjective,
    MarginSettings,
    MarginState,
    gradient_weights,
)
from kernelclust.protocols import GradientWeights

Pair = tuple[int, int]


class PairState(NamedTuple):
    """The samples of two clusters, and their two-cluster problem, in which the later cluster is +1."""

    members: np.ndarray
    margin: MarginState


class PairwiseState(NamedTuple):
    """Labels from 0 up, and the solution for each pair of them. Never changed."""

    labels: np.ndarray
    pairs: dict[Pair, PairState]
    value: float

    @classmethod
    def of(cls, labels: np.ndarray, pairs: dict[Pair, PairState]) -> "PairwiseState":
        return cls(labels, pairs, sum(pair.margin.value for pair in pairs.values()))


def all_pairs(n_clusters: int) -> list[Pair]:
    return list(itertools.combinations(range(n_clusters), 2))


@native
def _gather(kernel: np.ndarray, members: np.ndarray, block: np.ndarray) -> None:
    """Copy the members' sub-kernel into `block`. NumPy's indexing would cost more than the solve."""
    for i, member in enumerate(members):
        row = kernel[member]
        for j in range(len(members)):
            block[i, j] = row[members[j]]


def _carried_over(previous: PairState, members: np.ndarray, n_samples: int) -> np.ndarray:
    """Return the previous β on these samples. If some have left, the heavier sign shrinks to keep Σβ = 0."""
    everyone = np.zeros(n_samples)
    everyone[previous.members] = previous.margin.solution.beta
    beta = everyone[members]
    if np.count_nonzero(beta) < np.count_nonzero(everyone):
        sides = beta > 0, beta < 0
        masses = [np.abs(beta[side]).sum() for side in sides]
        for side, mass in zip(sides, masses, strict=True):
            beta[side] *= min(masses) / mass if mass else 0.0
    return beta


class PairwiseObjective:
    """Σ J over the pairs of clusters, each pair with its own variance and hyperplane."""

    def __init__(
        self,
        kernel: np.ndarray,
        labels: np.ndarray,
        settings: MarginSettings,
        previous: PairwiseState | None = None,
    ) -> None:
        """`previous` is a warm start, which may come from another kernel."""
        self.kernel, self.settings = np.ascontiguousarray(kernel), settings
        warm = {} if previous is None else previous.pairs
        pairs = {pair: self._solve(pair, labels, warm.get(pair)) for pair in all_pairs(labels.max() + 1)}
        self.state = PairwiseState.of(labels, pairs)

    def of_pair(
        self, pair: Pair, labels: np.ndarray, previous: PairState | None
    ) -> tuple[np.ndarray, MarginObjective]:
        """Return the samples of two clusters, and the objective on them alone."""
        members, block = np.flatnonzero((labels == pair[0]) | (labels == pair[1])), self.kernel
        if len(members) < len(labels):
            block = np.empty((len(members), len(members)))
            _gather(self.kernel, members, block)
        beta = None if previous is None else _carried_over(previous, members, len(labels))
        signs = np.where(labels[members] == pair[1], 1.0, -1.0)
        return members, MarginObjective(block, signs, self.settings, beta)

    def _solve(self, pair: Pair, labels: np.ndarray, previous: PairState | None) -> PairState:
        members, objective = self.of_pair(pair, labels, previous)
        return PairState(members, objective.state)

    def offer(self, labels: np.ndarray, changed: Pair, proposal: PairState) -> None:
        """Take new labels for two clusters if, with their other pairs solved again, the sum falls."""
        pairs = {**self.state.pairs, changed: proposal}
        for pair, previous in self.state.pairs.items():
            if (pair[0] in changed) != (pair[1] in changed):
                pairs[pair] = self._solve(pair, labels, previous)
        self.state = min(self.state, PairwiseState.of(labels, pairs), key=lambda state: state.value)

    def restore(self, checkpoint: PairwiseState) -> None:
        self.state = checkpoint


def _spread_out(rows: list[np.ndarray], members: list[np.ndarray], n_samples: int) -> sparse.csr_array:
    """Return a sparse matrix over all the samples, with each row's values at that row's `members`."""
    ends = np.cumsum([0, *map(len, rows)])
    values, columns = np.concatenate([[], *rows]), np.concatenate([ends[:0], *members])
    spread = sparse.csr_array((values, columns, ends), shape=(len(rows), n_samples))
    spread.eliminate_zeros()
    return spread


def pairwise_gradient_weights(state: PairwiseState, ratio: bool) -> GradientWeights:
    """Return the sum of the pairs' W, with the terms that several pairs share merged."""
    n, pairs = len(state.labels), state.pairs.values()
    each = [gradient_weights(pair.margin, ratio) for pair in pairs]
    betas = _spread_out([w.factors[0] for w in each], [pair.members for pair in pairs], n)
    coefficients = np.array([w.coefficients[0] for w in each])
    if not ratio:
        return GradientWeights(0.0, betas, coefficients)
    sizes = np.bincount(state.labels)
    per_cluster = np.bincount(np.ravel(list(state.pairs)), np.repeat([w.identity for w in each], 2))
    # The diagonal differs from cluster to cluster; what one multiple of I leaves goes into unit vectors.
    identity = per_cluster[sizes.argmax()]
    rest = per_cluster[state.labels] - identity
    clusters = sparse.csr_array((np.ones(n), (state.labels, np.arange(n))))
    factors = sparse.vstack([betas, clusters, sparse.eye_array(n, format="csr")[rest != 0]], format="csr")
    return GradientWeights(
        identity, factors, np.concatenate([coefficients, -per_cluster / sizes, rest[rest != 0]])
    )


def hyperplanes(state: PairwiseState) -> tuple[sparse.csr_array, np.ndarray]:
    """Return each pair's decision function: coefficients (pairs × training samples) and biases."""
    pairs = state.pairs.values()
    rows = [pair.margin.solution.beta / pair.margin.scale for pair in pairs]
    coefficients = _spread_out(rows, [pair.members for pair in pairs], len(state.labels))
    return coefficients, np.array([pair.margin.solution.bias for pair in pairs])


def votes(decisions: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return each cluster's one-against-one wins, plus less than ±⅓ for its summed f to break ties."""
    first, second = np.array(all_pairs(n_clusters), dtype=int).reshape(-1, 2).T
    one_hot = sparse.eye_array(n_clusters, format="csr")
    sides = one_hot[second] - one_hot[first]
    wins = (np.where(decisions > 0, 1.0, -1.0) @ sides + n_clusters - 1) / 2
    confidence = decisions @ sides
    return wins + confidence / (3 * (np.abs(confidence) + 1))
