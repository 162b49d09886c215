"""How much more memory this process can have."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller that a line of the membership file names, which is none in version 2: the files of the
# limit and of the use, and the prefix of the entries for cached files, which the kernel can give up.
_ACCOUNTS = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def _left_in_groups() -> Iterator[int]:
    """Under the limit of each control group that the process is in, and of those above it."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _ACCOUNTS:
            continue
        limit, used, cached = _ACCOUNTS[controller]
        own = Path(path.lstrip("/"))
        for folder in (_GROUPS / controller / group for group in (own, *own.parents)):
            # A container sees its own group as the root, and a group without a limit says "max".
            with contextlib.suppress(OSError, ValueError):
                left = int((folder / limit).read_text()) - int((folder / used).read_text())
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield left + sum(
                    int(statistics.get(f"{cached}{state}_file", 0)) for state in ("active", "inactive")
                )


def free_memory() -> int:
    """The least that the machine, a container's limit or `ulimit -v` leaves, in bytes."""
    amounts, process = [psutil.virtual_memory().available, *_left_in_groups()], psutil.Process()
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        amounts.append(cap - process.memory_info().vms)
    return max(min(amounts), 0)
