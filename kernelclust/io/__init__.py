"""Users' files as views that an estimator can fit, and recipes as estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelclust.io.dataset.assembly import Dataset as Dataset
    from kernelclust.io.dataset.assembly import read_views as read_views
    from kernelclust.io.formats.annotated import as_views as as_views
    from kernelclust.io.recipe import read_recipe as read_recipe

_HOMES = {
    "Dataset": "dataset.assembly",
    "as_views": "formats.annotated",
    "read_recipe": "recipe",
    "read_views": "dataset.assembly",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kernelclust.io' has no attribute {name!r}")
    return getattr(import_module(f"kernelclust.io.{_HOMES[name]}"), name)
