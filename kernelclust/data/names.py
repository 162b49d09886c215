"""The names that users give to classes."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd


def tidy(name: Any) -> str:
    """Return a name without spare spaces; "" for an empty answer."""
    if pd.api.types.is_scalar(name) and pd.isna(name):
        return ""
    return " ".join(str(int(name) if isinstance(name, float) and name.is_integer() else name).split())


def key(name: str) -> str:
    """Return what names that differ only in case or spaces share."""
    return "".join(name.split()).casefold()


def unified(names: Iterable[Any], earlier: Iterable[str] = ()) -> list[str]:
    """Return each name as it was first spelt, here or `earlier`."""
    spellings = {key(name): name for name in earlier}
    return [spellings.setdefault(key(name), name) for name in map(tidy, names)]


def natural_key(name: str) -> str:
    """Return a key that sorts X2 before X10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name)
