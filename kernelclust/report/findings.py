"""What is known of the samples besides their features, and what the clusters have to do with it."""

import shlex
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust._messages import examples, warn
from kernelclust.data.batches import COVARIATE
from kernelclust.io.dataset.assembly import Dataset
from kernelclust.io.dataset.sources import Source
from kernelclust.model.model import model_of
from kernelclust.report.association import Association, as_numbers, associations
from kernelclust.report.outcomes import Survival, look_like_survival

_MOST_WARNED = 3


def _agree(first: pd.Series, second: pd.Series) -> bool:
    """Have they the same values, wherever both have one?"""
    both = (first.notna() & second.notna()).to_numpy()
    return bool(both.any()) and first[both].tolist() == second[both].tolist()


def _is_feature(text: pd.Series, view: Any) -> bool:
    if not isinstance(view, pd.DataFrame) or text.name not in view or view[text.name].ndim > 1:
        return False
    own = view[text.name].reindex(text.index)
    return _agree(own, as_numbers(text)[0] if pd.api.types.is_numeric_dtype(own) else text)


def _side_by_side(columns: list[pd.Series], samples: pd.Index) -> pd.DataFrame:
    named: dict[str, pd.Series] = {}
    for column in columns:
        name = str(column.name)
        while name in named:
            name += "′"
        named[name] = column
    return pd.DataFrame(named, samples)


def _hint(time: str, event: str | None) -> str:
    pair = shlex.quote(f"{time},{event or 'EVENT'}")
    return f"looks like survival, which needs the log-rank test: give --survival {pair}"


def _warn_of_coincidence(links: list[Association], batches: list[str]) -> None:
    for link in links[:_MOST_WARNED]:
        strength = f"{link.name!r} ({link.measure} {link.strength:.2f})"
        if link.name in batches:
            warn(f"the clusters still coincide with the batch {strength}, so they may be technical")
        else:
            warn(
                f"the clusters coincide with the annotation {strength}; if it is technical, such as a site "
                f"or a plate, give it as --batch {shlex.quote(link.name)}"
            )
    if others := [link.name for link in links[_MOST_WARNED:]]:
        warn(f"the clusters also coincide with {examples(others)}")


@attrs.frozen(eq=False)
class Findings:
    """Everything is in the order of the model's samples."""

    links: list[Association]
    survival: Survival | None
    batches: list[str]
    features: list[str]
    """The annotations that a view holds too, and whose tests therefore prove nothing."""
    tested: bool = True
    """False if the user has edited the clusters, perhaps by these very columns, so that no p-value holds."""

    @classmethod
    def of(cls, data: Dataset, survival: Survival | None, rows: np.ndarray, model: Any) -> "Findings":
        """`rows` gives the data set's row for each of the model's. Warns of what the reader should know."""
        truth = [] if data.labels is None else [data.labels.rename(data.labels.name or "true labels")]
        batches = [] if data.batch is None else [column for _, column in data.batch.items()]
        # Batch columns of one name are called FILE:COLUMN, as they were typed.
        batches = [b.rename(Path(b.name).name) if Source.find(b.name) else b for b in batches]
        batches = [b.rename(b.name.removeprefix(COVARIATE)) for b in batches]
        measured = model_of(model).features.covariates
        columns = [c if c.name in measured else c.astype("category") for c in (*truth, *batches)]
        for name, column in () if data.annotations is None else data.annotations.items():
            namesakes = [other for other in columns if other.name == name]
            if not any(_agree(column, other) for other in namesakes):
                columns.append(column)
        table = _side_by_side(columns, data.sample_ids)
        given = [each for each in (data.labels, data.known_labels) if each is not None]
        classes = [name for name in table if any(_agree(table[name], each) for each in given)]
        batch_names = table.columns[len(truth) : len(truth) + len(batches)].tolist()

        features = [name for name in table if any(_is_feature(table[name], v) for v in data.views.values())]

        untested: dict[str, str] = {}
        declared = [] if survival is None else survival.columns
        hints = [pair for pair in look_like_survival(table) if pair[0] not in declared]
        for time, event in hints[::-1]:
            untested |= {name: _hint(time, event) for name in (time, event) if name}
        if hints and survival is None:
            warn(f"the annotation {hints[0][0]!r} {_hint(*hints[0])}")

        table = table.drop(columns=declared, errors="ignore").iloc[rows].reset_index(drop=True)
        own, survival = model_of(model), survival and survival.take(rows)
        if (counted := own.results.samples.get("counted")) is not None:  # one sample of each group
            table, survival = table[counted].reindex(table.index), survival and survival.only(counted)
        links = associations(model.labels_, table, untested)
        if not batch_names and own.features.reference is not None:
            batch_names = [*own.features.reference.batches.levels, *own.features.covariates]
        if not own.is_edited:
            _warn_of_coincidence([x for x in links if x.coincides and x.name not in classes], batch_names)
        return cls(links, survival, batch_names, features, not own.is_edited)

    def summary(self, labels: np.ndarray, names: list[str]) -> dict[str, Any]:
        tested = [
            {
                "name": link.name,
                "measure": link.measure,
                "strength": float(link.strength),
                "p": link.test.p_value if self.tested else None,
                "adjusted_p": link.adjusted_p if self.tested else None,
            }
            for link in self.links
            if link.test
        ]
        if self.survival is None:
            return {"annotations": tested}
        survival = self.survival.summary(labels, names)
        survival |= (
            {"hazards": self.survival.hazards(labels, names)}
            if self.tested
            else {"hazards": None, "logrank": None}
        )
        p_value = survival["logrank"] and survival["logrank"]["p_value"]
        return {"annotations": tested, "logrank_p": p_value, "survival": survival}
