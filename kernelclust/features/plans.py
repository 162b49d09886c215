"""The parameter `preparation`: what was asked for each view, and the choice that "auto" stands for."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from kernelclust import registry
from kernelclust._messages import examples, warn
from kernelclust.data.categories import Categories
from kernelclust.data.resources import require_free, rows_within
from kernelclust.data.table import View
from kernelclust.estimators._base.views import per_view
from kernelclust.features.basis import form_for
from kernelclust.features.kernel_features import KernelFeatures
from kernelclust.features.prepare import (
    COPIES,
    Intake,
    Options,
    PreparedView,
    checked_suitability,
    features_of,
    find_fault,
    fit_part,
    is_dense,
    refuse_faults,
    warn_of_unmeasured_zeros,
)
from kernelclust.graphs.dependence import coherence
from kernelclust.protocols import TrainingView, describe

_OPTIONS = ("kind", "name", "scaling", *attrs.fields_dict(Options))
_SCALINGS = ("auto", "standard", "common")
_FEWEST_JUDGED = 20
_TRIAL = 400  # samples on which preparations that tie are compared


@attrs.frozen
class Decision:
    """How a view was prepared."""

    kind: str
    settings: dict[str, Any]
    """A value for `preparation` that asks for the same again."""
    note: str
    """What was done and why, in plain words."""


@attrs.frozen(eq=False)
class _Offer:
    score: float
    evidence: str
    part: Any
    entry: registry.Entry


@contextlib.contextmanager
def _passing_over(entry: registry.Entry) -> Iterator[None]:
    """A stranger's package must not break every default fit."""
    try:
        yield
    except Exception as error:
        if entry.package == registry.GROUP:
            raise
        warn(f"package {entry.package}: {describe(entry.cls)} fails, and is left out: {error}")


def _offers(view: View, training: TrainingView, zero_rows_may_go: bool) -> list[_Offer]:
    """Each installed preparation that needs no parameter, suits the view and can take all of it."""
    offers = []
    for entry in registry.installed().entries:
        required = any(field.init and field.default is attrs.NOTHING for field in attrs.fields(entry.cls))
        if entry.cls.kind != "preparation" or required:
            continue
        with _passing_over(entry):
            part = entry.cls()
            score, evidence = checked_suitability(part, training)
            if score and find_fault(part, view, zero_rows_may_go) is None:
                offers.append(_Offer(score, evidence, part, entry))
    return offers


def _chosen(view: View, training: TrainingView, zero_rows_may_go: bool) -> tuple[Any, str]:
    """The most suitable preparation; among equals, the one under which the columns best agree."""
    offers, few = (
        _offers(view, training, zero_rows_may_go),
        attrs.evolve(training, rows=training.rows[:_TRIAL]),
    )
    tried: list[tuple[float, _Offer]] = []
    while not tried:  # the built-in fallback suits anything
        best = max(offer.score for offer in offers)
        tied = [offer for offer in offers if offer.score == best]
        offers = [offer for offer in offers if offer.score < best]
        if len(tied) == 1 and tied[0].entry.package == registry.GROUP:
            return tied[0].part, tied[0].evidence
        for offer in tied:
            with _passing_over(offer.entry):
                features = features_of(view.name, offer.part, fit_part(view.name, offer.part, few), few.rows)
                tried.append((coherence(features) if len(tied) > 1 else 0.0, offer))
    winner = max(tried, key=lambda trial: trial[0])[1]
    rivals = " or ".join(repr(offer.part.name) for _, offer in tried if offer is not winner)
    comparison = f", and its columns agree better about the samples this way than as {rivals}"
    return winner.part, winner.evidence + comparison * bool(rivals)


@attrs.frozen(eq=False)
class ViewPlan:
    """What the user asked for one view."""

    name: str
    part: Any
    """None if the choice is left to the data, or the view has kernels."""
    options: Options
    scaling: str
    kernels: list[Any]
    budget: Any = None
    categories: Categories = attrs.field(factory=lambda: Categories([]))

    @property
    def form(self) -> str:
        return form_for(self.name, self.kernels) if self.kernels else "mixed"

    def with_categories(self, view: View, table: Any) -> "ViewPlan":
        every_column = getattr(self.part, "name", None) == "categorical"
        return attrs.evolve(self, categories=Categories.find(view, table, every_column))

    def _part_for(self, view: View, training: TrainingView) -> tuple[Any, str]:
        found = registry.installed().identify(self.part)
        # A column of text is a category, whichever built-in kind was named for all the views.
        overruled = training.indicators is not None and found and found[1].package == registry.GROUP
        if self.part is not None and not overruled:
            return self.part, "this was asked for"
        if training.indicators is None and (self.options.log or self.scaling != "auto"):
            return registry.part("preparation", "continuous", scaling=self.scaling), "this was asked for"
        part, evidence = _chosen(view, training, self.options.zeros in ("auto", "absent"))
        rescaled = self.scaling != "auto" and "scaling" in registry.parameters_of(part)
        return attrs.evolve(part, scaling=self.scaling) if rescaled else part, evidence

    def fit(self, view: View, rows: np.ndarray, ids: Any) -> tuple[PreparedView | KernelFeatures, Decision]:
        """Learn the preparation from these rows."""
        if self.kernels:
            settings = {"kind": "kernel", "scaling": self.scaling, "log": False}
            note = "Seen through its kernels, as their leading components."
            return KernelFeatures.fit(view.take(rows), self.kernels, self.scaling), Decision(
                "kernel", settings, note
            )
        prepared, evidence = self._fit_part(view, self._affordable(view, rows), ids)
        prepared = prepared.denoised(prepared.without_zero_rows(view).take(rows), self.budget)
        return prepared, _decision(prepared, evidence)

    def _affordable(self, view: View, rows: np.ndarray) -> np.ndarray:
        """The first of the rows that the view has, as many as the budget holds."""
        filled = self.options.zeros == "missing" or is_dense(self.part)
        row_bytes = 8 * (view.data.shape[1] if filled else view.row_entries)
        rows = rows[view.present[rows]][: rows_within(self.budget, row_bytes, COPIES)]
        needed = row_bytes * len(rows) * COPIES
        require_free(
            needed, f"preparing view {view.name!r}", "set a smaller memory_budget, or use fewer columns"
        )
        return rows

    def _fit_part(self, view: View, rows: np.ndarray, ids: Any) -> tuple[PreparedView, str]:
        values = view.take(rows).read()
        intake = Intake.fit(values, self.options)
        training = intake.training_view(view, values, self.categories.indicators)
        del values
        if self.options.zeros == "auto":
            warn_of_unmeasured_zeros(view.name, training.rows)
        # Weighing the evidence makes more copies than a fit.
        judged = max(rows_within(self.budget, 8 * view.row_entries, 3 * COPIES), _FEWEST_JUDGED)
        few = attrs.evolve(training, rows=training.rows[:judged]) if judged < len(rows) else training
        part, evidence = self._part_for(view, few)
        if self.part is None and self.options.zeros == "auto" and find_fault(part, view):
            # It was chosen in spite of its rows of zeros, and a recipe must say so.
            intake = attrs.evolve(intake, options=attrs.evolve(self.options, zeros="absent"))
        refuse_faults(part, view, ids, intake.options)
        return PreparedView.fit(view.name, intake, part, training), evidence


def _decision(prepared: PreparedView, evidence: str) -> Decision:
    part, state, options = prepared.part, prepared.state, prepared.intake.options
    found = registry.installed().identify(part)
    name = found[0] if found else getattr(part, "name", type(part).__name__)
    parameters = {
        key: state.get(key, value) if isinstance(value, str) and value == "auto" else value
        for key, value in registry.parameters_of(part).items()
    }
    asked = {key: value for key, value in attrs.asdict(options).items() if value != getattr(Options(), key)}
    steps = ["zeros taken for gaps"] * (options.zeros == "missing") + ["logarithms taken"] * options.log
    steps += ["rows of zeros taken for absent"] * (options.zeros == "absent")
    if prepared.intake.kept is not None:
        steps.append(f"the {options.n_features:,} most variable columns kept")
    if hasattr(part, "describe"):
        steps.append(part.describe(state))
    if prepared.denoiser is not None:
        steps.append(
            f"reduced to {len(prepared.denoiser.shrinkage)} components, the noisier counting for less"
        )
    return Decision(
        name,
        {"kind": name if found else part, "scaling": "auto", "log": False, **parameters, **asked},
        f"Prepared as {name}, since {evidence or 'it suits best'}{': ' * bool(steps)}{'; '.join(steps)}.",
    )


def _by_view(setting: Any, names: list[str]) -> dict[str, Any]:
    if not isinstance(setting, Mapping) or (
        not set(map(str, setting)) <= set(names) and set(setting) & set(_OPTIONS)
    ):
        return dict.fromkeys(names, setting)
    given = {str(name): value for name, value in setting.items()}
    if unknown := [name for name in given if name not in names]:
        raise ValueError(
            f"preparation= names {examples(unknown)}, which is neither a view ({examples(names, 20)}) "
            f"nor an option ({', '.join(_OPTIONS)})"
        )
    return {name: given.get(name, "auto") for name in names}


def _plan(name: str, setting: Any, kernels: list[Any]) -> ViewPlan:
    given = dict(setting) if isinstance(setting, Mapping) else {"kind": setting}
    kind, scaling = given.pop("kind", given.pop("name", "auto")), given.pop("scaling", "auto")
    if scaling not in _SCALINGS:
        raise ValueError(registry.unknown_name("scaling", scaling, _SCALINGS))
    options = Options(**{key: given.pop(key) for key in attrs.fields_dict(Options) if key in given})
    by_kernels = isinstance(kind, str) and kind == "kernel"
    part: Any = (
        None
        if by_kernels or (isinstance(kind, str) and kind == "auto")
        else registry.resolve("preparation", kind)
    )
    parameters = registry.parameters_of(part)
    for option in given.keys() - parameters.keys():
        raise ValueError(registry.unknown_name("option", option, {*_OPTIONS, *parameters}))
    if part is not None and scaling != "auto":
        if "scaling" not in parameters:
            raise ValueError(f"scaling={scaling!r} does not apply to {describe(part)}")
        given["scaling"] = scaling
    if kernels and (part is not None or options != Options()):
        raise ValueError("the view has kernels, so its preparation can only set scaling")
    if by_kernels and not kernels:
        kernels = [registry.part("kernel", "precomputed")]
    return ViewPlan(name, attrs.evolve(part, **given) if given else part, options, scaling, kernels)


def plans(names: list[str], preparation: Any, kernels: Any = None, budget: Any = None) -> list[ViewPlan]:
    """The parameters `preparation`, `kernels` and `memory_budget`, checked and sorted by view."""
    made, settings = [], _by_view(preparation, names)
    for name, specs in per_view("kernels", kernels, names, None).items():
        listed = [] if specs is None else specs if isinstance(specs, list | tuple) else [specs]
        try:
            parts = [registry.resolve("kernel", spec) for spec in listed]
        except ValueError as error:
            raise ValueError(f"view {name!r}: {error}") from None
        try:
            made.append(attrs.evolve(_plan(name, settings[name], parts), budget=budget))
        except (TypeError, ValueError) as error:
            raise ValueError(f"the preparation of view {name!r}: {error.args[0]}") from None
    return made
