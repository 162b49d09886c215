"""The training samples that stand for an AutoCluster model's nodes and clusters."""

import numpy as np
import pandas as pd

from kernelclust._numeric.arrays import squared_norms
from kernelclust.methods.ensemble.nodes import NodeVote
from kernelclust.model.model import Model

EXAMPLES = 5  # of each cluster


def delegates(model: Model) -> np.ndarray:
    """Return, for each node, the sample of its own cluster that it counts most for; −1 if there is none."""
    vote, samples = model.solution, model.results.samples
    assert isinstance(vote, NodeVote)
    homes, best = samples["homes"][:, 0], np.zeros(len(vote.labels), dtype=np.float32)
    able = (samples["labels"] == vote.labels[homes]) & ~samples.get("outliers", np.False_)
    shares, found = samples["shares"][:, 0] * able, np.full(len(best), -1)
    np.maximum.at(best, homes, shares.astype(np.float32))
    rows = np.flatnonzero(able & (shares >= best[homes]))[::-1]
    found[homes[rows]] = rows
    return found


def typical_rows(model: Model, count: int = EXAMPLES) -> list[np.ndarray]:
    """Return, for each cluster, those of its firmer half that are nearest to its centre."""
    vote, labels = model.solution, model.results.samples["labels"]
    assert isinstance(vote, NodeVote)
    rows, stand_ins, found = vote.nodes.points.matrix(), delegates(model), []
    rows = rows if vote.metric is None else rows @ vote.metric
    for cluster, memberships in enumerate(vote.memberships.T):
        nodes = np.flatnonzero((vote.labels == cluster) & (stand_ins >= 0))
        if len(nodes):
            firm = memberships[nodes].round(2)
            nodes = nodes[
                np.lexsort((squared_norms(rows[nodes] - rows[nodes].mean(axis=0)), firm < np.median(firm)))
            ]
        found.append(
            pd.unique(np.append(stand_ins[nodes], np.flatnonzero(labels == cluster)[:count]))[:count]
        )
    return found


def examples(model: Model) -> pd.DataFrame:
    rows = np.concatenate(typical_rows(model))
    return pd.DataFrame(
        {"cluster": model.results.samples["labels"][rows], "sample": model.results.sample_ids[rows]}
    )
