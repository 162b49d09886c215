"""Matches the samples of several tables by identifier."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kernelclust._messages import examples, warn
from kernelclust.io.dataset.loading import Loaded
from kernelclust.views.align import align


def _check_distinct(table: Loaded) -> None:
    if table.ids is not None and table.ids.has_duplicates:
        raise ValueError(
            f"{table.place} has duplicate sample identifiers: "
            f"{examples(table.ids[table.ids.duplicated()].unique())}; keep one row for each sample, or, if "
            "these are not the identifiers, see --id-column, --no-ids and --transpose"
        )


def match_samples(views: Sequence[Loaded]) -> tuple[pd.Index, dict[str, np.ndarray]]:
    """All the samples (a RangeIndex if they have no names), and each view's row for each, or −1."""
    for view in views:
        _check_distinct(view)
    indexes = {view.place: view.ids for view in views}
    lengths = {view.place: view.data.shape[0] for view in views}
    named = [view for view in views if view.ids is not None]
    if bare := [view.place for view in views if view.ids is None]:
        if any(not view.data.index.equals(named[0].ids) for view in named):
            raise ValueError(
                f"{bare[0]} has no sample identifiers, and the other files list different samples or orders, "
                "so its rows cannot be matched; add a column of identifiers, or point to it with --id-column"
            )
        if len(set(lengths.values())) > 1:
            counts = ", ".join(f"{place} has {length}" for place, length in lengths.items())
            raise ValueError(
                f"the views have unequal numbers of rows ({counts}), and {bare[0]} has no sample identifiers "
                "to match them by; see --id-column, --header, and --transpose if the samples are in columns"
            )
        if named:
            warn(f"{bare[0]} has no sample identifiers; its rows are taken in the order of {named[0].place}")
    try:
        ids, rows = align(indexes, lengths, must_overlap=True)
    except ValueError as error:
        raise ValueError(f"{error}; see --id-column, and --transpose if the samples are in columns") from None
    samples = pd.RangeIndex(views[0].data.shape[0]) if ids is None else pd.Index(ids, dtype=object)
    own = {view.name: rows[view.place] for view in views}
    return samples, {name: np.arange(len(samples)) if at is None else at for name, at in own.items()}


def check_complete(samples: pd.Index, rows: dict[str, np.ndarray], method: str) -> None:
    """For the methods that need every sample in every view."""
    for name, at in rows.items():
        if (at < 0).any():
            raise ValueError(
                f"view {name!r} lacks the sample{'s' * int((at < 0).sum() > 1)} {examples(samples[at < 0])}, "
                f"and {method} needs every sample in every view; pass --shared-only to keep those that all "
                "views have, or fit with --method auto, which takes missing views, or with --preparation auto"
            )


def in_every_view(samples: pd.Index, rows: dict[str, np.ndarray]) -> np.ndarray:
    """The mask behind --shared-only."""
    shared = np.all([at >= 0 for at in rows.values()], axis=0)
    if not shared.any():
        raise ValueError("--shared-only leaves nothing: no sample is in every view")
    if not shared.all():
        warn(f"--shared-only left out {(~shared).sum():,} of the samples: {examples(samples[~shared])}")
    return shared


def for_samples(table: Loaded, samples: pd.Index) -> pd.DataFrame:
    """A table of labels or annotations with a row for each sample, empty where it has none."""
    _check_distinct(table)
    frame, keys = table.data, samples.astype(str)
    unnamed = isinstance(samples, pd.RangeIndex)
    if table.ids is not None:
        # Our own output guards identifiers such as =1+1 with an apostrophe.
        ids = table.ids.astype(str)
        ids = ids.where(ids.isin(keys), ids.str.replace(r"^'(?=[=+\-@])", "", regex=True))
        known = ids.isin(keys)
        if known.all() or (known.any() and not unnamed):
            if not known.all():
                warn(f"{table.place} has samples that are not among those clustered: {examples(ids[~known])}")
            return frame.set_axis(ids).reindex(keys).set_axis(samples)
        if not unnamed:
            raise ValueError(
                f"{table.place} has no identifier in common with the views: it has {examples(ids, 3)}, "
                f"and they have {examples(samples, 3)}; see --id-column"
            )
    if len(frame) != len(samples):
        raise ValueError(
            f"{table.place} has {len(frame):,} rows for {len(samples):,} samples, and no identifiers that "
            "match them; give both a column of identifiers, or see --header and --no-header"
        )
    if unnamed != (table.ids is None):
        warn(f"{table.place} is matched to the samples by position, as only one side has identifiers")
    return frame.set_axis(samples)
