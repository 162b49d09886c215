"""What each of AutoCluster's rules is worth: `python tests/benchmarks/ablation.py [given] [free]`.

A row changes one thing, and says on how many real sets the index then falls or rises by more than 0.02.
"""

import itertools
from importlib import import_module
from unittest import mock

import numpy as np
from collection import REAL, SHAPES, load
from harness import on_all_cores, run_sections, table
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc
from kernelclust.graphs.resampling import RESOLUTIONS
from kernelclust.methods.ensemble import candidates
from kernelclust.methods.ensemble.members import Mixture, Ward

DEFAULT_MEMBERS = candidates.default


def members(kept):
    return lambda *arguments: list(filter(kept, DEFAULT_MEMBERS(*arguments)))


def sees_centres(member):
    return isinstance(member, Mixture | Ward)


GIVEN = {
    "No denoising": ("features.prepare", "WIDE", 10**9),
    "No tempering of components": ("_numeric.denoise", "_TEMPERING", 0),
    "Sparse rows do not keep their length": ("_numeric.denoise", "_is_of_one_length", lambda rows: False),
    "Genes not divided by their noise": ("parts.preparations.sequencing", "_QUIETEST", 1e6),
    "Wide views scaled by the rule for tables": ("parts.preparations.measurements", "_ASSAY", 10**9),
    "Long tails not scaled down": ("parts.preparations.measurements", "_NORMAL_RANGE", np.inf),
    "Weights without a view's own support": ("features.agreement", "_own_support", lambda rows: 1),
    "Graph members only": ("methods.ensemble.candidates", "default", members(lambda m: not sees_centres(m))),
    "Centre members only": ("methods.ensemble.candidates", "default", members(sees_centres)),
    "No angles": ("methods.ensemble.ensemble", "_NEARLY_FLAT", 0),
    "Equal votes": ("methods.ensemble.ensemble", "_SHARPNESS", 0),
    "No floor under the cuts": ("methods.ensemble.ensemble", "_FLOOR", 0),
}
FREE = {
    "Every resolution votes": ("methods.ensemble.pool", "_VOTING", RESOLUTIONS > 0),
    "Votes ignore persistence": ("methods.ensemble.pool", "_INSISTENCE", 0),
    "The best partition's count, not the middle one": ("methods.ensemble.pool", "_NEAR", 1),
    "No joining across no valley": ("methods.ensemble.pool", "across_no_valley", lambda *given: given[2]),
}


def score(change, name, given):
    views, truth = load(name)
    module, attribute, value = {**GIVEN, **FREE}.get(change, ("methods.ensemble.levels", "MOST_LEVELS", 1))
    with (
        mock.patch.object(import_module(f"kernelclust.{module}"), attribute, value),
        mock.patch("kernelclust.methods.ensemble.levels.MOST_LEVELS", 1),  # only the first is scored
        mock.patch("warnings.warn"),
    ):
        return adjusted_rand_score(
            truth, kc.AutoCluster(len(set(truth)) if given else None).fit_predict(views)
        )


def report(changes, given):
    rows, names = ["As shipped", *changes], REAL + SHAPES
    scores = on_all_cores(lambda case: score(*case, given), itertools.product(rows, names))
    real, shapes = np.split(np.reshape(scores, (len(rows), -1)), [len(REAL)], axis=1)
    counts = (real < real[0] - 0.02).sum(axis=1), (real > real[0] + 0.02).sum(axis=1)
    means = ([f"{mean:.3f}" for mean in part.mean(axis=1)] for part in (real, shapes))
    table(
        ["Change", "Real sets", "Shapes", "Sets that fall", "Sets that rise"],
        zip(rows, *means, *counts, strict=True),
    )


def given():
    """With the number of classes given."""
    report(GIVEN, True)


def free():
    """With nothing given."""
    report(FREE, False)


if __name__ == "__main__":
    run_sections(given, free)
