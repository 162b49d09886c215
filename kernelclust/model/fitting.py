"""The one function that fits a model."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import attrs
import numpy as np
from tqdm.auto import tqdm

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust._numeric.threads import single_threaded
from kernelclust.cohorts.admission import Cohort
from kernelclust.cohorts.reference import ReferenceSet
from kernelclust.data.checks import all_precomputed, any_precomputed, per_view
from kernelclust.data.columns.views import typed_views
from kernelclust.data.convert import Unprepared, advising
from kernelclust.data.order import shuffled_by_values
from kernelclust.data.per_sample import PerSample
from kernelclust.data.read import read_training_views
from kernelclust.data.sampling import Sampler
from kernelclust.data.schema import Schema, as_frames
from kernelclust.data.split import as_pandas, split_views
from kernelclust.data.table import Views
from kernelclust.features.basis import Kernels, form_for
from kernelclust.features.column_table import column_table
from kernelclust.features.fitting import Prepared, feature_spaces, fit_steps
from kernelclust.features.pipeline import LEAST_WEIGHT, Features, Imputer, to_points, without_zero_rows
from kernelclust.features.plans import OTHER_VIEWS, ViewPlan, asks_for_categories, view_kernels, view_plans
from kernelclust.graphs.kmeans import with_known
from kernelclust.methods import counts, guards
from kernelclust.methods.ensemble.method import EnsembleMethod, NodeTraining
from kernelclust.methods.ensemble.placing import Placing
from kernelclust.methods.settings import Settings
from kernelclust.methods.training import KernelTraining, asked_weights
from kernelclust.model.editing import refine
from kernelclust.model.model import Model, Results

_MOST_ROWS = 20_000  # more hardly move a column's scale or a leading component
_MOST_IN_GROUP = 20  # samples, on average
_STAGES = ("reading views", "preparing views", "clustering", "labelling")

Training = NodeTraining | KernelTraining


@attrs.frozen(eq=False)
class _Input:
    """The user's X, read."""

    views: Views
    schema: Schema
    plans: list[ViewPlan]
    kernels: Kernels
    attributes: dict[str, Any]


def _kernels(names: list[str], method: Any, settings: Settings) -> tuple[Kernels, Kernels]:
    """Return each view's kernels, and those of the views that go to them unprepared."""
    if isinstance(method, EnsembleMethod):  # a view that is given kernels is seen through them
        kernels = view_kernels(names, settings.kernels, [])
        return kernels, {name: own for name, own in kernels.items() if own}
    usual = method.needs.kernel or ("linear" if names[1:] else "rbf_bank")
    kernels = view_kernels(names, settings.kernels, [usual])
    scalings, direct = per_view("scaling", settings.scaling, names, "auto"), {}
    for name, own in kernels.items():
        takes = {kernel.takes for kernel in own}
        # A scaling, or a width, is meant for the columns as they are.
        in_own_units = scalings[name] != "auto" or any(getattr(kernel, "sigma", None) for kernel in own)
        asked = settings.preparation == "auto" and ("raw" in takes or in_own_units)
        if asked or not settings.preparation or takes & {"kernel", "objects"}:
            direct[name] = own
    return kernels, direct


def _read(X: Any, method: Any, settings: Settings) -> _Input:
    X, needs, preparation = as_pandas(X), method.needs, settings.preparation
    tables, named = split_views(X, settings.views, any_precomputed(settings.kernels))
    direct = _kernels(list(tables), method, settings)[1]
    objects = [name for name, own in direct.items() if form_for(name, own) == "objects"]
    if not named and len(objects) == len(tables) > 1:
        raise ValueError(
            f"X is a list of {len(tables)} arrays, which could be views or one view's samples; "
            "put each view of objects in a dict, as in {'series': X}"
        )
    if settings.column_types and len(direct) == len(tables):
        problem = "the types of columns count only in a view that is prepared; "
        if isinstance(method, EnsembleMethod):
            raise ValueError(f"{problem}one that is given a kernel is not")
        raise Unprepared(problem, 'pass preparation="auto"', "add --preparation auto")
    tables = as_frames(tables, direct)
    categorical = [name for name in tables if asks_for_categories(preparation, name)]
    typed = typed_views(tables, direct, settings.column_types, categorical)
    texts = [
        name for name, own in typed.items() if any(c.type == "text" for c in own.columns.special.values())
    ]
    if isinstance(method, EnsembleMethod) and not preparation:
        preparation = {name: "auto" if name in direct or name in texts else "scaled" for name in tables}
    kernels, direct = _kernels(list(typed), method, settings)
    plans = view_plans(list(typed), preparation, settings.scaling, direct, settings.resources, texts)
    for plan in (plan for plan in plans if plan.kernels and kernels[plan.name] and plan.name not in direct):
        raise ValueError(f"view {plan.name!r}: the preparation 'kernel' needs kernels='precomputed' for it")
    with advising(settings.estimator):
        forms = {plan.name: plan.form for plan in plans}
        absent = needs.absent_views or "numbers" not in forms.values()
        views, layouts = read_training_views(tables, typed, forms, absent)
    plans = [attrs.evolve(plan, layout=layout) for plan, layout in zip(plans, layouts, strict=True)]
    schema = Schema(layouts, settings.views, absent, settings.estimator)
    is_table = len(getattr(X, "shape", ())) >= 2
    attributes = {"n_features_in": X.shape[1] if is_table else sum(each.width or 1 for each in schema.inputs)}
    if hasattr(X, "columns") and all(isinstance(column, str) for column in X.columns):
        attributes["feature_names_in"] = np.array(X.columns, dtype=object)
    return _Input(views, schema, plans, kernels, attributes)


def _read_as_asked(X: Any, method: Any, settings: Settings) -> _Input:
    """Read X. A table that would go unprepared is prepared after all, if it has gaps or categories."""
    try:
        return _read(X, method, settings)
    except Unprepared as error:
        if settings.preparation != "auto" or isinstance(method, EnsembleMethod):
            raise
        problem = error
    read = _read(X, method, attrs.evolve(settings, preparation={OTHER_VIEWS: "auto"}))
    if any(kernel.takes == "raw" for own in read.kernels.values() for kernel in own):
        raise ValueError(f"{problem.problem}; its kernel takes the values as they are, so mend them first")
    return read


def _on_nodes(read: _Input, given: PerSample, method: Any, settings: Settings) -> tuple[Training, Prepared]:
    """Fit the steps, and make the ensemble's nodes of the samples or of landmarks."""
    fewest = counts.allowed_counts(settings.n_clusters)[0]
    weights = asked_weights(method.needs, settings, read.views.names)
    with single_threaded():
        placing = Placing(read.views, given.known_labels, fewest, method.is_sparse, settings.resources)
        prepared = fit_steps(read.plans, read.views, placing.rows, weights, placing.seed, given.batch)
        placed = placing.place(prepared)
    steps = Features(read.schema, prepared.steps, placed.imputer, "weighted")
    recipe = {"preparation": prepared.attributes(True)["preparation"]}
    data = NodeTraining(
        prepared.views, steps, read.plans, placed, given.known_labels, settings, method.candidates, recipe
    )
    return data, attrs.evolve(prepared, points=None)


def _on_kernels(read: _Input, given: PerSample, method: Any, settings: Settings) -> tuple[Training, Prepared]:
    """Fit the steps, and choose landmarks if the kernels of all the samples would be too large."""
    views, needs, seed = read.views, method.needs, settings.resources.seeds(1)[0]
    # A kernel that lacks some samples is completed: its components are imputed as any features are.
    completed = any(view.form in ("kernel", "objects") and not view.present.all() for view in views)
    if not completed and all(plan.kernels for plan in read.plans):
        settings = attrs.evolve(settings, preparation=None)
    has_weights = settings.preparation is not None or needs.view_weights is not None
    named = settings.kernels is not None and not (completed and all_precomputed(settings.kernels))
    joined = needs.joined and (has_weights or completed) and not named and len(read.plans) > 1
    plans, rows = (
        [plan.as_coordinates() if joined or completed else plan for plan in read.plans],
        np.arange(0),
    )
    if joined or completed or given.batch is not None or not all(plan.kernels for plan in plans):
        size = settings.affordable_rows(views, _MOST_ROWS)
        rows = Sampler(views, size, None, seed, shuffled_by_values(views, seed)).typical()
    with single_threaded():
        weights = asked_weights(needs, settings, views.names)
        prepared = fit_steps(plans, views, rows, weights, seed, given.batch, joined or completed)
        steps, points = prepared.steps, prepared.points
        if points is not None and not joined and prepared.weights.min() < LEAST_WEIGHT:
            steps = [attrs.evolve(each, weight=max(each.weight, LEAST_WEIGHT)) for each in steps]
            points = to_points(steps, prepared.views.take(rows))
    imputer = None if points is None else Imputer.of(points)
    output: Any = "joined" if joined else "completed" if completed else "separate"
    features, kernels = Features(read.schema, steps, imputer, output), dict(read.kernels)
    if completed:
        usual = [registry.part("kernel", needs.kernel or "linear")]
        kernels |= {view.name: usual for view in views if view.form in ("kernel", "objects")}
    kernels = {"+".join(views.names): kernels[views.names[0]]} if joined else kernels
    data = KernelTraining(prepared.views, features, read.plans, kernels, given, settings, needs)
    return data.with_landmarks(method), attrs.evolve(prepared, points=None)


@contextmanager
def _progress(verbose: bool) -> Iterator[Callable[[], None]]:
    """Yield a function that moves a progress bar on to the next stage."""
    with tqdm(total=len(_STAGES), desc=_STAGES[0], disable=not verbose) as bar:

        def advance() -> None:
            bar.set_description_str(_STAGES[bar.n + 1], refresh=False)
            bar.update()
            bar.refresh()

        yield advance
        bar.update()


def _fitted(
    read: _Input, given: PerSample, method: Any, settings: Settings, advance: Callable[[], None]
) -> Model:
    set_up = _on_nodes if isinstance(method, EnsembleMethod) else _on_kernels
    data, prepared = set_up(read, given, method, settings)
    advance()

    n_clusters, evidence = data.choose_count(
        counts.allowed_counts(settings.n_clusters, settings.max_clusters)
    )
    solved = data.solve(method, n_clusters)
    prepared.note_unweighted(solved.view_weights)
    advance()

    attributes: dict[str, Any] = {"landmarks": data.landmarks, "view_weights": solved.view_weights}
    attributes |= {"n_clusters": n_clusters} if given.classes is None else {}
    attributes |= read.attributes | prepared.attributes(settings.preparation is not None) | evidence
    attributes |= {"columns": column_table(data.steps, solved.view_weights), **solved.attributes}
    results = Results(read.views.n_samples, read.views.ids, {}, attributes, given.names)
    model, labels = Model(data.steps, solved.solution, results), given.known_labels
    if given.classes is None:
        samples = solved.samples or model.score(data.views, model.described, n_jobs=settings.resources.n_jobs)
        labels = with_known(samples["labels"], labels)
        results = attrs.evolve(results, samples=samples | {"labels": labels})

    assert labels is not None
    fitted, joined = [each.preparation for each in data.steps.steps], data.steps.output != "separate"
    spaces = feature_spaces(read.plans, fitted, solved.attributes.get("scalings", {}), joined)
    with single_threaded():
        if (correction := prepared.correction) is not None:
            attributes["batch_effects"] = correction.effects(labels)
        reference = ReferenceSet.of(data.views, spaces, solved.view_weights, correction, labels, data.order)
        if given.classes is None:
            guards.warn_of_lone_split(reference)
    layouts = [
        layout if layout.types.special else attrs.evolve(layout, used=getattr(own, "used", None))
        for layout, own in zip(read.schema.layouts, fitted, strict=True)
    ]
    schema = attrs.evolve(read.schema, layouts=layouts)
    features, imputer = attrs.evolve(data.steps, schema=schema, reference=reference), data.steps.imputer
    features = features.for_weights(solved.view_weights, helping=imputer is not None and imputer.saw_gaps)
    return Model(features, solved.solution.without_unused_views(), results)


def _one_of_each_group(views: Views, given: PerSample, seed: int) -> np.ndarray:
    """Return a random sample of each group: one with a known label, or else one that most views have."""
    assert given.groups is not None
    merits = np.sum([view.present for view in views], axis=0) + (
        0 if given.known_labels is None else len(views.names) * (given.known_labels >= 0)
    )
    order = shuffled_by_values(views, seed)
    order = order[np.argsort(-merits[order], kind="stable")]
    rows = np.sort(order[np.unique(given.groups[order], return_index=True)[1]])
    if views.n_samples > _MOST_IN_GROUP * len(rows):
        warn(
            f"only {len(rows):,} of the {views.n_samples:,} samples shape the clusters, one of each "
            "group; for many "
            "cells of a few donors, name the donors as batches instead"
        )
    return rows


def _fitted_by_group(
    read: _Input, given: PerSample, method: Any, settings: Settings, advance: Callable[[], None]
) -> Model:
    """Fit one sample of each group, so that every step counts groups, and place the others as new ones."""
    rows, views = _one_of_each_group(read.views, given, settings.resources.seeds(1)[0]), read.views
    model = _fitted(attrs.evolve(read, views=views.take(rows)), given.take(rows), method, settings, advance)
    views = without_zero_rows([each.preparation for each in model.features.steps], views)
    wanted = model.results.samples.keys() - {"known"}
    samples = model.score(
        model.features.admit(views, given.batch, Cohort()), wanted, n_jobs=settings.resources.n_jobs
    )
    samples["counted"] = np.isin(np.arange(views.n_samples), rows)
    samples["labels"][rows] = model.results.samples["labels"]
    return model.extended(rows, views.n_samples, views.ids, samples, given.known_labels)


def fit_model(X: Any, method: Any, settings: Settings, arguments: Mapping[str, Any]) -> Model:
    """Fit a method to data in memory. `arguments` are those of `fit` that have a value for each sample."""
    counts.allowed_counts(settings.n_clusters, settings.max_clusters)  # refused before any reading
    with _progress(settings.verbose) as advance:
        read = _read_as_asked(X, method, settings)
        given, answers = PerSample.check(read.views, settings.n_clusters, **arguments), dict[int, str]()
        if given.names and isinstance(method, EnsembleMethod) and counts.is_auto(settings.n_clusters):
            answers, given = given.as_answers()
        advance()
        model = (_fitted if given.groups is None else _fitted_by_group)(
            read, given, method, settings, advance
        )
    for name, text in model.attributes.get("preparation_notes", {}).items() if settings.verbose else ():
        print(f"{name}: {text}", file=sys.stderr)
    named = {model.results.sample_ids[row]: name for row, name in answers.items()}
    return refine(model.whole, named, (), ()) if named else model
