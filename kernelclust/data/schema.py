"""What the training views looked like, and how new samples are read to match them."""

from collections.abc import Collection, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust.data.convert import advising
from kernelclust.data.read import read_new_views
from kernelclust.data.split import split_views
from kernelclust.data.table import ViewLayout, Views


def as_frames(tables: Mapping[str, Any], but: Collection[str]) -> dict[str, Any]:
    """Return the tables with each series, list of texts and array of text made a frame."""

    def has_text(table: Any) -> bool:
        if isinstance(table, list | tuple):
            return any(isinstance(cell, str) for cell in table[:100])
        suspect = isinstance(table, np.ndarray) and table.dtype.kind in "UO"
        return suspect and any(isinstance(cell, str) for cell in table[:100].flat)

    return {
        name: pd.DataFrame(table)
        if name not in but and (has_text(table) or isinstance(table, pd.Series))
        else table
        for name, table in tables.items()
    }


@attrs.frozen(eq=False)
class Schema:
    """The views that a model reads."""

    layouts: list[ViewLayout]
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
    def inputs(self) -> list[ViewLayout]:
        """The layout of each table that X holds."""
        return [layout for layout in self.layouts if layout.source is None]

    @property
    def allows_absent(self) -> bool:
        """May a sample be absent from some view?"""
        return self.takes_absent or any(layout.form == "mixed" for layout in self.layouts)

    def split(self, X: Any) -> tuple[dict[str, Any], bool]:
        """Return X as a table for each view, and whether X named them."""
        forms = {layout.form for layout in self.layouts}
        tables, named = split_views(X, self.groups, "kernel" in forms)
        objects = [layout.name for layout in self.layouts if layout.form == "objects"]
        return as_frames(tables, objects) if "mixed" in forms else tables, named

    def read(self, tables: Mapping[str, Any], named: bool, diagonals: Any, unused: Collection[str]) -> Views:
        """Return new samples in the training views' order and columns, and absent from the `unused` views."""
        with advising(self.estimator):
            return read_new_views(
                tables, named, self.layouts, self.takes_absent, self.estimator, diagonals, unused
            )
