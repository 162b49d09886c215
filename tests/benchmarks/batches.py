"""Batches and new cohorts. `simulated` needs harmonypy, which is GPL and so only ever a peer."""

import functools
import logging
import warnings

import collection
import numpy as np
import pandas as pd
from harness import public_data, run_sections, table
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, silhouette_samples

import kernelclust as kc
from kernelclust.features.pipeline import to_points
from kernelclust.model.model import model_of

MIXTURES = {
    "equal": [[1, 1, 1, 1]] * 2,
    "70:20:5:5, and reversed": [[70, 20, 5, 5], [5, 5, 20, 70]],
    "each lacks a type": [[1, 1, 1, 0], [0, 1, 1, 1]],
    "a chain of three": [[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1]],
    "six at random": np.random.default_rng(0).dirichlet([0.7] * 6, 6),
}


def with_batch(name):
    order = np.random.default_rng(0).permutation(len(public_data.load(name)[1]))
    views, truth = collection.load(name)
    return next(iter(views.values())), truth, np.load(public_data.data_path(f"{name}.npz"))["batch"][order]


def score(X, truth, batch=None, given=True):
    model = kc.AutoCluster(len(set(truth)) if given else None).fit(X, batch=batch)
    return adjusted_rand_score(truth, model.labels_)


def said(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return action(), [str(each.message) for each in caught]


def rows_of(views, rows):
    return {name: view.iloc[rows] if hasattr(view, "iloc") else view[rows] for name, view in views.items()}


def real():
    """Adjusted Rand index on sets that come with a batch."""
    X, truth, batch = with_batch("sc_mixology3_batch")
    first, cases = batch == batch[0], [("sc_mixology3_batch", X, truth, batch)]
    for one, other in ((a, b) for a in range(3) for b in range(3) if a != b):
        kept = truth != np.where(first, one, other)
        cases.append((f"without lines {one} and {other}", X[kept], truth[kept], batch[kept]))
    X, truth, batch = with_batch("stemcells")
    cases.append(("stemcells, fibroblasts or not", X, truth == 0, batch))
    table(
        ["Set", "No batch", "With it", "With it, and no K"],
        ([name, score(X, y), score(X, y, batch), score(X, y, batch, False)] for name, X, y, batch in cases),
    )


def counts(mixtures, effect, biology, seed, genes=1000):
    """A tenth of the genes differ between types, and all of them between batches."""
    rng, mixtures = np.random.default_rng(seed), np.array(mixtures, dtype=float)
    size = 600 // len(mixtures)
    batch = np.repeat(np.arange(len(mixtures)), size)
    truth = np.concatenate([rng.choice(len(own), size, p=own / own.sum()) for own in mixtures])
    types = (
        biology * rng.normal(size=(mixtures.shape[1], genes)) * (rng.random((mixtures.shape[1], genes)) < 0.1)
    )
    rates = np.exp(
        rng.normal(0, 1.2, genes) + types[truth] + rng.normal(0, effect, (len(mixtures), genes))[batch]
    )
    depths = rng.lognormal(7.3, 0.4, (len(truth), 1))
    return rng.poisson(rates / rates.sum(axis=1, keepdims=True) * depths), truth, batch


def simulated():
    """Counts with unequal mixtures; mean of three draws. The peers' components are clustered as ours are."""
    import harmonypy

    logging.disable()

    def scores(X, truth, batch):
        logs = np.log1p(X / X.sum(axis=1, keepdims=True) * np.median(X.sum(axis=1)))
        own = PCA(30, random_state=0).fit_transform(logs)
        centred = own - pd.DataFrame(own).groupby(batch).transform("mean").to_numpy()
        found = harmonypy.run_harmony(own, pd.DataFrame({"b": batch.astype(str)}), "b", verbose=False).Z_corr
        peers = own, centred, found.T if len(found) != len(own) else found
        models = (kc.AutoCluster(len(set(truth)), preparation="components").fit(each) for each in peers)
        return [*(adjusted_rand_score(truth, model.labels_) for model in models), score(X, truth, batch)]

    settings = {"none": (0, 0.6), "weak": (0.15, 0.6), "strong": (0.7, 1.0)}
    table(
        ["Mixtures", "Batch effect", "Uncorrected", "Centring", "harmonypy", "kernelclust"],
        (
            [name, effect, *np.mean([scores(*counts(mixtures, *sizes, seed)) for seed in range(3)], axis=0)]
            for name, mixtures in MIXTURES.items()
            for effect, sizes in settings.items()
        ),
    )


def meaningless():
    """What three random batches cost on the 38 sets."""
    costs = []
    for name in collection.REAL:
        views, truth = collection.load(name)
        batch = np.random.default_rng(1).integers(3, size=len(truth))
        costs.append(score(views, truth) - score(views, truth, batch))
    table(
        ["Mean cost", "Greatest", "Sets that change"], [[np.mean(costs), max(costs), np.count_nonzero(costs)]]
    )


def changed(view, how, rng):
    if how == "z-scored":
        return (view - view.mean()) / view.std().replace(0, 1)
    if how == "unlogged":  # brought to the range of logarithms, where it lies beyond it
        return 2 ** (view * min(1, 16 / view.abs().max(axis=None)))
    if how == "offsets":
        return view + rng.normal(0, 2, view.shape[1]) * view.std()
    return (
        view.loc[:, rng.permutation(view.shape[1]) >= 0.3 * view.shape[1]] if how == "30 % absent" else view
    )


def cohorts():
    """Fit on half; accuracy in % on the other half, each cluster standing for its commonest class."""
    rows = []
    for name in ("tcga_breast", "mfeat", "sc_pollen"):
        views, truth = collection.load(name)
        views = {key: pd.DataFrame(view).add_prefix("f") for key, view in views.items()}
        half, rng = len(truth) // 2, np.random.default_rng(0)
        model = kc.AutoCluster(len(set(truth))).fit(rows_of(views, slice(half)))
        classes = pd.crosstab(model.labels_, truth[:half]).idxmax(axis=1).to_numpy()
        other = np.arange(half, len(truth))
        largest = np.argsort(-np.bincount(truth), kind="stable")[:3]
        subsets = [other, *(other[truth[other] != lacking] for lacking in largest)]

        def percent(new, own, model=model, classes=classes, truth=truth, **batch):
            return float(100 * np.mean(classes[model.predict(new, **batch)] == truth[own]))

        plain = [percent(rows_of(views, own), own) for own in subsets]
        for how in ("untouched", "z-scored", "unlogged", "offsets", "30 % absent"):
            new = [{key: changed(v, how, rng) for key, v in rows_of(views, own).items()} for own in subsets]
            unaligned, warned = said(functools.partial(percent, new[0], other))
            aligned = np.array([percent(X, own, batch="new") for X, own in zip(new, subsets, strict=True)])
            worst = float((aligned - plain)[1:].min())
            rows.append([name, how, unaligned, "yes" if warned else "no", aligned[0], worst])
    table(["Set", "New half", "Unaligned", "Warned", "Aligned", "Worst change when it lacks a class"], rows)


def held_out():
    """Fit on half of each of the 38 sets: false alarms on the other half."""
    alarms, novel = [], {}
    for name in collection.REAL:
        views, truth = collection.load(name)
        half = len(truth) // 2
        model = kc.AutoCluster(len(set(truth[:half]))).fit(rows_of(views, slice(half)))
        flags, warned = said(functools.partial(model.is_novel, rows_of(views, slice(half, None))))
        novel[name], alarms = 100 * flags.mean(), alarms + [f"{name}: {text}" for text in warned[:1]]
    shares = pd.Series(novel)
    table(
        ["Sets with a warning", "Novel, mean %", "Sets above 5 %"],
        [[len(alarms), shares.mean(), shares[shares > 5].round(1).to_dict()]],
    )
    print(*alarms, sep="\n")


def unseen():
    """The best separated class of each set, where its silhouette is above 0.5, left out of training.

    It is given alone to a fit of all the others, then with half of the others to a fit of the other half.
    """
    rows = []
    for name in collection.REAL:
        views, truth = collection.load(name)
        model = model_of(kc.AutoCluster(2).fit(views))
        points = to_points(model.features.steps, model.training_views(views)).without_nan()
        widths = pd.Series(silhouette_samples(points.matrix(), truth)).groupby(truth).mean()
        widths = widths[np.bincount(truth)[widths.index] >= 10]
        if widths.max() > 0.5:
            left_out = truth == widths.idxmax()
            model = kc.AutoCluster(len(set(truth)) - 1).fit(rows_of(views, ~left_out))
            flags, warned = said(functools.partial(model.is_novel, rows_of(views, left_out)))
            fitted = ~left_out & (np.arange(len(truth)) % 2 == 0)
            model = kc.AutoCluster(len(set(truth[fitted]))).fit(rows_of(views, fitted))
            mixed, new = model.is_novel(rows_of(views, ~fitted)), left_out[~fitted]
            shares = [float(100 * each.mean()) for each in (flags, mixed[new], mixed[~new])]
            rows.append([name, widths.max(), "yes" if warned else "no", *shares])
    table(["Set", "Silhouette", "Warned", "Novel alone, %", "Among the others", "Of the others"], rows)


if __name__ == "__main__":
    run_sections(real, simulated, meaningless, cohorts, held_out, unseen)
