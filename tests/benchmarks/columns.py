"""The time that typing and encoding a table takes, beside the time that pandas takes to read it.

python tests/benchmarks/columns.py
"""

import io
import time

import numpy as np
import pandas as pd
from harness import table

from kernelclust.data.columns.views import typed_views

N_ROWS = 100_000


def mixed_table(n):
    """Return 50 columns: 25 of numbers, 16 of levels, and 9 of dates, money, shares, options and names."""
    rng, columns = np.random.default_rng(0), {}

    def add(name, count, draw):
        columns.update({f"{name}{number}": draw() for number in range(count)})

    days = pd.date_range("2015-01-01", periods=3000)
    add("number", 12, lambda: rng.normal(50, 10, n).round(2))
    add("amount", 5, lambda: rng.lognormal(5, 1, n).round(2))
    add("count", 8, lambda: rng.poisson(2, n))
    add("flag", 6, lambda: rng.choice(["Yes", "No"], n))
    add("category", 5, lambda: rng.choice(["North", "South", "East", "West", "Central"], n))
    add("town", 1, lambda: rng.choice([f"Town{number}" for number in range(900)], n))
    add("rating", 4, lambda: rng.choice(["Disagree", "Neutral", "Agree", "Strongly agree"], n))
    add("joined", 1, lambda: rng.choice(days.strftime("%Y-%m-%d"), n))
    add("seen", 1, lambda: rng.choice(days.strftime("%m/%d/%Y"), n))
    add("price", 2, lambda: [f"${value:,.2f}" for value in rng.lognormal(7, 1, n)])
    add("share", 2, lambda: [f"{value:.1%}" for value in rng.random(n)])
    add("weight", 1, lambda: [f"{value:.1f} kg" for value in rng.normal(70, 10, n)])
    add("channels", 1, lambda: rng.choice(["web", "shop", "web;shop", "app;web", "app"], n))
    add("code", 1, lambda: [f"C{number:06}" for number in rng.permutation(n)])
    return pd.DataFrame(columns)


def encoded(frame):
    view = typed_views({"table": frame}, (), None, ())["table"]
    return view.columns.encode("table", frame, view.cells)


def processor_time(function):
    """Return the shortest of three times in seconds, and the last result."""
    times = []
    for _ in range(3):
        start, result = time.process_time(), function()
        times.append(time.process_time() - start)
    return min(times), result


if __name__ == "__main__":
    text = mixed_table(N_ROWS).to_csv(index=False).encode()
    reading, frame = processor_time(lambda: pd.read_csv(io.BytesIO(text)))
    typing, _ = processor_time(lambda: encoded(frame))
    table(["`read_csv` (s)", "Typing and encoding (s)", "Ratio"], [(reading, typing, typing / reading)])
