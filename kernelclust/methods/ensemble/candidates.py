"""The parameter `candidates`: the usual members of the ensemble with plugins' offers, or the user's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust.graphs.neighbor_graphs import SampleGraphs
from kernelclust.methods.ensemble.ensemble import Clustering, Ensemble
from kernelclust.methods.ensemble.members import (
    Communities,
    Mixture,
    ScikitLearn,
    Shapes,
    SmallGroups,
    Spectral,
    Ward,
)
from kernelclust.protocols import EnsembleMember, describe, is_neighbor_kernel

_MOST_FOR_DENSE = 16_000  # nodes, for an offer that holds a number for every pair
_TRIAL = 50  # samples on which a plugin's offer is tried


def resolve_candidate(spec: Any) -> Any:
    """Return the member that one entry of `candidates` stands for."""
    if hasattr(spec, "fit_predict") and not isinstance(spec, type):
        return ScikitLearn(spec)
    if isinstance(spec, Mapping) and "name" not in spec:
        if not {"method", "kernel"} & set(spec):
            raise ValueError(
                "a candidate is a member's name, a dict of 'method' and its parameters, "
                "a dict of 'kernel' and, "
                f"if not 'njw', 'weighting', or a scikit-learn clusterer; got {spec!r}"
            )
        spec = {"name": spec.get("method", "spectral")} | {k: v for k, v in spec.items() if k != "method"}
    return registry.resolve("member", spec)


def resolve_all(specs: Any) -> list[EnsembleMember]:
    """Return the members that the parameter names; none if it is None."""
    if specs is not None and not (isinstance(specs, list | tuple) and specs):
        raise ValueError(f"candidates must be None or a list of at least one candidate, not {specs!r}")
    return [resolve_candidate(spec) for spec in specs or ()]


def is_sparse(member: object) -> bool:
    """Does it do without a matrix of all pairs of samples?"""
    if isinstance(member, Spectral):
        return is_neighbor_kernel(member.parts[0])
    return isinstance(member, Communities | Mixture | Shapes | SmallGroups | Ward)


def _offered(ensemble: Ensemble, n_samples: int, n_clusters: int) -> list[Any]:
    offers, few = [], ensemble.rows[:_TRIAL]
    for package, spec in registry.installed().candidates(n_samples=n_samples, n_clusters=n_clusters):
        try:
            trial = Ensemble(SampleGraphs(few.copy(), np.ones(len(few))), ensemble.seed)
            trial.partition(offer := resolve_candidate(spec), min(n_clusters, 2))
            if not (np.array_equal(trial.rows, few) and (trial.mass == 1).all()):
                raise ValueError(f"{describe(offer)} wrote to the nodes, which all the members share")
        except Exception as error:  # a stranger's package must not break every default fit
            warn(f"package {package} offers a candidate that fails, which is left out: {error}")
        else:
            offers += [offer] * (is_sparse(offer) or len(ensemble.rows) <= _MOST_FOR_DENSE)
    return offers


def default(ensemble: Ensemble, n_samples: int, n_clusters: int) -> list[Any]:
    """Return graphs for manifolds and hubs, centres for small or overlapping clusters, and offers."""
    on_samples = isinstance(ensemble.graphs, SampleGraphs)
    narrow, wide = (8, int(np.clip(len(ensemble.rows) // n_clusters, 10, 30))) if on_samples else (3, 8)
    members: list[Any] = [
        Spectral({"name": "adaptive_neighbors", "n_neighbors": count}, weighting)
        for count, weighting in ((narrow, "njw"), (wide, "regularized"))
    ]
    members += [Communities(), Shapes(), SmallGroups(), Mixture("learned")]
    if on_samples and not ensemble.flat:
        members += [Communities("learned"), Communities("shared"), Shapes("shared"), Mixture("shared")]
    return members + _offered(ensemble, n_samples, n_clusters)


def as_candidate(member: Any) -> Any:
    """Return a member as plain names and parameters, as far as it is registered."""
    if isinstance(member, Spectral):
        return dict(zip(("kernel", "weighting"), map(registry.as_spec, member.parts), strict=True))
    spec = registry.as_spec(member)
    return member if spec is member else {"method": spec.pop("name"), **spec}


def _label(part: Any) -> str:
    if isinstance(part, Spectral):
        return " + ".join(map(_label, part.parts))
    if isinstance(part, Communities | Mixture | Shapes | Ward):
        return f"{part.name} by {part.geometry}"
    if isinstance(part, ScikitLearn):
        return part.clusterer if isinstance(part.clusterer, str) else type(part.clusterer).__name__
    settings = ", ".join(f"{name}={value}" for name, value in registry.parameters_of(part).items())
    return getattr(part, "name", type(part).__name__) + (f"({settings})" if settings else "")


def scoreboard(found: Clustering) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "candidate": ["ensemble", *map(_label, found.members)],
            "cut": found.cuts,
            "agreement": np.append(1.0, found.agreements),
            "chosen": np.arange(len(found.cuts)) == 0,
            "vote": np.append(np.nan, found.voted / found.voted.sum()),
        }
    )
