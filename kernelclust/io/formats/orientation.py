"""Tells from one table whether its rows are samples. `dataset/turning.py` asks the other files."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd

from kernelclust._messages import examples, note
from kernelclust.io.formats.features import Column, naming_column
from kernelclust.io.formats.identifiers import asked_for, heads_features, reads_as_keys
from kernelclust.io.options import Orientation, Request, Table

_SIGNATURES = {
    "featureCounts": re.compile(r"(?i)Geneid\tChr\tStart\tEnd\tStrand\tLength\t"),
    "Salmon": re.compile(r"Name\tLength\tEffectiveLength\tTPM\t"),
    "kallisto": re.compile(r"target_id\tlength\teff_length\test_counts\t"),
    "RSEM": re.compile(r"\w+_id\t\w+_id\S*\tlength\teffective_length\texpected_count\t"),
    "QIIME": re.compile(r"(?i)(#\s*|X\.)(OTU|Feature|ASV)[\W_]?ID\t"),
    "cBioPortal": re.compile(
        r"(?i)(Hugo_Symbol\tEntrez_Gene_Id|Entrez_Gene_Id\tHugo_Symbol|Composite.Element.REF|ENTITY_STABLE_ID)\t"
    ),
}
_PORTAL_FILE = re.compile(r"data_\w+\.txt(\.gz)?")
_PORTAL_HEADINGS = ("Hugo_Symbol", "Entrez_Gene_Id")
_SAMPLE_ACCESSION = re.compile(
    r"TCGA[-.]\w\w[-.]\w{4}.*|(TARGET|GTEX)[-.]\w+[-.].+|GSM\d{3,}.*|[SED]R[RSX]\d{5,}.*|.+\.bam|"
    r"(.*_)?[ACGT]{16}[-.]\d+"
)
_FEATURE_ACCESSION = re.compile(
    r"ENS[A-Z]*[GTP]\d{11}.*|cg\d{8}|\d+(_[a-z])?_at|ILMN_\d+|[a-z]{3}-(mi[rR]|let)-.+|FBgn\d+|WBGene\d+|"
    r"AT\dG\d{5}"
)
_GENE_FAMILY = re.compile(r"(?i)(ABC[A-G]|ADAM|ANKRD|CCDC|C\d+orf|FAM|KRT|LINC|RP[LS]|SLC|TMEM|ZNF|ZFP)\d")
MAY_HEAD_FEATURES = re.compile(
    r"(?i)(feature|symbol|protein|peptide|metabolite|lipid|analyte|taxon|taxa|variable)s?([\W_]?(id|name))?"
)
TRANSPOSE_OR_NOT = "pass --transpose if the samples are in columns, or --no-transpose if they are in rows"


def warn_transposed(place: str, reason: str) -> None:
    note(f"{place} is turned so that its columns are the samples, as {reason} (--no-transpose prevents this)")


def _format_of(place: str, headings: Sequence[str]) -> str | None:
    if headings[0] in _PORTAL_HEADINGS and _PORTAL_FILE.fullmatch(PurePath(place).name):
        return "cBioPortal"
    opening = "\t".join(headings[:7])
    return next((name for name, pattern in _SIGNATURES.items() if pattern.match(opening)), None)


def _others(headings: Sequence[str], first: int) -> list[str]:
    return [*headings[:first], *headings[first + 1 :]]


def _mostly(pattern: re.Pattern[str], names: Sequence[str]) -> bool:
    return sum(bool(pattern.fullmatch(name)) for name in names) > len(names) / 2


def _lists_features(names: Sequence[str], features: frozenset[str]) -> bool:
    return len(features.intersection(names)) > min(len(names), len(features)) / 2


def _by_accessions(headings: Sequence[str], rows: Sequence[str]) -> str | None:
    """Why the names that databases give to samples and to features put the features in rows."""
    if _mostly(_FEATURE_ACCESSION, rows) and not _mostly(_FEATURE_ACCESSION, headings):
        return f"its rows are named as features are ({examples(rows[:2])})"
    if _mostly(_SAMPLE_ACCESSION, headings) and not _mostly(_SAMPLE_ACCESSION, rows):
        return f"its columns are named as samples are ({examples(headings[-2:])})"
    return None


def _has_gene_symbols(rows: Sequence[str]) -> bool:
    return len({match[1].upper() for name in rows if (match := _GENE_FAMILY.match(name))}) >= 3


def orient(
    place: str, headings: Sequence[str], column: Column, request: Request, form: str | None = None
) -> Orientation:
    """`form` names the file's format, if that has features in rows. `headings` is empty if there are none."""
    options = request.options
    told = request.transposed.get(place, options.transpose)
    if told is not None or request.describes or options.precomputed:
        return Orientation.TRANSPOSED if told else Orientation.UPRIGHT
    if form := form or (_format_of(place, headings) if headings else None):
        # Said without the file's name, and so only once, however many runs there are.
        warn_transposed(f"each {form} table", "that format has features in rows")
        return Orientation.TRANSPOSED
    if len(headings) < 2 or options.no_ids or (request.features or set()) & set(headings):
        return Orientation.UPRIGHT
    first = naming_column(headings, column)
    if request.features and any(_lists_features(column(j), request.features) for j in (0, 1, first)):
        warn_transposed(place, "its rows are the model's features")
        return Orientation.TRANSPOSED
    if asked_for(headings, request) is not None or {*request.label_columns, *options.categorical} & set(
        headings
    ):
        return Orientation.UPRIGHT
    heading, rows = headings[first], column(first)
    if heading in options.drop or not reads_as_keys(rows):
        return Orientation.ASSUMED
    if reason := _by_accessions(_others(headings, first), rows):
        warn_transposed(place, reason)
        return Orientation.TRANSPOSED
    has_signs = heads_features(heading) or MAY_HEAD_FEATURES.fullmatch(heading) or _has_gene_symbols(rows)
    return Orientation.UNKNOWN if has_signs else Orientation.ASSUMED


def by_length(place: str, shape: tuple[int, int], lengths: Collection[int]) -> bool | None:
    """Return whether the lengths of what describes the samples put them in columns; None if unclear."""
    if (shape[0] in lengths) == (shape[1] in lengths):
        return None
    if transposed := shape[1] in lengths:
        warn_transposed(place, f"the file describes {shape[1]:,} samples")
    return transposed


def unread(place: str, headings: Sequence[str], column: Column) -> Table:
    """Just the names of a table that cannot be read before it is known which way round it is."""
    first = naming_column(headings, column)
    rows, columns = pd.Index(column(first), dtype=object, name=headings[first]), _others(headings, first)
    frame = pd.DataFrame(np.zeros((len(rows), len(columns)), bool), rows, pd.Index(columns, dtype=object))
    return Table(place, [frame], orientation=Orientation.UNKNOWN)
