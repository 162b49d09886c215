"""BIOM tables, as JSON or HDF5, and inside a QIIME 2 artifact."""

import io
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import pandas as pd

from kernelclust.data.columns.cells import Spelling
from kernelclust.io.formats.damage import extra
from kernelclust.io.formats.frames import as_cells, read_matrix
from kernelclust.io.limits import check_archive, check_hdf5, unpacked
from kernelclust.io.options import Request, Table

_HDF5 = b"\x89HDF"


def _unpacked(path: Path, max_size: Any) -> bytes:
    if path.suffix.lower() != ".qza":
        return unpacked(path, max_size)
    with zipfile.ZipFile(path) as archive:
        check_archive(path, archive, max_size)
        tables = [name for name in archive.namelist() if name.endswith("/data/feature-table.biom")]
        if not tables:
            raise ValueError(f"{path} is a QIIME 2 artifact that holds no feature table")
        return archive.read(tables[0])


def _parsed(path: Path, max_size: Any) -> Any:
    biom, content = extra("biom", "biom", path), _unpacked(path, max_size)
    if content.startswith(_HDF5):
        with h5py.File(io.BytesIO(content)) as file:
            check_hdf5(path, file, max_size)
            return biom.Table.from_hdf5(file)
    document = json.loads(content)
    named = [len(document["rows"]), len(document["columns"])]
    if document["shape"] != named:
        raise ValueError(
            f"{path} declares the shape {document['shape']}, but names rows and columns for {named}"
        )
    return biom.Table.from_json(document)


def read_biom(path: Path, request: Request) -> Iterator[Table]:
    table = _parsed(path, request.options.max_size)
    if table.is_empty():
        raise ValueError(f"{path} holds an empty table")
    encoding = request.options.encoding
    samples, features = (as_cells(table.ids(axis), encoding) for axis in ("sample", "observation"))
    if not request.describes:
        matrix = table.matrix_data
        matrix.check_format()
        yield read_matrix(str(path), matrix, features, samples, request, "BIOM")
    if any(about := table.metadata(axis="sample") or ()):
        frame = pd.DataFrame([dict(each or {}) for each in about], dtype=object).apply(
            as_cells, encoding=encoding
        )
        cells = Spelling(missing=request.options.missing).texts(frame.to_numpy(object))
        index = pd.Index(samples, dtype=object)
        yield Table(str(path), [pd.DataFrame(cells, index, frame.columns, dtype=object)], role="annotations")
