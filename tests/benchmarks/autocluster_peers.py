"""mvlearn and SNF on the public sets: `python autocluster_peers.py METHOD [SET ...]`.

They need an environment of their own:

    pip install "scikit-learn<1.6" matplotlib pandas pytest seaborn && pip install --no-deps mvlearn snfpy
"""

import sys

import snf
from harness import public_data, table, timed
from mvlearn.cluster import MultiviewCoRegSpectralClustering, MultiviewSpectralClustering
from scoreboard import SETS, percent, prepared
from sklearn.cluster import spectral_clustering


def mvlearn(views, n_clusters):
    model = MultiviewSpectralClustering(n_clusters, affinity="nearest_neighbors", random_state=0)
    return model.fit_predict(views)


def coregularized(views, n_clusters):
    model = MultiviewCoRegSpectralClustering(n_clusters, affinity="nearest_neighbors", random_state=0)
    return model.fit_predict(views)


def fusion(views, n_clusters):
    affinities = snf.make_affinity(views, normalize=False)
    return spectral_clustering(snf.snf(affinities), n_clusters=n_clusters, random_state=0)


def rows(method, names):
    for name in names:
        views, truth = public_data.load(name)
        if len(views) > 1:  # none of them takes a single view
            ready = [prepared(view) for view in views.values()]
            seconds, labels = timed(lambda ready=ready, truth=truth: method(ready, int(truth.max()) + 1))
            yield name, percent(truth, labels), seconds


if __name__ == "__main__":
    methods = {method.__name__: method for method in (mvlearn, coregularized, fusion)}
    table(["set", "accuracy", "seconds"], rows(methods[sys.argv[1]], sys.argv[2:] or SETS))
