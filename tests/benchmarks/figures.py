"""Draws docs/images/spectral.png."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from harness import public_data
from sklearn.datasets import load_iris, make_circles

import kernelclust as kc
from kernelclust.metrics import accuracy


def rings(ax):
    X, _ = make_circles(400, factor=0.5, noise=0.05, random_state=0)
    model = kc.WeightedKernelPCA(kernels="rbf", weighting="random_walk", random_state=0).fit(X)
    grid = np.meshgrid(*[np.linspace(-1.4, 1.4, 200)] * 2)
    surface = model.decision_function(np.column_stack([axis.ravel() for axis in grid])).reshape(200, 200)
    ax.contourf(*grid, surface, 20, cmap="coolwarm", alpha=0.7)
    ax.contour(*grid, surface, [0], colors="black", linewidths=1)
    ax.scatter(*X.T, c=model.labels_, cmap="coolwarm", s=10, edgecolors="black", linewidths=0.3)
    ax.set(title="Two rings: the score over the plane", aspect="equal")


def held_out(ax, title, X, truth, names):
    model = kc.WeightedKernelPCA(len(names), n_components=3, random_state=0).fit(X[::2])
    for label, name in enumerate(names):
        seen, new = (model.transform(X[start::2][truth[start::2] == label]) for start in (0, 1))
        ax.scatter(*seen[:, 1:].T, color=f"C{label}", s=18, label=name)
        ax.scatter(*new[:, 1:].T, color=f"C{label}", s=24, marker="x")
    ax.set(title=f"{title} (crosses held out, {accuracy(truth[1::2], model.predict(X[1::2])):.0%} right)")
    ax.set(xlabel="second eigenvector", ylabel="third eigenvector")
    ax.legend()


if __name__ == "__main__":
    figure, axes = plt.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
    iris, (golub, leukaemia) = load_iris(), public_data.load("golub")
    rings(axes[0])
    held_out(axes[1], "Iris", iris.data, iris.target, iris.target_names)
    names = np.where(np.bincount(leukaemia) == 47, "ALL", "AML")  # the study had 47 and 25 patients
    held_out(axes[2], "Golub", *golub.values(), leukaemia, names)
    figure.savefig(Path(__file__).parents[2] / "docs/images/spectral.png", dpi=90)
