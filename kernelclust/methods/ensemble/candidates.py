"""The ensemble's members: the built-in ones, those that plugins offer, or the user's."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust.estimators.parameters import check_choice
from kernelclust.graphs.neighbor_graphs import SampleGraphs
from kernelclust.methods.ensemble.ensemble import Clustering, Ensemble
from kernelclust.methods.ensemble.members import GEOMETRIES, METHODS, Candidate, Method
from kernelclust.methods.spectral.spectrum import fit_spectrum
from kernelclust.protocols import describe, is_neighbor_kernel

_MOST_FOR_DENSE = 16_000  # nodes, for an offer that holds a number for every pair
_TRIAL = 50  # samples on which a plugin's offer is tried


def _neighbors(count: int, weighting: str) -> dict[str, Any]:
    return {"kernel": {"name": "adaptive_neighbors", "n_neighbors": int(count)}, "weighting": weighting}


def resolve_candidate(spec: Any) -> Candidate | Method:
    if isinstance(spec, Mapping) and "method" in spec and set(spec) <= {"method", "geometry"}:
        geometry = check_choice("geometry", spec.get("geometry", GEOMETRIES[0]), GEOMETRIES)
        return Method(check_choice("method", spec["method"], METHODS), geometry)
    if not (isinstance(spec, Mapping) and "kernel" in spec and set(spec) <= {"kernel", "weighting"}):
        raise ValueError(
            "a candidate is a dict of 'kernel' and, if not 'njw', 'weighting'; or of 'method' and, if not "
            f"'distance', 'geometry'; got {spec!r}"
        )
    kernel = registry.resolve("kernel", spec["kernel"])
    if kernel.takes not in ("scaled", "raw"):
        raise ValueError(
            f"{describe(kernel)} does not take numbers, so it cannot be a candidate; "
            "give it to its view in kernels="
        )
    return Candidate(kernel, registry.resolve("weighting", spec.get("weighting", "njw")))


def resolve_all(specs: Any) -> list[Candidate | Method]:
    """The parameter `candidates`; none if it is None."""
    if specs is not None and not (isinstance(specs, list | tuple) and specs):
        raise ValueError(f"candidates must be None or a list of at least one candidate, not {specs!r}")
    return [resolve_candidate(spec) for spec in specs or ()]


def is_sparse(member: Candidate | Method) -> bool:
    """Does it do without a matrix of all pairs of samples?"""
    return isinstance(member, Method) or is_neighbor_kernel(member.kernel)


def _offered(ensemble: Ensemble, n_samples: int, n_clusters: int) -> list[Candidate | Method]:
    offers, few = [], ensemble.rows[:_TRIAL]
    for package, spec in registry.installed().candidates(n_samples=n_samples, n_clusters=n_clusters):
        try:
            if isinstance(offer := resolve_candidate(spec), Candidate):
                fit_spectrum(SampleGraphs(few, np.ones(len(few))).of_kernel(offer.kernel), offer.weighting, 1)
        except Exception as error:  # a stranger's package must not break every default fit
            warn(f"package {package} offers a candidate that fails, which is left out: {error}")
        else:
            offers += [offer] * (is_sparse(offer) or len(ensemble.rows) <= _MOST_FOR_DENSE)
    return offers


def default(ensemble: Ensemble, n_samples: int, n_clusters: int) -> list[Candidate | Method]:
    """Graphs for manifolds and hubs, centres for small and overlapping clusters, and plugins' offers."""
    on_samples = isinstance(ensemble.graphs, SampleGraphs)
    narrow, wide = (8, np.clip(len(ensemble.rows) // n_clusters, 10, 30)) if on_samples else (3, 8)
    members = [
        resolve_candidate(_neighbors(narrow, "njw")),
        resolve_candidate(_neighbors(wide, "regularized")),
    ]
    members += [Method(method) for method in METHODS]
    if ensemble.has_angles:
        members += [Method("communities", "angle")] * on_samples + [Method("mixture", "angle")]
    return members + _offered(ensemble, n_samples, n_clusters)


def plain(part: Any) -> Any:
    """A part as its registry name and parameters; itself if it is not registered."""
    found = registry.installed().identify(part)
    return part if found is None else {"name": found[0], **registry.parameters_of(part)}


def plain_candidate(member: Candidate | Method) -> dict[str, Any]:
    if isinstance(member, Method):
        return attrs.asdict(member)
    return {"kernel": plain(member.kernel), "weighting": plain(member.weighting)}


def _part_label(part: Any) -> str:
    settings = ", ".join(f"{name}={value}" for name, value in registry.parameters_of(part).items())
    return getattr(part, "name", type(part).__name__) + (f"({settings})" if settings else "")


def _label(member: Candidate | Method) -> str:
    if isinstance(member, Method):
        return f"{member.method} by {member.geometry}"
    return f"{_part_label(member.kernel)} + {_part_label(member.weighting)}"


def scoreboard(found: Clustering) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "candidate": ["ensemble", *map(_label, found.members)],
            "cut": found.cuts,
            "agreement": np.append(1.0, found.agreements),
            "chosen": np.arange(len(found.cuts)) == 0,
            "vote": np.append(np.nan, found.votes),
        }
    )
