"""Turns names, and pairs that belong together or apart, into a class for each sample that they concern."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kernelclust._messages import examples


def _contradiction(ids: np.ndarray, links: sparse.csr_array, first: int, second: int, how: str) -> ValueError:
    parents, path = sparse.csgraph.breadth_first_order(links, first, directed=False)[1], [second]
    while path[-1] != first:
        path.append(parents[path[-1]])
    return ValueError(
        f"the answers contradict one another: samples {examples(ids[[first, second]])} {how}, yet "
        f"{examples(ids[path[::-1]], 10)} belong together"
    )


def _joined(sizes: np.ndarray, barred: np.ndarray) -> np.ndarray:
    """Join groups that mostly share their clusters, unless `barred`. `sizes` is groups × clusters."""
    classes, sizes, barred = (
        np.arange(len(sizes)),
        sizes.astype(float),
        barred | np.eye(len(sizes), dtype=bool),
    )
    while True:
        shares = sizes / sizes.sum(axis=1, keepdims=True)
        alike = np.where(barred, 0, shares @ shares.T)
        kept, gone = np.unravel_index(alike.argmax(), alike.shape)
        if alike[kept, gone] < 0.5:
            return classes
        classes[classes == gone], sizes[kept] = kept, sizes[kept] + sizes[gone]
        barred[kept] = barred[:, kept] = barred[kept] | barred[gone]
        barred[gone] = barred[:, gone] = True


def classes_of(
    names: Mapping[int, str], together: np.ndarray, apart: np.ndarray, labels: np.ndarray, ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the samples concerned, the class of each, and each class's name or "".

    Samples without a name go with those that share their cluster in `labels`, as far as the pairs allow.
    """
    rows = np.unique(np.concatenate([[*names], together.ravel(), apart.ravel()])).astype(int)
    own = np.array([names.get(row, "") for row in rows], dtype=object)
    named, firsts = np.flatnonzero(own != ""), {name: place for place, name in reversed([*enumerate(own)])}
    same = np.array([(firsts[own[place]], place) for place in named], dtype=int).reshape(-1, 2)
    ends, apart = np.vstack([np.searchsorted(rows, together), same]).T, np.searchsorted(rows, apart)
    links = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(rows), len(rows)))
    count, groups = connected_components(links, directed=False)
    for first, second in apart[groups[apart[:, 0]] == groups[apart[:, 1]]]:
        raise _contradiction(ids[rows], links, first, second, "belong apart")
    leaders: dict[int, int] = {}
    for place in named.tolist():
        if own[first := leaders.setdefault(groups[place], place)] != own[place]:
            raise _contradiction(ids[rows], links, first, place, f"are named {examples(own[[first, place]])}")
    sizes, barred = np.zeros((count, labels.max() + 1)), np.zeros((count, count), dtype=bool)
    np.add.at(sizes, (groups, labels[rows]), 1)
    barred[np.ix_([*leaders], [*leaders])] = barred[tuple(groups[apart].T)] = True
    classes = np.unique(_joined(sizes, barred | barred.T)[groups], return_inverse=True)[1]
    titles = dict(zip(classes[named], own[named], strict=True))
    return rows, classes, [titles.get(each, "") for each in range(classes.max() + 1)]
