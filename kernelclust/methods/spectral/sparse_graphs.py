"""Whether a sparse graph of all the samples is affordable, where their square matrices are not."""

from collections.abc import Callable

import numpy as np

from kernelclust.data.resources import Resources
from kernelclust.data.table import Views
from kernelclust.protocols import KernelBlocks

_PROBE = 1500
_LINK_BYTES = 12
_GRAPH_COPIES = 4  # beside the basis kernels: their sum, and that while it is built or weighted
_FEATURE_COPIES = 3
_VECTORS = 100  # of the eigensolver and the embedding
_SCAN = 50  # ranking a pair of samples takes as long as this many features of their product
_MOST_WORK = 3e11  # pairs × features; about a minute


def is_affordable(
    views: Views,
    width: int,
    n_kernels: int,
    blocks_of: Callable[[np.ndarray], KernelBlocks],
    resources: Resources,
) -> bool:
    """Is there room and time for sparse kernels on `width` features? `blocks_of` fits them on some rows."""
    n = views.n_samples
    if n**2 * (width + _SCAN * n_kernels) > _MOST_WORK:
        return False
    order = np.random.default_rng(0).permutation(n)

    def links(size: int) -> tuple[int, float]:
        rows = np.union1d(order[:size], [view.present.argmax() for view in views])
        return len(rows), sum(each.size for each in blocks_of(rows).matrices) / len(rows)

    # Among equal samples, or within a fixed radius, each sample's links grow with the number of samples.
    (few, before), (more, after) = links(min(n, _PROBE) // 2), links(_PROBE)
    per_sample = after + max(after - before, 0) * (n - more) / max(more - few, 1)
    numbers = _FEATURE_COPIES * max(width, views.row_entries) + _VECTORS
    return resources.holds(n * (_LINK_BYTES * (1 + _GRAPH_COPIES) * per_sample + 8 * numbers))
