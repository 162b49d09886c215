"""Checks of a part at work with the other installed parts, and inside an estimator."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import kernelclust
from kernelclust import registry
from kernelclust._numeric.arrays import dense
from kernelclust.methods.margin.objective import MarginObjective, MarginSettings
from kernelclust.methods.spectral.spectrum import fit_spectrum
from kernelclust.protocols import KernelBlocks, KernelRows, describe
from kernelclust.testing._case import Case, Inapplicable, require, require_close
from kernelclust.testing._methods import estimator
from kernelclust.testing._searches import N_SEARCHED, searched

_USUAL = {"combiner": "linear", "solver": "smo", "label_search": "least_confident", "weighting": "njw"}
_MARGIN, _SPECTRAL = ("combiner", "solver", "label_search"), ("combiner", "weighting")
_FACTORS = (2.0**-20, 2.0**20)  # powers of two rescale exactly, so ties are broken the same way

Partners = Mapping[str, list[Any]]


def _teams(part: Any, kinds: tuple[str, ...], partners: Partners) -> Iterator[dict[str, Any]]:
    """The part with the usual partners, then with each other one in turn."""
    usual = {kind: registry.part(kind, _USUAL[kind]) for kind in kinds} | {part.kind: part}
    yield usual
    for kind in kinds:
        if kind != part.kind:
            yield from (usual | {kind: other} for other in partners[kind] if other != usual[kind])


def _rescaled(combiner: Any, blocks: KernelBlocks, theta: np.ndarray) -> dict[str, np.ndarray]:
    """Combined kernels that must all give the result of K(θ), by what was done to them."""
    kernel = dense(combiner.combine(blocks, theta))
    kernels = {f"K is multiplied by {factor:.0e}": factor * kernel for factor in _FACTORS}
    if combiner.homogeneous:
        for p in (1, 2):
            unit = theta / np.linalg.norm(theta, p)
            kernels[f"θ is brought to unit {p}-norm"] = dense(combiner.combine(blocks, unit))
        larger = KernelBlocks.square(1000 * blocks.matrices)
        kernels["every basis kernel is multiplied by 1000"] = dense(combiner.combine(larger, theta))
    return kernels


def _margin_invariance(case: Case, team: dict[str, Any]) -> None:
    some, fixed = np.arange(N_SEARCHED), np.zeros(N_SEARCHED, dtype=bool)
    blocks, theta, y = case.blocks().take(some, some), case.theta(), case.labels(N_SEARCHED)
    solver, search, kernel = (
        team["solver"],
        team["label_search"],
        dense(team["combiner"].combine(blocks, theta)),
    )
    before, found = searched(search, solver, kernel, y, 4, fixed)
    tolerance = 1e-6 + 10 * solver.tol
    require(found.value <= before * (1 + tolerance), f"J rose from {before:.6g} to {found.value:.6g}")
    for change, other in _rescaled(team["combiner"], blocks, theta).items():
        value = MarginObjective(other, found.labels, MarginSettings(solver, 1.0)).value
        require_close(value, found.value, f"J changes when {change}", tolerance)
    if solver.name == _USUAL["solver"]:  # others may round differently at each scale, and so break ties
        for factor in _FACTORS:
            value = searched(search, solver, factor * kernel, y, 4, fixed)[1].value
            require_close(value, found.value, f"the search ends at another J on {factor:.0e} × K", tolerance)


def _spectral_invariance(case: Case, team: dict[str, Any]) -> None:
    def geometry(kernel: np.ndarray) -> np.ndarray:
        embedding = fit_spectrum(kernel, team["weighting"], 3, solver="dense").embed(kernel)
        return embedding @ embedding.T / np.sum(embedding**2)

    blocks, theta = case.blocks(), case.theta()
    kernel = dense(team["combiner"].combine(blocks, theta))
    if kernel.min() >= 0 or not team["weighting"].needs_degrees:
        expected = geometry(kernel)
        for change, other in _rescaled(team["combiner"], blocks, theta).items():
            require_close(geometry(other), expected, f"the embedding changes shape when {change}", 1e-5)


def scale_and_norm_invariance(case: Case, partners: Partners) -> None:
    part = case.part
    for kinds, check in [(_MARGIN, _margin_invariance), (_SPECTRAL, _spectral_invariance)]:
        if part.kind in kinds or (part.kind == "kernel" and (part.definite or kinds == _SPECTRAL)):
            for team in _teams(part, kinds, partners):
                try:
                    check(case, team)
                except AssertionError as error:
                    others = " and ".join(describe(other) for other in team.values() if other is not part)
                    raise AssertionError(f"with {others}, {error}") from None


def parameters(case: Case) -> None:
    """Recipes and saved models rebuild a part from its parameters."""
    part, given = case.part, registry.parameters_of(case.part)
    try:
        json.dumps(given, default=lambda value: value.tolist())
    except AttributeError:
        raise AssertionError(f"its parameters {given} are not all numbers, strings or lists") from None
    require(repr(type(part)(**given)) == repr(part), "its parameters do not rebuild it")


def saved_model(case: Case) -> None:
    part = case.part
    samples = case.samples if part.kind in ("kernel", "preparation") else case.rng.normal(size=(case.n, 4))
    if registry.installed().identify(part) is None:
        raise Inapplicable("it is neither installed nor registered")
    X = {"view": samples.values if isinstance(samples, KernelRows) else samples}
    if part.kind in ("solver", "label_search"):
        X = {"view": samples[:N_SEARCHED]}
        model: Any = kernelclust.RMKC(kernels="rbf", n_init=1)
    elif part.kind == "preparation":
        model = kernelclust.AutoCluster(2)
    elif part.kind in ("method", "member"):
        model = estimator(part, 2)
    else:
        model = kernelclust.WeightedKernelPCA(kernels="rbf", weighting="identity", criterion=None)
    if part.kind != "member":
        model.set_params(random_state=0, **{"kernels" if part.kind == "kernel" else part.kind: part})
    model.fit(X)
    with tempfile.TemporaryDirectory() as folder:
        kernelclust.save(model, Path(folder, "model.kcm"))
        loaded = kernelclust.load(Path(folder, "model.kcm"))
    method = next(name for name in ("decision_function", "transform", "predict") if hasattr(model, name))
    require_close(getattr(loaded, method)(X), getattr(model, method)(X), "a saved model scores differently")
