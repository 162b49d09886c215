"""Scores a spectral model without labels, to choose kernel parameters."""

from collections.abc import Callable

import attrs
import numpy as np

from kernelclust._numeric.arrays import reciprocal
from kernelclust.graphs.cuts import modularity
from kernelclust.methods.spectral.prototypes import Partition, unit_length
from kernelclust.protocols import Matrix

_GAP_FLOOR = 1e-4  # eigenvalues nearer than this to the extreme all mean "disconnected"
_LINE_FIT_SHARE = 0.75


def relative_gaps(values: np.ndarray) -> np.ndarray:
    """Return each eigenvalue's relative distance from the first: for a graph, the cost of its cut."""
    return np.abs(values - values[0]) / (np.abs(values).max() or 1.0)


@attrs.frozen(eq=False)
class Trial:
    """A model fitted on the training part, with the embeddings of the training and validation parts."""

    values: np.ndarray
    """One more eigenvalue than the embedding has columns."""
    partition: Partition
    training: np.ndarray
    validation: np.ndarray
    block: Matrix
    """The validation × training kernel."""

    @property
    def n_clusters(self) -> int:
        return len(self.partition.prototypes)


def score_variance(trial: Trial) -> float:
    """Return the published criterion: the mean variance of the scores λα, each relative to the first."""
    ratios = trial.validation.var(axis=0) * reciprocal(np.mean(trial.training**2, axis=0))
    return float(np.mean((1 - relative_gaps(trial.values)[: len(ratios)]) ** 2 * ratios))


def balanced_line_fit(trial: Trial) -> float:
    """Score how well the clusters lie on lines through the origin of the scores, and how even they are."""
    labels, width = trial.partition.labels(trial.validation), trial.validation.shape[1]
    sizes = np.bincount(labels, minlength=trial.n_clusters)
    if not sizes.all() or width < 2:
        return 0.0
    directions = unit_length(trial.validation)
    shares = [np.linalg.norm(directions[labels == c], 2) ** 2 / size for c, size in enumerate(sizes)]
    line_fit = (np.mean(shares) * width - 1) / (width - 1)
    return float(_LINE_FIT_SHARE * line_fit + (1 - _LINE_FIT_SHARE) * sizes.min() / sizes.max())


def held_out_modularity(trial: Trial) -> float:
    """Return the share of the validation samples' similarity that stays in their cluster, beyond chance."""
    if relative_gaps(trial.values)[-1] < _GAP_FLOOR:
        return 0.0  # more connected components than clusters: any grouping of them would look perfect
    rows, columns = trial.partition.labels(trial.validation), trial.partition.labels(trial.training)
    # Under a narrow kernel every balanced cut scores alike, and the eigengap tells the real one.
    return modularity(trial.block, rows, columns) * (1 + 0.03 * eigengap(trial))


def eigengap(trial: Trial) -> float:
    """Return the log ratio of the cost of the first unused cut to that of the last used one."""
    *_, used, unused = relative_gaps(trial.values)
    return float(np.log((unused + _GAP_FLOOR) / (used + _GAP_FLOOR)))


CRITERIA: dict[str, Callable[[Trial], float]] = {
    "variance": score_variance,
    "line_fit": balanced_line_fit,
    "modularity": held_out_modularity,
    "eigengap": eigengap,
}
