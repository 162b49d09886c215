"""The parameters `preparation` and `scaling`: what each view is to get, and what "auto" chooses."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from kernelclust import registry
from kernelclust._messages import Advised, examples, warn
from kernelclust.data.checks import check_choice, per_view
from kernelclust.data.resources import Resources, require_free
from kernelclust.data.table import View, ViewLayout
from kernelclust.features.basis import Kernels, form_for
from kernelclust.features.kernel_features import KernelFeatures
from kernelclust.features.prepare import (
    COPIES,
    InputFilter,
    Options,
    PreparedView,
    checked_suitability,
    features_of,
    find_fault,
    fit_part,
    is_dense,
    refuse_faults,
    warn_of_unmeasured_zeros,
    without_blanks,
)
from kernelclust.graphs.dependence import coherence
from kernelclust.protocols import BasisKernel, TrainingView, ViewPreparation, describe, takes_text

OTHER_VIEWS = "*"  # as a key of `preparation`
_OPTIONS = ("kind", "name", "scaling", *attrs.fields_dict(Options))
_SCALINGS = ("auto", "standard", "common", "none")
_FEWEST_JUDGED = 20
_TRIAL = 400  # samples on which preparations that tie are compared


@attrs.frozen
class Decision:
    """How a view was prepared."""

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
    """Return each installed preparation that needs no parameter, suits the view and can take all of it."""
    offers = []
    for entry in registry.installed().entries:
        required = any(field.init and field.default is attrs.NOTHING for field in attrs.fields(entry.cls))
        if entry.cls.kind != "preparation" or required or takes_text(entry.cls):
            continue
        with _passing_over(entry):
            part = entry.cls()
            score, evidence = checked_suitability(part, training)
            if score and find_fault(part, view, zero_rows_may_go) is None:
                offers.append(_Offer(score, evidence, part, entry))
    return offers


def _method(part: Any, name: str | None = None) -> str:
    """Return what notes call a preparation. One that is named after a field's data says what it does."""
    return str(getattr(part, "noted_as", name or part.name))


def _chosen(view: View, training: TrainingView, zero_rows_may_go: bool) -> tuple[Any, str]:
    """Return the most suitable preparation, and why. Ties go to that whose columns agree best."""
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
    rivals = " or ".join(repr(_method(offer.part)) for _, offer in tried if offer is not winner)
    comparison = f", and its columns agree better about the samples this way than as {rivals}"
    return winner.part, winner.evidence + comparison * bool(rivals)


def _is_built_in(part: Any) -> bool:
    found = registry.installed().identify(part)
    return found is not None and found[1].package == registry.GROUP


@attrs.frozen(eq=False)
class ViewPlan:
    """What the user asked for one view."""

    name: str
    part: ViewPreparation | None
    """None if the choice is left to the data, or the view has kernels."""
    options: Options
    scaling: str
    kernels: list[BasisKernel]
    """If there are any, the view goes to them with no more than its `scaling`."""
    resources: Resources = attrs.field(factory=Resources)
    layout: ViewLayout | None = None
    """Known once the view has been read."""

    @property
    def form(self) -> str:
        return form_for(self.name, self.kernels) if self.kernels else "mixed"

    def as_coordinates(self) -> "ViewPlan":
        """Return the plan with plain distance in place of kernels on scaled columns, which rest on that."""
        if not self.kernels or any(kernel.takes != "scaled" for kernel in self.kernels):
            return self
        return attrs.evolve(self, kernels=[registry.part("kernel", "linear")])

    def _part_for(self, view: View, training: TrainingView) -> tuple[Any, str]:
        # Categories are what they are, whichever built-in kind was named for all the views.
        if self.part is not None and not (training.indicators is not None and _is_built_in(self.part)):
            return self.part, "this was asked for"
        if view.texts is not None:
            return registry.part("preparation", "counts"), "the column holds free text"
        if training.indicators is None and (self.options.log or self.scaling != "auto"):
            return registry.part("preparation", "continuous", scaling=self.scaling), "this was asked for"
        part, evidence = _chosen(view, training, self.options.zeros in ("auto", "absent"))
        rescaled = self.scaling != "auto" and "scaling" in registry.parameters_of(part)
        return attrs.evolve(part, scaling=self.scaling) if rescaled else part, evidence

    def fit(
        self, view: View, rows: np.ndarray, ids: np.ndarray | None
    ) -> tuple[PreparedView | KernelFeatures, str]:
        """Return the preparation learned from these rows, not yet denoised, and why it was chosen."""
        if self.kernels:
            return KernelFeatures.fit(view.take(rows), self.kernels, self.scaling), ""
        if self.part is not None and takes_text(self.part):
            if not (sample := without_blanks(view).take(rows)).present.any():
                raise ValueError(f"view {view.name!r} is blank for all the samples that are learned from")
            return PreparedView.fit_texts(sample, self.options, self.part), "this was asked for"
        return self._fit_part(view, self._affordable(view, rows), ids)

    def _affordable(self, view: View, rows: np.ndarray) -> np.ndarray:
        """Return the first of the rows that the view has, as many as the budget holds."""
        filled = self.options.zeros == "missing" or is_dense(self.part)
        row_bytes = 8 * (view.data.shape[1] if filled else view.row_entries)
        rows = rows[view.present[rows]][: self.resources.rows_to_prepare(row_bytes, COPIES)]
        needed = row_bytes * len(rows) * COPIES
        require_free(
            needed, f"preparing view {view.name!r}", "set a smaller memory_budget, or use fewer columns"
        )
        return rows

    def _fit_part(self, view: View, rows: np.ndarray, ids: np.ndarray | None) -> tuple[PreparedView, str]:
        values = view.take(rows).read()
        assert self.layout is not None
        origins = self.layout.types.origins(self.layout.width or 0) if self.layout.types.special else None
        inputs = InputFilter.fit(values, self.options, origins, view.data.shape[0] == view.data.shape[1])
        training, view = inputs.training_view(view, values, origins), inputs.without_constants(view)
        del values
        if self.options.zeros == "auto":
            warn_of_unmeasured_zeros(view.name, training.rows)
        # Weighing the evidence makes more copies than a fit.
        judged = max(self.resources.rows_to_prepare(8 * view.row_entries, 3 * COPIES), _FEWEST_JUDGED)
        few = attrs.evolve(training, rows=training.rows[:judged]) if judged < len(rows) else training
        part, evidence = self._part_for(view, few)
        if self.part is None and self.options.zeros == "auto" and find_fault(part, view):
            # It was chosen in spite of its rows of zeros, and a recipe must say so.
            inputs = attrs.evolve(inputs, options=attrs.evolve(self.options, zeros="absent"))
        refuse_faults(part, view, ids, inputs.options)
        return PreparedView.fit(view.name, inputs, part, training), evidence


def decision_for(
    plan: ViewPlan, prepared: PreparedView | KernelFeatures | None, evidence: str, joined: bool
) -> Decision:
    """Return what was done to a view, once it has been denoised. `evidence` is why that kind was chosen."""
    if not isinstance(prepared, PreparedView):
        if not joined:
            return Decision({"kind": "kernel"}, "Not prepared, since its kernels take it as it is.")
        settings = {"kind": "kernel", "scaling": plan.scaling, "log": False}
        return Decision(settings, "Seen through its kernels, as their leading components.")
    part, state, options = prepared.part, prepared.state, prepared.inputs.options
    found = registry.installed().identify(part)
    name = found[0] if found else getattr(part, "name", type(part).__name__)
    parameters = {
        key: state.get(key, value) if isinstance(value, str) and value == "auto" else value
        for key, value in registry.parameters_of(part).items()
    }
    asked = {key: value for key, value in attrs.asdict(options).items() if value != getattr(Options(), key)}
    steps = ["zeros taken for gaps"] * (options.zeros == "missing") + ["logarithms taken"] * options.log
    steps += ["rows of zeros taken for absent"] * (options.zeros == "absent")
    if prepared.inputs.kept is not None and len(prepared.inputs.kept) == options.n_features:
        steps.append(f"the {options.n_features:,} most variable columns kept")
    if prepared.undetected is not None:
        why = ", as the columns of lower values are missing more often" * (options.impute == "auto")
        steps.append(f"missing values set to the limit of detection{why}")
    if hasattr(part, "describe"):
        steps.append(part.describe(state))
    if prepared.denoiser is not None:
        steps.append(
            f"reduced to {len(prepared.denoiser.shrinkage)} components, the noisier counting for less"
        )
    method, evidence = _method(part, name), evidence or "it suits best"
    return Decision(
        {"kind": name if found else part, "scaling": "auto", "log": False, **parameters, **asked},
        f"Prepared as {method}, since {evidence}{': ' * bool(steps)}{'; '.join(steps)}.",
    )


def as_options(setting: Any) -> dict[str, Any]:
    """Return the setting of one view as a dict of options."""
    return dict(setting) if isinstance(setting, Mapping) else {"kind": setting}


def _kind(setting: Any) -> Any:
    options = as_options(setting)
    return options.get("kind", options.get("name"))


def _part(kind: Any) -> Any:
    return None if kind in ("auto", "kernel") else registry.resolve("preparation", kind)


def split_by_view(setting: Any, names: list[str]) -> tuple[dict[str, Any], Any]:
    """Return the settings of the views that are named, and that of the others."""
    known = {*names, OTHER_VIEWS}
    if not isinstance(setting, Mapping) or (set(map(str, setting)) - known and set(setting) & set(_OPTIONS)):
        return {}, setting
    given = {str(name): value for name, value in setting.items()}
    if unknown := [name for name in given if name not in known]:
        raise ValueError(
            f"preparation= names {examples(unknown)}, which is neither a view ({examples(names, 20)}) "
            f"nor an option ({', '.join(_OPTIONS)})"
        )
    return given, given.pop(OTHER_VIEWS, "auto")


def _plan(name: str, setting: Any, scaling: str, kernels: list[BasisKernel]) -> ViewPlan:
    given = as_options(setting)
    kind, own_scaling = given.pop("kind", given.pop("name", "auto")), given.pop("scaling", "auto")
    scaling = check_choice("scaling", scaling if own_scaling == "auto" else own_scaling, _SCALINGS)
    options = Options(**{key: given.pop(key) for key in attrs.fields_dict(Options) if key in given})
    if kind == "auto" and scaling == "none" and not kernels:
        kind = "scaled"
    part = _part(kind)
    parameters = registry.parameters_of(part)
    for option in given.keys() - parameters.keys():
        raise ValueError(registry.unknown_name("option", option, {*_OPTIONS, *parameters}))
    if part is not None and scaling != "auto":
        if "scaling" not in parameters:
            raise ValueError(f"scaling={scaling!r} does not apply to {describe(part)}")
        given["scaling"] = scaling
    if takes_text(part) and options != Options(denoise=options.denoise):
        raise ValueError(f"{describe(part)} takes text, so log, n_features and zeros do not apply to it")
    if kernels and (part is not None or options != Options()):
        raise ValueError("the view goes to its kernels as it is, so its preparation can only set scaling")
    if kind == "kernel" and not kernels:
        kernels = [registry.part("kernel", "precomputed")]
    return ViewPlan(name, attrs.evolve(part, **given) if given else part, options, scaling, kernels)


def _shared(setting: Any, kernels: list[BasisKernel], is_text: bool) -> dict[str, Any]:
    """Return what a setting for all views alike asks of one view, which is nothing if it cannot suit it."""
    if any(kernel.takes in ("kernel", "objects") for kernel in kernels):
        return {}
    asked = _plan("", setting, "auto", [])
    if takes_text(asked.part):
        return as_options(setting) if is_text else {}
    if is_text and (asked.part is None or _is_built_in(asked.part)):  # words are what they are
        return attrs.asdict(asked.options)
    return as_options(setting)


def _needs_text(part: Any, texts: Collection[str]) -> str:
    problem = f"{describe(part)} takes free text, "
    if texts:
        return f"{problem}so name one of the views {examples(list(texts), 20)} for it"
    return Advised.of(
        f"{problem}but no column was taken for that; if one is, say ",
        "column_types={COLUMN: 'text'}",
        "--type COLUMN=text",
    )


def asks_for_categories(preparation: Any, name: str) -> bool:
    """Is "categorical" the preparation of this view?"""
    settings = [preparation]
    if isinstance(preparation, Mapping):
        settings = [preparation.get(name, {}), preparation.get(OTHER_VIEWS, {}), preparation]
    kind = next((kind for kind in map(_kind, settings) if kind is not None), None)
    return getattr(kind, "name", kind) == "categorical"


def view_kernels(names: list[str], kernels: Any, default: list[str]) -> dict[str, list[BasisKernel]]:
    """Return the parameter `kernels` as a list of parts for each view."""
    resolved = {}
    for name, specs in per_view("kernels", kernels, names, None).items():
        listed = default if specs is None else specs if isinstance(specs, list | tuple) else [specs]
        if default and not listed:
            raise ValueError(f"view {name!r} has an empty list of kernels")
        try:
            resolved[name] = [registry.resolve("kernel", spec) for spec in listed]
        except ValueError as error:
            raise ValueError(f"view {name!r}: {error}") from None
    return resolved


def view_plans(
    names: list[str],
    preparation: Any,
    scaling: Any,
    direct: Kernels,
    resources: Resources,
    texts: Collection[str] = (),
) -> list[ViewPlan]:
    """Return a checked plan for each view. `texts` hold words, and `direct` views are not prepared."""
    plans, (named, others) = [], split_by_view("auto" if preparation is None else preparation, names)
    for name, own in per_view("scaling", scaling, names, "auto").items():
        kernels, setting, is_text = direct.get(name, []), named.get(name, {}), name in texts
        try:
            if _kind(setting) is None:
                setting = _shared(others, kernels, is_text) | as_options(setting)
            plan = _plan(name, setting, "auto" if is_text else own or "none", kernels)
            if takes_text(plan.part) and not is_text:
                raise ValueError(_needs_text(plan.part, texts))
        except (TypeError, ValueError) as error:
            raise ValueError(f"the preparation of view {name!r}: {error.args[0]}") from None
        plans.append(attrs.evolve(plan, resources=resources))
    if not texts and takes_text(part := _part(_kind(others) or "auto")):
        warn(_needs_text(part, texts))
    return plans
