"""Recognises the training samples' identifiers when they come again, without holding any of them."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np


def _sorted(names: Iterable[Any]) -> tuple[str, np.ndarray]:
    """Return a digest of the set of names, and the order that sorts them."""
    texts = list(map(str, names))
    order = sorted(range(len(texts)), key=texts.__getitem__)
    return hashlib.sha256(json.dumps([texts[i] for i in order]).encode()).hexdigest(), np.array(order, int)


@attrs.frozen(eq=False)
class Fingerprint:
    """One digest of a whole list of names. Unlike a digest of each name, it confirms no guess at one."""

    digest: str
    order: np.ndarray

    @classmethod
    def of(cls, names: Iterable[Any]) -> "Fingerprint":
        return cls(*_sorted(names))

    def positions(self, names: Iterable[Any]) -> np.ndarray | None:
        """Return where each original name stands in `names`; None unless that is the very same set."""
        digest, order = _sorted(names)
        return order[np.argsort(self.order)] if digest == self.digest else None
