"""Keeps views that would win for the wrong reason from taking over in silence."""

import attrs
import numpy as np

from kernelclust._messages import Advised, examples, note, warn
from kernelclust._numeric.arrays import distinct_groups
from kernelclust.cohorts.reference import ReferenceSet
from kernelclust.cohorts.spaces import reduced
from kernelclust.data.table import ViewLayout
from kernelclust.features.basis import Basis
from kernelclust.graphs.dependence import few_valued, lone_split
from kernelclust.protocols import KernelBlocks


def lets_it_compete(problem: str, guard: str) -> Advised:
    return Advised.of(problem, f"({guard}=False lets it compete)", f"(--set {guard}=false lets it compete)")


def view_groups(basis: Basis, blocks: KernelBlocks) -> np.ndarray:
    """Return views × samples numbers, which equal samples share."""
    first_kernels = np.unique(basis.view_of_kernel, return_index=True)[1]
    return np.array([distinct_groups(blocks.matrices[kernel]) for kernel in first_kernels])


def check_distinct(groups: np.ndarray, names: list[str], n_clusters: int) -> None:
    n_distinct = np.unique(groups, axis=1).shape[1]
    if n_distinct < n_clusters:
        raise ValueError(
            f"view{'s' * (len(names) > 1)} {examples(names)}: only {n_distinct} distinct "
            f"sample{'s' * (n_distinct > 1)} among n_samples={groups.shape[1]}, "
            f"fewer than n_clusters={n_clusters}"
        )


def usable_kernels(basis: Basis, groups: np.ndarray, n_clusters: int, guard_discrete: bool) -> np.ndarray:
    """Return a mask of the kernels that may take weight: not constant, nor few-valued beside richer."""
    basis.warn_of_narrow_kernels()
    usable = np.array([not kernel.constant for kernel in basis.kernels])
    owners, counts = basis.view_of_kernel, groups.max(axis=1) + 1
    usable &= counts[owners] > 1
    if not usable.any():
        return ~usable
    few = np.array([few_valued(each, n_clusters) for each in groups])
    guard_discrete = guard_discrete and (usable & ~few[owners]).any()
    for view, inputs in enumerate(basis.inputs):
        if not usable[owners == view].any():
            note(f"view {inputs.name!r} is constant, so it gets no weight")
        elif guard_discrete and few[view]:
            usable[owners == view] = False
            problem = (
                f"view {inputs.name!r} has only {counts[view]} distinct values, so splitting by it would "
                "look perfect whatever it means; it gets no weight "
            )
            warn(lets_it_compete(problem, "guard_discrete"))
    return usable


def warn_of_narrow_winner(layouts: list[ViewLayout], view_weights: np.ndarray) -> None:
    """Warn if a single column won, since any one splits with little variance left, even one of pure noise."""
    widest = max(layout.width or np.inf for layout in layouts)
    for layout, weight in zip(layouts, view_weights, strict=True):
        if layout.width == 1 and widest > 1 and weight > 0.5:
            warn(
                f"view {layout.name!r} is a single column and took {weight:.0%} of the weight; one column is "
                "easy to split whatever it means, so compare with a fit that leaves it out"
            )


def warn_of_lone_split(reference: ReferenceSet) -> None:
    """Warn if the clusters follow one view alone, while the views agree on something else."""
    if len(reference.views) < 2:
        return
    # A copy, since what is worked out here need not stay with the model.
    own = attrs.evolve(reference, views={name: attrs.evolve(view) for name, view in reference.views.items()})
    presence = np.array(list(own.presence.values()))
    if (found := lone_split(list(own.rows.values()), presence, own.labels, reduced)) is not None:
        warn(
            Advised.of(
                f"the clusters follow a split that only view {list(own.views)[found]!r} has, while "
                "the views agree on something else. It may be a batch effect in that view; if so, give "
                "each sample's batch as ",
                "batch=, or leave the view out",
                "--batch, or leave the view out",
            )
        )
