"""Edits an AutoCluster model: by answers, and by merging, splitting and naming its clusters."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import attrs
import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from kernelclust._messages import examples
from kernelclust._numeric.threads import single_threaded
from kernelclust.data.identifiers import Fingerprint
from kernelclust.data.names import key, tidy, unified
from kernelclust.features.pipeline import older_model
from kernelclust.methods.ensemble.answers import most_telling, spread
from kernelclust.methods.ensemble.nodes import NodeVote
from kernelclust.methods.ensemble.surveying import divided
from kernelclust.model.examples import delegates, typical_rows
from kernelclust.model.model import Edits, Model
from kernelclust.model.pairs import classes_of

_IMPLIED = 3  # typical members that carry a cluster's name into later answers
_CURIOSITY = 0.03  # the doubt about a node that the answers seem to settle


def _vote(model: Model) -> tuple[NodeVote, np.ndarray]:
    """Return the model's solution, and the unguided partitions of its nodes."""
    if not isinstance(vote := model.solution, NodeVote) or vote.levels is None:
        raise ValueError(older_model("no levels to be edited by"))
    return vote, np.vstack([vote.levels.labels, vote.levels.resampled])


def _rows(model: Model, samples: Iterable[Any]) -> np.ndarray:
    """Return the samples' positions. An identifier may be given as its text."""
    samples, ids = np.fromiter(samples, dtype=object), model.results.sample_ids
    rows = pd.Index(ids).get_indexer(pd.Index(samples.tolist(), tupleize_cols=False))
    if (rows < 0).any() and (texts := pd.Index(ids).map(str)).is_unique:
        rows = np.where(rows < 0, texts.get_indexer([*map(str, samples)]), rows)
    if (rows < 0).any():
        hint = "; it was saved without identifiers=True, so its samples are numbered from 0"
        raise ValueError(
            f"the model was fitted on no sample {examples(pd.unique(samples[rows < 0]))}"
            + hint * isinstance(model.results.ids, Fingerprint)
        )
    return rows


def _pairs(model: Model, name: str, pairs: Iterable[Any], earlier: np.ndarray) -> np.ndarray:
    for pair in (pairs := list(pairs)):
        if np.ndim(np.array(pair, dtype=object)) != 1 or len(pair) != 2:
            raise ValueError(f"{name} takes a list of pairs of samples, and {pair!r} is no pair")
    return np.vstack([earlier, _rows(model, (each for pair in pairs for each in pair)).reshape(-1, 2)])


def cluster_number(model: Model, cluster: Any) -> int:
    """Return the number of a cluster that is given by its number or its name."""
    names = [*map(key, model.cluster_names)]
    for known in [*map(key, model.titles)], names:
        if isinstance(cluster, str) and key(cluster) in known:
            return known.index(key(cluster))
    if (isinstance(cluster, Integral) or str(cluster).strip().isdecimal()) and 0 <= int(cluster) < len(names):
        return int(cluster)
    given = [name for name in model.given_names if name]
    raise ValueError(
        f"there is no cluster {examples([cluster])}; the clusters are 0 to {len(names) - 1}"
        + f", and the names are {examples(given, 12)}" * bool(given)
    )


def _edits(model: Model) -> Edits:
    """Return the edits so far. Known labels that have names count as answers."""
    if model.results.edits is not None:
        return model.results.edits
    names, known = model.given_names, model.results.samples.get("known", np.empty(0, dtype=int))
    return Edits({int(row): names[known[row]] for row in np.flatnonzero(known >= 0)})


def _edited(model: Model, vote: NodeVote, labels: np.ndarray, names: list[str], edits: Edits) -> Model:
    """Return the model with this vote, and these labels of its training samples."""
    assert vote.levels is not None
    samples = model.results.samples
    confidence = vote.confidence(samples["homes"], samples["shares"], labels)
    samples = samples | {"labels": labels, "confidence": confidence * ~samples.get("outliers", np.False_)}
    attributes = {"n_clusters": len(names), "markers": vote.levels.excerpt.markers(vote.labels)}
    results = attrs.evolve(
        model.results,
        samples=samples,
        attributes=model.results.attributes | attributes,
        names=names,
        edits=edits,
    )
    return Model(model.features, vote, results)


def _followed(edits: Edits, labels: np.ndarray, names: list[str], step: str) -> Edits:
    """Return the edits after a step that overrules the answers: they take their clusters' new names."""
    together, apart = (labels[pairs[:, 0]] == labels[pairs[:, 1]] for pairs in (edits.together, edits.apart))
    return attrs.evolve(
        edits,
        answers={row: name and names[labels[row]] for row, name in edits.answers.items()},
        implied={row: names[labels[row]] for row in edits.implied},
        together=edits.together[together],
        apart=edits.apart[~apart],
        steps=[*edits.steps, step],
    )


def questions(model: Model, count: int) -> np.ndarray:
    """Return the positions of the samples whose names would teach most."""
    (vote, partitions), asked, stand_ins = _vote(model), _edits(model).asked, delegates(model)
    homes, doubt = model.results.samples["homes"][:, 0].astype(int), np.ones(len(vote.labels))
    if len(asked) and vote.memberships.shape[1] > 1:
        second, first = np.sort(vote.memberships)[:, -2:].T
        doubt = _CURIOSITY + (1 - first + second) ** 2
    with single_threaded():
        nodes = most_telling(
            vote.nodes.likeness(),
            partitions,
            vote.labels,
            doubt,
            pd.unique(homes[asked]),
            count,
            stand_ins >= 0,
        )
    rows = stand_ins[nodes]
    if len(rows) < count:  # every node has been asked about, but not every sample
        rows = np.append(
            rows, np.setdiff1d(np.arange(len(homes)), np.append(asked, rows))[: count - len(rows)]
        )
    return rows


def _view_weights(model: Model, vote: NodeVote, relevance: np.ndarray) -> np.ndarray | None:
    """Return each view's share of the learned kernel, if the nodes keep the views apart."""
    weights, views = np.array(model.results.attributes["view_weights"]), vote.nodes.likeness().views
    if len(views) != np.count_nonzero(weights) or not relevance.any():
        return None
    weights[weights > 0] = [relevance[columns].sum() / relevance.sum() for columns in views]
    return weights


def _with_answers(model: Model, answers: Any, together: Iterable[Any], apart: Iterable[Any]) -> Edits:
    if not hasattr(answers, "items"):
        raise ValueError(
            f"answers must be a dict or a Series from sample to name, not {type(answers).__name__}"
        )
    edits, given = _edits(model), list(answers.items())
    rows = _rows(model, (sample for sample, _ in given)).tolist()
    new: dict[int, str] = {}
    for row, name in zip(rows, unified((name for _, name in given), model.given_names), strict=True):
        if name and new.get(row, "") not in ("", name):
            raise ValueError(
                f"sample {examples(model.results.sample_ids[[row]])} is named both {new[row]!r} and {name!r}"
            )
        new[row] = name or new.get(row, "")
    return attrs.evolve(
        edits,
        answers=edits.answers | {row: name or edits.answers.get(row, "") for row, name in new.items()},
        together=_pairs(model, "together", together, edits.together),
        apart=_pairs(model, "apart", apart, edits.apart),
    )


def refine(model: Model, answers: Any, together: Iterable[Any], apart: Iterable[Any]) -> Model:
    """Return the model with its clusters redone by all the answers so far."""
    (vote, partitions), samples, before = _vote(model), model.results.samples, _edits(model)
    edits, old = _with_answers(model, answers, together, apart), samples["labels"]
    if edits.named == before.named and edits.n_pairs == before.n_pairs:
        return attrs.evolve(model, results=attrs.evolve(model.results, edits=edits))
    touched = np.unique(old[np.concatenate([[*edits.named], *edits.together, *edits.apart]).astype(int)])
    implied = {
        row: name
        for row, name in edits.implied.items()
        if name and old[row] in touched and row not in edits.asked
    }
    rows, classes, names = classes_of(
        implied | edits.named, edits.together, edits.apart, old, model.results.sample_ids
    )
    homes = samples["homes"][rows, 0].astype(int)
    with single_threaded():
        found = spread(vote.nodes.likeness(), partitions, homes, classes)
    # The classes come first, and then each untouched cluster, unless it has the name of a class.
    numbers = np.full(len(model.given_names), -1)
    for cluster, name in enumerate(model.given_names):
        if cluster not in touched:
            names += [name] * (not name or name not in names)
            numbers[cluster] = names.index(name) if name else len(names) - 1
    kept, scores = numbers[vote.labels] >= 0, normalize(found.scores.clip(min=1e-9), "l1")
    memberships = np.pad(scores, ((0, 0), (0, len(names) - scores.shape[1])))
    labels = np.where(kept, numbers[vote.labels], scores.argmax(axis=1))
    memberships[kept] = vote.memberships[kept] @ (numbers[:, None] == np.arange(len(names)))
    if (
        is_exact := samples["homes"].shape[1] == 1
    ):  # a landmark stands for more samples than the one that was asked about
        own = ~samples.get("outliers", np.zeros(len(old), dtype=bool))[rows]
        labels[homes[own]] = classes[own]
    metric = found.metric if is_exact else None
    wards = None if is_exact else vote.labels if vote.wards is None else vote.wards
    vote = attrs.evolve(vote, labels=labels, memberships=memberships, wards=wards, metric=metric)
    new = np.where(
        numbers[old] >= 0,
        numbers[old],
        vote.nodes.elected(samples["homes"], samples["shares"], labels, wards),
    )
    new[rows] = classes
    edits = attrs.evolve(
        edits, steps=[*edits.steps, "refine"], view_weights=_view_weights(model, vote, found.relevance)
    )
    return _edited(model, vote, new, names, edits)


def merge(model: Model, groups: Sequence[Iterable[Any]]) -> Model:
    """Return the model with each group of clusters made one, at the place of its first."""
    vote, given = _vote(model)[0], model.given_names
    numbers = np.arange(len(given))
    for group in groups:
        own = {cluster_number(model, each) for each in ([group] if np.isscalar(group) else group)}
        if len(own) < 2:
            raise ValueError(f"merge takes a list of two clusters or more, not {group!r}")
        joined = np.isin(numbers, numbers[[*own]])
        numbers[joined] = numbers[joined].min()
    numbers = np.unique(numbers, return_inverse=True)[1]
    members = numbers[:, None] == np.arange(numbers.max() + 1)
    names = [" + ".join(filter(None, np.array(given, dtype=object)[own])) for own in members.T]
    wards = vote.labels if vote.wards is None else vote.wards
    vote = attrs.evolve(
        vote, labels=numbers[vote.labels], memberships=vote.memberships @ members, wards=wards
    )
    labels = numbers[model.results.samples["labels"]]
    return _edited(model, vote, labels, names, _followed(_edits(model), labels, names, "merge"))


def split(model: Model, cluster: Any, n_clusters: int | None, n_jobs: int | None) -> Model:
    """Return the model with one cluster divided. Its largest piece keeps its number; the rest come last."""
    vote, number, names = _vote(model)[0], cluster_number(model, cluster), [*model.given_names]
    inside, samples = vote.labels == number, model.results.samples
    with single_threaded():
        found = divided(vote.nodes, inside, n_clusters, n_jobs, f"cluster {names[number] or number!r}")
    if found.n_clusters == 1:
        return model
    order = np.argsort(-np.bincount(found.labels, minlength=found.n_clusters), kind="stable")
    numbers = np.r_[number, len(names) : len(names) + found.n_clusters - 1][np.argsort(order)]
    labels, memberships = vote.labels.copy(), np.pad(vote.memberships, ((0, 0), (0, found.n_clusters - 1)))
    labels[inside] = numbers[found.labels]
    memberships[np.ix_(inside, numbers)] = found.memberships * vote.memberships[inside][:, [number]]
    titles = (f"{names[number]} {count}" for count in range(1, len(names) + found.n_clusters + 1))
    pieces = [each if names[number] else "" for each in titles if key(each) not in map(key, names)]
    names[number], names[len(names) :] = pieces[0], pieces[1 : found.n_clusters]
    wards = vote.labels if vote.wards is None else vote.wards
    vote = attrs.evolve(vote, labels=labels, memberships=memberships, wards=wards)
    elected = vote.nodes.elected(samples["homes"], samples["shares"], labels, wards)
    new = np.where((samples["labels"] == number) & np.isin(elected, numbers), elected, samples["labels"])
    return _edited(model, vote, new, names, _followed(_edits(model), new, names, "split"))


def rename(model: Model, new: Mapping[Any, Any]) -> Model:
    """Return the model with other names for some clusters. An empty name takes a name away."""
    _vote(model)
    names, labels = [*model.given_names], model.results.samples["labels"]
    for cluster, name in new.items():
        names[cluster_number(model, cluster)] = tidy(name)
    keys = pd.Series([*map(key, names)])
    for name in keys[keys.duplicated() & (keys != "")]:
        same = np.flatnonzero(keys == name)
        raise ValueError(
            f"clusters {examples(same)} would both be called {names[same[0]]!r}; merge them instead"
        )
    edits = _followed(_edits(model), labels, names, "rename")
    typical = zip(names, model.given_names, typical_rows(model, _IMPLIED), strict=True)
    implied = {int(row): name for name, before, rows in typical if name != before for row in rows}
    edits = attrs.evolve(edits, implied=edits.implied | implied)
    return attrs.evolve(model, results=attrs.evolve(model.results, names=names, edits=edits))
