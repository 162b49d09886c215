"""Makes the report of a fitted model, for the command line and for Python."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kernelclust.data.annotated import NamedMatrix
from kernelclust.explain.profiles import Profiles
from kernelclust.io.dataset.assembly import Dataset
from kernelclust.io.options import as_names
from kernelclust.io.output import replacing, write_text
from kernelclust.io.recipe import Recipe
from kernelclust.model.model import model_of
from kernelclust.plot.facts import Facts, for_samples
from kernelclust.report.figures import Drawing, drawings, write_figures
from kernelclust.report.findings import Findings
from kernelclust.report.outcomes import Survival
from kernelclust.report.page import render
from kernelclust.report.privacy import Privacy
from kernelclust.report.summary import summarise


@attrs.frozen(eq=False, slots=False)
class Report:
    """What may be shown of a run. Its work comes in pieces so small that threads would only wait."""

    facts: Facts
    names: list[str]
    findings: Findings
    privacy: Privacy
    is_fit: bool = True

    @classmethod
    def of(
        cls, profiles: Profiles, data: Dataset, findings: Findings, folders: Iterable[str] = ()
    ) -> "Report":
        privacy, model = Privacy(data, folders), profiles.model
        names = privacy.cluster_names(model_of(model).titles, model.labels_)
        return cls(
            privacy.facts(profiles),
            names,
            attrs.evolve(findings, links=privacy.links(findings.links)),
            privacy,
        )

    @cached_property
    def _drawings(self) -> dict[str, Drawing]:
        return drawings(self.facts, self.names, self.findings, self.is_fit)

    def write_figures(self, folder: Path, form: str) -> None:
        with threadpool_limits(1):
            write_figures(self._drawings, folder, form)

    def page(self, summary: Mapping[str, Any], recipe: Recipe | None = None) -> str:
        with threadpool_limits(1):
            return render(
                self.facts, self.names, self.findings, self._drawings, summary, recipe, self.privacy
            )


def _table(table: Any, ids: pd.Index) -> Any:
    """Return a view as a matrix, or as a frame that is indexed by these samples."""
    if isinstance(table, NamedMatrix):
        return table.values if len(table.index) == len(ids) else table.to_frame()
    if isinstance(table, pd.DataFrame):
        return table if table.index.isin(ids).all() else table.set_axis(ids)
    return table if getattr(table, "ndim", 0) == 2 else np.zeros((len(ids), 1))


def _dataset(profiles: Profiles, annotations: Any) -> Dataset:
    """Return X and the annotations as if they had been read from files, in the model's order."""
    model, schema, views = profiles.model, model_of(profiles.model).features.schema, profiles.views
    tables, named = schema.split(profiles.X)
    names = tables if named else [each.name for each in schema.inputs]
    ids = pd.RangeIndex(views.n_samples) if views.ids is None else pd.Index(views.ids)
    shown = {name: _table(table, ids) for name, table in zip(names, tables.values(), strict=True)}
    columns = None
    if annotations is not None:
        given = {
            str(name): for_samples(model, own)
            for name, own in pd.DataFrame(annotations).items()
            if own.notna().any()
        }
        columns = pd.DataFrame(given, pd.RangeIndex(len(ids))).set_axis(ids)
    return Dataset(
        shown, ids, [each.name for each in schema.inputs if each.form == "kernel"], annotations=columns
    )


def write_report(
    model: Any,
    X: Any,
    path: str | PathLike[str],
    *,
    annotations: Any = None,
    survival: tuple[str, str] | None = None,
    adjust: Sequence[str] = (),
) -> None:
    """Write the report of `kernelclust fit` for a fitted clusterer and the X that it was fitted on.

    `annotations` is a DataFrame or a Series, indexed by sample or in the samples' order, to show against the
    clusters. `survival` names its columns of times and of events, and `adjust` those that the hazard
    ratios are adjusted for.
    """
    data, follow_up = _dataset(profiles := Profiles(model, X), annotations), None
    if survival is not None:
        if data.annotations is None:
            raise ValueError("survival names two columns of the annotations; pass annotations= too")
        follow_up = Survival.read(
            survival if isinstance(survival, str) else ",".join(survival), data.annotations, as_names(adjust)
        )
    order = np.arange(len(data.sample_ids))
    findings = Findings.of(data, follow_up, order, model)
    summary: dict[str, Any] = summarise(model, data, order, findings) | {"warnings": None, "notes": []}
    page = Report.of(profiles, data, findings).page(summary)
    with replacing(Path(path)) as scratch:
        write_text(page, scratch)
