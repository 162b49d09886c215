"""The installed parts, each once whatever its aliases, and J computed without the package."""

import numpy as np
import pytest
from helpers import solver_names, variance_by_definition
from sklearn.svm import SVC

import kernelclust as kc
from kernelclust import registry
from kernelclust.protocols import KernelBlocks


def names(kind):
    return [part.name for part in registry.listing() if part.kind == kind]


COMBINERS = [kc.part("combiner", name) for name in names("combiner")]
COMBINERS.append(kc.part("combiner", "polynomial", offset=0))
NORMS = [1, 2, None]

solvers = pytest.mark.parametrize("solver", solver_names())
searches = pytest.mark.parametrize("search", names("label_search"))
combiners = pytest.mark.parametrize("combiner", COMBINERS, ids=repr)
homogeneous_combiners = pytest.mark.parametrize("combiner", [c for c in COMBINERS if c.homogeneous], ids=repr)


def tight(solver):
    return kc.part("solver", solver, tol=1e-6)


def combined(combiner, kernels, theta):
    return combiner.combine(KernelBlocks.square(kernels), theta)


def reference_objective(kernel, labels, C=1.0, ratio=True):
    """J, from the optimum of an ordinary SVM on the kernel K / E, for each cluster against the rest."""
    names, sizes = np.unique(labels, return_counts=True)
    k, total = len(names), 0.0
    block = kernel - kernel.mean()  # an offset wastes SVC's digits
    block = block / (variance_by_definition(kernel, labels) if ratio else 1)
    for name, size in zip(names, sizes, strict=True):
        svm = SVC(kernel="precomputed", C=C, tol=1e-7).fit(block, labels == name)
        beta, support = svm.dual_coef_[0], svm.support_
        value = np.abs(beta).sum() - beta @ block[np.ix_(support, support)] @ beta / 2
        total += value * (1 + (k - 2) * len(labels) / (k * size)) / (k * (k - 1))
    return total
