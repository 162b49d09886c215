"""The usual methods on the labelled sets: `python tests/benchmarks/peers.py`. Needs scanpy and igraph.

Each view gets the preparation that is usual in its field, and is then reduced to 50 principal components of
unit total variance. The kinds of view are told by their names in the sets, which `AutoCluster` never sees.
"""

import anndata
import numpy as np
import pandas as pd
import scanpy
from accuracy import by_set_and_group
from collection import load
from harness import on_all_cores, run_sections
from sklearn.cluster import HDBSCAN, AgglomerativeClustering, KMeans, SpectralClustering
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import normalize, scale

TEXT = {"3sources", "bbcsport", "cora", "webkb", "bbc", "ngs", "webkb2", "reuters1200", "citeseer"}
TEXT |= {"movies", "dblp", "words"}
CELLS = {"cite_pbmc_inhouse", "patchseq_m1", "patchseq_m1_warm", "sc_goolam", "sc_mixology3_batch"}
CELLS |= {"sc_mixology5", "snare_cellmix", "sc_yan"}
COUNTS = {(name, "rna") for name in CELLS} | {
    ("snare_cellmix", "atac"),
    ("tcga_acc", "mrna"),
    ("tcga_acc", "mirna"),
    ("gut_gastrectomy", "genera"),
    ("gut_infants", "genera"),
    ("vaginal_nugent", "otus"),
}
INTENSITIES, COMPONENTS = {"metabolites", "adt"}, {"multiome_pbmc10k", "shareseq_skin"}


def prepared(name, view, values):
    if isinstance(values, pd.DataFrame):
        values = pd.get_dummies(values).to_numpy(float)
    X = SimpleImputer().fit_transform(values.astype(float))
    if (name, view) in COUNTS:
        X = np.log1p(normalize(X, "l1") * np.median(X.sum(axis=1)))
    if view in INTENSITIES:
        X = np.log1p(X)
    if {name, view} & TEXT:
        X = TfidfTransformer(sublinear_tf=True).fit_transform(X).toarray()
    elif name.startswith("emb_") or name == "cub":
        X = normalize(X)
    elif not (name in COMPONENTS or name.startswith("shape_")):
        X = scale(X[:, np.argsort(-X.var(axis=0))[:2000]])
    X = PCA(min(50, *X.shape), random_state=0).fit_transform(X)
    return X / np.sqrt(X.var(axis=0).sum())


def leiden(X, resolution):
    data = anndata.AnnData(X)
    scanpy.pp.neighbors(data, use_rep="X", transformer="sklearn")
    scanpy.tl.leiden(data, resolution, flavor="igraph", n_iterations=2)
    return data.obs["leiden"]


def scores():
    """The first four get no number of clusters, and the others the true one."""

    def measure(name):
        views, truth = load(name)
        X, count = np.hstack([prepared(name, *item) for item in views.items()]), len(set(truth))
        tried = (KMeans(k, n_init=3, random_state=0).fit_predict(X) for k in range(2, min(31, len(X))))
        found = {
            "Leiden 1": leiden(X, 1.0),
            "Leiden 0.5": leiden(X, 0.5),
            "k-means by silhouette": max(
                tried, key=lambda labels: silhouette_score(X, labels, sample_size=2000, random_state=0)
            ),
            "HDBSCAN": HDBSCAN(copy=True).fit_predict(X),
            "spectral": SpectralClustering(count, affinity="nearest_neighbors", random_state=0).fit_predict(
                X
            ),
            "k-means": KMeans(count, n_init=10, random_state=0).fit_predict(X),
            "Ward": AgglomerativeClustering(count).fit_predict(X),
        }
        return {method: adjusted_rand_score(truth, labels) for method, labels in found.items()}

    by_set_and_group(measure, on_all_cores)


if __name__ == "__main__":
    run_sections(scores)
