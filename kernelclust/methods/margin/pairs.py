"""One hyperplane for each pair of classes or clusters, and the sum of their J."""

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


def of_pair(
    kernel: np.ndarray,
    labels: np.ndarray,
    pair: Pair,
    settings: MarginSettings,
    beta: np.ndarray | None = None,
) -> tuple[np.ndarray, MarginObjective]:
    """Return the samples of two clusters, and the objective on them alone."""
    members, block = np.flatnonzero((labels == pair[0]) | (labels == pair[1])), kernel
    if len(members) < len(labels):
        block = np.empty((len(members), len(members)))
        _gather(kernel, members, block)
    return members, MarginObjective(block, np.where(labels[members] == pair[1], 1.0, -1.0), settings, beta)


class PairwiseObjective:
    """Σ J over the pairs of clusters, each pair with its own variance and hyperplane."""

    def __init__(
        self,
        kernel: np.ndarray,
        labels: np.ndarray,
        settings: MarginSettings,
        previous: PairwiseState | None = None,
    ) -> None:
        """`previous` is a warm start with the same labels, which may come from another kernel."""
        kernel, pairs = np.ascontiguousarray(kernel), {}
        for pair in all_pairs(labels.max() + 1):
            beta = None if previous is None else previous.pairs[pair].margin.solution.beta
            members, objective = of_pair(kernel, labels, pair, settings, beta)
            pairs[pair] = PairState(members, objective.state)
        self.state = PairwiseState.of(labels, pairs)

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
