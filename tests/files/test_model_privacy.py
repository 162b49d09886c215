"""What a saved model gives away, found by searching the file itself."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from fixtures import make_models
from scipy import sparse

import kernelclust as kc
from kernelclust.cli import main
from kernelclust.estimators.making import ESTIMATORS
from kernelclust.model.model import model_of

pytestmark = pytest.mark.filterwarnings("ignore")

N = 90
GROUPS = np.arange(N) % 3
IDS = [f"MRN{7000000 + 13 * number}" for number in np.random.default_rng(0).permutation(N)]


def contents(path):
    """Return all the text of a file, and all its numbers."""
    with zipfile.ZipFile(path) as archive:
        text = archive.read("model.json").decode()
        arrays = [np.load(io.BytesIO(archive.read(n))) for n in archive.namelist() if n != "model.json"]
    numbers = []
    json.loads(text, parse_float=numbers.append, parse_int=numbers.append)
    text += " ".join(str(item) for array in arrays if array.dtype.kind in "SU" for item in array.flat)
    numeric = [array.ravel().astype(float) for array in arrays if array.dtype.kind in "fiu"]
    return text, np.concatenate([np.array(numbers, dtype=float), *numeric])


def saved(model, **options):
    kc.save(model, "m.kcm", **options)
    return contents("m.kcm")


def held(table, numbers):
    """Return a mask of the table's values that are among the numbers, in double or single precision."""
    return np.isin(table, numbers) | np.isin(np.asarray(table, dtype=np.float32), numbers)


def study(seed=0):
    rng = np.random.default_rng(seed)
    views = {
        "genes": 50 + rng.normal(size=(N, 8)) + 5 * np.eye(8)[GROUPS],
        "lipids": 900 + 30 * rng.normal(size=(N, 5)) + 150 * np.eye(5)[GROUPS],
    }
    return {name: pd.DataFrame(values, IDS).add_prefix(name) for name, values in views.items()}


def clinic(seed):
    rng = np.random.default_rng(seed)
    columns = {"salary": rng.uniform(2e4, 9e4, N), "age": rng.uniform(20, 90, N)}
    return pd.DataFrame(columns | {"town": rng.choice(["Zennor", "Yelverton"], N)}, IDS)


def kernel():
    rows = study()["genes"].to_numpy() - 50
    return pd.DataFrame(rows @ rows.T, IDS, IDS)


def links():
    chances = np.where(GROUPS[:, None] == GROUPS, 0.25, 0.003)
    upper = np.triu(np.random.default_rng(0).random((N, N)) < chances, 1)
    return pd.DataFrame(1.0 * (upper | upper.T), IDS, IDS)


def estimator(name, **parameters):
    count = {} if name == "MKLClassifier" else {"n_clusters": 3}
    return ESTIMATORS[name](random_state=0, **count, **parameters)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("way", ["plain", "prepared", "landmarks"])
def test_no_identifier_and_no_row_is_saved(name, way):
    views = study()
    parameters = {"plain": {}, "prepared": {"preparation": "auto"}, "landmarks": {"n_landmarks": 30}}[way]
    batch = pd.Series(np.arange(N) % 2, IDS) if way == "prepared" else None
    model = estimator(name, **parameters).fit(views, GROUPS, batch=batch)
    text, numbers = saved(model)
    assert "MRN" not in text
    for table in views.values():
        assert held(table, numbers).sum(axis=0).max() <= 1  # a column's median may be one of its values
    loaded = kc.load("m.kcm")
    np.testing.assert_array_equal(loaded.sample_ids_, np.arange(N))
    np.testing.assert_array_equal(loaded.predict(views, batch=batch), model.predict(views, batch=batch))


def test_a_kernel_on_unscaled_values_needs_them():
    """This also shows that the search finds what is there."""
    views = study()
    _, numbers = saved(estimator("KernelKMeans", kernels="rbf", scaling="none").fit(views))
    assert held(views["genes"], numbers).all()


def test_a_sparse_view_keeps_no_row():
    rng = np.random.default_rng(0)
    table = (
        rng.uniform(1, 9, (N, 150)) * (rng.random((N, 150)) < 0.3) * (np.arange(150) % 3 == GROUPS[:, None])
    )
    _, numbers = saved(estimator("AutoCluster").fit(sparse.csr_array(table)))
    assert not held(table[table > 0], numbers).any()


@pytest.mark.parametrize("path", sorted(make_models.FOLDER.glob("0.3.0/*-batches.kcm")), ids=lambda p: p.stem)
def test_saving_an_older_model_again_takes_its_samples_out(path):
    table = make_models.tables(range(48))[0]["first"]
    text, numbers = contents(path)
    assert ("s47" in text, held(table, numbers).all()) == (True, True)
    text, numbers = saved(kc.load(path))
    assert ("s47" in text, held(table, numbers).all(axis=1).any()) == (False, False)


@pytest.mark.parametrize("name", ["AutoCluster", "WeightedKernelPCA"])
@pytest.mark.parametrize("parameters", [{}, {"n_landmarks": 30}, {"kernels": {"genes": "rbf"}}], ids=str)
def test_a_view_with_no_weight_leaves_no_trace(name, parameters, monkeypatch):
    """Two studies that differ only in that view give the same numbers."""
    for module in "methods.ensemble.placing", "model.fitting":  # every view has a say in the samples' shuffle
        monkeypatch.setattr(f"kernelclust.{module}.shuffled_by_values", lambda *_: np.arange(N))
    found = []
    for seed in 1, 2:
        model = estimator(name, preparation="auto", view_weights=[1, 1, 0], **parameters)
        model.fit(study() | {"clinic": clinic(seed)})
        assert "Zennor" not in saved(model)[0]
        assert "clinic" not in set(getattr(kc.load("m.kcm"), "markers_", {}).get("view", ()))
        # How many markers remain depends on how many were that view's.
        model_of(model).results.attributes.pop("markers", None)
        found.append(saved(model)[1])
        loaded = kc.load("m.kcm")
        for new in study(3), study(3) | {"clinic": clinic(3)}:
            np.testing.assert_array_equal(loaded.predict(new), model.predict(study(3)))
    np.testing.assert_allclose(*found, atol=1e-9)


def test_a_view_whose_kernels_get_no_weight_is_not_saved():
    views = study() | {"clinic": clinic(1)[["salary", "age"]]}
    model = estimator("MKLClassifier", kernels="linear", scaling={"clinic": "none"}).fit(views, GROUPS)
    assert model.view_weights_[2] == 0
    assert not held(views["clinic"], saved(model)[1]).any()


def test_identifiers_are_kept_on_request_and_rows_still_are_not():
    views = study()
    model = estimator("AutoCluster").fit(views)
    _, numbers = saved(model, identifiers=True)
    assert kc.load("m.kcm").sample_ids_.tolist() == IDS
    assert not held(views["genes"], numbers).all(axis=1).any()
    saved(model)
    assert model.sample_ids_.tolist() == IDS
    assert "MRN" not in saved(kc.load("m.kcm"), identifiers=True)[0]


def test_starting_labels_do_not_name_the_samples():
    model = estimator("KernelKMeans", init=pd.Series(GROUPS, IDS)).fit(study())
    assert "MRN" not in saved(model)[0]


SQUARE = {
    "kernel": ("KernelKMeans", {"kernels": "precomputed"}, kernel),
    "ensemble-kernel": ("AutoCluster", {"kernels": "precomputed"}, kernel),
    "links": ("AutoCluster", {"preparation": "links"}, links),
    "spectral-links": ("WeightedKernelPCA", {"preparation": "links"}, links),
    "distances": ("AutoCluster", {}, lambda: kernel().iloc[:, :20]),
}


@pytest.mark.parametrize("case", SQUARE)
def test_columns_that_name_samples_are_hidden_and_still_matched(case):
    name, parameters, make = SQUARE[case]
    model = estimator(name, **parameters).fit(table := make())
    assert "MRN" not in saved(model)[0]
    assert "MRN" not in saved(kc.load("m.kcm"))[0]
    loaded, new = kc.load("m.kcm"), table.iloc[:20]
    for same in new, new.iloc[:, ::-1], new.to_numpy():
        np.testing.assert_array_equal(loaded.predict(same), model.predict(new))
    for other in new.iloc[:, 1:], new.assign(stranger=0.0):
        with pytest.raises(ValueError, match="identifiers=True"):
            loaded.predict(other)
    saved(model, identifiers=True)
    np.testing.assert_array_equal(kc.load("m.kcm").predict(new.assign(stranger=0.0)), model.predict(new))


@pytest.mark.parametrize("case", ["kernel", "links"])
def test_such_columns_are_hidden_when_the_rows_have_no_names(case):
    name, parameters, make = SQUARE[case]
    assert "MRN" not in saved(estimator(name, **parameters).fit(make().reset_index(drop=True)))[0]


@pytest.mark.parametrize("name", ["AutoCluster", "WeightedKernelPCA"])
def test_such_columns_are_hidden_in_a_view_with_no_weight(name):
    model = estimator(name, preparation={"links": "links"}, view_weights=[1, 1, 0])
    assert "MRN" not in saved(model.fit(study() | {"links": links()}))[0]


def test_numbered_columns_are_not_taken_for_numbered_samples():
    spectra = pd.DataFrame(study()["genes"].to_numpy(), np.arange(N) + 1, np.arange(40, 48))
    model = estimator("AutoCluster").fit(spectra)
    saved(model)
    pd.testing.assert_frame_equal(kc.load("m.kcm").markers_, model.markers_)


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    ("make", "options"),
    [(kernel, "--precomputed"), (kernel, "--precomputed -m kernel_kmeans"), (links, "--preparation links")],
)
def test_the_command_line_predicts_without_the_identifiers(make, options):
    table = make()
    table.to_csv("view.csv", index_label="sample")
    assert run(f"fit view.csv -k 3 {options} --no-report --out run").exit_code == 0
    assert run(f"fit view.csv -k 3 {options} --no-report --identifiers --out named").exit_code == 0
    assert ["MRN" in contents(f"{out}/model.kcm")[0] for out in ("run", "named")] == [False, True]
    new = table.iloc[:20, ::-1].rename(index=lambda name: f"new{name[3:]}")
    for folder, each in {"all": new, "more": new.assign(stranger=1.0)}.items():
        Path(folder).mkdir()
        each.to_csv(f"{folder}/view.csv", index_label="sample")
    expected = pd.read_csv("run/labels.csv", index_col="sample")["cluster"][IDS[:20]].tolist()
    for number, line in enumerate(["run/model.kcm all/view.csv", "named/model.kcm more/view.csv"]):
        result = run(f"predict {line} --out new{number}")
        assert result.exit_code == 0, result.output
        assert pd.read_csv(f"new{number}/labels.csv")["cluster"].tolist() == expected
    result = run("predict run/model.kcm more/view.csv --out refused")
    assert result.exit_code != 0
    assert "--identifiers" in result.output
