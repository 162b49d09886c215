"""Sizes in bytes, and the refusal of work that cannot fit."""

import psutil


def human_size(n_bytes: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if n_bytes >= size:
            return f"{n_bytes / size:.1f} {unit}"
    return f"{n_bytes / 1e3:.1f} kB"


def require_memory(n_matrices: float, n_samples: int, advice: str) -> None:
    """Refuse, before anything is allocated, N × N matrices that the machine cannot hold."""
    needed, free = 8 * n_matrices * n_samples**2, psutil.virtual_memory().available
    if needed > free:
        raise ValueError(
            f"this fit needs {human_size(needed)} of memory for {n_matrices:g} matrices of {n_samples:,} × "
            f"{n_samples:,}, but {human_size(free)} is available; {advice}"
        )
