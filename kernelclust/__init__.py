"""Multiple kernel and spectral clustering of several tables about the same samples.

The names listed here, and the modules that the manual documents, are the public API.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelclust.estimators.auto import AutoCluster as AutoCluster
    from kernelclust.estimators.itersvr import IterSVR as IterSVR
    from kernelclust.estimators.kernel_kmeans import KernelKMeans as KernelKMeans
    from kernelclust.estimators.mkl_classifier import MKLClassifier as MKLClassifier
    from kernelclust.estimators.mmc import MMC as MMC
    from kernelclust.estimators.mvkkm import MVKKM as MVKKM
    from kernelclust.estimators.mvspec import MVSpec as MVSpec
    from kernelclust.estimators.objective import ratio_objective as ratio_objective
    from kernelclust.estimators.rmkc import RMKC as RMKC
    from kernelclust.estimators.simple_mkkm import SimpleMKKM as SimpleMKKM
    from kernelclust.estimators.wkpca import WeightedKernelPCA as WeightedKernelPCA
    from kernelclust.io.annotation import annotate as annotate
    from kernelclust.model.store.archive import load as load
    from kernelclust.model.store.archive import save as save
    from kernelclust.protocols import KernelclustWarning as KernelclustWarning
    from kernelclust.registry import available as available
    from kernelclust.registry import hookimpl as hookimpl
    from kernelclust.registry import part as part
    from kernelclust.registry import register as register

__version__ = "0.3.0"

# Loaded on first use, so that `import kernelclust` and `kernelclust --help` stay quick.
_HOMES = {
    "AutoCluster": "estimators.auto",
    "IterSVR": "estimators.itersvr",
    "KernelKMeans": "estimators.kernel_kmeans",
    "KernelclustWarning": "protocols",
    "MKLClassifier": "estimators.mkl_classifier",
    "MMC": "estimators.mmc",
    "MVKKM": "estimators.mvkkm",
    "MVSpec": "estimators.mvspec",
    "RMKC": "estimators.rmkc",
    "SimpleMKKM": "estimators.simple_mkkm",
    "WeightedKernelPCA": "estimators.wkpca",
    "annotate": "io.annotation",
    "available": "registry",
    "hookimpl": "registry",
    "load": "model.store.archive",
    "part": "registry",
    "ratio_objective": "estimators.objective",
    "register": "registry",
    "save": "model.store.archive",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("io", "metrics", "plot", "protocols", "testing"):
        return import_module(f"kernelclust.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'kernelclust' has no attribute {name!r}")
    return getattr(import_module(f"kernelclust.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
