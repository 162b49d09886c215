"""Admits new samples: takes off their batch effects, aligns new cohorts, and checks the result."""

import attrs
import numpy as np
import pandas as pd
from scipy import sparse, stats

from kernelclust._messages import Advised, examples, warn
from kernelclust._numeric.arrays import stack
from kernelclust.cohorts.alignment import Alignment, align, is_refused
from kernelclust.cohorts.correction import members_of, shifted
from kernelclust.cohorts.drift import FEWEST_TO_ALIGN, cause_of_drift, is_unlike
from kernelclust.cohorts.reference import ReferenceSet
from kernelclust.data.batches import batches_in, covariates_in
from kernelclust.data.table import View, Views

STUDIED = 500  # samples of each batch, by which it is aligned
_CHECKED = 200
_BY_CHANCE = 0.08  # at most this share of the samples of known kinds is novel
_UNNAMED = "new cohort"


def _drawn(rows: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` rows at random. Even steps would meet only one kind where the kinds take turns."""
    return (
        rows if len(rows) <= count else np.sort(np.random.default_rng(0).choice(rows, count, replace=False))
    )


def cohort_names(table: pd.DataFrame) -> np.ndarray:
    """Return a name for each sample's combination of batches."""
    codes, combinations = pd.MultiIndex.from_frame(table).factorize()
    return np.array([", ".join(each) for each in combinations], dtype=object)[codes]


def studied_rows(table: pd.DataFrame | None, n_samples: int) -> np.ndarray:
    """Return enough of the samples for `assess`."""
    groups = np.zeros(n_samples) if (named := batches_in(table)) is None else cohort_names(named)
    each = pd.Series(groups).groupby(groups).indices.values()
    return np.sort(np.concatenate([_drawn(rows, STUDIED) for rows in each]))


def _known_codes(reference: ReferenceSet, table: pd.DataFrame) -> np.ndarray:
    """Return each sample's batch in each column, or −1 throughout if it is of a new cohort."""
    batches = reference.batches
    names = list(batches.levels)
    if not names or (table.shape[1] == 1 < len(names) and table.iloc[:, 0].nunique() == 1):
        return np.full((len(table), max(len(names), 1)), -1)
    if not set(names) <= set(table):
        if table.shape[1] != len(names):
            raise ValueError(
                f"the model was fitted with the batch columns {examples(names)}, but has been given "
                f"{examples(list(table))}; give the same, or one name for a new cohort"
            )
        table = table.set_axis(names, axis=1)
    codes = batches.codes(table)
    return np.where((codes < 0).any(axis=1, keepdims=True), -1, codes)


def _covariates(reference: ReferenceSet, table: pd.DataFrame | None) -> pd.DataFrame | None:
    """Return the model's covariates, by name or else by position; None if it has or was given none."""
    given, names = covariates_in(table), list(reference.batches.covariates)
    if not (names and given.shape[1]):
        return None
    if not set(names) <= set(given) and given.shape[1] != len(names):
        raise ValueError(
            f"the model was fitted with the covariates {examples(names)}, but has been given "
            f"{examples(list(given))}"
        )
    return given if set(names) <= set(given) else given.set_axis(names, axis=1)


def _mapped(view: View, alignments: list[Alignment], cohorts: np.ndarray) -> View:
    if not (view.present.any() and any(view.name in each.maps for each in alignments)):
        return view
    blocks, samples = [], []
    for number in np.unique(cohorts[view.present]):
        samples.append(np.flatnonzero((cohorts == number) & view.present))
        rows, own = view.take(samples[-1]).read(), alignments[number].maps if number >= 0 else {}
        blocks.append(own[view.name](rows) if view.name in own else rows)
    return view.with_rows(blocks[0] if len(blocks) == 1 else stack(blocks)[np.concatenate(samples).argsort()])


@attrs.frozen(eq=False)
class Cohort:
    """What was decided on seeing some of a call's new samples. It then holds for any block of them."""

    alignments: dict[str, Alignment] = attrs.field(factory=dict)
    """By the name of the cohort."""
    everyone: str | None = None
    """The cohort of all the samples, if they came with no batch."""
    all_new: bool = False
    """Are even batches whose names the fit saw new cohorts?"""
    trust: float = 1.0
    """A factor on the confidence of every sample."""

    def codes(self, reference: ReferenceSet, table: pd.DataFrame) -> np.ndarray:
        return np.full((len(table), 1), -1) if self.all_new else _known_codes(reference, table)

    def applied(self, reference: ReferenceSet, views: Views, table: pd.DataFrame | None) -> Views:
        """Return the samples aligned, and with the shifts of their batches, which `table` names."""
        batches, alignments = reference.batches, list(self.alignments.values())
        named, given = batches_in(table), _covariates(reference, table)
        if named is None and self.everyone is None and not batches.offsets:
            return views
        codes, cohorts = np.full((views.n_samples, 1), -1), np.full(views.n_samples, -1)
        values = np.zeros((views.n_samples, len(batches.covariates)))
        if self.everyone is not None:
            cohorts[:] = 0
        elif (named is None and batches.levels) or (given is None and batches.covariates):
            codes, values = reference.likeliest(views)
        if named is not None:
            codes = self.codes(reference, named)
            cohorts = pd.Index(list(self.alignments), dtype=object).get_indexer(cohort_names(named))
        values = values if given is None else batches.values(given)
        offsets = {}
        for name in reference.spaces:
            parts = [batches.offsets.get(name), *(each.offsets.get(name) for each in alignments)]
            if width := max((own.shape[-1] for own in parts if own is not None), default=0):
                heights = [batches.count + len(batches.covariates), *[1] * len(alignments)]
                pairs = zip(parts, heights, strict=True)
                offsets[name] = np.vstack(
                    [np.zeros((rows, width)) if own is None else own for own, rows in pairs]
                )
        members = sparse.hstack(
            [batches.members(codes, values), members_of(cohorts[:, None], len(alignments))], format="csr"
        )
        views = attrs.evolve(views, views=[_mapped(view, alignments, cohorts) for view in views])
        return shifted(views, members, offsets, reference.spaces)


def _cause(reference: ReferenceSet, view: View) -> str:
    if (known := reference.views[view.name].quantiles) is None:
        return "they lie far from all of those"
    return cause_of_drift(attrs.evolve(view, shift=None).read(), known.values, view.columns)


def _checked(reference: ReferenceSet, views: Views, batch: str | None, alignment: Alignment | None) -> float:
    """Warn of each view that is unlike its training samples, and return the sum of their weights."""
    doubt = 0.0
    for view in (view for view in views if view.name in reference.used and view.present.any()):
        view = view.take(_drawn(np.flatnonzero(view.present), _CHECKED))
        is_guessed = alignment is not None and not alignment.is_founded and view.name in alignment.maps
        # A refusal has its own message.
        if is_refused(reference, view) or not (is_guessed or is_unlike(reference, view)):
            continue
        doubt += reference.weights[view.name]
        who = "the new samples" if batch is None else f"the samples of batch {batch!r}"
        problem = f"view {view.name!r}: {who} are unlike the training samples"
        if alignment is not None:
            why = (
                "even after alignment"
                if alignment.is_founded
                else "and show too few known kinds to be aligned by"
            )
            warn(f"{problem}, {why}, so their clusters may be wrong")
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


def _warn_of_novelty(reference: ReferenceSet, views: Views) -> None:
    views = views.take(_drawn(np.arange(views.n_samples), _CHECKED))
    if views.n_samples < FEWEST_TO_ALIGN or any(
        is_refused(reference, v) for v in views if v.name in reference.used
    ):
        return
    novel = reference.strangeness(views) > 1
    if stats.binom.sf(novel.sum() - 1, len(novel), _BY_CHANCE) < 1e-3:
        named = "" if views.ids is None else f", such as {examples(views.ids[novel][:3])},"
        warn(
            f"{novel.mean():.0%} of the new samples{named} are unlike all the training samples. They may "
            "be of a "
            "new kind, which belongs in none of the clusters"
        )


def _is_foreign(reference: ReferenceSet, view: View) -> bool:
    """Does the preparation reject most of the samples, and not just a faulty few?"""
    rows = np.flatnonzero(view.present)
    if len(rows) < FEWEST_TO_ALIGN or not reference.spaces[view.name].is_table(view):
        return False
    tried = _drawn(rows, FEWEST_TO_ALIGN)
    return is_refused(reference, view.take(tried)) and (
        2 * sum(is_refused(reference, view.take(tried[[place]])) for place in range(len(tried))) > len(tried)
    )


def _without_batch(reference: ReferenceSet, views: Views) -> Cohort:
    if foreign := [view for view in views if view.name in reference.views and _is_foreign(reference, view)]:
        warn(
            f"view {foreign[0].name!r}: the new samples are unlike the training samples: "
            f"{_cause(reference, foreign[0])}. The model cannot take such values, so the samples were "
            "aligned as a new cohort"
        )
        return Cohort({_UNNAMED: align(reference, views)}, _UNNAMED)
    if reference.batches.offsets and reference.batches.levels:
        warn(
            Advised.of(
                "the model was fitted with batches, so each sample is taken to be of the batch that it is "
                "nearest to; name the samples' batches, or a new cohort, with ",
                "batch=",
                "--batch or --new-cohort",
            )
        )
    return Cohort()


def assess(
    reference: ReferenceSet, views: Views, table: pd.DataFrame | None, all_new: bool = False
) -> Cohort:
    """Decide how to take samples like these, which are the `studied_rows`, and warn of what is amiss."""
    if (wanted := [*reference.batches.covariates]) and _covariates(reference, table) is None:
        problem = (
            f"{examples(wanted)} of each sample is estimated from its features; give the true values with "
        )
        warn(Advised.of(problem, "covariates=", "--covariate"))
    elif covariates_in(table).shape[1] and not wanted:
        warn("the model was fitted without covariates, so nothing is removed for those given")
    if (named := batches_in(table)) is None:
        cohort = _without_batch(reference, views)
        groups = {None: np.arange(views.n_samples)}
    else:
        cohort, names = Cohort(all_new=all_new), cohort_names(named)
        groups, unseen = pd.Series(names).groupby(names).indices, cohort.codes(reference, named)[:, 0] < 0
        new = [name for name, rows in groups.items() if unseen[rows[0]]]
        if small := [name for name in new if len(groups[name]) < FEWEST_TO_ALIGN]:
            warn(
                f"the new cohort {examples(small)} has fewer than {FEWEST_TO_ALIGN} samples, too few to "
                "align, so those samples are taken as they are"
            )
        for name in (name for name in new if name not in small):
            cohort.alignments[name] = align(reference, views.take(groups[name]))
    admitted = cohort.applied(reference, views, table)
    doubts = [
        _checked(reference, admitted.take(rows), name, cohort.alignments.get(name or cohort.everyone or ""))
        for name, rows in groups.items()
    ]
    if not (doubt := float(np.average(doubts, weights=list(map(len, groups.values()))))):
        _warn_of_novelty(reference, admitted)
    return attrs.evolve(cohort, trust=1 - doubt / 2)
