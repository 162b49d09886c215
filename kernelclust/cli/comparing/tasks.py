"""The columns of a comparison: data sets, each with a share of its views taken away."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust.data.annotated import sparse_frame
from kernelclust.io.dataset.assembly import Dataset, is_sparse_frame, read_views, take_samples
from kernelclust.io.dataset.sources import Source


def files_by_set(files: Sequence[str], each: bool) -> dict[str, list[str]]:
    """Return the files of each data set, by its name. With `each`, commas join the files of one set."""
    sets = [[text] if Source.find(text) else text.split(",") for text in files] if each else [list(files)]
    firsts = [Source.parse(own[0]) for own in sets]
    counts = Counter(first.stem for first in firsts)
    names = [first.stem if counts[first.stem] == 1 else os.fspath(first.path) for first in firsts]
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise ValueError(f"two data sets begin with {name}; give each set once, and its own first file")
    return dict(zip(names, sets, strict=True))


def shares_of(text: str) -> list[float]:
    """Return the shares that --missing-views lists."""
    try:
        shares = [float(word.rstrip(" %")) / (100 if "%" in word else 1) for word in text.split(",")]
    except ValueError:
        shares = [-1.0]
    if not all(0 <= share <= 1 for share in shares):
        raise ValueError(f"--missing-views takes shares from 0 to 1, such as 0,0.1,0.3, not {text!r}")
    return list(dict.fromkeys(shares))


def removed_views(present: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Return views × samples booleans, in which a share of the samples lose some views, but never all."""
    rng, removed = np.random.default_rng(seed), np.zeros_like(present)
    able = rng.permutation(np.flatnonzero(present.sum(axis=0) > 1))
    for sample in able[: round(share * present.shape[1])]:
        own = np.flatnonzero(present[:, sample])
        removed[rng.choice(own, rng.integers(1, len(own)), replace=False), sample] = True
    return removed


def _with_identifiers(data: Dataset) -> Dataset:
    """Return a data set whose rows go by position with names for them, so that a view may lack some."""
    ids = data.sample_ids.astype(str) if isinstance(data.sample_ids, pd.RangeIndex) else data.sample_ids

    def named(name: str, view: Any) -> pd.DataFrame:
        if isinstance(view, pd.DataFrame) and ids is data.sample_ids:
            return view
        frame = sparse_frame(view, ids) if sparse.issparse(view) else pd.DataFrame(view).set_axis(ids)
        return frame.set_axis(ids, axis=1) if name in data.precomputed else frame

    about = {key: getattr(data, key) for key in ("labels", "known_labels", "batch", "groups")}
    about = {key: values.set_axis(ids) for key, values in about.items() if values is not None}
    views = {name: named(name, view) for name, view in data.views.items()}
    return attrs.evolve(data, views=views, sample_ids=ids, **about)


def _has_values(view: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    filled = np.ones(len(view), dtype=bool) if is_sparse_frame(view) else view.notna().any(axis=1).to_numpy()
    return (rows >= 0) & filled[rows]


@attrs.frozen(eq=False)
class Task:
    """One column of the table."""

    name: str
    whole: Dataset
    share: float
    """Of the samples that lose some of their views."""

    @property
    def title(self) -> str:
        return f"{self.name}, {100 * self.share:g} % incomplete" if self.share else self.name

    @property
    def n_classes(self) -> int:
        return 0 if self.whole.labels is None else int(self.whole.labels.nunique())

    def data(self, seed: int) -> Dataset:
        """Return the data set with the views removed that this seed picks, whatever the method."""
        if not self.share:
            return self.whole
        if len(self.whole.views) == 1:
            raise ValueError("the data set has one view, so none can be removed")
        data = _with_identifiers(self.whole)
        present = np.array([_has_values(data.views[name], rows) for name, rows in data.rows.items()])
        kept = zip(data.rows.items(), present & ~removed_views(present, self.share, seed), strict=True)
        views = {
            name: take_samples(data.views[name], rows[own], name in data.precomputed)
            for (name, rows), own in kept
        }
        return attrs.evolve(data, views=views)


def read_tasks(sets: dict[str, list[str]], shares: Sequence[float], **reading: Any) -> list[Task]:
    """Read every data set now, so that a bad file does not wait for hours of fits."""
    read = {name: read_views(*files, **reading) for name, files in sets.items()}
    return [Task(name, data, share) for name, data in read.items() for share in shares]
