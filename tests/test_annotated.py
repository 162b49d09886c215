"""AnnData and MuData go into an estimator, and its result goes back into them."""

import subprocess
import sys

import numpy as np
import pytest
import simulated
from helpers import peak_bytes
from scipy import sparse
from simulated import TRUTH, N

import kernelclust as kc
from kernelclust.metrics import accuracy
from kernelclust.model.model import model_of

anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
ESTIMATORS = [name for name in kc.__all__ if hasattr(getattr(kc, name), "fit")]


def cells(values, prefix="gene"):
    data = anndata.AnnData(values)
    data.obs_names = [f"cell{row}" for row in range(data.n_obs)]
    data.var_names = [f"{prefix}{column}" for column in range(data.n_vars)]
    return data


@pytest.fixture
def adata():
    return cells(simulated.measurements(np.random.default_rng(0)))


@pytest.fixture
def mdata():
    """Each modality lacks some cells, and the MuData lists them in an order of its own."""
    rng = np.random.default_rng(0)
    rna, tags = cells(sparse.csr_matrix(simulated.umi(rng))), cells(simulated.antibodies(rng), "tag")
    return mudata.MuData({"rna": rna[10:].copy(), "tags": tags[:-10].copy()})[rng.permutation(N)]


def truth_of(data):
    return TRUTH[data.obs_names.str.removeprefix("cell").astype(int)]


def clusters(data, key="kernelclust"):
    return data.obs[key].astype(int).to_numpy()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_takes_anndata_as_it_takes_a_frame(name, adata):
    adata = adata[TRUTH < 2][:40]
    y = truth_of(adata)
    model, expected = (getattr(kc, name)(random_state=0).fit(X, y) for X in (adata, adata.to_df()))
    assert model.sample_ids_.tolist() == adata.obs_names.tolist()
    np.testing.assert_array_equal(model.predict(adata[:, ::-1]), expected.predict(adata.to_df()))
    np.testing.assert_array_equal(expected.predict(adata), model.predict(adata.to_df()))
    kc.annotate(adata := adata.copy(), model)
    np.testing.assert_array_equal(clusters(adata), getattr(expected, "labels_", y))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix, sparse.csc_array])
def test_genes_are_matched_by_name_in_any_storage(store, tmp_path):
    counts = simulated.deep(np.random.default_rng(0))
    adata, expected = cells(store(counts)), kc.AutoCluster(3).fit(counts).transform(counts)
    model = kc.AutoCluster(3).fit(adata)
    assert model.markers_["feature"].str.startswith("gene").all()
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    for X in (adata[:, ::-1], backed, kc.io.as_views(adata)):
        np.testing.assert_allclose(model.transform(X), expected, atol=1e-6)
    backed.file.close()
    with pytest.warns(kc.KernelclustWarning, match="view 'X' lacks columns .*: 'gene0'"):
        model.predict(adata[:, 1:])


def test_a_lazy_sparse_matrix_stays_sparse(adata):
    arrays = pytest.importorskip("dask.array")
    lazy = cells(arrays.from_array(adata.X, chunks=(50, -1)).map_blocks(sparse.csr_matrix))
    np.testing.assert_array_equal(kc.io.as_views(lazy)["X"].sparse.to_coo().toarray(), adata.X)


def test_x_is_not_suggested_where_it_is_the_layer_none(adata, monkeypatch):
    monkeypatch.setattr(anndata.AnnData, "layers", {None: adata.X, "counts": adata.X})  # as in anndata 0.14
    with pytest.raises(ValueError, match="Did you mean 'counts'"):
        kc.io.as_views(adata, "count")


def test_a_sparse_matrix_is_not_copied():
    adata = cells(sparse.random_array((500, 20_000), density=0.1, rng=0, format="csr"))
    model = kc.KernelKMeans(kernels="linear", n_init=1).fit(adata[:20])
    features = model_of(model).features
    assert peak_bytes(lambda: features.read(*features.schema.split(adata))) < adata.X.data.nbytes / 2


def test_the_modalities_of_mudata_are_views_in_its_own_order(mdata):
    model = kc.AutoCluster(3).fit(mdata)
    assert {name: each["kind"] for name, each in model.preparation_.items()} == {
        "rna": "sequencing",
        "tags": "antibodies",
    }
    assert model.sample_ids_.tolist() == mdata.obs_names.tolist()
    assert accuracy(truth_of(mdata), model.labels_) == 1
    np.testing.assert_array_equal(model.predict(mdata), model.labels_)
    with pytest.raises(ValueError, match=r"view 'rna' has no data \(absent"):
        kc.KernelKMeans(preparation=None).fit(mdata)


def test_anndata_in_a_dict_a_list_or_split_by_columns(adata):
    first, second = adata[:, :5], adata[::-1, 5:]
    expected = kc.AutoCluster(3).fit([first.to_df(), second.to_df()]).view_weights_
    for X, views in [
        ({"a": first, "b": second}, None),
        ([first, second], None),
        (adata, {"a": first.var_names, "b": slice(5, None)}),
    ]:
        np.testing.assert_allclose(kc.AutoCluster(3, views=views).fit(X).view_weights_, expected)


def test_bad_objects_are_refused(adata, mdata):
    model = kc.AutoCluster(3, preparation="counts")
    adata.X[4, 2] = -1
    for X, message in [
        (adata, "view 'X' has negative values.*sample 'cell4', column 'gene2'"),
        ({"both": mdata}, "view 'both' is a MuData"),
        (anndata.AnnData(obs=adata.obs, var=adata.var, layers={"raw": adata.X}), "has no X.*'raw'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X)
    with pytest.raises(ValueError, match="an AnnData or a MuData first, not AutoCluster"):
        kc.annotate(model, adata)


def test_annotate_matches_training_cells_by_name(mdata, tmp_path):
    model, some = kc.AutoCluster(3).fit(mdata), mdata.copy()[::-2].copy()
    with pytest.raises(ValueError, match="a view of another; annotate its copy"):
        kc.annotate(mdata, model)
    kc.annotate(some, model, "kind")
    rows = mdata.obs_names.get_indexer(some.obs_names)
    assert some.obs["kind"].cat.categories.tolist() == ["0", "1", "2"]
    np.testing.assert_array_equal(clusters(some, "kind"), model.labels_[rows])
    np.testing.assert_array_equal(some.obs["kind_confidence"], model.confidence_[rows])
    np.testing.assert_allclose(some.obsm["X_kind"], model.transform(mdata)[rows], atol=1e-6)
    some.write(tmp_path / "some.h5mu")


def test_annotate_predicts_new_cells_and_keeps_the_fit_for_the_others(adata):
    model = kc.WeightedKernelPCA(3, random_state=0).fit(adata[:80])
    model.labels_[0] = (model.labels_[0] + 1) % 3  # so that the fit and a prediction can be told apart
    kc.annotate(adata, model)
    np.testing.assert_array_equal(clusters(adata), [*model.labels_, *model.predict(adata[80:])])
    np.testing.assert_allclose(adata.obs["kernelclust_confidence"][80:], model.membership(adata[80:]))
    np.testing.assert_allclose(adata.obsm["X_kernelclust"][80:], model.transform(adata[80:]))
    kc.annotate(adata, kc.KernelKMeans(3).fit(adata))
    assert (list(adata.obs), list(adata.obsm)) == (["kernelclust"], [])


def test_other_cells_under_the_same_names_are_predicted(adata):
    numbered, others = anndata.AnnData(adata.X), np.roll(adata.X, 1, axis=0)
    for training, new in [(numbered, anndata.AnnData(others)), (adata[:30], cells(others))]:
        model = kc.AutoCluster(3).fit(training)
        kc.annotate(new, model)
        np.testing.assert_array_equal(clusters(new), model.predict(others))


def test_annotate_with_a_model_of_another_layer(adata):
    adata.obsm["X_pca"] = adata.X[:, :6] - 10
    model = kc.AutoCluster(3).fit(kc.io.as_views(adata[:80], "X_pca"))
    kc.annotate(adata, model, layer="X_pca")
    np.testing.assert_array_equal(clusters(adata)[80:], model.predict(adata.obsm["X_pca"][80:]))
    with pytest.raises(ValueError, match="expecting 6 features"):
        kc.annotate(adata, model)
    model = kc.KernelKMeans(3).fit(kc.io.as_views(adata, "X_pca"))
    with pytest.raises(ValueError, match="pass the layer="):  # equal names do not prove equal cells
        kc.annotate(adata, model)
    kc.annotate(adata, model, layer="X_pca")
    np.testing.assert_array_equal(clusters(adata), model.labels_)


def test_neither_library_is_imported_for_other_input():
    code = "import kernelclust as kc, sys; kc.annotate; kc.KernelKMeans().fit([[0], [1], [5]]); "
    subprocess.run(
        [sys.executable, "-c", code + "assert not {'anndata', 'mudata'} & set(sys.modules)"], check=True
    )


def test_annotate_aligns_a_new_cohort_and_says_when_it_needs_that():
    rng = np.random.default_rng(0)
    centres, kinds = rng.normal(0, 2, (3, 20)), np.arange(60) % 3
    old, new = (anndata.AnnData(centres[kinds] + rng.normal(size=(60, 20))) for _ in range(2))
    new.obs_names, new.X = "new" + new.obs_names, 10 * new.X + 50
    model = kc.AutoCluster(3).fit(old)
    with pytest.warns(kc.KernelclustWarning, match="unlike the training samples"):
        kc.annotate(new, model)
    kc.annotate(new, model, batch="theirs")
    np.testing.assert_array_equal(new.obs["kernelclust"].astype(int), model.labels_)


@pytest.fixture
def many_cells():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=6000)
    rates = rng.lognormal(-1.5, 1, 600) * rng.lognormal(0, 0.8, (3, 600))
    return cells(sparse.csr_matrix(rng.poisson(rates[truth]), dtype=np.float32)), truth


@pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
@pytest.mark.parametrize("store", [sparse.csr_matrix, sparse.csr_matrix.toarray])
def test_a_backed_file_is_fitted_on_a_sample_and_labelled_whole(many_cells, store, tmp_path, capsys):
    data, truth = many_cells
    data.X = store(data.X)
    data.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    model = kc.AutoCluster(memory_budget="16MB", n_landmarks=200, verbose=True).fit(backed)
    assert "labelling: 100%" in capsys.readouterr().err
    assert accuracy(truth, model.labels_) > 0.99
    assert list(model.sample_ids_) == list(data.obs_names)
    assert set(model.markers_["feature"]) <= set(data.var_names)
    np.testing.assert_array_equal(model.predict(backed), model.predict(data))
    kc.annotate(backed, model)
    np.testing.assert_array_equal(clusters(backed), model.labels_)
    kc.save(model, tmp_path / "model.kcm")
    np.testing.assert_array_equal(kc.load(tmp_path / "model.kcm").predict(backed), model.predict(data))


def test_a_backed_file_that_fits_the_budget_gives_the_clusters_of_a_loaded_one(adata, tmp_path):
    adata.obs["site"] = np.where(np.arange(N) < N // 2, "north", "south")
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    ours, theirs = (kc.AutoCluster().fit(X, batch=X.obs["site"]) for X in (backed, adata))
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_array_equal(ours.confidence_, theirs.confidence_)
