"""Brings counts to one depth in their own units, for describing clusters and not for finding them."""

from collections.abc import Callable

import attrs
import numpy as np

from kernelclust._numeric.arrays import (
    cells,
    dense,
    has_gaps,
    known_counts,
    mapped,
    reciprocal,
    scaled_rows,
    without_nan,
)
from kernelclust.data.table import View, Views
from kernelclust.explain.markers import Gauge, has_columns
from kernelclust.features.pipeline import Features
from kernelclust.features.prepare import PreparedView
from kernelclust.protocols import Matrix

_STEADY = 0.1  # of the columns, the highest; their logarithms move with depth, where a zero's does not


@attrs.frozen(eq=False)
class Totals:
    """Scales each sample to the mean total. Logarithms are undone first, and taken again."""

    profile: np.ndarray
    """Each column's mean count; 0 for one that is no part of the total."""
    log_of_base: float = 0.0

    @staticmethod
    def counts(rows: Matrix, log_of_base: float) -> Matrix:
        return mapped(rows, lambda logs: np.expm1(log_of_base * logs)) if log_of_base else rows

    def __call__(self, rows: Matrix) -> Matrix:
        counts, usual = self.counts(rows, self.log_of_base), self.profile.sum()
        if has_gaps(counts):
            usual = usual - mapped(counts, np.isnan) @ self.profile
        scaled = scaled_rows(counts, usual * reciprocal(without_nan(counts) @ np.sign(self.profile)))
        return mapped(scaled, lambda each: np.log1p(each) / self.log_of_base) if self.log_of_base else scaled


@attrs.frozen(eq=False)
class Ratios:
    """For a few columns, where one bright one is most of the total: scales by the geometric mean."""

    profile: np.ndarray
    """Each column's mean of log(1 + count)."""

    def __call__(self, rows: Matrix) -> Matrix:
        return scaled_rows(rows, np.exp(-_levels(np.log1p(dense(rows)), self.profile)))


@attrs.frozen(eq=False)
class Levels:
    """For logarithms of an unknown base: shifts the values above zero by the sample's overall level."""

    profile: np.ndarray
    """Each column's mean."""

    def __call__(self, rows: Matrix) -> Matrix:
        steady = np.flatnonzero(self.profile >= np.quantile(self.profile, 1 - _STEADY))
        levels = _levels(dense(rows[:, steady]), self.profile[steady])
        shifts = cells(scaled_rows(mapped(rows, np.sign), levels))
        return mapped(rows, lambda logs: (logs - shifts).clip(min=0))


@attrs.frozen(eq=False)
class OnColumns:
    """Brings some columns to one depth, and leaves those that only describe the samples."""

    to_one_depth: Callable[[Matrix], Matrix]
    describing: np.ndarray

    def __call__(self, rows: Matrix) -> Matrix:
        scaled = dense(self.to_one_depth(rows))
        scaled[:, self.describing] = dense(rows[:, self.describing])
        return scaled


def _levels(logs: np.ndarray, profile: np.ndarray) -> np.ndarray:
    return np.nansum(logs - profile, axis=1) * reciprocal(np.sum(~np.isnan(logs), axis=1))


def _gauge(view: View, prepared: PreparedView, describing: np.ndarray) -> Gauge:
    plain, state = Gauge(prepared.inputs.options.zeros == "missing"), prepared.state

    def means(function: Callable[[Matrix], Matrix]) -> np.ndarray:
        sums, counts = np.zeros((2, view.data.shape[1]))
        for _, rows in plain.blocks(view):
            sums += without_nan(function(rows)).sum(axis=0)
            counts += known_counts(rows)
        sums[describing] = 0
        return sums * reciprocal(counts)

    kind = prepared.part.name
    if kind == "antibodies":
        return Gauge(plain.zeros_are_gaps, Ratios(means(lambda rows: mapped(rows, np.log1p))), True, 0.0)
    if not getattr(prepared.part, "counts", False):
        return Gauge(plain.zeros_are_gaps, None, kind == "intensities")
    # The state tells how the part's own input was written, and `log` took the logarithms of that itself.
    written = {} if prepared.inputs.options.log else state
    if written.get("logged"):
        return Gauge(plain.zeros_are_gaps, Levels(means(lambda rows: rows)), log_of_base=1.0)
    base = written.get("log_of_base", 0.0)
    counted, kept = np.ones(view.data.shape[1]), prepared.inputs.kept
    counted[slice(None) if kept is None else kept] = state.get("counted", 1.0)
    return Gauge(
        plain.zeros_are_gaps, Totals(counted * means(lambda r: Totals.counts(r, base)), base), not base, base
    )


def gauges(features: Features, views: Views) -> dict[str, Gauge]:
    """Return how to read each view of columns. Those that were prepared as counts are read at one depth."""
    found = {}
    for view, layout, step in zip(views, features.schema.layouts, features.steps, strict=True):
        if not has_columns(view):
            continue
        origins = layout.types.origins(layout.width or 0) if layout.types.special else []
        describing = np.flatnonzero([bool(own and own.describes) for _, own in origins])
        gauge = (
            _gauge(view, step.preparation, describing)
            if isinstance(step.preparation, PreparedView)
            else Gauge()
        )
        if gauge.to_one_depth is not None and describing.size:
            gauge = attrs.evolve(gauge, to_one_depth=OnColumns(gauge.to_one_depth, describing))
        found[view.name] = gauge
    return found
