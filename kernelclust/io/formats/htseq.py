"""HTSeq's counts, which are known by the counters that close them."""

import re
from collections import deque
from collections.abc import Iterable
from pathlib import Path

import attrs
import pandas as pd

from kernelclust._messages import examples, note
from kernelclust.io.options import Request, Table

_COUNTERS = ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
_COUNTER = re.compile(rf'\s*"?(__)?({"|".join(_COUNTERS)})\b')
_SUFFIXES = re.compile(r"(?i)([._-](htseq|counts?|txt|tsv|tab|csv|gz))+$")


def ends_in_counters(lines: Iterable[str]) -> bool:
    last = deque((line[:30] for line in lines), maxlen=4 * len(_COUNTERS))
    return sum(bool(_COUNTER.match(line)) for line in last) > 1


def without_counters(path: Path, table: Table, request: Request) -> Table:
    """The genes alone. A table of one unnamed column is one sample, which is named after the file."""
    (frame,) = table.chunks
    kept = request.features or ()
    if counters := [name for name in frame if _COUNTER.fullmatch(str(name)) and name not in kept]:
        note(f"HTSeq's counters are no genes, and are left out: {examples(counters)}")
        frame = frame.drop(columns=counters)
    if len(frame) == 1 and frame.index.dtype != object:
        frame.index = pd.Index([_SUFFIXES.sub("", path.name) or path.name], dtype=object)
    return attrs.evolve(table, chunks=[frame], one_sample=len(frame) == 1)
