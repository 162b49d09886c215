"""The RMKC objective as a function."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust._numeric.arrays import dense
from kernelclust.data.checks import check_number
from kernelclust.data.columns.views import TypedView
from kernelclust.data.read import read_training_views
from kernelclust.data.split import split_views
from kernelclust.methods.margin.objective import MarginSettings
from kernelclust.methods.margin.rest import RestObjective
from kernelclust.protocols import KernelBlocks, checked, describe


def ratio_objective(
    kernels: Any, theta: Any, labels: Any, *, C: float = 1.0, combiner: Any = "linear", solver: Any = "smo"
) -> float:
    """Return J(θ, y), the ratio of variance to margin that RMKC minimises.

    `kernels` is one N × N kernel, a list of them or an N × N × V stack, used as given, without
    normalisation. `theta` has one weight for each, and `labels` takes two values or more.
    """
    tables, _ = split_views(kernels, None, precomputed=True)
    untyped = {name: TypedView(name) for name in tables}
    views, _ = read_training_views(tables, untyped, dict.fromkeys(tables, "kernel"), allow_absent=False)
    blocks = KernelBlocks.square([dense(view.read().values[:, view.read().positions]) for view in views])
    weights = np.atleast_1d(np.asarray(theta, dtype=float))
    if (
        weights.shape != (len(blocks),)
        or not (np.isfinite(weights) & (weights >= 0)).all()
        or not weights.any()
    ):
        raise ValueError(f"theta must be {len(blocks)} non-negative weights, not all zero; got {theta!r}")
    values, codes = np.unique(labels, return_inverse=True)
    if len(values) < 2 or codes.shape != (views.n_samples,):
        raise ValueError(
            f"labels must give one of at least two values to each of the {views.n_samples} samples"
        )
    settings = MarginSettings(registry.resolve("solver", solver), check_number("C", C, above=True))
    part = registry.resolve("combiner", combiner)
    combined = checked(part, "a combined kernel", part.combine(blocks, weights), blocks.shape)
    state = RestObjective(combined, codes, settings).state
    if not all(solution.converged for solution in state.solutions):
        warn(f"{describe(settings.solver)} did not converge", ConvergenceWarning)
    return state.value
