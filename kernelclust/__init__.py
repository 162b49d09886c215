"""Multiple kernel and spectral clustering of several tables about the same samples.

The names listed here, and the modules that the manual documents, are the public API.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelclust.estimators.objective import ratio_objective as ratio_objective
    from kernelclust.estimators.rmkc import RMKC as RMKC
    from kernelclust.protocols import KernelclustWarning as KernelclustWarning
    from kernelclust.registry import available as available
    from kernelclust.registry import hookimpl as hookimpl
    from kernelclust.registry import part as part
    from kernelclust.registry import register as register

__version__ = "0.1.0"

# Loaded on first use, so that `import kernelclust` and `kernelclust --help` stay quick.
_HOMES = {
    "KernelclustWarning": "protocols",
    "RMKC": "estimators.rmkc",
    "available": "registry",
    "hookimpl": "registry",
    "part": "registry",
    "ratio_objective": "estimators.objective",
    "register": "registry",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kernelclust' has no attribute {name!r}")
    return getattr(import_module(f"kernelclust.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
