"""Chooses WeightedKernelPCA's kernel parameters on a validation part."""

import functools

import attrs
import numpy as np

from kernelclust._numeric.threads import run_all
from kernelclust.data.table import Views
from kernelclust.features.basis import Basis, BasisPlan, Kernels
from kernelclust.methods.spectral.prototypes import Partition
from kernelclust.methods.spectral.selection import CRITERIA, Trial, relative_gaps
from kernelclust.methods.spectral.spectrum import Spectrum
from kernelclust.methods.spectral.steps import SpectralSteps
from kernelclust.protocols import KernelBlocks, Matrix

_MOST_SAMPLES = 2000
_FEWEST_SAMPLES = 12  # below this a validation part says nothing
_VALIDATION_SHARE = 0.25


def _candidates(plan: BasisPlan, varied: bool) -> list[Kernels]:
    """Return the candidates from narrow to wide. Each takes the same step along every kernel's widths."""
    versions = {
        inputs.name: [
            k.candidates(inputs.training[k.takes]) if varied and hasattr(k, "candidates") else [k]
            for k in kernels
        ]
        for inputs, kernels in zip(plan.inputs, plan.kernels, strict=True)
    }
    steps = max(len(listed) for lists in versions.values() for listed in lists)
    return [
        {name: [listed[step * len(listed) // steps] for listed in lists] for name, lists in versions.items()}
        for step in range(steps)
    ]


def _split(views: Views, seed: int) -> tuple[Views, Views]:
    order = np.random.default_rng(seed).permutation(views.n_samples)[:_MOST_SAMPLES]
    held = np.sort(order[: int(_VALIDATION_SHARE * len(order))])
    kept = np.union1d(order[len(held) :], [view.present.argmax() for view in views])
    return views.take(kept), views.take(held)


def _smallest_share(values: np.ndarray, labels: np.ndarray) -> float:
    """Return the smallest cluster's share of the samples; 0 if the graph has more pieces than clusters."""
    return 0.0 if relative_gaps(values)[-1] < 1e-9 else float(np.bincount(labels).min() / len(labels))


@attrs.frozen(eq=False)
class Choice:
    """Kernels fitted on all the samples, with whatever was worked out in choosing them."""

    basis: Basis
    blocks: KernelBlocks
    scores: dict[str, float] = attrs.field(factory=dict)
    theta: np.ndarray | None = None
    spectrum: Spectrum | None = None

    def solved_at(self, theta: np.ndarray) -> Spectrum | None:
        return self.spectrum if self.theta is not None and np.array_equal(theta, self.theta) else None


class Selector:
    """Tries versions of a plan's kernels."""

    def __init__(
        self, method: SpectralSteps, plan: BasisPlan, criterion: str | None, n_jobs: int | None
    ) -> None:
        self.method, self.plan, self.criterion, self.n_jobs = method, plan, criterion, n_jobs
        self.candidates = _candidates(plan, criterion is not None)
        self.middle = self.candidates[(len(self.candidates) - 1) // 2]

    def fitted(self, kernels: Kernels) -> Choice:
        return Choice(*self.plan.with_kernels(kernels).fit())

    def _graph(self, basis: Basis, blocks: KernelBlocks) -> tuple[np.ndarray, Matrix]:
        theta = self.method.theta(basis, basis.varying)
        return theta, self.method.graph(basis, blocks, theta)

    def _cluster(self, kernel: Matrix, n_clusters: int) -> tuple[Spectrum, Partition, np.ndarray]:
        """Return the solution, with one vector more for the eigengap, then its clusters and the embedding."""
        width = self.method.width(n_clusters)
        solved = self.method.solve(kernel, width + 1)
        embedding = solved.leading(width).embed(kernel)
        return solved, self.method.group(embedding, n_clusters), embedding

    def _evaluate(
        self, part: BasisPlan, validation: Views, n_clusters: int, kernels: Kernels
    ) -> tuple[str, float, float]:
        """Return a candidate's name, its score, and the share of its smallest cluster."""
        basis, blocks = part.with_kernels(kernels).fit()
        theta, kernel = self._graph(basis, blocks)
        del blocks
        solved, partition, embedding = self._cluster(kernel, n_clusters)
        block = self.method.combine(basis.blocks(validation), theta)
        held_out = solved.leading(embedding.shape[1]).embed(block)
        score = CRITERIA[str(self.criterion)](Trial(solved.values, partition, embedding, held_out, block))
        name = ", ".join(each.name for each in basis.kernels)
        return name, score, _smallest_share(solved.values, partition.labels(embedding))

    def choose_kernels(self, n_clusters: int) -> Choice:
        too_few = self.plan.views.n_samples < max(4 * n_clusters, _FEWEST_SAMPLES)
        if self.criterion is None or len(self.candidates) == 1 or n_clusters == 1 or too_few:
            return self.fitted(self.middle)
        training, validation = _split(self.plan.views, self.method.seed)
        evaluate = functools.partial(self._evaluate, self.plan.with_views(training), validation, n_clusters)
        names, scores, shares = zip(*run_all(evaluate, self.candidates, self.n_jobs), strict=True)
        curve = dict(zip(names, scores, strict=True))
        # Among equals the widest wins: it is the least likely to fall apart on new samples.
        best = len(scores) - 1 - int(np.argmax(np.round(scores[::-1], 6)))
        # A kernel that held together on the training part may still shed outliers on all the samples.
        for kernels in self.candidates[best:-1]:
            basis, blocks = self.plan.with_kernels(kernels).fit()
            theta, kernel = self._graph(basis, blocks)
            solved, partition, embedding = self._cluster(kernel, n_clusters)
            if _smallest_share(solved.values, partition.labels(embedding)) > shares[best] / 5:
                return Choice(basis, blocks, curve, theta, solved)
            del blocks, kernel  # or they would still be held while the next are built
        return attrs.evolve(self.fitted(self.candidates[-1]), scores=curve)
