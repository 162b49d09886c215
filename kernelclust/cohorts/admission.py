"""Receives new samples: takes off their batches' effects, aligns new cohorts, and checks the result."""

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._messages import Advised, examples, warn
from kernelclust._numeric.arrays import column_moments, stack
from kernelclust.cohorts.alignment import FEWEST_TO_ALIGN, Alignment, align, is_refused
from kernelclust.cohorts.correction import members_of, shifted
from kernelclust.cohorts.drift import cause_of_drift
from kernelclust.cohorts.newcomers import FEWEST_IN_GROUP
from kernelclust.cohorts.reference import Reference
from kernelclust.data.table import Newcomers, View, Views

STUDIED = 500  # samples of each batch, by which it is aligned
_CHECKED = 200
_UNNAMED = "new cohort"
_SHIFTED = 0.1, 0.5  # of a view's variance, plus of that within a neighbourhood
_SHRUNK = 0.4  # of the variance within a neighbourhood


def _drawn(rows: np.ndarray, count: int) -> np.ndarray:
    """Not at even steps, which in a table whose kinds take turns would meet only one."""
    return (
        rows if len(rows) <= count else np.sort(np.random.default_rng(0).choice(rows, count, replace=False))
    )


def cohort_names(table: pd.DataFrame) -> np.ndarray:
    """One name for each combination of batches."""
    codes, combinations = pd.MultiIndex.from_frame(table).factorize()
    return np.array([", ".join(each) for each in combinations], dtype=object)[codes]


def studied_rows(table: pd.DataFrame | None, n_samples: int) -> np.ndarray:
    """Enough of the samples for `receive`."""
    groups = np.zeros(n_samples) if table is None else cohort_names(table)
    each = pd.Series(groups).groupby(groups).indices.values()
    return np.sort(np.concatenate([_drawn(rows, STUDIED) for rows in each]))


def _known_codes(reference: Reference, table: pd.DataFrame) -> np.ndarray:
    """−1 throughout for a sample of a new cohort."""
    batching = reference.batching
    names = list(batching.levels)
    if not names or (table.shape[1] == 1 < len(names) and table.iloc[:, 0].nunique() == 1):
        return np.full((len(table), max(len(names), 1)), -1)
    if not set(names) <= set(table):
        if table.shape[1] != len(names):
            raise ValueError(
                f"the model was fitted with the batch columns {examples(names)}, but has been given "
                f"{examples(list(table))}; give the same, or one name for a new cohort"
            )
        table = table.set_axis(names, axis=1)
    codes = batching.codes(table)
    return np.where((codes < 0).any(axis=1, keepdims=True), -1, codes)


def _mapped(view: View, alignments: list[Alignment], cohorts: np.ndarray) -> View:
    if not (view.present.any() and any(view.name in each.maps for each in alignments)):
        return view
    pieces, samples = [], []
    for number in np.unique(cohorts[view.present]):
        samples.append(np.flatnonzero((cohorts == number) & view.present))
        rows, own = view.take(samples[-1]).read(), alignments[number].maps if number >= 0 else {}
        pieces.append(own[view.name](rows) if view.name in own else rows)
    return view.with_rows(pieces[0] if len(pieces) == 1 else stack(pieces)[np.concatenate(samples).argsort()])


@attrs.frozen(eq=False)
class Reception:
    """What was decided on seeing some of the new samples; it then holds for any block of them."""

    alignments: dict[str, Alignment] = attrs.field(factory=dict)
    """By the name of the cohort."""
    everyone: str | None = None
    """The cohort of all the samples, if they came with no batch."""
    all_new: bool = False
    """Are even batches whose names the fit saw new cohorts?"""
    trust: float = 1.0
    """A factor on the confidence of every sample."""
    newcomers: Newcomers | None = None
    """As in `Views`."""

    def codes(self, reference: Reference, table: pd.DataFrame) -> np.ndarray:
        return np.full((len(table), 1), -1) if self.all_new else _known_codes(reference, table)

    def applied(self, reference: Reference, views: Views, table: pd.DataFrame | None) -> Views:
        batching, alignments = reference.batching, list(self.alignments.values())
        views = attrs.evolve(views, trust=self.trust, newcomers=self.newcomers)
        if self.everyone is not None:
            codes, cohorts = np.full((views.n_samples, 1), -1), np.zeros(views.n_samples, dtype=int)
        elif table is not None:
            codes = self.codes(reference, table)
            cohorts = pd.Index(list(self.alignments), dtype=object).get_indexer(cohort_names(table))
        elif batching.offsets:
            codes, cohorts = reference.likeliest_batches(views), np.full(views.n_samples, -1)
        else:
            return views
        offsets = {}
        for name in reference.spaces:
            given = [batching.offsets.get(name), *(each.offsets.get(name) for each in alignments)]
            if width := max((own.shape[-1] for own in given if own is not None), default=0):
                heights = [batching.count, *[1] * len(alignments)]
                pairs = zip(given, heights, strict=True)
                offsets[name] = np.vstack(
                    [np.zeros((rows, width)) if own is None else own for own, rows in pairs]
                )
        members = sparse.hstack(
            [members_of(codes, batching.count), members_of(cohorts[:, None], len(alignments))], format="csr"
        )
        views = attrs.evolve(views, views=[_mapped(view, alignments, cohorts) for view in views])
        return shifted(views, members, offsets, reference.spaces)


def _is_unlike(reference: Reference, view: View) -> bool:
    """Most samples are strange, all are shifted one way, or they hardly spread. Few must be more so."""
    known, rows = reference.by_view[view.name], reference.rows_of(view)
    found, n = known.compare(rows), len(rows)
    if np.median(found.strangeness) > 1 + 2 / n:
        return True
    if n < FEWEST_TO_ALIGN:
        return False
    usual = known.variances[~np.isnan(rows).all(axis=0)].sum()
    noise = known.noise * usual / (known.variances.sum() or 1.0)
    shift = known.common_shift(rows, found.neighbors)
    return shift > np.dot(_SHIFTED, [usual, noise]) or 0 < column_moments(rows)[1].sum() < _SHRUNK * noise


def _cause(reference: Reference, view: View) -> str:
    if view.name in reference.are_features:
        return "they lie far from all of those"
    own = attrs.evolve(view, shift=None).read()
    return cause_of_drift(own, reference.views[view.name].read(), view.columns)


def _checked(reference: Reference, views: Views, cohort: str | None, is_aligned: bool) -> float:
    """Warn of each view that is unlike its training samples, and return the sum of their weights."""
    doubt = 0.0
    for view in (view for view in views if view.name in reference.used and view.present.any()):
        view = view.take(_drawn(np.flatnonzero(view.present), _CHECKED))
        if is_refused(reference, view) or not _is_unlike(reference, view):  # a refusal has its own message
            continue
        doubt += reference.weights[view.name]
        who = "the new samples" if cohort is None else f"the samples of batch {cohort!r}"
        problem = f"view {view.name!r}: {who} are unlike the training samples"
        if is_aligned:
            warn(f"{problem}, even after alignment, so their clusters may be wrong")
            continue
        warn(
            Advised.of(
                f"{problem}, so their clusters may be wrong: {_cause(reference, view)}. Prepare them as the "
                "training data were, or align them with ",
                "batch='a name for the new cohort'",
                "--new-cohort",
            )
        )
    return doubt


def _newcomers(reference: Reference, views: Views, are_aligned: bool, is_warned: bool) -> Newcomers | None:
    """`is_warned` says that the cohort as a whole is unlike, which would explain any group."""
    if views.n_samples < FEWEST_IN_GROUP or not reference.used:
        return None
    views = views.take(_drawn(np.arange(views.n_samples), STUDIED))
    if any(is_refused(reference, view) for view in views if view.name in reference.used):
        return None
    found, rows = reference.newcomers(views, are_aligned)
    if found.any() and not is_warned:
        named = "" if views.ids is None else f", such as {examples(views.ids[found][:3])},"
        warn(
            f"{found.mean():.0%} of the new samples{named} resemble one another and are "
            "unlike the training samples. They may be of a new kind, which belongs in none of the clusters"
        )
    return (rows[found], rows[~found]) if found.any() else None


def _is_foreign(reference: Reference, view: View) -> bool:
    """Does the preparation reject most of the samples, and not just a faulty few?"""
    rows = np.flatnonzero(view.present)
    if len(rows) < FEWEST_TO_ALIGN or view.name in reference.are_features:
        return False
    tried = _drawn(rows, FEWEST_TO_ALIGN)
    return is_refused(reference, view.take(tried)) and (
        2 * sum(is_refused(reference, view.take(tried[[place]])) for place in range(len(tried))) > len(tried)
    )


def _without_batch(reference: Reference, views: Views) -> Reception:
    if foreign := [view for view in views if view.name in reference.tables and _is_foreign(reference, view)]:
        warn(
            f"view {foreign[0].name!r}: the new samples are unlike the training samples: "
            f"{_cause(reference, foreign[0])}. The model cannot take such values, so the samples were "
            "aligned as a new cohort"
        )
        return Reception({_UNNAMED: align(reference, views)}, _UNNAMED)
    if reference.batching.offsets:
        warn(
            Advised.of(
                "the model was fitted with batches, so each sample is taken to be of the batch that it is "
                "nearest to; name the samples' batches, or a new cohort, with ",
                "batch=",
                "--batch or --new-cohort",
            )
        )
    return Reception()


def receive(
    reference: Reference, views: Views, table: pd.DataFrame | None, all_new: bool = False
) -> Reception:
    """Decide how to take samples like these, which are the `studied_rows`, and warn of what is amiss."""
    if table is None:
        reception = _without_batch(reference, views)
        groups = {None: np.arange(views.n_samples)}
    else:
        reception, names = Reception(all_new=all_new), cohort_names(table)
        groups, unseen = pd.Series(names).groupby(names).indices, reception.codes(reference, table)[:, 0] < 0
        new = [name for name, rows in groups.items() if unseen[rows[0]]]
        if small := [name for name in new if len(groups[name]) < FEWEST_TO_ALIGN]:
            warn(
                f"the new cohort {examples(small)} has fewer than {FEWEST_TO_ALIGN} samples, too few to "
                "align, so those samples are taken as they are"
            )
        for name in (name for name in new if name not in small):
            reception.alignments[name] = align(reference, views.take(groups[name]))
    received = reception.applied(reference, views, table)
    doubts = [
        _checked(reference, received.take(rows), name, (name or reception.everyone) in reception.alignments)
        for name, rows in groups.items()
    ]
    doubt = float(np.average(doubts, weights=list(map(len, groups.values()))))
    newcomers = _newcomers(reference, received, bool(reception.alignments), doubt > 0)
    return attrs.evolve(reception, trust=1 - doubt / 2, newcomers=newcomers)
