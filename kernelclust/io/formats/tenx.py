"""10x Genomics' Cell Ranger output, as a folder or as HDF5, with a view for each type of feature."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._messages import examples, note
from kernelclust.io.formats.arrays import load_matrix_market, read_single
from kernelclust.io.formats.damage import blaming
from kernelclust.io.formats.delimited import open_lines, separator
from kernelclust.io.formats.features import feature_names, numbered
from kernelclust.io.formats.frames import as_cells, read_matrix
from kernelclust.io.limits import check_hdf5, checked_tail
from kernelclust.io.options import Request, Table
from kernelclust.io.readers import matrices_in
from kernelclust.registry import unknown_name

_FEATURES = {"features", "genes", "peaks"}
_COMMON_WORDS = {"matrix", "mtx", "tsv", "txt", "csv", "bed", "gz", "barcodes", *_FEATURES}
_LIST = re.compile(r"(?i)\.(tsv|txt|csv|bed)(\.gz)?$")
_GENES = "Gene Expression"
_CONTROL = re.compile(r"negative_control_\w+|genomic_control|(unassigned|deprecated|blank)_codeword")


def _views(
    path: Path, matrix: Any, barcodes: list[str], names: list[str], kinds: list[str], request: Request
) -> Iterator[Table]:
    """`matrix` is features × cells."""
    if request.describes:
        raise ValueError(f"{path} holds counts, and says nothing else about its cells")
    if not min(matrix.shape):
        raise ValueError(f"{path} holds no {'cells' if matrix.shape[0] else 'features'}")
    codes, types = pd.factorize(np.array(kinds, dtype=object))
    parts = np.array([re.sub(r"\W+", "_", kind.lower()) for kind in types], dtype=object)[codes]
    known = list(dict.fromkeys(parts))
    select = request.select and re.sub(r"\W+", "_", request.select.lower())
    if select and select not in known:
        raise ValueError(f"{path}: {unknown_name('feature type', request.select, known)}")
    if not select and (controls := [*filter(_CONTROL.fullmatch, known)]) and controls != known:
        note(f"control features are left out, unless :PART asks for them: {examples(controls)}")
        known = [part for part in known if part not in controls]
    matrix = sparse.csc_array(matrix)  # whose transpose has a cell in each row
    for part in [select] if select else known:
        rows = np.flatnonzero(parts == part)
        named = len(known) > 1 or bool(select)
        own = numbered([names[row] for row in rows])  # every genome has a few symbols twice
        values, place = (
            matrix if len(rows) == len(parts) else matrix[rows],
            f"{path}:{part}" if named else str(path),
        )
        yield attrs.evolve(
            read_matrix(place, values, own, barcodes, request, "10x"),
            name=part if named else None,
            run_of=part,
        )


def _words(path: Path) -> set[str]:
    return set(re.findall(r"[^\W_]+", path.name.lower()))


def _beside(matrix: Path) -> tuple[dict[str, Path | None], bool]:
    """Return a matrix's barcodes and features, and whether its folder has any barcodes.

    Submitters add words to the names of all three. A file is the matrix's if it has no word that the matrix
    lacks; and one list of features may serve all the runs.
    """
    lists = (path for path in sorted(matrix.parent.iterdir()) if _LIST.search(path.name) and path.is_file())
    files = {path: _words(path) for path in lists}
    barcodes = [path for path, words in files.items() if "barcodes" in words]
    features = [path for path, words in files.items() if words & _FEATURES and path not in barcodes]

    def best(paths: list[Path]) -> Path | None:
        own = [path for path in paths if files[path] - _COMMON_WORDS <= _words(matrix)]
        return max(own, key=lambda path: len(files[path] - _COMMON_WORDS), default=None)

    shared = features[0] if len(features) == 1 else None
    return {"barcodes.tsv": best(barcodes), "features.tsv": best(features) or shared}, bool(barcodes)


def _listed(path: Path, request: Request) -> list[list[str]]:
    with blaming(path, "text"), open_lines(path, request.options.encoding) as lines:
        checked_tail(path, request.options.max_size)
        texts = list(lines)
        rows = csv.reader(texts, delimiter=separator(texts[:100], "\t;,"))
        return [[cell.strip() for cell in row] for row in rows if any(map(str.strip, row))]


def _name_and_type(row: list[str]) -> tuple[str, str]:
    if len(row) > 2 and row[1].isdecimal() and row[2].isdecimal():
        return f"{row[0]}:{row[1]}-{row[2]}", "Peaks"
    return row[:2][-1] or row[0], row[2] if len(row) > 2 and row[2] else _GENES


def _read_run(path: Path, matrix_file: Path, request: Request, may_be_bare: bool) -> Iterator[Table]:
    with blaming(matrix_file, "a .mtx file"):
        matrix, is_signed = load_matrix_market(matrix_file, request)
    members, has_barcodes = _beside(matrix_file)
    has_features = members["features.tsv"] is not None and "matrix" in _words(matrix_file)
    told = request.options.transpose is not None or request.describes
    if may_be_bare and (told or not (is_signed or has_barcodes or has_features)):
        if request.select is not None:
            raise ValueError(f"{path} holds one table, so :{request.select} chooses nothing")
        yield from read_single(path, matrix, request)
        return
    bare = "; to read the matrix without names, pass --transpose or --no-transpose" * may_be_bare
    if missing := [name for name, member in members.items() if member is None]:
        raise ValueError(
            f"{path}: a 10x matrix comes in three files, and this one is missing "
            f"{' and '.join(missing)}{bare}"
        )
    files = [*filter(None, members.values())]
    barcodes, features = (_listed(file, request) for file in files)
    matrix = matrix if len(features) == matrix.shape[0] or len(barcodes) != matrix.shape[0] else matrix.T
    for file, rows, count, what in zip(
        files, (barcodes, features), matrix.shape[::-1], ("cells", "features"), strict=True
    ):
        if len(rows) != count:
            raise ValueError(
                f"{file} has {len(rows):,} lines, but {matrix_file.name} has {count:,} {what}; the files "
                f"are not of one run, or one is cut short or has a header{bare}"
            )
    named = [*map(_name_and_type, features)]
    names, kinds = feature_names([name for name, _ in named]), [kind for _, kind in named]
    yield from _views(path, matrix, [row[0] for row in barcodes], names, kinds, request)


def read_mtx(path: Path, request: Request) -> Iterator[Table]:
    """Read it with the names beside it, or with --transpose or --no-transpose as a bare matrix."""
    return _read_run(path, path, request, may_be_bare=True)


def _h5_views(path: Path, group: Any, genome: str, request: Request) -> Iterator[Table]:
    def texts(key: str) -> list[str]:
        return as_cells(group[key][()], request.options.encoding)

    keys = ("features/name", "features/id") if "features" in group else ("gene_names", "genes")
    names, barcodes = feature_names(*map(texts, keys)), texts("barcodes")
    kinds = texts("features/feature_type") if "features" in group else [genome] * len(names)
    shape = tuple(group["shape"][()].tolist())
    if shape != (len(names), len(barcodes)) or len(kinds) != len(names):
        raise ValueError(
            f"{path} names {len(names):,} features and {len(barcodes):,} cells, but its matrix is "
            f"{' × '.join(map(str, shape))}"
        )
    matrix = sparse.csc_array(tuple(group[key][()] for key in ("data", "indices", "indptr")), shape=shape)
    matrix.check_format()
    yield from _views(path, matrix, barcodes, names, kinds, request)


def _read_h5(path: Path, request: Request) -> Iterator[Table]:
    """Since Cell Ranger 3 there is one group, `matrix`; before, there was one for each genome."""
    with h5py.File(path) as file:
        check_hdf5(path, file, request.options.max_size)
        groups = [name for name, each in file.items() if isinstance(each, h5py.Group) and "barcodes" in each]
        if not groups:
            raise ValueError(f"{path} holds no 10x matrix; if it is AnnData or BIOM, name it .h5ad or .biom")
        if len(groups) > 1 and request.select not in groups:
            raise ValueError(
                f"{path} holds the genomes {examples(groups)}; choose one, as in {path}:{groups[0]}"
            )
        genome = request.select if request.select in groups else groups[0]
        yield from _h5_views(path, file[genome], str(genome), request)


def read_cell_ranger(path: Path, request: Request) -> Iterator[Table]:
    if not path.is_dir():
        return _read_h5(path, request)
    if len(matrices := matrices_in(path)) != 1:
        problem = f"holds {len(matrices)}" if matrices else "is missing matrix.mtx"
        raise ValueError(f"{path}: a 10x run has one matrix, and this folder {problem}")
    return _read_run(path, matrices[0], request, may_be_bare=False)
