"""From checked views to the weighted features on which AutoCluster measures distance."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from kernelclust import registry
from kernelclust._messages import examples, warn
from kernelclust._numeric.arrays import reciprocal, squared_norms
from kernelclust.engine.dependence import probe_size
from kernelclust.engine.ensemble.agreement import learn_weights
from kernelclust.engine.ensemble.points import Points
from kernelclust.estimators._base.parameters import check_number
from kernelclust.estimators._base.views import per_view
from kernelclust.estimators.auto.candidates import has_clusters
from kernelclust.protocols import Matrix
from kernelclust.views.basis import form_for
from kernelclust.views.categories import Categories
from kernelclust.views.kernel_features import KernelFeatures
from kernelclust.views.prepare import KINDS, ColumnFeatures, Preparation
from kernelclust.views.table import View, Views

_TOPICS = 100
_OVERLAP = 10
_OPTIONS = tuple(attrs.fields_dict(Preparation))


def _preparations(setting: Any, names: list[str]) -> dict[str, Preparation]:
    """The parameter `preparation`, by view: a kind, a dict of options, or a dict from view name to either."""
    if isinstance(setting, Mapping) and (
        set(map(str, setting)) <= set(names) or not set(setting) & set(_OPTIONS)
    ):
        given = {str(name): value for name, value in setting.items()}
        if unknown := [name for name in given if name not in names]:
            raise ValueError(
                f"preparation= names {examples(unknown)}, which is neither a view ({examples(names, 20)}) "
                f"nor an option ({', '.join(_OPTIONS)})"
            )
    else:
        given = dict.fromkeys(names, setting)
    return {name: _preparation(name, given.get(name, "auto")) for name in names}


def _preparation(name: str, setting: Any) -> Preparation:
    options = dict(setting) if isinstance(setting, Mapping) else {"kind": setting}
    try:
        for option in options.keys() - _OPTIONS:
            raise ValueError(registry.unknown_name("option", option, _OPTIONS))
        if options.get("kind", "auto") not in KINDS:
            raise ValueError(registry.unknown_name("kind", options["kind"], KINDS))
        return Preparation(**options)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the preparation of view {name!r}: {error.args[0]}") from None


def _total_variance(rows: Matrix) -> float:
    rows = rows if sparse.issparse(rows) else np.nan_to_num(rows)
    level = float(squared_norms(rows).mean())
    variance = level - float(np.square(rows.mean(axis=0)).sum())
    return variance if variance > 1e-12 * level else 0.0


def _spread_out(rows: Matrix, present: np.ndarray) -> Matrix:
    """With rows of zeros for the absent samples."""
    return rows if present.all() else sparse.eye_array(len(present), format="csc")[:, present].tocsr() @ rows


def _projected(rows: Matrix, axes: np.ndarray | None) -> Matrix:
    """Each row keeps its length, or those that the axes explain least would all meet at the origin."""
    if axes is None:
        return rows
    scores = (rows.astype(axes.dtype) @ axes).astype(float)
    return scores * np.sqrt(squared_norms(rows) * reciprocal(squared_norms(scores)))[:, None]


@attrs.frozen(eq=False)
class ViewFeatures:
    """One view's fitted preparation, brought from its own total `variance` to that of its `weight`."""

    preparation: ColumnFeatures | KernelFeatures
    axes: np.ndarray | None
    """Singular vectors on which the prepared rows are projected, if they are."""
    variance: float
    weight: float
    nothing: Matrix
    """No rows, in the width and storage of the features."""

    def transform(self, view: View) -> Matrix:
        if not view.present.any():
            return _spread_out(self.nothing, view.present)
        rows = _projected(self.preparation.transform(view), self.axes)
        rows *= np.sqrt(self.weight / (self.variance or 1.0))
        return _spread_out(rows, view.present)


@attrs.frozen(eq=False)
class ViewPlan:
    """What the user asked for one view."""

    name: str
    asked: Preparation
    kernels: list[Any]
    categories: Categories = attrs.field(factory=lambda: Categories([]))

    @property
    def form(self) -> str:
        return form_for(self.name, self.kernels) if self.kernels else "mixed"

    def with_categories(self, view: View, table: Any) -> "ViewPlan":
        return attrs.evolve(self, categories=Categories.find(view, table, self.asked.kind == "categorical"))

    def fit(self, view: View, rows: np.ndarray, for_landmarks: bool) -> ViewFeatures:
        """Learn the preparation from these rows."""
        sample = view.take(rows)
        preparation: ColumnFeatures | KernelFeatures
        if self.kernels:
            preparation = KernelFeatures.fit(sample, self.kernels, self.asked.scaling)
        else:
            preparation = ColumnFeatures.fit(sample, view.data, self.asked, self.categories.indicators)
        prepared, axes = preparation.transform(sample), None
        # Documents share too few words for k-means to find landmarks among them, but they share topics.
        if for_landmarks and sparse.issparse(prepared) and min(prepared.shape) > _TOPICS:
            singular = randomized_svd(prepared.astype(np.float32), _TOPICS, n_iter=4, random_state=0)[2]
            axes = np.ascontiguousarray(singular.T)
        prepared = _projected(prepared, axes)
        return ViewFeatures(preparation, axes, _total_variance(prepared), 1.0, prepared[:0].copy())


def plans(names: list[str], preparation: Any, kernels: Any) -> list[ViewPlan]:
    """The parameters `preparation` and `kernels`, checked and sorted by view."""
    made = []
    for (name, asked), specs in zip(
        _preparations(preparation, names).items(),
        per_view("kernels", kernels, names, None).values(),
        strict=True,
    ):
        listed = [] if specs is None else specs if isinstance(specs, list | tuple) else [specs]
        try:
            parts = [registry.resolve("kernel", spec) for spec in listed]
        except ValueError as error:
            raise ValueError(f"view {name!r}: {error}") from None
        if parts and (asked.kind not in ("auto", "kernel") or asked.log or asked.n_features):
            raise ValueError(f"view {name!r} has kernels, so its preparation can only set scaling")
        if asked.kind == "kernel" and not parts:
            parts = [registry.part("kernel", "precomputed")]
        made.append(ViewPlan(name, asked, parts))
    return made


def to_points(features: list[ViewFeatures], views: Views) -> Points:
    """The samples in the views that have weight."""
    used = [(each, view) for each, view in zip(features, views, strict=True) if each.weight]
    return Points([each.transform(view) for each, view in used], np.array([view.present for _, view in used]))


def _warn_of_gaps(weights: np.ndarray, views: Views) -> None:
    used = [view for view, weight in zip(views, weights, strict=True) if weight]
    counts = np.sum([view.present for view in used], axis=0, dtype=np.int16)
    for view in used:
        if (shared := np.sum(view.present & (counts > 1))) < _OVERLAP and (
            ~view.present & (counts > 0)
        ).any():
            warn(
                f"view {view.name!r} shares only {shared} samples with the other views, too few to match its "
                "clusters to theirs with confidence"
            )
    placed = counts > 0
    if not placed.all():
        which = np.flatnonzero(~placed) if views.ids is None else views.ids[~placed]
        warn(
            f"only views that have no weight hold {'row' if views.ids is None else 'sample'} "
            f"{examples(which)}, so their clusters are a guess; pass view_weights to use those views"
        )


def _given_weights(setting: Any, names: list[str]) -> np.ndarray:
    by_name = {str(name): value for name, value in setting.items()} if hasattr(setting, "items") else None
    if np.shape(setting) != (len(names),) if by_name is None else set(by_name) != set(names):
        raise ValueError(f"view_weights needs one number for each of the views {examples(names, 20)}")
    values = setting if by_name is None else [by_name[name] for name in names]
    weights = np.array(
        [check_number(f"the weight of view {n!r}", v) for n, v in zip(names, values, strict=True)]
    )
    if not weights.any():
        raise ValueError("view_weights must have a weight above zero")
    return weights


def weigh(features: list[ViewFeatures], views: Views, rows: np.ndarray, given: Any, seed: int) -> np.ndarray:
    """The views' weights, summing to 1: those given, or those learned from the first of these rows."""
    varies = np.array([each.variance > 0 for each in features])
    weights = np.ones(len(features)) if given is None else _given_weights(given, views.names)
    if given is None and varies.any():
        live = [attrs.evolve(each, weight=float(each.variance > 0)) for each in features]
        probe = to_points(live, views.take(rows[: probe_size(int(varies.sum()))]))
        weights[~varies] = 0
        weights[varies] = learn_weights(probe, lambda points: has_clusters(points, seed), seed)
        for name in np.array(views.names)[weights == 0].tolist():
            constant = not varies[views.names.index(name)]
            reason = "is constant" if constant else "agrees with no other view"
            warn(
                f"view {name!r} {reason}, so it gets no weight"
                + " (view_weights can give it some)" * (not constant)
            )
    _warn_of_gaps(weights, views)
    total = weights.sum()
    return weights if np.isclose(total, 1, rtol=1e-12) else weights / total  # a recipe's are left to the bit
