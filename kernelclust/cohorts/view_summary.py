"""What a model knows of one view's training samples, without their values as they were given."""

from collections.abc import Iterable
from functools import cached_property

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import Matrix, dense, reciprocal, row_blocks, without_nan
from kernelclust.cohorts.correction import weighted_sums
from kernelclust.cohorts.spaces import FeatureBlocks, FeatureSpace, Standardizer
from kernelclust.data.pooling import averaging, runs
from kernelclust.data.table import View


def _pooled_columns(table: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return each column sorted by itself within each group, with every few values replaced by their mean."""
    order = np.argsort(groups, kind="stable")
    values = table[order].astype(float)
    for rows in np.split(values, np.cumsum(np.bincount(groups))[:-1]):
        rows.sort(axis=0)
    pooled = averaging(runs(groups[order])) @ values
    return np.where(((values == 0) | (values == 1) | np.isnan(values)).all(axis=0), pooled.round(), pooled)


@attrs.frozen(eq=False)
class Quantiles:
    """The distribution of each column as it was given, in each group of samples. No row is a sample."""

    values: Matrix
    groups: np.ndarray
    """The group of each row of `values`."""
    shares: np.ndarray
    """The share of its group's samples that each row stands for."""


@attrs.frozen(eq=False)
class ViewSummary:
    """A view's n reference samples, as a saved model holds them."""

    standardizer: Standardizer
    rows: np.ndarray
    """Their standardised features, with the batch effects still in."""
    groups: np.ndarray
    """n numbers, which samples of one cluster and batch share."""
    means: Matrix
    """Groups × all the features."""
    quantiles: Quantiles | None
    """None if the view is no table of numbers."""

    def group_sums(self, weights: np.ndarray) -> np.ndarray:
        """Return the sums of all the features, for r × groups weights on the groups' means."""
        return weights @ self.means

    def summary(self, groups: np.ndarray) -> "ViewSummary":
        return self


@attrs.frozen(eq=False, slots=False)
class ViewSamples:
    """As `ViewSummary`, worked out from the samples on first use, since many fits never predict."""

    name: str
    space: FeatureSpace
    table: Matrix
    is_table: bool
    """Does `table` hold the values as they were given? Otherwise it holds the features."""
    groups: np.ndarray

    @cached_property
    def _features(self) -> Iterable[Matrix]:
        return (
            FeatureBlocks(self.space, View(self.name, "mixed", self.table)) if self.is_table else [self.table]
        )

    @cached_property
    def standardizer(self) -> Standardizer:
        return Standardizer.fit(self.space, self._features)

    @cached_property
    def rows(self) -> np.ndarray:
        return self.standardizer(self._features)

    @cached_property
    def quantiles(self) -> Quantiles | None:
        if not self.is_table:
            return None
        pools, is_sparse = runs(self.groups), sparse.issparse(self.table)
        table = self.table.tocsc() if is_sparse else self.table
        blocks = (
            _pooled_columns(dense(table[:, some]), self.groups) for some in row_blocks(*table.shape[::-1])
        )
        values = sparse.hstack([*map(sparse.csr_array, blocks)], "csr") if is_sparse else np.hstack([*blocks])
        groups = self.groups[np.unique(pools, return_index=True)[1]]
        return Quantiles(values, groups, np.bincount(pools) / np.bincount(self.groups)[groups])

    def group_sums(self, weights: np.ndarray) -> np.ndarray:
        return weighted_sums(weights @ averaging(self.groups), self._features, np.zeros_like(self.groups))

    def summary(self, groups: np.ndarray) -> ViewSummary:
        """Return what is saved, for samples in these groups."""
        own = self if np.array_equal(groups, self.groups) else attrs.evolve(self, groups=groups)
        means = own.group_sums(np.eye(groups.max() + 1))
        means = sparse.csr_array(means) if sparse.issparse(self.table) else means
        return ViewSummary(self.standardizer, self.rows, groups, means, own.quantiles)


def feature_sums(view: ViewSummary | ViewSamples, weights: np.ndarray) -> np.ndarray:
    """Return r × all the features, for r × n weights. Beyond `rows`, a sample is its group's mean."""
    sums, own = (
        view.group_sums(np.array([np.bincount(view.groups, row) for row in weights])),
        view.standardizer,
    )
    centred = weights @ without_nan(view.rows) * reciprocal(own.factors)
    sums[:, own.columns] = centred + np.outer(weights.sum(axis=1), own.means)
    return sums
