"""Reading, matching and scaling views, and the basis kernels on them."""

import numpy as np
import pandas as pd
import pytest
from helpers import two_views
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise
from sklearn.neighbors import kneighbors_graph

import kernelclust as kc
from kernelclust._numeric.arrays import dense
from kernelclust.protocols import TrainingView

VIEWS, _ = two_views()
IDS = [f"s{i}" for i in range(60)]
FRAMES = {name: pd.DataFrame(view, index=IDS).add_prefix("c") for name, view in VIEWS.items()}
TRAIN, NEW = VIEWS["noise"][:40], VIEWS["noise"][40:]
DISTANCES = cdist(TRAIN, TRAIN)


def fitted(X, **parameters):
    return kc.RMKC(n_init=2, random_state=0, preparation=None, **parameters).fit(X)


def block(kernel, rows, training):
    return dense(kernel.block(rows, training, kernel.fit(training)))


@pytest.mark.parametrize("pack", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("linear", {}, NEW @ TRAIN.T),
        ("polynomial", {"degree": 3, "offset": 2}, pairwise.polynomial_kernel(NEW, TRAIN, 3, 1, 2)),
        ("rbf", {"sigma": 2}, pairwise.rbf_kernel(NEW, TRAIN, 1 / 8)),
        ("laplacian", {"sigma": 2}, pairwise.laplacian_kernel(NEW, TRAIN, 1 / 2)),
        ("cosine", {}, pairwise.cosine_similarity(NEW, TRAIN)),
        (
            "local_rbf",
            {"n_neighbors": 3},
            np.exp(
                -(cdist(NEW, TRAIN) ** 2)
                / np.outer(np.sort(cdist(NEW, TRAIN))[:, 2], np.sort(DISTANCES)[:, 3])
            ),
        ),
    ],
)
def test_kernels_equal_independent_formulas(pack, name, parameters, expected):
    np.testing.assert_allclose(block(kc.part("kernel", name, **parameters), pack(NEW), pack(TRAIN)), expected)


def test_the_neighbour_graph_is_scikit_learns_symmetrised_and_counts_duplicates_once():
    kernel, directed = kc.part("kernel", "neighbors", n_neighbors=5), kneighbors_graph(TRAIN, 5).toarray()
    graph = block(kernel, TRAIN, TRAIN)
    np.testing.assert_array_equal(graph > 0, directed + directed.T + np.eye(40) > 0)
    np.testing.assert_allclose(block(kernel, TRAIN, np.tile(TRAIN, (3, 1))), np.tile(graph, 3))


def test_the_bank_spans_the_range_of_distances():
    members = kc.part("kernel", "rbf_bank").members(TRAIN)
    np.testing.assert_allclose([member.sigma for member in members], DISTANCES.max() * np.arange(1, 11) / 10)


def test_frames_are_matched_by_identifier_and_columns_by_name():
    expected = fitted(VIEWS)
    model = fitted({"signal": FRAMES["signal"], "noise": FRAMES["noise"].sample(frac=1, random_state=0)})
    assert list(model.sample_ids_) == IDS
    np.testing.assert_allclose(model.view_weights_, expected.view_weights_)
    reordered = {"noise": FRAMES["noise"].iloc[::-1, ::-1], "signal": FRAMES["signal"].iloc[:, ::-1]}
    np.testing.assert_allclose(
        model.decision_function(reordered), expected.decision_function(VIEWS), atol=1e-3
    )


@pytest.mark.parametrize(
    "pack",
    [
        sparse.csr_matrix,
        sparse.coo_array,
        np.ndarray.tolist,
        np.asmatrix,
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
        pd.DataFrame,
        np.uint8,
    ],
)
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_containers_and_types_give_one_result(pack):
    counts = np.rint(10 * np.abs(VIEWS["signal"]))
    assert fitted(pack(counts)).objective_ == pytest.approx(fitted(counts).objective_, rel=2e-3)


def scaled(training, rows, scaling="auto"):
    part = kc.part("preparation", "scaled", scaling=scaling)
    return part.transform(rows, part.fit(TrainingView(training, training)))


def test_scaling_is_chosen_by_the_columns_and_can_be_set_per_view():
    mixed = TRAIN * [1, 1e3, 1, 1e-3, 1]
    np.testing.assert_allclose(scaled(mixed, mixed).std(axis=0), 1)
    common = scaled(TRAIN, NEW)
    np.testing.assert_allclose(common, (NEW - TRAIN.mean(axis=0)) / np.sqrt(TRAIN.var(axis=0).mean()))
    assert sparse.issparse(scaled(sparse.csr_array(mixed), sparse.csr_array(NEW), "standard"))
    assert fitted(VIEWS, scaling={"signal": None}).scalings_ == {"signal": "none", "noise": "common"}


def test_changing_the_training_array_later_does_not_change_the_model():
    X = VIEWS["signal"].copy()
    model = fitted(X, scaling=None)
    before = model.decision_function(VIEWS["signal"])
    X[:] = 0
    np.testing.assert_array_equal(model.decision_function(VIEWS["signal"]), before)


def spoiled(table, value):
    table = table.copy()
    (table.iloc if isinstance(table, pd.DataFrame) else table)[3, 1] = value
    return table


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"a": spoiled(TRAIN, np.nan)}, "view 'a' has NaN at row 3, column 1"),
        ({"a": sparse.csr_array(spoiled(TRAIN, -np.inf))}, "view 'a' has infinity at row 3, column 1"),
        ({"a": spoiled(FRAMES["noise"], np.inf)}, "infinity at sample 's3', column 'c1'"),
        ({"a": spoiled(TRAIN, 1e200)}, "huge value"),
        ({"a": TRAIN, "b": NEW}, "unequal numbers of samples: 'a' has 40, 'b' has 20"),
        ({"a": FRAMES["noise"], "b": FRAMES["signal"][:58]}, "view 'b' has no data .* sample 's58', 's59'"),
        (
            {"a": FRAMES["noise"][:30], "b": FRAMES["signal"][30:]},
            "no sample identifier in common.*'s0'.*'s30'",
        ),
        ({"a": FRAMES["noise"].rename({"s1": "s0"})}, "duplicate sample identifiers: 's0'"),
        (
            {"a": FRAMES["noise"], "b": FRAMES["noise"][::-1], "c": VIEWS["noise"]},
            "view 'c' has no sample identifiers",
        ),
        ([TRAIN, TRAIN[:, 0]], "element 1 is not two-dimensional"),
        ({}, "no view"),
    ],
)
def test_bad_views_are_named(X, message):
    with pytest.raises(ValueError, match=message):
        fitted(X)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (TRAIN, "must be square"),
        (spoiled(TRAIN @ TRAIN.T, 99), r"not symmetric: entry \(1, 3\)"),
        (DISTANCES, "distance matrix"),
        (DISTANCES**2, "distance matrix"),
        (cdist(TRAIN, TRAIN, "cosine"), "distance matrix"),
        ((DISTANCES < 2.5) - np.eye(40), "not positive semi-definite"),
        (np.exp(-(DISTANCES**2) / 8) - np.eye(40), "not positive semi-definite"),
    ],
)
def test_bad_precomputed_kernels_are_named(kernel, message):
    with pytest.raises(ValueError, match=f"'gram.*{message}"):
        fitted({"gram": kernel}, kernels="precomputed")


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"signal": FRAMES["signal"]}, "fitted on the views 'signal', 'noise', but X has 'signal'"),
        ({**FRAMES, "noise": FRAMES["noise"].drop(columns="c2")}, "view 'noise' lacks columns .*'c2'"),
        (list(VIEWS.values())[::-1], "view 'signal': X has 5 features, but RMKC is expecting 4"),
    ],
)
def test_new_samples_must_fit_the_training_layout(X, message):
    with pytest.raises(ValueError, match=message):
        fitted(FRAMES).predict(X)
