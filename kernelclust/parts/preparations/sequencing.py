"""Sequencing counts: whole, fractional, normalised or already logged."""

from collections.abc import Iterable

import attrs
import numpy as np
from scipy import ndimage

from kernelclust._numeric.arrays import (
    BLOCK_ENTRIES,
    cells,
    column_sums,
    dense,
    has_gaps,
    known_counts,
    mapped,
    pooled_moments,
    reciprocal,
    row_blocks,
    scaled_rows,
    some_rows,
    without_nan,
)
from kernelclust._numeric.validators import counting
from kernelclust.parts.preparations.evidence import (
    DISTINCT,
    EXACT,
    LIKELY,
    MATRIX,
    ROWS,
    UNSUITED,
    Glimpse,
    NonNegative,
    is_whole,
    smallest_positive,
)
from kernelclust.protocols import Matrix, State, TrainingView, ViewPreparation

_FEWEST_SEEN = 50  # columns in a typical sample; a sparse table with fewer gives too little to go by
_REPEATED = 3.0  # the mean of the counts above zero: about 1.5 for words, and about 100 for reads of taxa
_LOG_RANGE = 2.0, 25.0  # of the largest value: no library has 2²⁵ reads of a gene, and shares stay below 2
_DROPOUT = 0.1  # the share of zeros that tells logged counts from other logarithms
_UNEVEN = 0.1  # the variation in rows' totals that shows a difference in depth
_RARE, _COMMON = 0.1, 0.9  # of the samples that have a gene
_BURSTY = 0.15  # a rare gene is met twice in up to this share of its cells, a rare word in 0.13 to 0.28
_GENOME_WIDE = 500  # columns; among so many, equal totals mean TPM or CPM, and not a composition
_FAINT = 0.5  # of the median; logged counts reach down towards zero, and logged intensities do not
_TREND_GENES = 30  # a gene's variance is compared with that of the nearest one in this many, by mean
_QUIETEST = 0.2  # of the typical noise; added to each gene's, or a few stray counts would be blown up
_LEARNED_FROM = 4000  # samples; more do not change which genes vary
_FEWEST_TRIED = 10  # rows of a very wide table, on which each way of writing counts is tried
_DEPTHS = 16  # at which the expected logarithms are tabulated


def _looks_logged(seen: Glimpse) -> bool:
    return not seen.whole and _LOG_RANGE[0] < seen.positive.max() < _LOG_RANGE[1]


def _has_faint_values(seen: Glimpse) -> bool:
    return bool(seen.positive.min() < _FAINT * np.median(seen.positive))


def _in_smallest_steps(rows: Matrix) -> Matrix:
    return scaled_rows(rows, reciprocal(smallest_positive(rows)))


def _unlogged(rows: Matrix, log_of_base: float) -> Matrix:
    if not log_of_base:
        return rows
    if (largest := np.fmax.reduce(cells(rows), axis=None, initial=0)) > 2 * _LOG_RANGE[1]:
        raise ValueError(f"it was fitted on logarithms, but {largest:g} is too large to be one")
    return mapped(rows, lambda logs: np.expm1(log_of_base * logs))


def _encoding(view: TrainingView) -> State:
    """How the counts were written. Normalising and logging can be undone, as a row's least count is 1."""
    seen, rows = Glimpse.of(view), view.rows[:ROWS]
    rows = rows[: max(_FEWEST_TRIED, BLOCK_ENTRIES * rows.shape[0] // max(rows.size, 1))]
    if seen is None:
        return {"logged": True}
    logged = _looks_logged(seen) and np.fmax.reduce(cells(rows), axis=None) < 2 * _LOG_RANGE[1]
    for log_of_base in [] if seen.whole else [0.0, *np.log([np.e, 2, 10])] if logged else [0.0]:
        steps = cells(_in_smallest_steps(_unlogged(rows, log_of_base)))
        steps = steps[(steps > 1.5) & (steps < EXACT)]
        if np.count_nonzero(np.abs(steps - np.rint(steps)) < 0.05) > 0.9 * len(steps):
            return {"log_of_base": float(log_of_base)}
    if logged:
        return {"logged": True}
    least = smallest_positive(rows)
    return {"unit": 1.0 if is_whole(seen.positive) else float(np.median(least[least < np.inf]))}


def _is_undone(view: TrainingView) -> bool:
    """Can whole counts be recovered from the values?"""
    return "log_of_base" in _encoding(view)


def _is_countable(view: TrainingView, seen: Glimpse) -> bool:
    return seen.whole or _is_undone(view)


def _mean_count(seen: Glimpse) -> float:
    """Return the mean of the cells above zero, in multiples of the least."""
    return float(seen.positive.mean() / seen.positive.min())


def _against_words(counts: Matrix) -> tuple[float, str]:
    """A rare word comes in bursts, and some genes are in every cell. Neither sign alone tells them apart."""
    shares = (counts > 0).sum(axis=0) / counts.shape[0]
    rare = cells(counts[:, shares < _RARE])
    if np.sum(rare > 1.5) <= _BURSTY * shares.max() * np.sum(rare > 0):
        return DISTINCT, "the values are sparse counts whose rare columns seldom exceed 1"
    return (LIKELY, "the values are sparse counts") if shares.max() > _COMMON else UNSUITED


def _counts(rows: Matrix, state: State) -> Matrix:
    if "log_of_base" in state:
        return _in_smallest_steps(_unlogged(rows, state["log_of_base"]))
    return rows if state.get("unit", 1.0) == 1 else rows / state["unit"]


def _depths(counts: Matrix, state: State) -> np.ndarray:
    """Each row's total over the typical one; with gaps, over the typical total of the genes that it has."""
    typical = np.full(counts.shape[0], state["profile"].sum())
    if has_gaps(counts):
        typical -= mapped(counts, np.isnan) @ state["profile"]
    depths = without_nan(counts) @ state["counted"] * reciprocal(typical)
    return np.where(depths > 0, depths, 1.0)


def _logs(counts: Matrix, depths: np.ndarray) -> Matrix:
    logs = scaled_rows(counts, 1 / depths)
    np.log1p(cells(logs), out=cells(logs))
    return logs


def _expected_logs(profile: np.ndarray, depth: float) -> np.ndarray:
    """The mean of log(1 + x / depth) for Poisson x, by Frullani's integral over its Laplace transform."""
    step = 0.5
    nodes = np.exp(np.arange(-25, 4, step)) / depth
    return -np.expm1(np.outer(depth * profile, np.expm1(-nodes))) @ np.exp(-depth * nodes) * step


def _most_variable(logs: Iterable[Matrix], counted: np.ndarray, count: int) -> State:
    """The genes whose variance most exceeds the noise, which is that of others of the same mean.

    Each gets the factor that brings its noise to one level, so that a faint marker counts like a loud one.
    """
    means, variances = pooled_moments(logs)
    order = np.flatnonzero(counted * variances)
    order = order[np.argsort(means[order], kind="stable")]
    if not order.size:
        return {"genes": np.arange(1), "factors": np.ones(1)}
    noise = ndimage.median_filter(variances[order], max(51, len(order) // _TREND_GENES), mode="nearest")
    best = np.argsort((noise - variances[order]) / np.sqrt(noise), kind="stable")[:count]
    best = best[np.argsort(order[best])]
    return {"genes": order[best], "factors": (noise[best] / np.median(noise[best]) + _QUIETEST) ** -0.5}


@attrs.define
class Sequencing(NonNegative, ViewPreparation):
    """Sequencing counts: logarithms at one depth, of the `n_genes` most informative features.

    What depth alone would do to a logarithm is subtracted, and so is each sample's mean, which makes them
    centred log-ratios. Each feature is then divided by the noise at its level of expression. Columns named
    like HTSeq's counters (`__no_feature`) are no genes, and are left out.
    """

    name = "sequencing"
    noted_as = "log-counts"
    relative = True
    counts = True
    n_genes: int = attrs.field(default=2000, validator=counting)

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        seen, rows = Glimpse.of(view), view.rows[:ROWS]
        if seen is None or rows.shape[1] < MATRIX or seen.two_valued:
            return UNSUITED
        if seen.rectified or seen.normalised_weights:
            return UNSUITED
        if seen.thin and seen.whole and seen.unbounded and _mean_count(seen) > _REPEATED:
            return DISTINCT, "the values are sparse counts, and large where they are not zero"
        if np.median((rows > 0).sum(axis=1)) < _FEWEST_SEEN and (seen.thin or not _is_countable(view, seen)):
            return UNSUITED
        if _looks_logged(seen) and seen.zeros > _DROPOUT and (_has_faint_values(seen) or _is_undone(view)):
            return DISTINCT, f"the values look like logarithms of counts, {seen.zeros:.0%} of them zero"
        if not seen.unbounded:
            return UNSUITED
        wide, uneven = rows.shape[1] > _GENOME_WIDE, seen.unevenness > _UNEVEN
        if seen.thin and (seen.whole or (wide and seen.equal_totals and _is_undone(view))):
            return _against_words(rows / seen.positive.min() if seen.whole else _in_smallest_steps(rows))
        if (seen.whole and (uneven or seen.zeros > 0)) or (seen.zeros > 0 and (seen.thin or seen.skewed)):
            return DISTINCT if wide and not seen.thin else LIKELY, "many columns hold long-tailed counts"
        if wide and seen.equal_totals and seen.long_tailed:
            return DISTINCT, "many columns hold long-tailed values with one total"
        if wide and uneven and seen.long_tailed and seen.follows_totals:
            return LIKELY, "many columns hold long-tailed values that rise and fall with each sample's total"
        return UNSUITED

    def fit(self, view: TrainingView) -> State:
        state = _encoding(view)
        names = view.columns or [""] * view.rows.shape[1]
        state["counted"] = counted = np.array([not str(name).startswith("__") for name in names], dtype=float)
        if state.get("logged"):
            state |= _most_variable([some_rows(view.rows, slice(_LEARNED_FROM))], counted, self.n_genes)
        else:
            counts = _counts(some_rows(view.rows, slice(_LEARNED_FROM)), state)
            state["profile"] = column_sums(counts) * reciprocal(known_counts(counts)) * counted
            blocks = list(row_blocks(counts.shape[0], counts.size // counts.shape[0], 1 << 20))
            depths = np.concatenate([_depths(some_rows(counts, block), state) for block in blocks])
            state |= _most_variable(
                (_logs(some_rows(counts, b), depths[b]) for b in blocks), counted, self.n_genes
            )
            del counts
            state["depths"] = np.linspace(np.log(depths.min()) - 1, np.log(depths.max()) + 1, _DEPTHS)
            state["expected"] = np.array(
                [_expected_logs(state["profile"][state["genes"]], depth) for depth in np.exp(state["depths"])]
            )
        rows = view.rows[:ROWS]
        blocks = list(row_blocks(rows.shape[0], rows.size // rows.shape[0], 1 << 20))
        return state | {"offset": pooled_moments(self._residuals(rows[b], state) for b in blocks)[0]}

    def _residuals(self, rows: Matrix, state: State) -> np.ndarray:
        if state.get("logged"):
            return dense(rows[:, state["genes"]])
        logs, places = self._logs_and_places(rows, state)
        logs = dense(logs)
        logs -= places @ state["expected"]
        return logs

    def _logs_and_places(self, rows: Matrix, state: State) -> tuple[Matrix, np.ndarray]:
        """Return the genes' logarithms, and each sample's weights on the tabulated depths."""
        counts = _counts(rows, state)
        depths = _depths(counts, state)
        place = np.interp(np.log(depths), state["depths"], np.arange(_DEPTHS))
        weights = (1 - np.abs(place[:, None] - np.arange(_DEPTHS))).clip(min=0)
        return _logs(counts[:, state["genes"]], depths), weights

    def project(self, rows: Matrix, state: State, axes: np.ndarray) -> np.ndarray:
        """Return `transform(rows, state) @ axes` for complete rows, without making sparse ones dense."""
        axes = state["factors"][:, None] * axes
        axes -= axes.mean(axis=0)  # which subtracts each sample's mean
        if state.get("logged"):
            return rows[:, state["genes"]] @ axes - state["offset"] @ axes
        logs, places = self._logs_and_places(rows, state)
        return logs @ axes - places @ (state["expected"] @ axes) - state["offset"] @ axes

    def transform(self, rows: Matrix, state: State) -> np.ndarray:
        logs = self._residuals(rows, state)
        logs -= state["offset"]
        logs -= (without_nan(logs).sum(axis=1) * reciprocal(known_counts(logs, axis=1)))[:, None]
        logs *= state["factors"]
        return logs

    def describe(self, state: State) -> str:
        steps = ["the earlier normalisation undone"] * ("log_of_base" in state)
        steps += [
            "each sample's overall level removed" if state.get("logged") else "logarithms taken at one depth"
        ]
        if counters := int(np.sum(state["counted"] == 0)):
            steps.append(f"{counters} summary counters such as __no_feature left out")
        if len(state["genes"]) == self.n_genes < len(state["counted"]):
            steps.append(f"the {self.n_genes:,} most informative features kept")
        return ", ".join(steps)
