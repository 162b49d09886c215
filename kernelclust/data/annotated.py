"""AnnData and MuData as views. They are known by their members, so neither library is imported."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._messages import examples


def sparse_frame(matrix: Any, index: pd.Index, columns: pd.Index | None = None) -> pd.DataFrame:
    frame = pd.DataFrame.sparse.from_spmatrix(matrix, index=index, columns=columns)
    if frame.shape[1] and pd.isna(frame.dtypes.iloc[0].fill_value):  # pandas 3.0 makes NaN of the zeros
        return frame.astype(pd.SparseDtype(matrix.dtype, 0))
    return frame


@attrs.frozen(eq=False)
class NamedMatrix:
    """A matrix with names for its rows and columns. Unlike a DataFrame, it leaves a sparse one as it is."""

    values: Any
    index: pd.Index
    columns: pd.Index
    order: pd.Index | None = None
    """The samples of all the modalities, as their MuData lists them."""

    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def take_columns(self, positions: Any) -> "NamedMatrix":
        return attrs.evolve(self, values=self.values[:, positions], columns=self.columns[positions])

    def __getitem__(self, names: list[Any]) -> "NamedMatrix":
        return self.take_columns(self.columns.get_indexer_for(names))

    def to_frame(self) -> pd.DataFrame:
        make = sparse_frame if sparse.issparse(self.values) else pd.DataFrame
        return make(self.values, self.index, self.columns)


def is_annotated(data: Any) -> bool:
    # Asked of the class, as a DataFrame would answer with a column of that name.
    return hasattr(type(data), "obs_names") and hasattr(type(data), "var_names")


def is_multimodal(data: Any) -> bool:
    return is_annotated(data) and isinstance(getattr(data, "mod", None), Mapping)


def modalities(data: Any) -> dict[str, Any]:
    """The AnnData objects of a MuData; an AnnData is its own only modality, "X"."""
    return dict(data.mod) if is_multimodal(data) else {"X": data}


def layer_names(data: Any) -> list[str]:
    """What may stand in for X. In anndata 0.14, X itself is the layer None."""
    names = [name for name in (*getattr(data, "layers", ()), *getattr(data, "obsm", ())) if name is not None]
    return names + ["raw"] * (getattr(data, "raw", None) is not None)


def matrix_of(name: str, data: Any, layer: str | None = None, order: pd.Index | None = None) -> NamedMatrix:
    """Return an AnnData's X, an entry of its `layers` or `obsm`, or its `raw`."""
    if is_multimodal(data):
        raise ValueError(f"view {name!r} is a MuData, which holds several views; pass it alone, as X")
    if layer == "raw" and layer not in (*data.layers, *data.obsm):
        return matrix_of(name, data.raw, order=order)
    in_obsm = layer is not None and layer not in data.layers
    matrix = data.X if layer is None else data.obsm[layer] if in_obsm else data.layers[layer]
    if matrix is None:
        raise ValueError(
            f"view {name!r} has no X; choose one of its layers with kernelclust.io.as_views: "
            f"{examples(layer_names(data), 20)}"
        )
    columns = getattr(matrix, "columns", pd.RangeIndex(matrix.shape[1])) if in_obsm else data.var_names
    for load in ("to_memory", "compute"):  # backed by a file, or by Dask
        matrix = getattr(matrix, load)() if hasattr(type(matrix), load) else matrix
    values = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
    return NamedMatrix(values, data.obs_names, columns, order)


def matrices(data: Any, layers: Mapping[str, str | None]) -> dict[str, NamedMatrix]:
    """A view for each modality."""
    order = data.obs_names if is_multimodal(data) else None
    return {name: matrix_of(name, each, layers.get(name), order) for name, each in modalities(data).items()}
