"""10x Genomics' Cell Ranger output, as a folder or as HDF5, with a view for each type of feature."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import h5py
import numpy as np
from scipy import sparse

from kernelclust._messages import examples
from kernelclust.io.formats.arrays import load_matrix_market, read_matrix_market
from kernelclust.io.formats.damage import blaming
from kernelclust.io.formats.delimited import open_lines, separator
from kernelclust.io.formats.features import feature_names, numbered
from kernelclust.io.formats.frames import as_cells, read_matrix
from kernelclust.io.limits import check_hdf5, check_text_file
from kernelclust.io.options import Request, Table
from kernelclust.registry import unknown_name

_MEMBERS = {
    "matrix.mtx": ["matrix.mtx"],
    "barcodes.tsv": ["barcodes.tsv"],
    "features.tsv": ["features.tsv", "genes.tsv"],
}
_GENES = "Gene Expression"


def _views(
    path: Path, matrix: Any, barcodes: list[str], names: list[str], kinds: list[str], request: Request
) -> Iterator[Table]:
    """`matrix` is features × cells."""
    if request.describes:
        raise ValueError(f"{path} holds counts, and says nothing else about its cells")
    if not min(matrix.shape):
        raise ValueError(f"{path} holds no {'cells' if matrix.shape[0] else 'features'}")
    parts = np.array([re.sub(r"\W+", "_", kind.lower()) for kind in kinds], dtype=object)
    known = list(dict.fromkeys(parts))
    select = request.select and re.sub(r"\W+", "_", request.select.lower())
    if select and select not in known:
        raise ValueError(f"{path}: {unknown_name('feature type', request.select, known)}")
    matrix = sparse.csr_array(matrix)
    for part in [select] if select else known:
        rows = np.flatnonzero(parts == part)
        named = len(known) > 1 or bool(select)
        own = numbered([names[row] for row in rows])  # every genome has a few symbols twice
        table = read_matrix(
            f"{path}:{part}" if named else str(path), matrix[rows], own, barcodes, request, "10x"
        )
        yield attrs.evolve(table, name=part if named else None)


def _beside(folder: Path, prefix: str) -> dict[str, Path | None]:
    """GEO puts the sample's name in front of each file's own."""
    candidates = {
        member: [folder / f"{prefix}{name}{ending}" for name in names for ending in ("", ".gz")]
        for member, names in _MEMBERS.items()
    }
    return {member: next(filter(Path.is_file, paths), None) for member, paths in candidates.items()}


def _listed(path: Path, matrix: Path, count: int, what: str, request: Request) -> list[list[str]]:
    with blaming(path, "text"), open_lines(path, request.options.encoding) as lines:
        check_text_file(path, request.options.max_size)
        texts = list(lines)
        rows = [
            [cell.strip() for cell in row]
            for row in csv.reader(texts, delimiter=separator(texts[:100], "\t;,"))
            if any(map(str.strip, row))
        ]
    if len(rows) != count:
        raise ValueError(
            f"{path} has {len(rows):,} lines, but {matrix.name} has {count:,} {what}; the files "
            "are not of one run, or one is cut short or has a header"
        )
    return rows


def _read_members(path: Path, members: dict[str, Path | None], request: Request) -> Iterator[Table]:
    if missing := [name for name, member in members.items() if member is None]:
        raise ValueError(
            f"{path}: a 10x matrix comes in three files, and this one is missing {' and '.join(missing)}"
        )
    matrix_file, barcode_file, feature_file = filter(None, members.values())
    with blaming(matrix_file, "a .mtx file"):
        matrix = load_matrix_market(matrix_file, request)
    features = _listed(feature_file, matrix_file, matrix.shape[0], "features", request)
    barcodes = [row[0] for row in _listed(barcode_file, matrix_file, matrix.shape[1], "cells", request)]
    names = feature_names([row[:2][-1] for row in features], [row[0] for row in features])
    # The peaks of an ATAC run have positions where others have a type.
    kinds = [row[2] if len(row) > 2 and row[2] and not row[2].isdecimal() else _GENES for row in features]
    yield from _views(path, matrix, barcodes, names, kinds, request)


def _read_folder(path: Path, request: Request) -> Iterator[Table]:
    matrices = sorted([*path.glob("*matrix.mtx"), *path.glob("*matrix.mtx.gz")])
    prefixes = sorted({each.name.rpartition("matrix.mtx")[0] for each in matrices})
    if len(prefixes) > 1:
        raise ValueError(f"{path} holds {len(prefixes)} 10x matrices; name one, such as {matrices[0]}")
    yield from _read_members(path, _beside(path, prefixes[0] if prefixes else ""), request)


def read_mtx(path: Path, request: Request) -> Iterator[Table]:
    """With the names beside it, if it is 10x's. With --transpose or --no-transpose, it is a bare matrix."""
    prefix, is_named_so, _ = path.name.rpartition("matrix.mtx")
    members = _beside(path.parent, prefix)
    if is_named_so and request.options.transpose is None and not request.describes:
        with open_lines(path, "latin-1") as lines:
            is_signed = any(next(lines, "").startswith("%metadata_json") for _ in range(2))
        if is_signed or members["barcodes.tsv"] or members["features.tsv"]:
            yield from _read_members(path, members | {"matrix.mtx": path}, request)
            return
    if request.select is not None:
        raise ValueError(f"{path} holds one table, so :{request.select} chooses nothing")
    yield from read_matrix_market(path, request)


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
    return _read_folder(path, request) if path.is_dir() else _read_h5(path, request)
