"""Multiple kernel and spectral clustering of several tables about the same samples.

The names in `__init__.pyi`, and the modules that the manual documents, are the public API. They load on first
use, so that `import kernelclust` and `kernelclust --help` stay quick.
"""

import lazy_loader

__version__ = "0.4.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# A star import must not hide the standard library's `io`, or load Matplotlib.
__all__ = [name for name in __all__ if name not in ("io", "metrics", "plot", "protocols", "testing")]
