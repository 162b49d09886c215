"""Matches the samples of several tables by identifier."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kernelclust._messages import examples, note, warn
from kernelclust.data.align import align
from kernelclust.io.dataset.loading import Loaded
from kernelclust.io.dataset.spellings import (
    as_r_writes,
    patients_of,
    pattern_advice,
    respellings,
    respelt,
    say_respelt,
)


def _check_distinct(table: Loaded) -> None:
    ids = table.ids if table.uncut is None else table.uncut
    if ids is not None and ids.has_duplicates:
        raise ValueError(
            f"{table.place} has duplicate sample identifiers: "
            f"{examples(ids[ids.duplicated()].unique())}; keep one row for each sample, or, if "
            "these are not the identifiers, see --id-column, --no-ids and --transpose"
        )


def _check_cuts(views: Sequence[Loaded]) -> None:
    """Two samples of one patient must not become one in silence."""
    whole: dict[str, str] = {}
    joined = []
    for view in (view for view in views if view.uncut is not None):
        ids, uncut = view.data.index, pd.Index(view.uncut)
        if ids.has_duplicates:
            shared = ids[ids.duplicated()].unique()
            raise ValueError(
                f"{view.place}: --id-pattern would make one sample, {shared[0]!r}, of "
                f"{examples(uncut[ids == shared[0]])}"
                f"{f' (and so for {len(shared) - 1:,} more)' * (len(shared) > 1)}; "
                "keep more of each identifier, or match only the samples to be cut, as in '(TCGA-..-....)-01'"
            )
        for name, own in zip(ids, uncut, strict=True):
            shorter, whole[name] = sorted((whole.get(name, own), own), key=len)
            if not as_r_writes(whole[name]).startswith(as_r_writes(shorter)):
                joined.append(f"{shorter} = {whole[name]}")
    if joined:
        warn(f"--id-pattern joins different identifiers from different views: {examples(joined, 3)}")


def _respell(views: Sequence[Loaded]) -> None:
    """Gives each sample one identifier in all the views."""
    named = [view for view in views if view.ids is not None]
    if named and all(view.numbered and not view.data.index.name for view in views):
        for view in (view for view in views if view.ids is None):
            view.set_ids(pd.Index(view.data.index.astype(str), dtype=object))
    elif len(named) > 1 and (found := respellings([view.data.index for view in named])):
        say_respelt("", found)
        for view in named:
            view.set_ids(respelt(view.data.index, found))
            if view.role == "kernel" and pd.api.types.is_string_dtype(view.data.columns.dtype):
                view.data.columns = respelt(view.data.columns, found)


def _choice(views: Sequence[Loaded]) -> str:
    """A workbook or a workspace may hold tables about other things than the samples."""
    parts = [view.place for view in views if view.place.endswith((f":{view.name}", f".{view.name}"))]
    return f". To take only some tables of a file, name each, as in {parts[0]}" if len(parts) > 1 else ""


def _advice(views: Sequence[Loaded]) -> str:
    first, *others = (view.data.index for view in views if view.ids is not None)
    apart = next((ids for ids in others if not ids.isin(first).any()), first)
    return (
        f"{pattern_advice(first, apart)}, or pass --transpose if the samples are in columns{_choice(views)}"
    )


def match_samples(views: Sequence[Loaded]) -> tuple[pd.Index, dict[str, np.ndarray]]:
    """All the samples (a RangeIndex if they have no names), and each view's row for each, or −1.

    A view's identifiers are changed where another view spells them better.
    """
    for view in views:
        _check_distinct(view)
    _check_cuts(views)
    _respell(views)
    indexes = {view.place: view.ids for view in views}
    lengths = {view.place: view.data.shape[0] for view in views}
    named = [view for view in views if view.ids is not None]
    if bare := [view.place for view in views if view.ids is None]:
        if any(not view.data.index.equals(named[0].ids) for view in named):
            raise ValueError(
                f"{bare[0]} has no sample identifiers, and the other files list different samples or orders, "
                "so its rows cannot be matched; add a column of identifiers, or point to it with --id-column"
                + _choice(views)
            )
        if len(set(lengths.values())) > 1:
            counts = ", ".join(f"{place} has {length}" for place, length in lengths.items())
            raise ValueError(
                f"the views have unequal numbers of rows ({counts}), and {bare[0]} has no sample identifiers "
                "to match them by; see --id-column, --header, and --transpose if the samples are in columns"
                + _choice(views)
            )
        if named:
            warn(f"{bare[0]} has no sample identifiers; its rows are taken in the order of {named[0].place}")
    try:
        ids, rows = align(indexes, lengths, must_overlap=True)
    except ValueError as error:
        raise ValueError(f"{error}; {_advice(views)}") from None
    samples = pd.RangeIndex(views[0].data.shape[0]) if ids is None else pd.Index(ids, dtype=object)
    own = {view.name: rows[view.place] for view in views}
    return samples, {name: np.arange(len(samples)) if at is None else at for name, at in own.items()}


def in_every_view(samples: pd.Index, rows: dict[str, np.ndarray]) -> np.ndarray:
    """The mask behind --shared-only."""
    shared = np.all([at >= 0 for at in rows.values()], axis=0)
    if not shared.any():
        raise ValueError("--shared-only leaves nothing: no sample is in every view")
    if not shared.all():
        warn(f"--shared-only left out {(~shared).sum():,} of the samples: {examples(samples[~shared])}")
    return shared


def _one_row_each(place: str, frame: pd.DataFrame) -> pd.DataFrame:
    """Rows that --id-pattern gave one identifier keep the values on which they agree."""
    if frame.index.is_unique:
        return frame
    groups = frame.set_axis(range(frame.shape[1]), axis=1).groupby(level=0, sort=False)
    differ = groups.nunique() > 1
    if differ.any(axis=None):
        warn(
            f"{place}: --id-pattern joins rows that differ, and what they differ on is left empty: "
            f"{examples(differ.index[differ.any(axis=1)])}"
        )
    return groups.first().mask(differ).astype(object).set_axis(frame.columns, axis=1)


def _keys_in(table: Loaded, ids: pd.Index, samples: pd.Index) -> pd.Index:
    """What the table calls each sample."""
    keys = pd.Index(samples.astype(str), dtype=object)
    if keys.isin(ids).all() or isinstance(samples, pd.RangeIndex):
        return keys
    if found := respellings([keys, ids]):
        say_respelt(f"{table.place}: ", found)
        keys = respelt(respelt(keys, found), {found[name]: name for name in ids if name in found})
    if table.of_patients and not (patients := keys.where(keys.isin(ids), patients_of(keys, ids))).equals(
        keys
    ):
        first, shared = int((patients != keys).argmax()), patients[patients.duplicated()].unique()
        note(
            f"{table.place} has patients, so each sample gets its patient's row, as {keys[first]!r} gets "
            f"{patients[first]!r}" + f"; {examples(shared)} gave several samples each" * bool(len(shared))
        )
        return patients
    return keys


def _no_match(table: Loaded, ids: pd.Index, samples: pd.Index) -> ValueError:
    fitting = [name for name, column in table.data.items() if column.isin(samples).any()]
    return ValueError(
        f"{table.place} has no identifier in common with the views: it has {examples(ids, 3)}, and they have "
        f"{examples(samples, 3)}; "
        + (
            f"its column {fitting[0]!r} has theirs, so name it with --id-column"
            if fitting
            else pattern_advice(ids, samples)
        )
    )


def for_samples(table: Loaded, samples: pd.Index) -> pd.DataFrame:
    """A table of labels or annotations with a row for each sample, empty where it has none."""
    _check_distinct(table)
    frame, unnamed = table.data, isinstance(samples, pd.RangeIndex)
    if table.ids is not None:
        # Our own output guards identifiers such as =1+1 with an apostrophe.
        ids = table.ids.astype(str)
        ids = pd.Index(
            ids.where(ids.isin(samples.astype(str)), ids.str.replace(r"^'(?=[=+\-@])", "", regex=True)),
            dtype=object,
        )
        keys = _keys_in(table, ids, samples)
        known = ids.isin(keys)
        if known.all() or (known.any() and not unnamed):
            if not known.all():
                note(f"{table.place} has samples that are not among those clustered: {examples(ids[~known])}")
            return _one_row_each(table.place, frame.set_axis(ids)[known]).reindex(keys).set_axis(samples)
        if not unnamed:
            raise _no_match(table, ids, samples)
    if len(frame) != len(samples):
        raise ValueError(
            f"{table.place} has {len(frame):,} rows for {len(samples):,} samples, and no identifiers that "
            "match them; give both a column of identifiers, or see --header and --no-header"
        )
    if unnamed != (table.ids is None):
        warn(f"{table.place} is matched to the samples by position, as only one side has identifiers")
    return frame.set_axis(samples)
