"""Batches and new cohorts. `simulated` needs harmonypy, which is GPL and so only ever a peer."""

import functools
import itertools
import logging
import warnings

import collection
import numpy as np
import pandas as pd
from harness import on_all_cores, public_data, run_sections, table
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc

MIXTURES = {
    "equal": [[1, 1, 1, 1]] * 2,
    "70:20:5:5, and reversed": [[70, 20, 5, 5], [5, 5, 20, 70]],
    "each lacks a type": [[1, 1, 1, 0], [0, 1, 1, 1]],
    "a chain of three": [[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1]],
    "six at random": np.random.default_rng(0).dirichlet([0.7] * 6, 6),
}


def score(X, truth, batch=None, given=True):
    model = kc.AutoCluster(len(set(truth)) if given else None).fit(X, batch=batch)
    return adjusted_rand_score(truth, model.labels_)


def said(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return action(), [str(each.message) for each in caught]


def rows_of(views, rows):
    return {name: view.iloc[rows] if hasattr(view, "iloc") else view[rows] for name, view in views.items()}


def raw(name):
    with np.load(public_data.data_path(f"{name}.npz")) as file:
        return dict(file) | {"X": file["view0"].astype(float)}


def real():
    """Sets that come with a batch, with no number of clusters given."""

    def row(name):
        own = raw(name)
        return name, score(own["X"], own["y"], given=False), score(own["X"], own["y"], own["batch"], False)

    names = "batches/pbmc_chemistries", "batches/jurkat_293t", "sc_mixology3_batch", "stemcells"
    table(["Set", "No batch", "With it"], on_all_cores(row, names))
    own = raw("batches/kang_unlabelled")
    monocytes = (own["X"][:, np.isin(own["features0"], ["CD14", "LYZ", "S100A8"])] > 0).sum(axis=1) >= 2
    labels = kc.AutoCluster().fit(own["X"], batch=own["batch"]).labels_
    print(pd.crosstab(own["batch"][monocytes], labels[monocytes], rownames=["monocytes of batch"]), "\n")


def patients():
    """Liver metastases, with and without their patients and their share of liver tissue."""
    own = raw("batches/liver_metastases")

    def row(title, **given):
        labels = kc.AutoCluster().fit(own["X"], **given).labels_
        largest = pd.crosstab(labels, own["group"], normalize="index").max(axis=None)
        return title, labels.max() + 1, float(largest), adjusted_rand_score(own["y"], labels)

    rows = row("neither"), row("both", groups=own["group"], covariates=own["covariate"])
    table(["Given", "Clusters", "Largest share of one patient", "Index"], rows)


def no_effect():
    """What it costs to name two batches that have no effect, by their mixtures of the classes."""

    def row(name):
        own, draws = raw(name), np.random.default_rng(1).random(700)
        rows = np.random.default_rng(0).permutation(len(own["y"]))[:700]
        X, y, draws = own["X"][rows], own["y"][rows], draws[: len(rows)]
        batches = draws < 0.5, draws < np.where(y % 2, 0.9, 0.1), np.where(y == 1, draws < 0.5, y % 2), y % 2
        plain = score(X, y, given=False)
        return name, *(plain - score(X, y, batch.astype(int), False) for batch in batches)

    names = "cite_pbmc_inhouse", "sc_mixology5", "wine", "dermatology", "optdigits", "tcga_breast", "bbcsport"
    table(["Set", "Equal", "9:1 and 1:9", "One class in common", "Disjoint"], on_all_cores(row, names))


def transfer():
    """Accuracy on the last batch, whole and by type, after a fit on the others with every label known."""

    def rows(name):
        own = raw(name)
        X, y, new = own["X"], own["class_names"][own["y"]], own["batch"] == own["batch"].max()
        model = kc.AutoCluster().fit(X[~new], known_labels=y[~new], batch=own["batch"][~new])
        queries = {"whole": new} | {kind: new & (y == kind) for kind in np.unique(y[new])}
        return [
            (
                name,
                title,
                *(float(np.mean(model.predict_names(X[some], batch=b) == y[some])) for b in (None, "new")),
            )
            for title, some in queries.items()
            if some.sum() >= 20
        ]

    found = on_all_cores(rows, ["batches/pbmc_chemistries", "batches/jurkat_293t"])
    table(["Set", "Query", "As it is", 'With batch="new"'], itertools.chain(*found))


def novelty():
    """The novel share of a type left out of training, and of the others; then on a quarter of the genes."""

    def row(case):
        own = raw(case[0])
        rows = np.random.default_rng(0).permutation(len(own["y"]))[:1600]
        X, lacking = (
            pd.DataFrame(own["X"][rows]).add_prefix("g"),
            own["class_names"][own["y"][rows]] == case[1],
        )
        half, panel = np.arange(len(X)) % 2 == 0, np.random.default_rng(0).random(X.shape[1]) < 0.25
        model, new = kc.AutoCluster().fit(X[half & ~lacking]), lacking[~half]
        flags = model.is_novel(X[~half]), model.is_novel(X.loc[~half, panel])
        return *case, *(float(each[some].mean()) for each in flags for some in (new, ~new))

    kinds = {
        "cite_pbmc_inhouse": ["B cells", "CD14+ monocytes", "NK cells"],
        "batches/pbmc_chemistries": ["B", "Mono_CD14", "NK"],
        "sc_mixology5": ["A549", "H1975"],
    }
    cases = [(name, kind) for name, own in kinds.items() for kind in own]
    table(["Set", "Type", "Of it", "Of the others", "Of it", "Of the others"], on_all_cores(row, cases))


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


if __name__ == "__main__":
    run_sections(real, patients, no_effect, transfer, novelty, simulated, cohorts)
