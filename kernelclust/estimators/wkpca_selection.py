"""Chooses WeightedKernelPCA's number of clusters, and its kernel parameters on a validation part."""

from typing import Any

import numpy as np

from kernelclust._numeric.threads import run_all
from kernelclust.engine.spectral.selection import CRITERIA, Trial, cluster_count_curve, relative_gaps
from kernelclust.protocols import Matrix
from kernelclust.views.basis import Basis, BasisPlan
from kernelclust.views.table import Views

Kernels = dict[str, list[Any]]

_MOST_SAMPLES = 2000
_FEWEST_SAMPLES = 12  # below this a validation part says nothing
_VALIDATION_SHARE = 0.25


def _candidates(plan: BasisPlan, varied: bool) -> list[Kernels]:
    """From narrow to wide. Each candidate takes the same step along every kernel's own versions."""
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


def _smallest_share(trial: Trial) -> float:
    """The smallest cluster's share of the samples; 0 if the graph has more pieces than clusters."""
    if relative_gaps(trial.values)[-1] < 1e-9:
        return 0.0
    return float(np.bincount(trial.partition.labels(trial.training)).min() / len(trial.training))


class Selector:
    """Tries versions of a model's kernels, using the model's own steps."""

    def __init__(self, model: Any, plan: BasisPlan) -> None:
        self.model, self.plan = model, plan
        self.candidates = _candidates(plan, model.criterion is not None)
        self.middle = self.candidates[(len(self.candidates) - 1) // 2]

    def _kernel(
        self, plan: BasisPlan, kernels: Kernels, theta: np.ndarray | None = None
    ) -> tuple[Basis, np.ndarray, Matrix]:
        plan = plan.with_kernels(kernels)
        basis, blocks = plan.fit(None if self.model.normalize_kernels else [1.0] * plan.n_kernels)
        theta = self.model._theta(basis, basis.varying) if theta is None else theta
        return basis, theta, self.model._graph(basis, blocks, theta)

    def combined(self, kernels: Kernels, theta: np.ndarray | None = None) -> Matrix:
        """The combined kernel of all the samples."""
        return self._kernel(self.plan, kernels, theta)[2]

    def _trial(
        self, plan: BasisPlan, kernels: Kernels, validation: Views | None, count: int
    ) -> tuple[str, Trial]:
        model, width = self.model, self.model._width(count)
        basis, theta, kernel = self._kernel(plan, kernels)
        block = kernel[:1] if validation is None else model._combined(basis.blocks(validation), theta)
        solved = model._solve(kernel, width + 1)
        spectrum = solved.leading(width)
        training = spectrum.embed(kernel)
        trial = Trial(solved.values, model._group(training, count, 0), training, spectrum.embed(block), block)
        return ", ".join(each.name for each in basis.kernels), trial

    def choose_count(self) -> tuple[dict[int, float], int]:
        """The score of each number of clusters, and the best; 1 if there is no structure."""
        model, n = self.model, self.plan.views.n_samples
        if n < _FEWEST_SAMPLES:
            return {}, 1
        kernel, largest = self.combined(self.middle), max(2, min(model.max_clusters, n // 8))
        spectrum = model._solve(kernel, max(largest + 1, 9))
        curve, structured = cluster_count_curve(spectrum, spectrum.embed(kernel), largest, model._seed)
        return curve, max(curve, key=curve.__getitem__) if structured else 1

    def choose_kernels(self, n_clusters: int) -> tuple[dict[str, float], Kernels]:
        """The criterion for each candidate, and the kernels to use."""
        too_few = self.plan.views.n_samples < max(4 * n_clusters, _FEWEST_SAMPLES)
        if len(self.candidates) == 1 or n_clusters == 1 or too_few:
            return {}, self.middle
        training, validation = _split(self.plan.views, self.model._seed)
        part, criterion = self.plan.with_views(training), CRITERIA[self.model.criterion]

        def evaluate(kernels: Kernels) -> tuple[str, float, float]:
            name, trial = self._trial(part, kernels, validation, n_clusters)
            return name, criterion(trial), _smallest_share(trial)

        names, scores, shares = zip(*run_all(evaluate, self.candidates, self.model.n_jobs), strict=True)
        curve = dict(zip(names, scores, strict=True))
        # Among equals the widest wins: it is the least likely to fall apart on new samples.
        best = len(scores) - 1 - int(np.argmax(np.round(scores[::-1], 6)))
        # A kernel that held together on the training part may still shed outliers on all the samples.
        for kernels in self.candidates[best:-1]:
            if _smallest_share(self._trial(self.plan, kernels, None, n_clusters)[1]) > shares[best] / 5:
                return curve, kernels
        return curve, self.candidates[-1]
