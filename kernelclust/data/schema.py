"""What the training views looked like, and how new samples are read to match them."""

from collections.abc import Collection, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust.data.categories import Categories
from kernelclust.data.read import read_new_views
from kernelclust.data.split import split_views
from kernelclust.data.table import ViewLayout, Views


def as_frames(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Return the tables with each array of text made a frame, whose columns can be read as categories."""

    def has_text(table: Any) -> bool:
        suspect = isinstance(table, np.ndarray) and table.ndim == 2 and table.dtype.kind in "UO"
        return suspect and any(isinstance(cell, str) for cell in table[:100].flat)

    return {name: pd.DataFrame(table) if has_text(table) else table for name, table in tables.items()}


@attrs.frozen(eq=False)
class Schema:
    """The views that a model reads."""

    layouts: list[ViewLayout]
    categories: list[Categories | None]
    """For each view; None where a saved model has dropped them, as the view has no weight."""
    groups: Mapping[str, Any] | None
    """The parameter `views`, which cuts one wide table into views."""
    takes_absent: bool
    """May a sample be absent even from a view that is not imputed?"""
    estimator: str
    """What messages call the model."""

    @property
    def names(self) -> list[str]:
        return [layout.name for layout in self.layouts]

    @property
    def allows_absent(self) -> bool:
        """May a sample be absent from some view?"""
        return self.takes_absent or any(layout.form == "mixed" for layout in self.layouts)

    def split(self, X: Any) -> tuple[dict[str, Any], bool]:
        """Return X as a table for each view, and whether X named them."""
        forms = {layout.form for layout in self.layouts}
        tables, named = split_views(X, self.groups, "kernel" in forms)
        return as_frames(tables) if "mixed" in forms else tables, named

    def encode(self, views: Views, tables: Mapping[str, Any]) -> Views:
        """Return the views with their categories as indicator columns."""
        encoded = []
        for view, categories in zip(views, self.categories, strict=True):
            table = tables.get(view.name)
            encoded.append((categories or Categories.find(view, table, False)).encode(view, table))
        return Views(encoded, views.ids)

    def read(self, tables: Mapping[str, Any], named: bool, diagonals: Any, unused: Collection[str]) -> Views:
        """Return new samples in the training views' order and columns, and absent from the `unused` views."""
        views = read_new_views(tables, named, self.layouts, self.takes_absent, self.estimator, diagonals)
        pairs = zip(self.layouts, views, strict=True)
        kept = [layout.absent(views.n_samples) if view.name in unused else view for layout, view in pairs]
        tables = tables if named else dict(zip(self.names, tables.values(), strict=True))
        return self.encode(Views(kept, views.ids), tables)
