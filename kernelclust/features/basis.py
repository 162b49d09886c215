"""The basis kernels of a model: fitted on the training views, evaluated on any."""

import copy
import itertools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust._numeric.arrays import dense
from kernelclust.data.convert import as_objects
from kernelclust.data.precomputed import looks_definite
from kernelclust.data.table import View, Views
from kernelclust.features.block_store import BlockStore
from kernelclust.protocols import (
    BasisKernel,
    KernelBlocks,
    KernelRows,
    Matrix,
    Samples,
    State,
    TrainingView,
    ViewPreparation,
    blaming,
    checked,
    describe,
)

Kernels = Mapping[str, list[BasisKernel]]
"""The kernel parts of each view, by its name."""

_NARROW = 0.02  # of a sample's likeness to itself; if all others together have less, the diagonal decides
_PROBE_ROWS = 100


def form_for(name: str, kernels: list[BasisKernel]) -> str:
    """Return the form in which a view must be read to serve these kernels."""
    takes = {kernel.takes for kernel in kernels}
    if "kernel" in takes and len(takes) > 1:
        raise ValueError(f"view {name!r} cannot be both a precomputed kernel and the input of other kernels")
    return "kernel" if "kernel" in takes else "objects" if takes == {"objects"} else "numbers"


def fit_scaling(view: View, scaling: str) -> tuple[ViewPreparation, State]:
    """Return the preparation that a value of `scaling` selects, and what it learns from the view."""
    part = registry.part("preparation", "scaled", scaling=scaling)
    return part, part.fit(TrainingView(view.data if scaling == "none" else view.read(), view.data))


@attrs.frozen(eq=False)
class ViewInputs:
    """A view's training samples in each form that its kernels take, and the way to those forms."""

    name: str
    preparation: ViewPreparation
    """Gives the form "scaled", from `state`."""
    state: State
    training: dict[str, Samples]
    present: np.ndarray

    @classmethod
    def fit(cls, view: View, takes: set[str], scaling: str) -> "ViewInputs":
        part, state = fit_scaling(view, scaling if "scaled" in takes else "none")
        return cls(view.name, part, state, dict.fromkeys(sorted(takes)), view.present).with_training(view)

    def with_training(self, view: View) -> "ViewInputs":
        samples = view.read()
        training = self.convert(samples)
        for form, rows in training.items():
            if isinstance(rows, KernelRows):  # only the column numbers are needed later
                training[form] = attrs.evolve(rows, values=np.empty((rows.shape[0], 0)))
            elif rows is samples:  # the caller may change their array after the fit
                training[form] = copy.deepcopy(rows) if rows.dtype == object else rows.copy()
        return attrs.evolve(self, training=training, present=view.present)

    def convert(self, samples: Samples) -> dict[str, Samples]:
        converted = dict.fromkeys(self.training, samples)
        if "scaled" in converted:
            converted["scaled"] = self.preparation.transform(samples, self.state)
        if "objects" in converted and samples.ndim == 2:
            converted["objects"] = as_objects(self.name, dense(samples))
        return converted


@attrs.frozen(eq=False)
class FittedKernel:
    """One basis kernel on one view."""

    name: str
    view: int
    part: BasisKernel
    state: State
    divisor: float
    definite: bool
    constant: bool
    narrow: bool = False
    """Is it nearly the identity on the training samples?"""


def _block(part: Any, state: State, inputs: ViewInputs, rows: Samples) -> tuple[Matrix, np.ndarray | None]:
    training, place = inputs.training[part.takes], f" on view {inputs.name!r}"
    n_rows = rows.shape[0]
    with blaming(part, inputs.name):
        block, diagonal = part.block(rows, training, state), part.diagonal(rows, state)
    checked(part, "a block", block, (n_rows, training.shape[0]), place)
    if diagonal is not None or part.takes != "kernel":
        checked(part, "a diagonal", diagonal, (n_rows,), place)
    return (sparse.csr_array(block) if sparse.issparse(block) else block), diagonal


def _spread(block: Matrix, definite: bool) -> float:
    """Return the feature-space variance or, for a graph, the mean degree. It is 0 for a constant kernel."""
    n = block.shape[0]
    level = float(np.abs(block.diagonal()).mean())
    if not definite:
        return float(abs(block).sum()) / n
    variance = float(block.diagonal().mean(dtype=float) - block.sum(dtype=float) / n**2)
    return variance if variance > 1e-13 * level else 0.0


def _is_narrow(block: Matrix) -> bool:
    some = slice(None, None, -(-block.shape[0] // _PROBE_ROWS))
    own = np.abs(block.diagonal()[some])
    return block.shape[0] > 1 and bool(np.mean(abs(block[some]).sum(axis=1) - own < _NARROW * own) > 0.5)


def _members(kernels: list[Any], inputs: ViewInputs) -> list[Any]:
    members: list[Any] = []
    for kernel in kernels:
        with blaming(kernel, inputs.name):
            members += (
                kernel.members(inputs.training[kernel.takes]) if hasattr(kernel, "members") else [kernel]
            )
    return members


def _kernel_name(view: str, part: Any) -> str:
    fields = attrs.fields(type(part)) if attrs.has(type(part)) else ()
    changed = [
        (f.alias, getattr(part, f.name))
        for f in fields
        if not np.array_equal(getattr(part, f.name), f.default)
    ]
    settings = ", ".join(
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}" for key, value in changed
    )
    return f"{view}:{getattr(part, 'name', type(part).__name__)}" + (f"({settings})" if settings else "")


@attrs.frozen(eq=False)
class Basis:
    """Everything needed to compute the basis kernels between new and training samples."""

    inputs: list[ViewInputs]
    kernels: list[FittedKernel]
    diagonals: np.ndarray
    means: np.ndarray | None = None
    """V × N column means of dense kernels, which stand in for a new sample that a view lacks."""

    @property
    def n_samples(self) -> int:
        return self.diagonals.shape[1]

    @property
    def view_of_kernel(self) -> np.ndarray:
        return np.array([kernel.view for kernel in self.kernels])

    @property
    def varying(self) -> np.ndarray:
        """A mask of the kernels that are not constant; of all, if none varies."""
        varying = np.array([not kernel.constant for kernel in self.kernels])
        return varying if varying.any() else ~varying

    @property
    def row_entries(self) -> int:
        """About how many numbers `blocks` holds for each new sample."""
        tables = [rows for inputs in self.inputs for rows in inputs.training.values()]
        widths = [rows.shape[1] for rows in tables if isinstance(rows, np.ndarray) and rows.ndim == 2]
        widths += [np.max(np.asarray(rows.positions)) for rows in tables if isinstance(rows, KernelRows)]
        return self.n_samples * len(self.kernels) + int(sum(widths))

    def warn_of_narrow_kernels(self) -> None:
        """Warn of kernels that are nearly the identity, unless they are the narrowest of several widths."""
        wide = {(kernel.view, type(kernel.part)) for kernel in self.kernels if not kernel.narrow}
        for kernel in (k for k in self.kernels if (k.view, type(k.part)) not in wide):
            remedy = "give it a larger sigma" if hasattr(kernel.part, "sigma") else "use a wider one"
            warn(
                f"kernel {kernel.name!r} is so narrow that it is nearly the identity: most samples resemble "
                f"no other, so the result may be arbitrary; {remedy}"
            )

    def blocks(self, views: Views) -> KernelBlocks:
        """Return the new × training block of every kernel. Views that it has no kernel on are ignored."""
        by_name = {view.name: view for view in views}
        views = Views([by_name[inputs.name] for inputs in self.inputs])
        store = BlockStore(len(self.kernels), views.n_samples, self.n_samples)
        for position, (view, inputs) in enumerate(zip(views, self.inputs, strict=True)):
            rows = inputs.convert(view.read()) if view.present.any() else None
            for kernel in (kernel for kernel in self.kernels if kernel.view == position):
                if rows is None:
                    computed: Any = sparse.csr_array((0, inputs.present.sum())), np.empty(0)
                else:
                    computed = _block(kernel.part, kernel.state, inputs, rows[kernel.part.takes])
                store.add(*_borrowed(computed, view), kernel.divisor, view.present, inputs.present)
        blocks = self._assemble(store, views)
        if self.means is None or blocks.row_present is None or store.stack is None:
            return blocks
        kernels, samples = np.nonzero(~blocks.row_present)
        store.stack[kernels, samples] = self.means[kernels]
        if store.diagonals is not None:
            store.diagonals[kernels, samples] = self.diagonals.mean(axis=1)[kernels]
        return KernelBlocks(store.stack, store.diagonals, self.diagonals)

    def of_views(self, kept: np.ndarray) -> "Basis":
        """Return the basis with only the views in this mask, and their kernels."""
        own, numbers = kept[self.view_of_kernel], np.cumsum(kept) - 1
        kernels = [attrs.evolve(k, view=int(numbers[k.view])) for k in itertools.compress(self.kernels, own)]
        means = None if self.means is None else self.means[own]
        return Basis(list(itertools.compress(self.inputs, kept)), kernels, self.diagonals[own], means)

    def refit(self, views: Views) -> "tuple[Basis, KernelBlocks]":
        """Return the same kernels in the same units, fitted on other training samples."""
        parts = [[k.part for k in self.kernels if k.view == view] for view in range(len(self.inputs))]
        return (
            BasisPlan(views, self.inputs, parts)
            .with_views(views)
            .fit([kernel.divisor for kernel in self.kernels])
        )

    def _assemble(self, store: BlockStore, views: Views) -> KernelBlocks:
        rows = np.array([view.present for view in views])[self.view_of_kernel]
        columns = np.array([inputs.present for inputs in self.inputs])[self.view_of_kernel]
        masks = (None, None) if rows.all() and columns.all() else (rows, columns)
        return KernelBlocks(store.result(), store.diagonals, self.diagonals, *masks)


def _borrowed(computed: tuple[Matrix, Any], view: View) -> tuple[Matrix, Any]:
    """A precomputed block may be the caller's own array, which must not be scaled in place."""
    block, diagonal = computed
    return (block.view() if view.form == "kernel" and not sparse.issparse(block) else block), diagonal


@attrs.frozen(eq=False)
class BasisPlan:
    """Scaled training views and the kernels to put on them; no N × N array yet."""

    views: Views
    inputs: list[ViewInputs]
    kernels: list[list[BasisKernel]]
    normalize: bool = True
    """Bring each kernel to unit spread?"""

    @classmethod
    def make(
        cls,
        views: Views,
        kernels: Kernels,
        scalings: Mapping[str, str],
        normalize: bool = True,
    ) -> "BasisPlan":
        inputs = [
            ViewInputs.fit(view, {kernel.takes for kernel in kernels[view.name]}, scalings[view.name])
            for view in views
        ]
        return cls(views, inputs, [], normalize).with_kernels(kernels)

    @property
    def n_kernels(self) -> int:
        return sum(map(len, self.kernels))

    def with_views(self, views: Views) -> "BasisPlan":
        """Return the plan for other training samples, scaled as these were."""
        inputs = [each.with_training(view) for each, view in zip(self.inputs, views, strict=True)]
        return attrs.evolve(self, views=views, inputs=inputs)

    def with_kernels(self, kernels: Kernels) -> "BasisPlan":
        return attrs.evolve(self, kernels=[_members(kernels[each.name], each) for each in self.inputs])

    def fit(self, divisors: list[float] | None = None) -> tuple[Basis, KernelBlocks]:
        """Fit the kernels; return them with their training blocks, in the units of any `divisors`."""
        n = self.views.n_samples
        store = BlockStore(self.n_kernels, n, n)
        fitted: list[FittedKernel] = []
        for position, (view, inputs) in enumerate(zip(self.views, self.inputs, strict=True)):
            rows = {"kernel": view.read()} if view.form == "kernel" else inputs.training
            for part in self.kernels[position]:
                with blaming(part, view.name):
                    state = part.fit(rows[part.takes])
                if not isinstance(state, dict):
                    raise ValueError(
                        f"{describe(part)} must return a dict from fit, not {type(state).__name__}"
                    )
                block, diagonal = _borrowed(_block(part, state, inputs, rows[part.takes]), view)
                definite = part.definite and (view.form != "kernel" or looks_definite(block))
                spread = _spread(block, definite)
                divisor = divisors[len(fitted)] if divisors else spread if self.normalize and spread else 1.0
                narrow = definite and _is_narrow(block)
                store.add(block, diagonal, divisor, view.present, view.present)
                name = _kernel_name(view.name, part)
                fitted.append(
                    FittedKernel(name, position, part, state, divisor, definite, not spread, narrow)
                )
                del block  # or it would still be held while the next one is built
        stack, complete = store.result(), all(view.present.all() for view in self.views)
        fills = complete and isinstance(stack, np.ndarray) and any(v.form != "numbers" for v in self.views)
        means = np.ones(n) / n @ np.asarray(stack) if fills else None
        basis = Basis(self.inputs, fitted, np.asarray(store.diagonals), means)
        return basis, basis._assemble(store, self.views)
