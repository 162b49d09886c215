"""Tables with a row for each sample and feature, such as cBioPortal's long ones and lists of mutations."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from kernelclust._messages import note
from kernelclust.data.columns.inference import names_samples
from kernelclust.io.formats.features import Column, feature_names
from kernelclust.io.formats.identifiers import asked_for, heads_features
from kernelclust.io.formats.orientation import MAY_HEAD_FEATURES
from kernelclust.io.limits import check_size
from kernelclust.io.options import Request

if TYPE_CHECKING:
    from kernelclust.io.formats.assembler import Body

_MUTATED = "Tumor_Sample_Barcode"
_MANY_ROWS = 200  # a table that is sorted by feature may show only one in its first rows
_VALUE = re.compile(r"(?i)values?|counts?|expression|abundance|intensity|measurement")


class Roles(NamedTuple):
    """The columns of a long table."""

    sample: int
    features: list[int]
    """The second stands in for blanks."""
    value: int | None
    """None in a list of mutations."""


def long_roles(headings: Sequence[str], column: Column, request: Request) -> Roles | None:
    """Return the roles if headings name a sample, a feature and a value, and the samples recur."""
    if request.describes or request.options.no_ids:
        return None
    features = [
        j for j, name in enumerate(headings) if heads_features(name) or MAY_HEAD_FEATURES.fullmatch(name)
    ]
    if features and _MUTATED in headings:
        return Roles(headings.index(_MUTATED), features[:2], None)
    samples = [j for j, name in enumerate(headings) if features and j not in features and names_samples(name)]
    if not samples:
        return None
    sample = asked if (asked := asked_for(headings, request)) in samples else samples[0]
    rest = [
        j
        for j, name in enumerate(headings)
        if j not in (*features, *samples) and name not in request.verbatim
    ]
    values = rest if len(rest) == 1 else [j for j in rest if _VALUE.fullmatch(headings[j])]
    ids, names = column(sample), column(features[0])
    recur = len(set(ids)) < 0.6 * len(ids) or (len(set(names)) == 1 and len(ids) >= _MANY_ROWS)
    return Roles(sample, features[:2], values[0]) if len(values) == 1 and recur else None


def pivoted(place: str, body: "Body[Any]", roles: Roles, request: Request) -> pd.DataFrame:
    """Return the table with a row for each sample. Columns that options name must be one value a sample."""
    about = [
        j for j, name in enumerate(body.headings) if name in (*request.label_columns, *request.options.drop)
    ]
    value = np.array([] if roles.value is None else [roles.value], dtype=int)
    is_text, pieces = bool(value.size and body.holds_text(value)[0]), []
    for lines, cells in body.blocks():
        own = cells.take(value, axis=1)
        values = body.texts(own) if is_text else body.numbers(lines, own, body.names[value])
        piece = {
            "line": lines,
            "sample": body.identifiers(lines, cells, roles.sample),
            "feature": feature_names(*(body.strings(cells, j) for j in roles.features)),
            "value": values[:, 0] if value.size else 1.0,
        }
        pieces.append(
            pd.DataFrame(piece | dict(zip(about, body.texts(cells.take(about, axis=1)).T, strict=True)))
        )
    long = pd.concat(pieces).drop_duplicates(["sample", "feature", "value"])
    for line, sample, feature in long[long.duplicated(["sample", "feature"])].iloc[:1, :3].to_numpy():
        raise ValueError(
            f"{place}, line {line}: sample {sample!r} has a second, different value for {feature!r}"
        )
    (rows, samples), (columns, features) = pd.factorize(long["sample"]), pd.factorize(long["feature"])
    check_size(place, 8 * len(samples) * len(features), request.options.max_size)
    cells = np.full(
        (len(samples), len(features)), np.nan if value.size else 0.0, object if is_text else float
    )
    cells[rows, columns] = long["value"]
    what = "a pair that it does not list is a gap" if value.size else "1 marks a gene with any mutation"
    note(f"{place} has a row for each sample and feature, so it is pivoted: {what}")
    index = pd.Index(samples, dtype=object, name=body.headings[roles.sample])
    frame = pd.DataFrame(cells, index, pd.Index(features, dtype=object), dtype=cells.dtype, copy=False)
    for j in about:
        groups = long.groupby("sample", sort=False)[j]
        frame[body.headings[j]] = groups.first().where(groups.nunique() == 1).astype(object).to_numpy()
    return frame
