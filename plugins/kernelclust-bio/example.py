"""Each kernel against the plain RBF kernel, on simulated data of its kind with three groups."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc

GROUPS = np.repeat([0, 1, 2], 30)


def fingerprints(rng):
    """Two series of small molecules and one of large ones, each with stray bits in proportion."""
    scaffolds = np.array([rng.permutation(1024) < size for size in (20, 40, 200)])[GROUPS]
    kept = scaffolds & (rng.random(scaffolds.shape) < 0.5)
    stray = rng.random(scaffolds.shape) < 0.8 * scaffolds.mean(axis=1, keepdims=True)
    return (kept | stray), (kept | stray)


def microbiomes(rng):
    """Three communities of 150 taxa, sequenced to depths that differ a hundredfold."""
    log_abundances = rng.normal(0, 1, 150) + rng.normal(0, 0.5, (3, 150))
    abundances = np.exp(log_abundances[GROUPS] + rng.normal(0, 0.7, (len(GROUPS), 150)))
    depths = 10 ** rng.uniform(3, 5, (len(GROUPS), 1))
    counts = rng.poisson(depths * abundances / abundances.sum(axis=1, keepdims=True))
    return counts, counts


def sequences(rng):
    """Reads from three genes, with errors, that start anywhere. RBF gets their letters one-hot."""
    genes = rng.integers(4, size=(3, 300))
    reads = np.array(
        [
            genes[group, start : start + 200]
            for group, start in zip(GROUPS, rng.integers(100, size=90), strict=True)
        ]
    )
    reads = np.where(rng.random(reads.shape) < 0.1, rng.integers(4, size=reads.shape), reads)
    return ["".join("ACGT"[letter] for letter in read) for read in reads], np.eye(4)[reads].reshape(90, -1)


SIMULATIONS = {
    "tanimoto": fingerprints,
    "bray_curtis": microbiomes,
    "aitchison": microbiomes,
    "spectrum": sequences,
}


def score(kernel, view):
    model = kc.WeightedKernelPCA(3, kernels=kernel, preparation=None, random_state=0)
    return adjusted_rand_score(GROUPS, model.fit_predict({"view": view}))


def compare(kernel, seed):
    """The adjusted Rand index of this kernel, and of RBF."""
    view, table = SIMULATIONS[kernel](np.random.default_rng(seed))
    return score(kernel, view), score("rbf", table)


if __name__ == "__main__":
    for name in SIMULATIONS:
        ours, rbf = np.mean([compare(name, seed) for seed in range(10)], axis=0)
        print(f"{name:12} {ours:.2f}   rbf {rbf:.2f}")
