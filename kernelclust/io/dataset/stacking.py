"""Makes one table of several runs: the files given under one name, and those that hold one run or sample."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs
import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._messages import examples, note, warn
from kernelclust.data.annotated import NamedMatrix
from kernelclust.data.convert import is_sparse_frame
from kernelclust.io.dataset.sources import Source
from kernelclust.io.dataset.spellings import cut
from kernelclust.io.limits import check_size
from kernelclust.io.options import Orientation

if TYPE_CHECKING:
    from kernelclust.io.dataset.loading import Loaded

FILE = "file"
"""The annotation that names each sample's file."""
_OF_EVERY_RUN = re.compile(r"(?i)[._-]?((filtered|raw)_(feature|peak|gene)_bc_)?matri(x|ces)(_h5)?$")

Member = tuple[Source, "Loaded"]


def _n_bytes(data: Any) -> float:
    if isinstance(data, NamedMatrix):
        data = data.values
    if is_sparse_frame(data):
        return float(data.memory_usage().sum())
    return 12 * data.nnz if sparse.issparse(data) else 8 * data.shape[0] * data.shape[1]


class StackSizes:
    """Holds each stack to the limit on size, file by file, so that a large one is refused early."""

    def __init__(self) -> None:
        self._sizes: dict[Any, list[float]] = defaultdict(list)

    def add(self, tables: Sequence["Loaded"], max_size: Any) -> None:
        if views := [table for table in tables if table.is_view and (table.asked_name or table.run_of)]:
            sizes = self._sizes[views[0].asked_name]
            sizes.append(sum(_n_bytes(table.data) for table in views))
            if sizes[1:]:
                check_size(f"the stack of {len(sizes)} files up to {views[0].place}", sum(sizes), max_size)


def _features(table: "Loaded") -> pd.Index:
    return getattr(table.data, "columns", pd.RangeIndex(table.data.shape[1]))


def _mostly_shared(first: pd.Index, second: pd.Index) -> bool:
    if isinstance(first, pd.RangeIndex) and isinstance(second, pd.RangeIndex):
        return len(first) == len(second)
    return first.equals(second) or 2 * first.isin(second).sum() >= min(len(first), len(second))


def _samples(members: Sequence[Member]) -> pd.Index:
    return pd.Index(
        [name for _, table in members if table.ids is not None for name in table.ids], dtype=object
    )


def _respell_columns(table: "Loaded", first: "Loaded") -> None:
    """Give headings the first table's case. Not genes: ACTB and Actb are of two species."""
    if (
        isinstance(table.data, pd.DataFrame)
        and table.orientation is not Orientation.TRANSPOSED
        and not table.run_of
    ):
        own, known = _features(table), {str(name).casefold(): name for name in _features(first)}
        spelt = pd.Index([known.get(str(name).casefold(), name) for name in own], dtype=object)
        if len(known) == len(_features(first)) and spelt.is_unique and not spelt.equals(own):
            table.data.columns = spelt


def _families(members: list[Member]) -> list[list[Member]]:
    """Return the members by their features. Other features of the same samples are another view."""
    families: list[list[Member]] = []
    for member in members:
        _respell_columns(member[1], members[0][1])
        like = (each for each in families if _mostly_shared(_features(each[0][1]), _features(member[1])))
        if (family := next(like, None)) is None:
            families.append(family := [])
        family.append(member)
    for family in families[1:]:
        one, other = families[0][0][1], family[0][1]
        if one.asked_name is not None or not _mostly_shared(_samples(families[0]), _samples(family)):
            own, theirs = _features(one), _features(other)
            raise ValueError(
                f"{one.place} and {other.place} cannot be stacked, as they share only "
                f"{own.isin(theirs).sum():,} "
                f"of their {len(own):,} and {len(theirs):,} features ({examples(own, 2)}; "
                f"{examples(theirs, 2)}); "
                "if they are different views, give each its own name, as in NAME=FILE, and if the "
                "samples are in "
                "columns, pass --transpose"
            )
    return families


def _groups(members: list[Member]) -> list[list[Member]]:
    """Return the tables that belong together, in the order of the files."""
    n_views = Counter((source.name, id(source)) for source, table in members if table.is_view)
    with_parts = {name for (name, _), count in n_views.items() if count > 1}
    groups: dict[Any, list[Member]] = defaultdict(list)
    for position, (source, table) in enumerate(members):
        part = table.run_of or table.name
        if source.name is None:
            groups[None, table.run_of or position].append((source, table))
        elif table.is_view:
            groups[source.name, part if source.name in with_parts else None].append((source, table))
        else:
            groups[source.name, table.role, None if table.name == source.stem else part].append(
                (source, table)
            )
    return [
        own for group in groups.values() for own in (_families(group) if group[0][1].is_view else [group])
    ]


def _n_alike(lists: list[list[str]]) -> int:
    """Return the number of leading items that are the same in all the lists."""
    return len([*itertools.takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))])


def _tags(sources: list[Source]) -> list[str]:
    """Return a name for each file: its own, or else what its folders have that the others' lack."""
    stems = [_OF_EVERY_RUN.sub("", source.stem) + f"_{source.part}" * bool(source.part) for source in sources]
    if all(stems) and len(set(stems)) == len(stems):
        return stems
    paths = [[*source.path.absolute().parts, source.part or ""] for source in sources]
    start, end = _n_alike(paths), _n_alike([path[::-1] for path in paths])
    return ["_".join(filter(None, path[start : len(path) - end])) or path[-2] for path in paths]


def _run_names(stacks: list[list[Member]]) -> dict[Source, str]:
    """Return each file's run. Views that list the same samples file by file are of the same runs."""
    names: dict[Source, str] = {}
    for number, stack in sorted(enumerate(stacks), key=lambda item: -len(item[1])):
        own = _tags([source for source, _ in stack])
        for other in (other for other in stacks[:number] if len(other) == len(stack)):
            if all(_mostly_shared(_samples([a]), _samples([b])) for a, b in zip(stack, other, strict=True)):
                own = [names[source] for source, _ in other]
                break
        names = {source: name for (source, _), name in zip(stack, own, strict=True)} | names
    return names


def _rename_recurring(members: list[Member], stacks: list[list[Member]], runs: dict[Source, str]) -> None:
    def uncut(table: "Loaded") -> pd.Index | None:
        return table.ids if table.uncut is None else table.uncut

    counts = (
        Counter(n for _, t in stack if (ids := uncut(t)) is not None for n in set(ids)) for stack in stacks
    )
    recurring = {name for own in counts for name, count in own.items() if count > 1}
    example = None
    for source, table in members:
        if recurring and source in runs and (ids := uncut(table)) is not None:
            run, alone = runs[source], table.run_of == "counts"
            ids = pd.Index(
                [n if n not in recurring else run if alone else f"{run}_{n}" for n in ids],
                object,
                name=ids.name,
            )
            example = example or next(
                (name for name in ids if not alone and name.startswith(f"{run}_")), None
            )
            table.uncut = None if table.uncut is None else ids
            table.set_ids(cut(ids, table.id_pattern))
    if example:
        note(
            f"{len(recurring):,} identifiers recur in several files, so they get their file's name, as in "
            f"{example!r}"
        )


def _as_table(data: Any) -> pd.DataFrame | NamedMatrix:
    """Return a frame, or a matrix with names if it is sparse."""
    if sparse.issparse(data):
        return NamedMatrix(sparse.csr_array(data), pd.RangeIndex(data.shape[0]), pd.RangeIndex(data.shape[1]))
    if is_sparse_frame(data):
        return NamedMatrix(sparse.csr_array(data.sparse.to_coo()), data.index, data.columns)
    if isinstance(data, np.ndarray):
        return pd.DataFrame(data, copy=False)
    return data if isinstance(data, pd.DataFrame | NamedMatrix) else data.take(np.arange(data.shape[0]))


def _check_members(stack: list[Member]) -> None:
    seen: dict[Any, Loaded] = {}
    for _, table in stack:
        if table.role == "kernel":
            raise ValueError(
                f"{table.place} is a kernel, so it cannot be stacked; give each kernel its own name"
            )
        if (table.ids is None) != (stack[0][1].ids is None):
            raise ValueError(
                f"{stack[0][1].place} and {table.place} cannot be stacked, as only one names its samples"
            )
        table.data = _as_table(table.data)
        data = table.data
        values = data.values.sum(axis=1).astype(float) if isinstance(data, NamedMatrix) else data.to_numpy()
        if (first := seen.setdefault(joblib.hash((list(data.index), values)), table)) is not table:
            raise ValueError(
                f"{first.place} and {table.place} hold the same samples and values; give each run once"
            )


def _joined(tables: list["Loaded"], index: pd.Index, place: str) -> pd.DataFrame | NamedMatrix:
    """Return the rows of all the tables, with their features matched by name."""
    parts, alike = (
        [t.data for t in tables],
        all(t.data.columns.equals(tables[0].data.columns) for t in tables),
    )
    if not alike and (odd := next((t for t in tables if t.data.columns.has_duplicates), None)):
        raise ValueError(
            f"{odd.place} has several columns of one name, so they cannot be matched to the other files'"
        )
    if not any(isinstance(part, NamedMatrix) for part in parts):
        frame = pd.concat(parts).set_axis(index)
        if odd := next((t for t in tables if t.is_view and t.data.shape[1] < frame.shape[1]), None):
            warn(f"{odd.place} lacks features that the other files have; they are read as gaps")
        return frame
    shared = parts[0].columns
    for part in () if alike else parts:
        shared = shared[shared.isin(part.columns)]
    if lost := 0 if alike else len(set().union(*(part.columns for part in parts))) - len(shared):
        # Zeros in their place would tell the runs apart, and gaps would not be sparse.
        warn(f"{place}: {lost:,} features are not in every file, so only the other {len(shared):,} are kept")
    blocks = [sparse.csr_array((part if alike else part[[*shared]]).values) for part in parts]
    return NamedMatrix(sparse.vstack(blocks, format="csr"), index, shared)


def _stack(group: list[Member], runs: dict[Source, str]) -> list[Member]:
    """Return one table, and for a view of runs the annotation that names them."""
    (source, first), tables = group[0], [table for _, table in group]
    sizes, place = [table.data.shape[0] for table in tables], f"{first.place} and the files like it"
    index = pd.RangeIndex(sum(sizes)) if first.ids is None else _samples(group).rename(first.ids.name)
    data, aside = _joined(tables, index, place), first.aside
    if any(table.aside is not None for table in tables):
        own = (
            pd.DataFrame(index=range(n)) if t.aside is None else t.aside
            for t, n in zip(tables, sizes, strict=True)
        )
        aside = pd.concat(own).set_axis(index)
    whole_ids = [name for table in tables if table.uncut is not None for name in table.uncut]
    uncut = pd.Index(whole_ids, dtype=object) if len(whole_ids) == len(index) else None
    met, name = set().union(*(table.columns_met for table in tables)), first.run_of or first.name
    whole = attrs.evolve(first, name=name, place=place, data=data, aside=aside, columns_met=met, uncut=uncut)
    if not whole.is_view or max(sizes) == 1:
        return [(source, whole)]
    note(f"{len(tables)} files are stacked; if they are batches, --batch {FILE} removes their effect")
    files = pd.DataFrame({FILE: np.repeat([runs[own] for own, _ in group], sizes)}, index, dtype=object)
    return [(source, whole), (source, attrs.evolve(whole, role="annotations", data=files, aside=None))]


def stacked(members: list[Member]) -> list[Member]:
    """Return the tables of all the files, with those that belong together made one."""
    groups = _groups(members)
    stacks = [group for group in groups if group[1:] and group[0][1].is_view]
    for stack in stacks:
        _check_members(stack)
    runs = _run_names(stacks)
    _rename_recurring(members, stacks, runs)
    return [member for group in groups for member in (_stack(group, runs) if group[1:] else group)]
