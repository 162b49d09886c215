"""What the report and its figures leave out: names of samples, folders and rare categories."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust.explain.markers import Contrast, contrast
from kernelclust.explain.profiles import Profiles
from kernelclust.io.dataset.assembly import Dataset
from kernelclust.plot.facts import Facts
from kernelclust.report.association import Association

FEWEST = 3  # samples that a category needs to be shown
_WORD = re.compile(r"[^\W_]+")
_DISTINCTIVE = re.compile(r".{6,}|(?=.*\d)(?=.*\D).{3,}")  # unlike "12" or "may", no name holds it by chance
_IDENTIFIER_COLUMN = re.compile(
    r"(?i)((patient|subject|participant|person|customer|sample)[\W_]?(id|no|number|name)?|id|mrn|name)(=|$)"
)
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
_VALUE = re.compile(rf"{_QUOTED}|\d+")
# Messages quote every value that they take from the data, and number the samples that have no identifier.
_VALUES = re.compile(
    rf"(?P<list>{_QUOTED}(?:, {_QUOTED})*|(?:(?<=\brow )|(?<=\bsample ))\d+(?:, \d+)*)"
    r"(?: and (?P<more>\d+) more)?"
)
_BEFORE_A_HEADING = ("view ", "column ", "sheet ", "kernel ", "--survival ")
_ABSOLUTE_FOLDER = r"(?:[A-Z]:|~)?[/\\]\S*[/\\]"


def _words(name: object) -> list[str]:
    """Split a name into words, without case, punctuation or the X that R puts before a number."""
    return _WORD.findall(re.sub(r"^X(?=\d)", "", str(name)).lower())


@attrs.frozen(eq=False, slots=False)
class Privacy:
    """The rules for one run: every name from the user's files passes them on its way to the page."""

    data: Dataset
    folders: Iterable[str] = ()
    """The folders of the input files, as messages spell them."""

    @cached_property
    def _identifiers(self) -> set[str]:
        ids = self.data.sample_ids
        return set() if isinstance(ids, pd.RangeIndex) else {"".join(_words(each)) for each in ids} - {""}

    def _holds_identifier(self, words: list[str]) -> bool:
        runs = ("".join(words[start:end]) for end in range(len(words) + 1) for start in range(end))
        return any(run in self._identifiers and _DISTINCTIVE.fullmatch(run) for run in runs)

    def names_samples(self, names: Iterable[object]) -> np.ndarray:
        """Return whether each of a table's headings, or of a column's categories, names a sample.

        If they are a list of samples, all do, since the others may be samples that were not clustered.
        """
        words = [_words(name) for name in names]
        matches = self._identifiers.intersection(map("".join, words))
        found = np.array([self._holds_identifier(each) for each in words], dtype=bool)
        n_named = max(found.sum(), sum(not match.isdecimal() for match in matches))
        return found | (n_named > len(words) / 2 or len(matches) > len(self._identifiers) / 2)

    @cached_property
    def _headings(self) -> set[str]:
        data = self.data
        tables = (pd.DataFrame(each) for each in (data.annotations, data.batch, data.labels))
        names = pd.Index([*data.views, *(str(name) for table in tables for name in table)])
        return set(map(repr, names[~self.names_samples(names)].difference(data.sample_ids, sort=False)))

    def without_folders(self, text: str) -> str:
        known = (re.escape(os.path.join(each, "")) for each in sorted(self.folders, key=len, reverse=True))
        return re.sub(rf"""(?<![^\s(='"])(?:{"|".join([*known, _ABSOLUTE_FOLDER])})""", "", text)

    def message(self, text: str) -> str:
        """Return a message without its folders, and without what it quotes, unless that is a heading."""

        def withheld(match: re.Match[str]) -> str:
            values = _VALUE.findall(match["list"])
            is_heading = match.string.endswith(_BEFORE_A_HEADING, 0, match.start())
            if self._headings.issuperset(values) or (
                is_heading and not self._holds_identifier(_words(match[0]))
            ):
                return match[0]
            count = len(values) + int(match["more"] or 0)
            return f"[{count:,} withheld]" if count > 1 else "[withheld]"

        return _VALUES.sub(withheld, self.without_folders(text))

    def cluster_names(self, names: list[str], labels: np.ndarray) -> list[str]:
        """Return the clusters' names, except for a known class that only one or two samples have joined."""
        sizes = np.bincount(labels, minlength=len(names))
        return [
            name if sizes[number] >= FEWEST or name.isdecimal() else f"rare class {number}"
            for number, name in enumerate(names)
        ]

    def columns(self, columns: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Return the rows of `columns_` but those that name a sample, or a very rare flag."""

        def is_rare(column: dict[str, Any]) -> bool:
            table = pd.DataFrame(self.data.views.get(column["view"]), copy=False)
            values = table.loc[:, table.columns.astype(str) == str(column["column"])]
            return bool(values.size and values.value_counts().min() < FEWEST)

        pairs = zip(columns, self.names_samples(each["column"] for each in columns), strict=True)
        return [each for each, named in pairs if not (named or (each["type"] == "flag" and is_rare(each)))]

    def links(self, links: list[Association]) -> list[Association]:
        """Return the tests of the annotations, with the values that may not be drawn marked as missing."""
        shown = []
        for link, is_sample in zip(links, self.names_samples(x.name for x in links), strict=True):
            values = link.values
            if _IDENTIFIER_COLUMN.match(link.name):
                values = pd.Series(np.nan, values.index, name=values.name)
            elif not link.is_measurement:
                counts = values.value_counts().loc[lambda counts: counts >= FEWEST]
                values = values.where(values.isin(counts.index[~self.names_samples(counts.index)]))
                if isinstance(values.dtype, pd.CategoricalDtype):
                    values = values.cat.remove_unused_categories()
            if not is_sample:
                shown.append(attrs.evolve(link, values=values))
        return shown

    def facts(self, full: Profiles) -> Facts:
        """Return the facts to draw, in which no rare category and no sample's name marks a cluster."""
        contrasts: dict[str, Contrast] = {}
        for view in (view for view in full.views if view.name in full.contrasts):
            own = full.contrasts[view.name]
            raw = own
            if view.shift:  # batch correction moves indicators off 0 and 1
                raw = contrast(attrs.evolve(view, shift=None), [full.model.labels_])
            hidden = raw.is_share & (raw.minority < FEWEST)
            if view.columns and not isinstance(view.columns[0], int):
                hidden |= self.names_samples(view.columns)
                hidden |= [bool(_IDENTIFIER_COLUMN.match(str(name))) for name in view.columns]
            contrasts[view.name] = attrs.evolve(own, effects=np.where(hidden, 0.0, own.effects))
        shown = Facts(full.model, full.X)
        shown.views, shown.gauges, shown.contrasts = full.views, full.gauges, contrasts
        return shown
