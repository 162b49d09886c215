"""AnnData and MuData, as objects and as files."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import h5py
import pandas as pd

from kernelclust.data.annotated import NamedMatrix, is_annotated, layer_names, matrices, modalities
from kernelclust.io.formats.damage import extra
from kernelclust.io.formats.frames import as_text, read_in_memory
from kernelclust.io.limits import check_hdf5
from kernelclust.io.options import Orientation, Request, Table
from kernelclust.registry import unknown_name


def chosen_matrices(data: Any, layer: str | dict[str, str] | None) -> dict[str, NamedMatrix]:
    """The view of each modality, once `layer` is known to name what exists."""
    members = modalities(data)
    layers = layer if isinstance(layer, dict) else dict.fromkeys(members, layer)
    for name, wanted in layers.items():
        if name not in members:
            raise ValueError(unknown_name("modality", name, members))
        if wanted not in (None, *(known := layer_names(members[name]))):
            raise ValueError(f"view {name!r}: {unknown_name('layer', wanted, known)}")
    return matrices(data, layers)


def as_views(data: Any, layer: str | dict[str, str] | None = None) -> dict[str, pd.DataFrame]:
    """The views of a MuData (one per modality) or an AnnData (one, named "X"), ready for `fit`.

    Samples keep their `obs_names`, and sparse matrices stay sparse. `layer` names an entry of `layers`
    or `obsm`, or "raw", to use in place of `X`: one for all modalities, or a dict from modality to name.
    """
    if not is_annotated(data):
        raise ValueError(f"as_views takes an AnnData or a MuData, not {type(data).__name__}")
    return {name: matrix.to_frame() for name, matrix in chosen_matrices(data, layer).items()}


def read_annotated(path: Path, request: Request) -> Iterator[Table]:
    """`select` is a modality of a MuData, or a layer of an AnnData."""
    multimodal = path.suffix.lower() == ".h5mu"
    library = extra("mudata" if multimodal else "anndata", "anndata", path)
    with h5py.File(path) as file:
        check_hdf5(path, file, request.options.max_size)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        data = library.read_h5mu(path) if multimodal else library.read_h5ad(path)
    about = data.var if request.options.transpose else data.obs
    if not request.describes:
        views = chosen_matrices(data, None if multimodal else request.select)
        if multimodal and request.select not in (None, *views):
            raise ValueError(f"{path}: {unknown_name('modality', request.select, views)}")
        for name, view in views.items():
            if not multimodal or request.select in (None, name):
                table = read_in_memory(f"{path}:{name}", view, attrs.evolve(request, label_columns=()))
                about = data.var if table.orientation is Orientation.TRANSPOSED else about
                yield attrs.evolve(table, name=name if multimodal else request.select)
    if wanted := [name for name in about if request.describes or name in request.label_columns]:
        columns = {name: as_text(about[name], request.options.encoding) for name in wanted}
        yield Table(f"{path}:obs", [pd.DataFrame(columns, about.index, dtype=object)], "obs", "aside")
