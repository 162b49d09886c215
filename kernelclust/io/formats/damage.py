"""Libraries answer a damaged file with exceptions of every kind; each becomes one that names the file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any


@contextmanager
def blaming(path: Path, kind: str, members: Iterable[Path] = ()) -> Iterator[None]:
    """Our own messages pass as they are: they begin with `path`, or with a file that belongs to it."""
    try:
        yield
    except (MemoryError, Warning):
        raise
    except Exception as error:
        if type(error) is ValueError and str(error).startswith(tuple(map(str, [path, *members]))):
            raise
        raise ValueError(f"{path} cannot be read as {kind}: {str(error) or type(error).__name__}") from error


def extra(module: str, name: str, path: Path) -> Any:
    """Return a module that comes with the extra of this name. Its failure is not the file's."""
    try:
        return import_module(module)
    except Exception as error:
        install = f"pip install 'kernelclust[{name}]'"
        if isinstance(error, ModuleNotFoundError):
            raise ValueError(f"{path} needs an extra: {install}") from None
        raise ValueError(f"{path} needs {module}, which fails on import ({error}); try {install}") from error
