"""Fills in the page."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import jinja2
from matplotlib.colors import to_hex

from kernelclust._messages import shortened
from kernelclust.explain.markers import feature_names
from kernelclust.explain.names import automatic_names
from kernelclust.io.recipe import Recipe
from kernelclust.model.model import model_of
from kernelclust.model.splits import splits
from kernelclust.plot import heat, outcomes
from kernelclust.plot.evidence import PAIRED
from kernelclust.plot.facts import Facts
from kernelclust.plot.style import colours, p_text
from kernelclust.report import methods
from kernelclust.report.descriptions import percent, traits
from kernelclust.report.figures import Drawing, drawn_links
from kernelclust.report.findings import Findings
from kernelclust.report.privacy import Privacy

_FIRM = 0.9  # a sample of less confidence counts as uncertain
_MOST_LINKS, _MOST_COLUMNS, _MOST_FORKS = 60, 100, 8


def _duration(time: float | None) -> str:
    return "not reached" if time is None else f"{time:,.0f}" if time >= 100 else f"{time:.3g}"


def _splits(facts: Facts, names: Sequence[str]) -> list[dict[str, Any]]:
    """Return the first forks, with the clusters by name and only the features that may be shown."""
    shown = {
        feature
        for view in facts.telling_views
        for feature in feature_names(view)[facts.contrasts[view.name].effects.any(axis=0)]
        if view.columns
    }
    return [
        fork
        | {side: [names[cluster] for cluster in fork[side]] for side in ("left", "right")}
        | {"features": [x for x in fork["features"] if x in shown], "views": [*fork["views"].items()][:2]}
        for fork in splits(model_of(facts.model), _MOST_FORKS).to_dict("records")
    ]


def render(
    facts: Facts,
    names: Sequence[str],
    findings: Findings,
    drawings: Mapping[str, Drawing],
    summary: Mapping[str, Any],
    recipe: Recipe | None,
    privacy: Privacy,
) -> str:
    """Return the page. `facts`, `names` and `findings` have passed `privacy`; the rest passes it here."""
    model, sizes = facts.model, dict(zip(names, summary["cluster_sizes"].values(), strict=False))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kernelclust.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "duration": _duration,
        "listed": methods.listed,
        "number": "{:,}".format,
        "shortened": shortened,
        "redacted": privacy.message,
    }
    environment.globals |= {"count": methods.count, "p_text": p_text}
    columns = [each for each in summary["columns"] if each["type"] not in ("matrix", "kernel", "objects")]
    given = model_of(model).given_names
    automatic = [
        name * (name != f"cluster {k}") for k, name in enumerate(automatic_names(facts.markers, len(names)))
    ]
    palette = dict(zip(sizes, map(to_hex, colours(len(sizes))), strict=True))
    return environment.get_template("page.html").render(
        summary=summary,
        recipe=recipe
        and privacy.without_folders(
            attrs.evolve(recipe, input={}, edits=[]).text().replace("[input]\n\n", "")
        ),
        drawings=drawings,
        palette=palette,
        shown=dict(zip(summary["cluster_sizes"], names, strict=True)),
        splits=_splits(facts, names) if "consensus" in drawings else [],
        edits=methods.edits(summary) if model_of(model).is_edited else "",
        on_landmarks=model.landmarks_ is not None,
        drawn={"embedding": len(facts.rows), "consensus": PAIRED, "heatmap": heat.DRAWN},
        most={
            "curves": outcomes.MOST_NAMED,
            "bands": outcomes.MOST_BANDS,
            "links": _MOST_LINKS,
            "columns": _MOST_COLUMNS,
        },
        clusters=[
            (name, size, traits(facts, k) if size else [], "" if given[k] else automatic[k])
            for k, (name, size) in enumerate(sizes.items())
        ],
        several_sources=len(facts.telling_views) > 1,
        at_one_depth=[view.name for view in facts.telling_views if facts.gauges[view.name].to_one_depth],
        certainty=facts.certainty if "confidence" in drawings else None,
        n_uncertain=int((facts.certainty < _FIRM).sum()) if "confidence" in drawings else 0,
        firm=_FIRM,
        findings=findings,
        columns=privacy.columns(columns),
        drawn_links=drawn_links(findings),
        candidates=getattr(model, "candidates_", None),
        methods=methods.paragraph(facts, findings, summary),
    )
