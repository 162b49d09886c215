"""Short names for clusters, made of the features that mark them."""

import itertools

import pandas as pd

from kernelclust.data.names import key

_PHRASES, _WORDS = 2, 3
_FAINT = 0.4  # of the strongest marker's score


def _phrase(view: str, feature: str, score: float, is_counted: bool) -> str:
    column, equals, level = feature.partition("=")
    if equals:
        return f"{column}{'=' if score > 0 else '≠'}{level}"
    feature = f"{view} {feature}" if feature.isdecimal() else feature
    return feature if is_counted and score > 0 else f"{'high' if score > 0 else 'low'} {feature}"


def _phrases(own: pd.DataFrame) -> list[str]:
    """Return what one cluster's markers say, with each column once."""
    own = own[own["score"].abs() >= _FAINT * own["score"].abs().max()]
    own = own[~own["feature"].map(lambda feature: feature.partition("=")[0]).duplicated()]
    counted = own["fold_change"].notna() if "fold_change" in own else pd.Series(False, own.index)
    phrases = [*map(_phrase, own["view"], own["feature"], own["score"], counted)]
    return phrases[: _WORDS if counted.iloc[0] else _PHRASES]


def automatic_names(markers: pd.DataFrame | None, count: int) -> list[str]:
    """Return a name for each cluster; "cluster 2" for one that has no marker."""
    found = {} if markers is None else {k: ", ".join(_phrases(own)) for k, own in markers.groupby("cluster")}
    return [found.get(number, f"cluster {number}") for number in range(count)]


def distinct(names: list[str], given: list[str]) -> list[str]:
    """Return the names, with its number added to each that is not `given` and that another has too."""
    keys = [*map(key, names)]
    return [
        name if own or keys.count(key(name)) == 1 else f"{name} (cluster {number})"
        for number, (name, own) in enumerate(zip(names, given, strict=True))
    ]


def titles(given: list[str], count: int) -> list[str]:
    """Return what so many clusters are called in files: the `given` names, or else spare numbers."""
    given = [*given, *[""] * count][:count]
    spare = (name for name in map(str, itertools.count(count)) if name not in given)
    return [name or (next(spare) if str(k) in given else str(k)) for k, name in enumerate(given)]
