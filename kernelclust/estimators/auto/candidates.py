"""The candidate models: the built-in pair, those that plugins offer, or the user's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust.engine.ensemble.consensus import Consensus
from kernelclust.engine.ensemble.count import CountCurve, count_curve
from kernelclust.engine.ensemble.graphs import Candidate, sample_graphs, spectrum_of
from kernelclust.engine.ensemble.points import Points
from kernelclust.protocols import describe

_TRIAL = 50  # samples on which a plugin's offer is tried
_QUICK_SCAN = 12  # clusters enough to tell whether a view has any


def _neighbors(count: int, weighting: str) -> dict[str, Any]:
    return {"kernel": {"name": "adaptive_neighbors", "n_neighbors": int(count)}, "weighting": weighting}


def resolve_candidate(spec: Any) -> Candidate:
    if not (isinstance(spec, Mapping) and "kernel" in spec and set(spec) <= {"kernel", "weighting"}):
        raise ValueError(f"a candidate is a dict of 'kernel' and, if not 'njw', 'weighting'; got {spec!r}")
    kernel = registry.resolve("kernel", spec["kernel"])
    if kernel.takes not in ("scaled", "raw"):
        raise ValueError(
            f"{describe(kernel)} does not take numbers, so it cannot be a candidate; "
            "give it to its view in kernels="
        )
    return Candidate(kernel, registry.resolve("weighting", spec.get("weighting", "njw")))


def resolve_all(specs: Any) -> list[Candidate]:
    """The parameter `candidates`; none if it is None."""
    if specs is not None and not (isinstance(specs, list | tuple) and specs):
        raise ValueError(f"candidates must be None or a list of at least one candidate, not {specs!r}")
    return [resolve_candidate(spec) for spec in specs or ()]


def default(nodes: Points, n_samples: int, n_clusters: int, on_landmarks: bool) -> list[Candidate]:
    """A narrow graph to follow manifolds, a wide regularised one to withstand hubs, and plugins' offers."""
    narrow, wide = (3, 8) if on_landmarks else (8, np.clip(n_samples // n_clusters, 10, 30))
    members = [
        resolve_candidate(_neighbors(narrow, "njw")),
        resolve_candidate(_neighbors(wide, "regularized")),
    ]
    for package, spec in registry.installed().candidates(n_samples=n_samples, n_clusters=n_clusters):
        try:
            offer, few = resolve_candidate(spec), nodes.take(slice(_TRIAL))
            spectrum_of(sample_graphs([offer.kernel], few, np.ones(len(few)))[0], offer.weighting, 1)
        except Exception as error:  # a stranger's package must not break every default fit
            warn(f"package {package} offers a candidate that fails, which is left out: {error}")
        else:
            members.append(offer)
    return members


def count_clusters(points: Points, mass: np.ndarray, most: int, seed: int) -> CountCurve:
    judge = resolve_candidate(_neighbors(np.clip(len(points) // 5, 5, 15), "njw"))
    return count_curve(points, mass, judge, most, seed)


def plain(part: Any) -> Any:
    """A part as its registry name and parameters; itself if it is not registered."""
    found = registry.installed().identify(part)
    return part if found is None else {"name": found[0], **registry.parameters_of(part)}


def plain_candidate(candidate: Candidate) -> dict[str, Any]:
    return {"kernel": plain(candidate.kernel), "weighting": plain(candidate.weighting)}


def _label(part: Any) -> str:
    settings = ", ".join(f"{name}={value}" for name, value in registry.parameters_of(part).items())
    return getattr(part, "name", type(part).__name__) + (f"({settings})" if settings else "")


def scoreboard(members: list[Candidate], found: Consensus) -> pd.DataFrame:
    names = ["ensemble", *(f"{_label(each.kernel)} + {_label(each.weighting)}" for each in members)]
    return pd.DataFrame(
        {
            "candidate": names,
            "cut": found.cuts,
            "agreement": [adjusted_rand_score(found.labels, labels) for labels in found.partitions],
            "chosen": np.arange(len(names)) == found.chosen,
        }
    )
