"""The attribute `columns_`: what each column was taken for, and how much it counts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from kernelclust.data.table import ViewLayout
from kernelclust.features.pipeline import Features
from kernelclust.features.prepare import PreparedView


def _rows(layout: ViewLayout, prepared: Any, weight: float) -> Iterator[tuple[str, str, float, str]]:
    """Yield the name, type, weight and note of each column of a table, or of a matrix as a whole."""
    width, state = layout.width or 1, prepared.state if isinstance(prepared, PreparedView) else {}
    names, special = [*map(str, layout.columns or range(width))], layout.types.special
    learned: dict[int, tuple[str, float, str]] = {}
    if "types" in state:
        sources = np.array([place for place, _ in layout.types.origins(width)])
        sources = sources if prepared.inputs.kept is None else sources[prepared.inputs.kept]
        shares = np.bincount(sources, state["shares"])
        for place, kind, note in zip(sources.tolist(), state["types"], state["notes"], strict=True):
            learned[place] = str(kind), weight * shares[place], str(note)
    in_block = [p for p in range(width) if p not in learned and p not in special]
    if in_block:
        kind = "matrix" if layout.form in ("mixed", "numbers") else layout.form
        how = f"prepared as {prepared.part.name}" if state else "taken by its kernels as it is"
        yield names[in_block[0]] if len(in_block) == 1 else f"{len(in_block):,} columns", kind, weight, how
    for place in sorted({*learned, *special}):
        own = special.get(place)
        if own is not None and own.type == "identifier" and not own.note:
            continue  # it is another view's
        alone = own is not None and own.type in ("text", "vector")
        embedded = alone and getattr(prepared, "takes_text", False)
        how = f"described by those, but prepared as {prepared.part.name}" if embedded else ""
        kind, share, note = learned.get(place, ("number", weight * alone, how))
        if own is not None and own.describes:
            kind, note = "describe", "only in the profiles"
        elif own is not None and (own.asked or own.type != "number"):
            kind = own.type.partition("-")[0]
        yield names[place], kind, share, "; ".join(filter(None, [own.note if own else "", note]))


def column_table(features: Features, view_weights: np.ndarray) -> pd.DataFrame:
    """Return a row for each column. The weights are shares of the prepared variance, and add up to 1."""
    views = zip(features.schema.layouts, features.steps, view_weights.tolist(), strict=True)
    rows = [
        (layout.name, *row) for layout, own, weight in views for row in _rows(layout, own.preparation, weight)
    ]
    return pd.DataFrame(rows, columns=["view", "column", "type", "weight", "note"])
