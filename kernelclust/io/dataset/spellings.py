"""Identifiers that nearly match: cut to a pattern, changed by R or a spreadsheet, or written as a path."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd

from kernelclust._messages import examples, note, warn

_NOT_IN_R = re.compile(r"[^\w.]")
_NEEDS_AN_X = re.compile(r"[\W\d_]")
_ALIGNMENT = re.compile(r"(.*[/\\])?(.+?)([._]?Aligned[.\w]*|([._](sorted|markdup|dedup))*)\.(bam|sam|cram)")
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
_DECIMAL = re.compile(r"[-+]?\d*\.\d+")
_TCGA = "TCGA-..-...."


def cut(ids: pd.Index, pattern: str | None) -> pd.Index:
    """The part of each that the pattern, or its first group, matches; all of it if there is none."""
    if pattern is None:
        return ids
    search = re.compile(pattern).search
    parts = [
        (found and found[min(found.re.groups, 1)]) or each for each in ids for found in [search(str(each))]
    ]
    return pd.Index(parts, dtype=object, name=ids.name)


def as_r_writes(name: str) -> str:
    """R's `make.names`, which `read.csv` applies to every heading: S-1 becomes S.1, and 007 X007."""
    valid_start = not _NEEDS_AN_X.match(name) or (name[0] == "." and not name[1:2].isdecimal())
    return "X" * (not valid_start) + _NOT_IN_R.sub(".", name)


def _without_path(name: str) -> str:
    """featureCounts heads each sample with the path of its alignments."""
    return found[2] if name.endswith("am") and (found := _ALIGNMENT.fullmatch(name)) else name


def plain(ids: Iterable[str]) -> set[str]:
    """A spelling that all of an identifier's spellings share."""
    return {_plain(str(each)) for each in ids}


def _folded(name: str) -> str:
    """Return a name without case and leading zeros. Those of 1.05 are no such zeros."""
    return name if _DECIMAL.fullmatch(name) else _LEADING_ZEROS.sub("", name).casefold()


def _plain(name: str) -> str:
    return _folded(as_r_writes(_without_path(name)))


def _original(group: Sequence[str]) -> str | None:
    """Return the name from which the others can have come. "A+" and "A-" are alike only in R's eyes."""
    for name in sorted(group, key=lambda name: -len(name)):
        bare = _without_path(name)
        if set(group) <= {name, bare, as_r_writes(bare)}:
            return bare if bare in group else name
    return max(group, key=len) if len({_folded(_without_path(name)) for name in group}) == 1 else None


def respellings(tables: Sequence[pd.Index]) -> dict[str, str]:
    """From each identifier that stands for one in another table, to that one. Says what it finds."""
    owned = [set(ids) for ids in tables]
    groups = defaultdict(list)
    everywhere = set.intersection(*owned)
    for name in set.union(*owned) - everywhere:
        groups[_plain(name)].append(name)
    taken = plain(everywhere) if any(group[1:] for group in groups.values()) else set()
    found, doubtful = {}, []
    for key, group in sorted((key, sorted(group)) for key, group in groups.items() if len(group) > 1):
        counts = [len(own.intersection(group)) for own in owned]
        if max(counts) == 1 and (original := _original(group)) and key not in taken:
            found.update({name: original for name in group if name != original})
        elif max(counts) < len(group) and any(_original([a, b]) for a, b in itertools.combinations(group, 2)):
            doubtful.append(" / ".join(group))
    if doubtful:
        warn(
            "these may be spellings of one sample, but it is not clear which, so they stay apart: "
            f"{examples(doubtful)}"
        )
    return found


def respelt(ids: pd.Index, spellings: dict[str, str]) -> pd.Index:
    return pd.Index([spellings.get(name, name) for name in ids], dtype=object, name=ids.name)


def say_respelt(where: str, found: dict[str, str]) -> None:
    shown = ", ".join(f"{name!r} as {original!r}" for name, original in list(found.items())[:3])
    note(f"{where}matched {len(found):,} of the identifiers to another spelling, such as {shown}")


def pattern_advice(first: pd.Index, second: pd.Index) -> str:
    """For identifiers with nothing in common: the --id-pattern by which most would meet, if any."""
    sides = [pd.Index(ids[:20_000].astype(str), dtype=object) for ids in (first, second)]
    length = min(int(pd.Series(ids.str.len()).mode()[0]) for ids in sides)
    by_fields = [f"^{mark.join([f'[^{mark}]+'] * n)}" for mark in "-_" for n in range(6, 0, -1)]

    def met(pattern: str) -> int:
        one, other = (plain(cut(ids, pattern)) for ids in sides)
        return len(one & other) * all(
            len(each) > len(ids) / 4 for each, ids in zip((one, other), sides, strict=True)
        )

    # Cutting s10, s11, … down to s1 makes identifiers meet as well, so a field must end there.
    ends_a_field = all(not each[length : length + 1].isalnum() for ids in sides for each in ids)
    best = max([_TCGA, *by_fields, *[f"^.{{{length}}}"] * ends_a_field], key=met)
    if (count := met(best)) < 2:
        return "see --id-column and --id-pattern"
    return f"{count:,} would meet if cut with --id-pattern '{best}'"


def patients_of(samples: pd.Index, patients: pd.Index) -> pd.Index:
    """For each sample, the longest of `patients` that it continues, as P1-01 does P1; else itself."""
    known = {as_r_writes(name): name for name in patients}

    def patient(sample: str) -> str:
        starts = (as_r_writes(sample[: mark.start()]) for mark in re.finditer(r"(?<=.)[-_.]", sample))
        return next((known[start] for start in reversed(list(starts)) if start in known), sample)

    return pd.Index([patient(sample) for sample in samples], dtype=object)
