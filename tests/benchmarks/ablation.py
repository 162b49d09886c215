"""What each of AutoCluster's rules is worth: `python tests/benchmarks/ablation.py [SECTION ...]`.

A row changes one thing, and says on how many real sets the index then falls or rises by more than 0.02.
"""

import functools
from unittest import mock

import numpy as np
from collection import REAL, SHAPES, load
from harness import on_all_cores, run_sections, table
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc
from kernelclust.graphs.resampling import RESOLUTIONS
from kernelclust.methods.ensemble import candidates
from kernelclust.methods.ensemble.levels import contenders
from kernelclust.methods.ensemble.members import Communities, Mixture, Shapes, SmallGroups, Spectral
from kernelclust.methods.ensemble.pool import Pool
from kernelclust.model.model import model_of

DEFAULT_MEMBERS = candidates.default


def without(is_dropped):
    return "methods.ensemble.candidates.default", lambda *given: [
        member for member in DEFAULT_MEMBERS(*given) if not is_dropped(member)
    ]


PREPARATION = {
    "No denoising": ("features.prepare.WIDE", 10**9),
    "Strong components not damped": ("_numeric.denoise._TEMPERING", 0),
    "Sparse rows do not keep their length": ("_numeric.denoise._is_of_one_length", lambda rows: False),
    "Genes not divided by their noise": ("parts.preparations.sequencing._QUIETEST", 1e6),
    "Long tails not scaled down": ("parts.preparations.scaling._NORMAL_RANGE", np.inf),
    "Columns with two groups not widened": ("parts.preparations.tables._FEW_COLUMNS", 10**9),
    "View weights without the check within a view": ("features.agreement._own_support", lambda rows: 1),
}
MEMBERS = {
    "No spectral clustering": without(lambda m: isinstance(m, Spectral)),
    "No communities": without(lambda m: isinstance(m, Communities)),
    "No mixture with one covariance": without(lambda m: isinstance(m, Mixture)),
    "No mixture with a shape for each cluster": without(lambda m: isinstance(m, Shapes)),
    "No small groups": without(lambda m: isinstance(m, SmallGroups)),
    "No learned geometry": without(lambda m: getattr(m, "geometry", "") == "learned"),
    "No shared geometry": without(lambda m: getattr(m, "geometry", "") == "shared"),
}
NUMBER = {
    "Every resolution votes": ("methods.ensemble.pool._VOTING", RESOLUTIONS > 0),
    "Votes ignore whether a partition recurs": ("methods.ensemble.pool._INSISTENCE", 0),
    "Only one count is tried": ("methods.ensemble.pool._PROPOSED", 1),
    "Pieces of thin shapes not joined": ("methods.ensemble.pool.across_no_valley", lambda *given: given[2]),
    "No small groups for the voters": (
        "methods.ensemble.pool.Pool.admit_small_groups",
        lambda *given: [],
    ),
}


def under_each(changes, score):
    scores = [score()]
    for target, value in changes.values():
        with mock.patch(f"kernelclust.{target}", value):
            scores.append(score())
    return scores


def report(changes, of_set):
    real, shapes = np.split(np.transpose(on_all_cores(of_set, REAL + SHAPES)), [len(REAL)], axis=1)
    counts = (real < real[0] - 0.02).sum(axis=1), (real > real[0] + 0.02).sum(axis=1)
    means = ([f"{mean:.3f}" for mean in part.mean(axis=1)] for part in (real, shapes))
    table(
        ["Change", "Real sets", "Shapes", "Sets that fall", "Sets that rise"],
        zip(["As shipped", *changes], *means, *counts, strict=True),
    )


def fitted(views, truth):
    with mock.patch("kernelclust.graphs.noise_test.NoiseTest.is_possible", False):  # it moves no label
        return kc.AutoCluster(len(set(truth))).fit(views)


def on_nodes(name):
    """Return a set's ensemble, its number of classes, and functions that cluster it and score the nodes."""
    views, truth = load(name)
    model = model_of(fitted(views, truth))
    ensemble = (nodes := model.solution.nodes).ensemble(None)
    return (
        ensemble,
        len(set(truth)),
        lambda count: ensemble.cluster(candidates.default(ensemble, len(truth), count), count),
        lambda labels: adjusted_rand_score(truth, nodes.training_labels(model.results.samples, labels)),
    )


def preparation():
    """The preparations and weights, with the number of classes given."""

    def of_set(name):
        views, truth = load(name)
        return under_each(PREPARATION, lambda: adjusted_rand_score(truth, fitted(views, truth).labels_))

    report(PREPARATION, of_set)


def members():
    """The vote, with the number of classes given."""

    def of_set(name):
        _, count, cluster, score = on_nodes(name)
        return under_each(MEMBERS, lambda: score(cluster(count).labels))

    report(MEMBERS, of_set)


def number():
    """The choice of the number of clusters, before the test against noise."""

    def of_set(name):
        ensemble, _, cluster, score = on_nodes(name)
        cluster = functools.cache(cluster)

        def chosen():
            pool = Pool(ensemble, range(2, len(ensemble.rows) + 1))
            return score(contenders(pool, cluster)[0].labels)

        return under_each(NUMBER, chosen)

    report(NUMBER, of_set)


if __name__ == "__main__":
    run_sections(preparation, members, number)
