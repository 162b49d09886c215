"""The public benchmark sets, found through KERNELCLUST_DATA."""

import os
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

# Accuracy in % from Tzortzis and Likas: RMKC, MVKKM, MVSpec, iterSVR best kernel, iterSVR mean.
PUBLISHED = {
    ("mfeat", 1, 7): (99.62, 98.75, 98.75, 99.75, 96.85),
    ("mfeat", 2, 3): (99.70, 99.25, 99.00, 99.50, 94.13),
    ("mfeat", 6, 8): (99.15, 97.25, 98.50, 99.00, 94.94),
    ("optdigits", 1, 7): (99.56, 100.0, 100.0, 96.93, 94.26),
    ("optdigits", 2, 3): (96.29, 90.56, 88.89, 96.50, 95.59),
    ("optdigits", 6, 8): (99.89, 99.15, 98.87, 99.72, 99.45),
    ("coil20", 4, 11): (100.0, 77.78, 100.0, 98.47, 98.34),
    ("coil20", 15, 18): (100.0, 90.28, 95.83, 99.72, 99.21),
    ("coil20", 15, 19): (94.44, 68.06, 86.11, 93.43, 91.86),
}


def data_path(name):
    folder = os.environ.get("KERNELCLUST_DATA")
    if not folder:
        pytest.skip("set KERNELCLUST_DATA to the folder of public benchmark sets")
    return Path(folder) / name


def load(name):
    """A set's views (or kernels) by name, and its true classes."""
    with np.load(data_path(f"{name}.npz")) as file:
        prefix = "view" if "view0" in file else "kernel"
        views = {str(view): file[f"{prefix}{i}"].astype(float) for i, view in enumerate(file["view_names"])}
        return views, file["y"].astype(int)


def pair(name, first, second):
    """Two classes of a set, prepared as in the published experiment."""
    if name == "optdigits":
        pixels, truth = load_digits(return_X_y=True)
        views = {"pixels": pixels}
    else:
        views, truth = load(name)
        views = dict(list(views.items())[:5])
        truth = truth + (name == "coil20")  # its objects are numbered from 1
    kept = np.isin(truth, (first, second))
    return {view: values[kept] for view, values in views.items()}, truth[kept]
