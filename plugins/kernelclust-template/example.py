"""The `spearman` kernel against the plain RBF kernel, on real digits under simulated changes of exposure."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc


def compare(seed):
    """The adjusted Rand index of each, when every image has its own gamma, contrast and brightness."""
    rng = np.random.default_rng(seed)
    pixels, digits = (values[:200] for values in load_digits(n_class=4, return_X_y=True))
    gamma, contrast, brightness = np.exp(rng.normal(0, 0.5, (3, len(pixels), 1)))
    images = contrast * (pixels / 16) ** gamma + brightness
    models = (kc.WeightedKernelPCA(4, kernels=kernel, random_state=0) for kernel in ("spearman", "rbf"))
    return [adjusted_rand_score(digits, model.fit_predict(images)) for model in models]


if __name__ == "__main__":
    ours, rbf = np.mean([compare(seed) for seed in range(10)], axis=0)
    print(f"spearman {ours:.2f}   rbf {rbf:.2f}")
