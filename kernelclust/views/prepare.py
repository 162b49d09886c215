"""Prepares a view for what it is, so that Euclidean distance between its rows means something.

Every decision rests on ratios of the values, so that a change of unit changes nothing.
"""

from typing import Any

import attrs
import numpy as np
from attrs.validators import in_, instance_of, optional
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from kernelclust._numeric.arrays import dense, reciprocal, squared_norms
from kernelclust._numeric.validators import counting
from kernelclust.protocols import Matrix
from kernelclust.views.table import View

KINDS = ("auto", "continuous", "counts", "binary", "links", "categorical", "mixed", "kernel")

_MOSTLY_ZERO = 0.25  # the share of non-zero cells below which a view is read as words or links
_VOCABULARY = 20  # with fewer columns than this, a row's direction says too little without its length
_UNEVEN_DEPTH = 0.2  # the coefficient of variation of the row totals
_SKEWED = 1.0
_TYPICAL_RATIO, _EXTREME_RATIO = 3.0, 10.0
_FENCE = 5.0  # in spans of the central 98 % of a column


@attrs.frozen
class Preparation:
    """How to prepare one view. Whatever is "auto" is decided from the values."""

    kind: str = attrs.field(default="auto", validator=in_(KINDS))
    scaling: str = attrs.field(default="auto", validator=in_(("auto", "standard", "common")))
    log: bool = attrs.field(default=False, validator=instance_of(bool))
    n_features: int | None = attrs.field(default=None, validator=optional(counting))


def _cells(values: Matrix) -> np.ndarray:
    return values.data if sparse.issparse(values) else values


def _mapped(values: Matrix, function: Any) -> Matrix:
    """An elementwise function that keeps zero at zero."""
    if sparse.issparse(values):
        return sparse.csr_array((function(values.data), values.indices, values.indptr), shape=values.shape)
    return function(values)


def _signed_log(cells: np.ndarray) -> np.ndarray:
    return np.sign(cells) * np.log1p(np.abs(cells))


def _unit_rows(rows: Matrix) -> Matrix:
    return sparse.diags_array(reciprocal(np.sqrt(squared_norms(rows)))) @ rows


def _variances(values: Matrix) -> np.ndarray:
    """Of each column, leaving out missing cells; 0 where there is only rounding error."""
    with np.errstate(invalid="ignore", divide="ignore"):
        moments = StandardScaler(with_mean=False).fit(values)
        return np.where(moments.var_ > 1e-26 * moments.mean_**2, moments.var_, 0.0)


def _is_thin(values: Matrix) -> bool:
    cells = _cells(values)
    known = values.shape[0] * values.shape[1] - np.isnan(cells).sum()
    return bool(values.shape[1] >= _VOCABULARY and (cells > 0).sum() < _MOSTLY_ZERO * known)


def _is_network(table: Matrix) -> bool:
    if table.shape[0] != table.shape[1]:
        return False
    links = sparse.csr_array(table != 0)
    return bool((links != links.T).nnz == 0)


def _is_deep_counts(values: np.ndarray, unit: float) -> bool:
    """Multiples of one unit with long tails, of which some samples have many more than others."""
    steps, totals = values[:200] / unit, values.sum(axis=1)
    if values.shape[1] < _VOCABULARY or np.abs(steps - np.rint(steps)).max() > 1e-2:
        return False
    centred = (values - values.mean(axis=0)) / unit
    spreads = centred.std(axis=0)
    skew = ((centred[:, spreads > 0] / spreads[spreads > 0]) ** 3).mean(axis=0)
    return bool(totals.std() > _UNEVEN_DEPTH * totals.mean() and np.median(skew) > _SKEWED)


def detect_kind(values: Matrix, table: Matrix) -> str:
    """The kind of a view, from some of its rows and, for a network, the whole `table`."""
    cells = _cells(values)
    positive = cells[cells > 0]
    if (cells < 0).any() or not positive.size:
        return "continuous"
    thin = _is_thin(values)
    if thin and _is_network(table):
        return "links"
    if positive.min() == positive.max():
        return "binary"
    if thin or (not sparse.issparse(values) and _is_deep_counts(np.nan_to_num(values), positive.min())):
        return "counts"
    return "continuous"


def _are_unlike(spreads: np.ndarray) -> bool:
    middle, high, highest = np.quantile(np.log(spreads), [0.5, 0.9, 1])
    return bool(high - middle > np.log(_TYPICAL_RATIO) or highest - middle > np.log(_EXTREME_RATIO))


def _stretch(ordered: np.ndarray, known: np.ndarray) -> np.ndarray:
    """How much gaps between clusters widen each sorted column: its mean over its median quantile step."""
    marks = np.rint(np.linspace(0.1, 0.9, 13)[:, None] * np.maximum(known - 1, 0)).astype(int)
    steps = np.diff(np.take_along_axis(ordered, marks, axis=0), axis=0)
    return np.fmax(steps.mean(axis=0) * reciprocal(np.median(steps, axis=0)), 1)


def detect_scaling(variances: np.ndarray, stretch: np.ndarray) -> str:
    """Columns of like spread are taken to share a unit, and then their differences in spread are kept.

    A column may be wide only because clusters lie far apart in it, which is no sign of another unit.
    """
    varies = variances > 0
    spreads = np.sqrt(variances[varies])
    unlike = varies.any() and _are_unlike(spreads) and _are_unlike(spreads / stretch[varies])
    return "standard" if unlike else "common"


@attrs.frozen(eq=False)
class Frequencies:
    """√count × inverse document frequency, in rows of unit length. A missing cell counts as zero."""

    rarity: np.ndarray
    thin: bool
    steps: Matrix | None = None
    """For a network, a random walk's step: each row then also holds its neighbours' links."""

    @classmethod
    def fit(cls, values: Matrix, network: Matrix | None) -> "Frequencies":
        seen = np.asarray((values > 0).sum(axis=0)).ravel()
        rarity = 1 + np.log((1 + values.shape[0]) / (1 + seen))
        if network is None:
            return cls(rarity, sparse.issparse(values) or _is_thin(values))
        links = _mapped(sparse.csr_array(network).astype(float), np.nan_to_num)
        return cls(rarity, True, sparse.diags_array(reciprocal(links.sum(axis=1))) @ links)

    def __call__(self, rows: Matrix) -> Matrix:
        rows = _mapped(sparse.csr_array(rows) if self.thin else dense(rows), lambda cells: np.fmax(cells, 0))
        if self.steps is not None:
            rows = rows + rows @ self.steps
        return _unit_rows(_mapped(rows, np.sqrt) @ sparse.diags_array(self.rarity))


def _pulled_in(values: np.ndarray, fences: np.ndarray) -> np.ndarray:
    """Cells beyond the fences keep their order, but lie less than half the fences' gap beyond them."""
    beyond = (values < fences[0]) | (values > fences[1])
    if not beyond.any():
        return values
    low, high = fences[:, np.nonzero(beyond)[1]]
    pulled, edge = values.copy(), values[beyond].clip(low, high)
    excess = values[beyond] - edge
    pulled[beyond] = edge + excess / (1 + 2 * np.abs(excess) / (high - low))
    return pulled


@attrs.frozen(eq=False)
class Measurements:
    """Columns centred and scaled, with gross outliers pulled in. Sparse columns are only scaled."""

    factor: np.ndarray
    offset: np.ndarray | None = None
    fences: np.ndarray | None = None

    @classmethod
    def fit(cls, values: Matrix, scaling: str, indicators: np.ndarray | None) -> tuple["Measurements", str]:
        offset, fences, stretch = None, None, np.ones(values.shape[1])
        if not sparse.issparse(values):
            ordered, known = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)  # NaN sorts last
            edge, columns = np.ceil(0.01 * known).astype(int) * (known > 10), np.arange(values.shape[1])
            low, high = ordered[edge, columns], ordered[known - 1 - edge, columns]
            reach = np.where(high > low, _FENCE * (high - low), np.inf)
            fences = np.array([np.fmax(low - reach, -np.inf), np.fmin(high + reach, np.inf)])
            values = np.where((values < fences[0]) | (values > fences[1]), np.nan, values)
            offset = np.nansum(values, axis=0) * reciprocal((~np.isnan(values)).sum(axis=0))
            stretch = _stretch(ordered, known)
        variances = _variances(values)
        if scaling == "auto":
            scaling = detect_scaling(variances, stretch) if indicators is None else "standard"
        varies = variances > 0
        # Two samples of different categories are as far apart as two at random in a standard column.
        measured = varies if indicators is None else varies & ~indicators
        factor = varies.astype(float)
        if measured.any():
            factor[measured] = (
                variances[measured] if scaling == "standard" else variances[measured].mean()
            ) ** -0.5
        return cls(factor, offset, fences), scaling

    def __call__(self, rows: Matrix) -> Matrix:
        if self.fences is None:
            return _mapped(sparse.csr_array(rows), np.nan_to_num) @ sparse.diags_array(self.factor)
        scaled = _pulled_in(dense(rows), self.fences) - self.offset
        scaled *= self.factor
        return scaled


@attrs.frozen(eq=False)
class ColumnFeatures:
    """The fitted preparation of a view of numbers."""

    decided: Preparation
    kept: np.ndarray | None
    """The columns that passed the filter, if there is one."""
    step: Frequencies | Measurements

    @classmethod
    def fit(
        cls, view: View, table: Matrix, asked: Preparation, indicators: np.ndarray | None
    ) -> "ColumnFeatures":
        """Learn from `view`, which may hold only some rows of `table`."""
        values, kind, kept = view.read(), asked.kind, None
        if kind == "auto":
            measured = asked.log or asked.scaling != "auto"
            kind = "continuous" if measured else detect_kind(values, table)
        if indicators is not None:
            kind = "categorical" if indicators.all() else "mixed"
        _check_kind(view.name, kind, values, table, asked)
        if asked.log:
            values = _mapped(values, _signed_log)  # indicators become 0 and 0.69, which does no harm
        if asked.n_features is not None and asked.n_features < values.shape[1]:
            kept = np.sort(np.argsort(-_variances(values), kind="stable")[: asked.n_features])
            values, indicators = values[:, kept], None if indicators is None else indicators[kept]
        step: Frequencies | Measurements
        if kind in ("counts", "links") or (kind == "binary" and _is_thin(values)):
            step, scaling = Frequencies.fit(values, table if kind == "links" else None), asked.scaling
        else:
            scaling = "common" if kind == "binary" and asked.scaling == "auto" else asked.scaling
            step, scaling = Measurements.fit(values, scaling, indicators)
        return cls(attrs.evolve(asked, kind=kind, scaling=scaling), kept, step)

    def transform(self, view: View) -> Matrix:
        """The features of the samples that are present."""
        rows = view.read() if self.kept is None else view.read()[:, self.kept]
        return self.step(_mapped(rows, _signed_log) if self.decided.log else rows)


def _check_kind(name: str, kind: str, values: Matrix, table: Matrix, asked: Preparation) -> None:
    if kind in ("counts", "links") and (_cells(values) < 0).any():
        raise ValueError(f"view {name!r} has negative values, so it cannot be prepared as {kind}")
    if kind in ("counts", "links") and asked.scaling != "auto":
        raise ValueError(
            f"view {name!r}: {kind} are weighted by tf-idf, so scaling={asked.scaling!r} does not apply"
        )
    if kind == "links" and (table.shape[0] != table.shape[1] or asked.n_features or asked.log):
        raise ValueError(
            f"view {name!r}: links must be a square table, one row and one column per sample, with no log or "
            "n_features; prepare other tables of links as counts"
        )
