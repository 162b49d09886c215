"""Matches the samples of several views."""

import numpy as np
import pandas as pd

from kernelclust._messages import examples


def is_row_numbers(index: pd.Index) -> bool:
    """Is this the 0, 1, 2, … that pandas gives to rows or columns that have no names?

    Its type does not tell: pandas 3 makes a RangeIndex of any evenly spaced integers, such as 101, 102, 103.
    """
    return isinstance(index, pd.RangeIndex) and index.name is None and index.equals(pd.RangeIndex(len(index)))


def _check_lengths(lengths: dict[str, int]) -> None:
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
        raise ValueError(
            f"the views have unequal numbers of samples: {counts}; give every view one row per sample, "
            "or pass DataFrames indexed by sample identifier"
        )


def _check_overlap(indexes: dict[str, pd.Index]) -> None:
    """Every view must be linked to the first through shared samples."""
    (first, reached), *waiting = indexes.items()
    while waiting:
        linked = next((item for item in waiting if item[1].isin(reached).any()), None)
        if linked is None:
            name, index = waiting[0]
            raise ValueError(
                f"views {first!r} and {name!r} have no sample identifier in common: {first!r} has "
                f"{examples(indexes[first], 3)}, and {name!r} has {examples(index, 3)}"
            )
        waiting = [item for item in waiting if item is not linked]
        reached = reached.append(linked[1])


def align(
    indexes: dict[str, pd.Index | None],
    lengths: dict[str, int],
    must_overlap: bool,
    order: pd.Index | None = None,
) -> tuple[np.ndarray | None, dict[str, np.ndarray | None]]:
    """The identifiers in `order` or as they appear, and each view's row for each (−1 if it has none)."""
    labelled = {name: index for name, index in indexes.items() if index is not None}
    if all(map(is_row_numbers, labelled.values())):
        _check_lengths(lengths)
        return None, dict.fromkeys(indexes)
    for name, index in labelled.items():
        if index.has_duplicates:
            repeated = examples(index[index.duplicated()].unique())
            raise ValueError(f"view {name!r} has duplicate sample identifiers: {repeated}")
    first, *others = labelled.values()
    if all(index.equals(first) for index in (others if order is None else [*others, order])):
        _check_lengths(lengths)
        return first.to_numpy(), dict.fromkeys(indexes)
    if bare := [name for name in indexes if name not in labelled]:
        raise ValueError(
            f"view {bare[0]!r} has no sample identifiers, and the views that have them list different "
            "samples or orders, so its rows cannot be matched; pass it as a DataFrame with an index"
        )
    if must_overlap:
        _check_overlap(labelled)
    ids = first.append(others).unique()
    if order is not None:
        ids = order[order.isin(ids)].append(ids).unique()
    return ids.to_numpy(), {name: index.get_indexer(ids) for name, index in labelled.items()}
