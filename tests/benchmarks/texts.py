"""AutoCluster on raw texts with no number of clusters, by their words and with kernelclust-text.

python tests/benchmarks/texts.py
"""

import pandas as pd
from harness import public_data, table, timed
from sklearn.datasets import load_iris

import kernelclust as kc
from kernelclust.metrics import adjusted_rand_score


def row(name, preparation):
    frame = pd.read_csv(public_data.data_path(f"texts/{name}.csv"))
    models = [kc.AutoCluster(preparation=preparation, random_state=seed) for seed in range(5)]
    seconds, _ = timed(lambda: models[0].fit(frame[["text"]]))  # later fits reuse the embeddings
    labels = [models[0].labels_, *(model.fit_predict(frame[["text"]]) for model in models[1:])]
    scores = [adjusted_rand_score(frame["label"], own) for own in labels]
    spread = f"{min(scores):.2f} to {max(scores):.2f}"
    return [name, preparation, models[0].n_clusters_, scores[0], spread, f"{seconds:.0f}"]


if __name__ == "__main__":
    kc.AutoCluster().fit(load_iris().data)  # so that no time includes compiling
    kinds = ["counts", *{"sentences"} & set(kc.available("preparation"))]
    rows = (row(name, kind) for name in ("stackoverflow", "clinc40") for kind in kinds)
    table(["Set", "Preparation", "Clusters", "ARI", "ARI over five seeds", "Seconds"], rows)
