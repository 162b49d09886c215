"""Each kernel against the plain RBF kernel, on simulated series of three shapes."""

import numpy as np
from scipy import signal
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc

GROUPS = np.repeat([0, 1, 2], 20)


def warped(rng):
    """One, two or three peaks, passed at an uneven pace in 35 to 45 steps."""
    series = []
    for group in GROUPS:
        pace = np.exp(rng.normal(0, 0.25, rng.integers(35, 46)).cumsum())
        time = pace.cumsum() / pace.sum()
        series.append(np.sin(np.pi * (group + 1) * time) ** 2 + rng.normal(0, 0.1, len(time)))
    return series


def shifted(rng):
    """A bump, a dip or a burst of waves, anywhere in a recording of 80 to 120 steps."""
    bump = signal.windows.hann(24)
    events, series = [bump, -bump, 1.4 * bump * np.sin(np.arange(24))], []
    for group in GROUPS:
        recording = rng.normal(0, 0.15, rng.integers(80, 121))
        start = rng.integers(len(recording) - 24)
        recording[start : start + 24] += events[group]
        series.append(recording)
    return series


SIMULATIONS = {"global_alignment": warped, "shift_invariant": shifted}


def score(kernel, view):
    model = kc.WeightedKernelPCA(3, kernels=kernel, random_state=0)
    return adjusted_rand_score(GROUPS, model.fit_predict({"view": view}))


def compare(kernel, seed):
    """The adjusted Rand index of this kernel, and of RBF on the series stretched to one length."""
    series = SIMULATIONS[kernel](np.random.default_rng(seed))
    table = np.array([np.interp(np.linspace(0, 1, 100), np.linspace(0, 1, len(x)), x) for x in series])
    return score(kernel, series), score("rbf", table)


if __name__ == "__main__":
    for name in SIMULATIONS:
        ours, rbf = np.mean([compare(name, seed) for seed in range(10)], axis=0)
        print(f"{name:17} {ours:.2f}   rbf {rbf:.2f}")
