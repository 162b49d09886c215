"""The counts that HTSeq, STAR, featureCounts and the like write, often in one file for each sample."""

import re
from pathlib import Path

import attrs
import pandas as pd

from kernelclust._messages import examples, note
from kernelclust.io.options import Request, Table

_HTSEQ = "(__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
_STAR = "N_(unmapped|multimapping|noFeature|ambiguous)"
_COUNTER = re.compile(f"{_HTSEQ}|{_STAR}")
# The column of counts among those that GDC, Salmon, kallisto and RSEM write for one sample.
_COUNTS = ("unstranded", "NumReads", "est_counts", "expected_count")
_ANY_SAMPLE = re.compile(r"(?i)\d|(read[\W_]?)?counts?|reads|value|" + "|".join(_COUNTS))
_SUFFIXES = re.compile(r"(?i)([._-]?ReadsPerGene\.out|[._-](htseq|counts?|txt|tsv|tab|csv|sf|gz))+$")


def form_of(first_lines: list[str], tail: bytes) -> str | None:
    """Return the program that wrote a table, by its counters: STAR's open it, and HTSeq's end it."""
    last = tail.replace(b"\0", b"").rstrip(b"\r\n,;\t ").splitlines()[-20:]  # the same bytes in any encoding
    if (
        len({found[2] for line in last for found in [re.search(rf"\b{_HTSEQ}\b".encode(), line)] if found})
        > 2
    ):
        return "HTSeq"
    return "STAR" if sum(bool(re.search(rf"\b{_STAR}\b", line)) for line in first_lines) > 2 else None


def as_samples(path: Path, table: Table, request: Request) -> Table:
    """Return a transposed table without its counters. One of a single sample is named after its file."""
    (frame,) = table.chunks
    counters = [
        name for name in frame if _COUNTER.fullmatch(str(name)) and name not in (request.features or ())
    ]
    unnamed = frame.index.dtype != object
    if len(counters) > 2:
        note(f"the aligner's counters are no genes, and are left out: {examples(counters)}")
        # STAR repeats this counter for its three strands, and HTSeq leaves a gene's attributes empty.
        if unnamed and len(frame) == 3 and "N_unmapped" in frame and frame["N_unmapped"].nunique() == 1:
            frame = frame[:1].set_axis(["unstranded"])
        frame = frame[frame[counters].notna().any(axis=1) | frame[counters].isna().all(axis=None)]
        frame = frame.drop(columns=counters)
    if own := [name for name in _COUNTS if name in frame.index]:
        note(f"a file that has the column {own[0]!r} is one sample, whose counts are that column")
        frame = frame.loc[own[:1]]
    if len(frame) == 1 and (unnamed or _ANY_SAMPLE.fullmatch(str(frame.index[0]))):
        frame.index = pd.Index([_SUFFIXES.sub("", path.name) or path.name], dtype=object)
    return attrs.evolve(table, chunks=[frame], run_of="counts" if len(frame) == 1 else None)
