"""Shared by the benchmark scripts: timing, peak memory, and tables in Markdown."""

import multiprocessing
import sys
import time
import warnings
from pathlib import Path

from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1]))
warnings.simplefilter("ignore")

import public_data  # noqa: E402
from helpers import peak_bytes  # noqa: E402

__all__ = ["on_all_cores", "peak_bytes", "public_data", "run_sections", "table", "timed"]


def timed(function, repeats=1):
    """The shortest time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


_job = []


def _call(item):
    return _job[-1](item)


def on_all_cores(function, items):
    """`function` of each item, for figures that are no times. Forked, as closures cannot be pickled."""
    _job.append(function)
    with multiprocessing.get_context("fork").Pool(initializer=threadpool_limits, initargs=[1]) as pool:
        return pool.map(_call, list(items), chunksize=1)


def table(header, rows):
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def run_sections(*sections):
    """Run the sections named on the command line, or all of them."""
    by_name = {section.__name__: section for section in sections}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"unknown section {', '.join(unknown)}; choose from {', '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        print(f"## {name}: {by_name[name].__doc__}\n")
        by_name[name]()
