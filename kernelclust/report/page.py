"""Draws the plots and fills in the page."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kernelclust import plot
from kernelclust.estimators._base import inspection
from kernelclust.plot.evidence import PAIRED
from kernelclust.plot.facts import Facts, has_curve, selection_curve
from kernelclust.report.association import associate

_UNCERTAIN = 10
_ANNOTATIONS_DRAWN = 12
# Text is left to the browser, which has fonts for every script.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "kernelclust", "font.size": 10, "text.usetex": False}


def _picture(draw: Callable[..., Any], *arguments: Any, height: float = 3.5, **options: Any) -> str:
    """A plot as a data address. In an <img>, nothing inside an SVG can run."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # glyphs that matplotlib's own font lacks
        figure, buffer = Figure(figsize=(4.6, height), layout="constrained"), io.BytesIO()
        draw(*arguments, ax=figure.subplots(), **options)
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _evidence(model: Any, names: Sequence[str], summary: Mapping[str, Any]) -> dict[str, str | None]:
    """Each picture of the evidence, or None where the model has nothing to show."""
    several = len(summary["levels"]) > 1
    resampled = inspection.keeps_levels(model) and summary["n_clusters"] > 1
    return {
        "levels": _picture(plot.levels, model) if several else None,
        "tree": _picture(plot.tree, model, names=names) if several and resampled else None,
        "consensus": _picture(plot.consensus, model, names=names) if resampled else None,
        "stability": _picture(plot.stability, model, names=names) if resampled else None,
    }


def render(
    facts: Facts, names: Sequence[str], summary: Mapping[str, Any], recipe: str, annotations: pd.DataFrame
) -> str:
    """`annotations` has a row of text for each sample, in the model's order."""
    model = facts.model
    evidence = _evidence(model, names, summary)
    # The levels and the table of candidates say what these curves would.
    told = hasattr(model, "candidates_") or (summary["levels"] and selection_curve(model) is not None)
    pictures = evidence | {
        "sizes": _picture(plot.cluster_sizes, model, names=names),
        "embedding": _picture(plot.embedding, model, facts, names=names),
        "kernel": None if evidence["consensus"] else _picture(plot.kernel, model, facts, names=names),
        "weights": _picture(plot.view_weights, model),
        "curve": _picture(plot.curve, model) if has_curve(model) and not told else None,
        "confidence": _picture(plot.confidence, model, facts),
        "markers": _picture(plot.markers, model, facts, names=names, height=5)
        if len(facts.markers)
        else None,
    }
    links = [associate(model.labels_, column) for _, column in annotations.items()]
    links.sort(key=lambda link: (np.isnan(link.strength), link.p_value))
    drawn = [link for link in links if not np.isnan(link.strength)][:_ANNOTATIONS_DRAWN]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kernelclust.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("page.html").render(
        summary=summary,
        recipe=recipe,
        pictures=pictures,
        own_evidence=inspection.keeps_levels(model),
        on_landmarks=model.landmarks_ is not None,
        n_paired=PAIRED,
        n_drawn=len(facts.rows),
        certainty=facts.certainty,
        uncertain=[
            (model.sample_ids_[row], names[model.labels_[row]], value)
            for row, value in facts.certainty.nsmallest(_UNCERTAIN).items()
        ],
        markers=[
            (names[cluster], list(group.head(5).itertuples()))
            for cluster, group in facts.markers.groupby("cluster")
        ],
        links=links,
        link_pictures=[
            (link.values.name, _picture(plot.annotation, model, link.values, names=names)) for link in drawn
        ],
        candidates=getattr(model, "candidates_", None),
        preparation=getattr(model, "preparation_", {}),
    )
