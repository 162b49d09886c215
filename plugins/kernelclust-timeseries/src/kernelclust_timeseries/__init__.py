"""Kernels for time series that differ in length, pace or phase."""

from kernelclust import hookimpl
from kernelclust_timeseries.alignment import GlobalAlignment
from kernelclust_timeseries.shift import ShiftInvariant

__all__ = ["GlobalAlignment", "ShiftInvariant"]


@hookimpl
def kernelclust_parts() -> list[type]:
    return [GlobalAlignment, ShiftInvariant]
