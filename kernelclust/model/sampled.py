"""Fits data that are not in memory: on a bounded sample, after which every row is scored where it is."""

from collections.abc import Callable, Mapping, Set
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust.cohorts.correction import with_every_batch
from kernelclust.data.batches import batch_table, batches_in
from kernelclust.data.checks import any_precomputed
from kernelclust.data.per_sample import PerSample
from kernelclust.data.resources import FEWEST_LANDMARKS
from kernelclust.data.sampling import POOL
from kernelclust.data.table import View, Views
from kernelclust.methods.settings import Settings
from kernelclust.methods.solution import Scores
from kernelclust.model.fitting import fit_model
from kernelclust.model.model import Model

_BUDGET_SHARE = 0.25  # of the memory budget, for the sample that is brought home


@attrs.frozen(eq=False)
class Stored:
    """Samples on a disk or a cluster."""

    kind: str
    """What messages call them."""
    n_samples: int
    ids: np.ndarray | None
    row_bytes: float
    fetch: Callable[[np.ndarray], Any]
    """Gives these rows, in rising order, as an X in memory."""
    score: Callable[[Model, Set[str], pd.DataFrame | None], Scores]
    """Gives the wanted scores of all the rows, which are of these batches."""


def some_batches(batches: pd.DataFrame | None, rows: Any) -> pd.DataFrame | None:
    return None if batches is None else batches.iloc[rows].reset_index(drop=True)


def fit_on_sample(stored: Stored, method: Any, settings: Settings, arguments: Mapping[str, Any]) -> Model:
    """Fit on a random sample of the rows, with the labelled ones, and then score them all."""
    if any_precomputed(settings.kernels):
        raise ValueError(f"precomputed kernels cannot be {stored.kind}; pass the features, or NumPy arrays")
    if arguments.get("groups") is not None:
        raise ValueError(
            f"groups cannot go with {stored.kind}; fit on one sample of each group, and predict the rest"
        )
    n, row_bytes, resources = stored.n_samples, stored.row_bytes, settings.resources
    size = resources.rows(row_bytes, min(n, POOL), _BUDGET_SHARE)
    if size < min(n, FEWEST_LANDMARKS):
        raise resources.too_small("these views", FEWEST_LANDMARKS * row_bytes / _BUDGET_SHARE, "columns")
    batches = batch_table(arguments.get("batch"), stored.ids, n)
    given = {key: own for key, own in arguments.items() if own is not None and key != "batch"}
    names: list[str] = []
    if (known := given.get("known_labels")) is not None:
        rows_only = Views([View("rows", "numbers", np.empty((n, 0)))], stored.ids)
        checked = PerSample.check(rows_only, settings.n_clusters, known_labels=known)
        given["known_labels"] = np.full(n, -1) if checked.known_labels is None else checked.known_labels
        names = checked.names
    given = {key: np.asarray(own) for key, own in given.items()}
    for key, values in given.items():
        if values.shape != (n,):
            raise ValueError(f"{key} has shape {values.shape}; it needs one value for each of {n} samples")
    rng = np.random.default_rng(resources.seeds(1)[0])
    labelled = np.flatnonzero(given.get("known_labels", np.empty(0)) >= 0)
    rows = np.union1d(rng.choice(n, size, replace=False), rng.permutation(labelled)[: size // 10])
    if (named := batches_in(batches)) is not None:
        codes = np.column_stack([column.cat.codes for _, column in named.items()])
        rows = np.sort(with_every_batch(codes, rows, len(rows)))
    sample, own = stored.fetch(rows), {key: values[rows] for key, values in given.items()}
    try:
        model = fit_model(sample, method, settings, own | {"batch": some_batches(batches, rows)})
    except ValueError as error:
        raise ValueError(
            f"{error} (rows are counted within a sample of {len(rows):,} of the {n:,})"
        ) from None
    del sample
    model = attrs.evolve(model, results=attrs.evolve(model.results, names=names))
    if len(rows) == n:
        return model
    wanted = frozenset(model.results.samples.keys() - {"known"})  # none for a classifier
    samples = stored.score(model, wanted, batches) if wanted else {}
    return model.extended(rows, n, stored.ids, samples, given["known_labels"] if len(labelled) else None)
