"""Libraries answer a damaged file with exceptions of every kind; each becomes one that names the file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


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
