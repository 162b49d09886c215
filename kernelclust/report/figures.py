"""Which figures a run has, and their pictures for the page and for print."""

import base64
import functools
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from kernelclust import plot
from kernelclust._messages import examples, warn
from kernelclust.io.output import writing
from kernelclust.plot import heat, outcomes
from kernelclust.plot.facts import Facts, has_curve, keeps_levels, selection_curve
from kernelclust.plot.style import LINE, told_apart
from kernelclust.report import MOST_ANNOTATIONS, figure_file
from kernelclust.report.association import Association
from kernelclust.report.findings import Findings

_WIDTH, _HEIGHT, _PHONE = 4.8, 3.5, 4.0  # inches
_MOST_BARS = 5  # of annotations, above the heat map
_MOST_CATEGORIES = 30
_MOST_ROWS = 60
_LONGEST_NAME = 14
# Text stays text: a browser has fonts for every script, and a journal's editor can change it.
_STYLE = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "kernelclust", "font.size": 10}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextmanager
def _styled() -> Iterator[list[warnings.WarningMessage]]:
    """The user's own settings have no say. Yields matplotlib's warnings, such as of glyphs that it lacks."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


@attrs.define(eq=False, slots=False)
class Drawing:
    """A plot that waits for its axes."""

    draw: Callable[..., Any]
    height: float = _HEIGHT
    width: float = _WIDTH

    @functools.cached_property
    def figure(self) -> Figure:
        with _styled():
            figure = Figure(figsize=(self.width, self.height))
            self.draw(ax=(ax := figure.subplots()))
            # Once and for all: a figure that has a layout of its own is drawn twice whenever it is saved.
            for _ in range(1 if ax.get_aspect() == "auto" else 3):  # a square takes some rounds to settle
                ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.06).execute(figure)
        return figure

    def save(self, target: Any, form: str, dpi: int) -> bool:
        """Had the font every character?"""
        figure = self.figure
        with _styled() as caught:
            figure.savefig(target, format=form, dpi=dpi, metadata=_UNDATED[form])
        return not any("missing from" in str(each.message) for each in caught)

    def address(self) -> str:
        """As a data address. In an <img>, nothing inside an SVG can run."""
        self.save(buffer := io.BytesIO(), "svg", 150)
        return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()

    def for_phones(self) -> "Drawing":
        return attrs.evolve(self, width=_PHONE)


def _tall(n_rows: int, margins: float = 0.7) -> float:
    return max(_HEIGHT, 1.1 * min(n_rows, _MOST_ROWS) * LINE / 72 + margins)


def _drawable(findings: Findings) -> list[Association]:
    links = [link for link in findings.links if link.test and link.values.notna().any()]
    return [link for link in links if link.is_measurement or link.values.nunique() <= _MOST_CATEGORIES]


def drawn_links(findings: Findings) -> list[Association]:
    """Return the batches, and the annotations that go with the clusters."""
    links = [link for link in _drawable(findings) if link.is_evident or link.name in findings.batches]
    return links[:MOST_ANNOTATIONS]


def _bars(findings: Findings) -> pd.DataFrame:
    tested = _drawable(findings)
    kept = sorted(tested, key=lambda link: link.name not in findings.batches)[:_MOST_BARS]
    return pd.DataFrame({link.name: link.values for link in tested if link in kept})


def _of_the_fit(facts: Facts, short: Sequence[str], findings: Findings) -> dict[str, Drawing]:
    """Return the figures of how the clusters were found."""
    model = facts.model
    count, levels = model.labels_.max() + 1, getattr(model, "levels_", None)
    n_levels = 0 if levels is None else len(levels)
    resampled = keeps_levels(model) and count > 1 and findings.tested
    # The levels and the table of candidates say what these curves would.
    told = hasattr(model, "candidates_") or (
        selection_curve(model) is not None and len(getattr(model, "objective_history_", ())) < 2
    )

    def of(function: Callable[..., Any], *arguments: Any, **options: Any) -> Callable[..., Any]:
        return functools.partial(function, model, *arguments, names=short, **options)

    found = {"embedding": Drawing(of(plot.embedding, facts))}
    if n_levels > 1:
        found["levels"] = Drawing(functools.partial(plot.levels, model))
    if resampled:
        found |= {"tree": Drawing(of(plot.tree))} if n_levels > 1 else {}
        found["consensus"] = Drawing(of(plot.consensus))
        found["stability"] = Drawing(of(plot.stability), _tall(count))
    elif count > 1 and findings.tested:
        found["kernel"] = Drawing(of(plot.kernel, facts))
    if has_curve(model) and not told:
        found["curve"] = Drawing(functools.partial(plot.curve, model))
    if len(model.view_names_) > 1:
        found["weights"] = Drawing(functools.partial(plot.view_weights, model), _tall(len(model.view_names_)))
    if count > 1:
        found["sizes"] = Drawing(of(plot.cluster_sizes), _tall(count))
        found["confidence"] = Drawing(functools.partial(plot.confidence, model, facts), 3)
    return found


def drawings(
    facts: Facts, names: Sequence[str], findings: Findings, is_fit: bool = True
) -> dict[str, Drawing]:
    """Return by name each figure that says something about a fit, or about a new cohort."""
    model, short, count = facts.model, told_apart(names, _LONGEST_NAME), facts.model.labels_.max() + 1

    def of(function: Callable[..., Any], *arguments: Any, **options: Any) -> Callable[..., Any]:
        return functools.partial(function, model, *arguments, names=short, **options)

    def by_sample(values: Any) -> Any:
        return values.set_axis(model.sample_ids_)

    found = _of_the_fit(facts, short, findings) if is_fit else {}
    if facts.telling_views:
        bars = by_sample(bars) if (bars := _bars(findings)).shape[1] else None
        height = heat.height(facts, 0 if bars is None else bars.shape[1])
        found["heatmap"] = Drawing(of(plot.heatmap, facts, annotations=bars), height, 10.5)
        found["markers"] = Drawing(of(plot.markers, facts), _tall(25), 7.5)
    if (survival := findings.survival) is not None:
        time = by_sample(pd.Series(survival.follow_up.time, name=survival.time_column))
        found["survival"] = Drawing(
            of(plot.survival, time, survival.follow_up.event), outcomes.height(count) - 0.4, 5
        )
    for number, link in enumerate(drawn_links(findings), 1):
        values = by_sample(link.values)
        longest = 0 if link.is_measurement else np.clip(values.dropna().astype(str).str.len().max(), 0, 16)
        height = _HEIGHT if link.is_measurement else _tall(count, 0.7 + longest / 12)
        found[f"annotation-{number}"] = Drawing(of(plot.annotation, values), height)
    return found


def write_figures(found: dict[str, Drawing], folder: Path, form: str) -> None:
    lacking = []
    for name, drawing in found.items():
        with writing(path := folder / figure_file(name, form)):
            path.parent.mkdir(exist_ok=True)
            lacking += [] if drawing.save(path, form, 300) else [name]
    if lacking and form == "pdf":
        warn(f"the font of the figures {examples(lacking)} lacks some characters; --figures svg keeps them")
