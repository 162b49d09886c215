"""Saved models: identical when loaded, free of code, and open to every later release."""

import io
import json
import pickle
import stat
import sys
import zipfile
from importlib import import_module
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from fixtures import make_models, recording
from scipy import sparse
from sklearn.base import clone

import kernelclust as kc
from kernelclust import registry
from kernelclust.estimators.making import ESTIMATORS
from kernelclust.model.model import model_of
from kernelclust.model.store import archive, codec
from kernelclust.protocols import BasisKernel

RELEASED = sorted(make_models.FOLDER.glob("*/*.kcm"))
each_released = pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}-{path.stem}")
OLD_NAMES = make_models.FOLDER / "0.3.0-old-names"
# What its models were given as `weights` and as aliases, in today's words.
MIGRATED = {
    "AutoCluster-mixed": {"preparation": {"counts": "categorical", "second": "continuous"}},
    "WeightedKernelPCA": {
        "view_weights": {"first": 3.0, "second": 1.0},
        "kernels": "neighbors",
        "weighting": "regularized",
    },
    "WeightedKernelPCA-landmarks": {
        "view_weights": {"first": 1.0, "second": 2.0},
        "kernels": {"first": "neighbors", "second": "rbf"},
    },
    "WeightedKernelPCA-prepared": {
        "view_weights": {"first": 1.0, "second": 0.25, "counts": 1.0},
        "preparation": {"counts": "counts", "second": {"kind": "continuous"}},
    },
}


def recorded(path):
    """Return what a released model returned, with the changes that the changelog lists."""
    record = recording.read_returned(path.parent)[path.stem]
    if document(path)["version"] >= 4:
        return record
    record.pop("plots", None)
    parameters, attributes = record["parameters"], record["attributes"]
    if path.stem.startswith("AutoCluster"):
        del attributes["kernel_names_"], attributes["kernel_weights_"]
    if path.stem.startswith("WeightedKernelPCA"):
        del parameters["weights"]
        attributes["selection_"] = attributes["selection_"] or None
    parameters |= MIGRATED[path.stem] if path.parent == OLD_NAMES else {}
    return record


def as_saved(record):
    """Return the record without the markers of views that have no weight."""
    own = record["attributes"]
    if "markers_" in own:
        used = [name for name, weight in zip(own["view_names_"], own["view_weights_"], strict=True) if weight]
        markers = pd.DataFrame(own["markers_"]["columns"])
        own["markers_"] = recording.plain(markers[markers["view"].isin(used)].reset_index(drop=True))
    return record


def tolerance(path):
    # Their neighbours are searched in float32, whose rounding differs between processors.
    single = path.stem in ("AutoCluster-landmarks", "AutoCluster-sparse-landmarks")
    return {"rtol": 1e-4, "atol": 1e-5} if single else {"rtol": 1e-6, "atol": 1e-8}


@pytest.mark.parametrize("name", make_models.cases())
def test_a_loaded_model_is_the_saved_one(name):
    model = make_models.fitted(name)
    kc.save(model, "m.kcm", identifiers=True)
    loaded = kc.load("m.kcm")
    assert make_models.outputs(loaded, name) == make_models.outputs(model, name)
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    now, again = (recording.plain(recording.attributes(each)) for each in (model, loaded))
    assert now.keys() == again.keys()
    assert not list(recording.departures(again, as_saved({"attributes": now})["attributes"], rtol=0, atol=0))
    for path in make_models.FOLDER.glob(f"*/{name}.kcm"):  # a new fit has what a released one had
        for attribute, then in recorded(path)["attributes"].items():
            assert attribute in now
            if isinstance(then, dict) and "columns" in then:
                assert then["columns"].keys() <= now[attribute]["columns"].keys()


def small_fit(name, **parameters):
    views, groups = make_models.tables(range(60))
    count = {} if name == "MKLClassifier" else {"n_clusters": 3}
    return ESTIMATORS[name](random_state=0, **count, **parameters).fit(views["first"], groups), views["first"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_fit_on_landmarks_is_saved_with_its_form_of_output(name):
    model, table = small_fit(name, n_landmarks=30)
    if hasattr(model, "transform"):
        model.set_output(transform="pandas")
    kc.save(model, "m.kcm")
    loaded = kc.load("m.kcm")
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table))
    if hasattr(model, "transform"):
        pd.testing.assert_frame_equal(loaded.transform(table), model.transform(table))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_refused_refit_changes_nothing(name):
    model, table = small_fit(name)
    labels = model.predict(table)
    kc.save(model, "before.kcm", identifiers=True)
    two_rows = 1000 + 50 * table.to_numpy()[np.arange(40) % 2, :2]
    for X in two_rows, np.full((40, 5), np.inf):  # one is refused late, and one on reading
        with pytest.raises(ValueError, match=r"distinct|class|inf"):
            model.fit(X, np.zeros(40))
        np.testing.assert_array_equal(model.predict(table), labels)
        kc.save(model, "after.kcm", identifiers=True)
        assert Path("after.kcm").read_bytes() == Path("before.kcm").read_bytes()


@each_released
def test_released_models_return_what_they_did_also_when_saved_again(path):
    expected, model = json.loads((path.parent / "expected.json").read_text())[path.stem], kc.load(path)
    kc.save(model, "named.kcm", identifiers=True)
    kc.save(model, "anonymous.kcm")
    for each in model, kc.load("anonymous.kcm"):
        found = make_models.outputs(each, path.stem)
        for method, values in expected.items():
            np.testing.assert_allclose(found[method], values, **tolerance(path))
    for each, record in (model, recorded(path)), (kc.load("named.kcm"), as_saved(recorded(path))):
        assert not list(recording.departures(recording.returned(each, path.stem), record, **tolerance(path)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MIGRATED)
def test_a_model_with_old_names_refits_alike(name):
    model, (_, form, n) = kc.load(OLD_NAMES / f"{name}.kcm"), make_models.cases()[name]
    again = clone(model).fit(make_models.data(form, range(n), range(n))[0])
    np.testing.assert_array_equal(again.labels_, model.labels_)
    if name != "AutoCluster-mixed":  # its tables are now prepared column by column
        np.testing.assert_allclose(again.view_weights_, model.view_weights_)
    assert getattr(again, "kernel_names_", None) == getattr(model, "kernel_names_", None)
    np.testing.assert_allclose(
        getattr(again, "eigenvalues_", 0), getattr(model, "eigenvalues_", 0), atol=1e-8
    )


def test_old_weights_may_name_a_view_by_its_number():
    Path("m.kcm").write_bytes((OLD_NAMES / "WeightedKernelPCA.kcm").read_bytes())

    def number_the_view(own, _):
        return json.loads(json.dumps(own).replace('["first", 3.0]', "[0, 3.0]").replace('"first"', '"0"'))

    reseal("m.kcm", number_the_view)
    assert kc.load("m.kcm").view_weights == {"0": 3.0, "second": 1.0}


def document(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


def test_the_fixtures_cover_every_estimator_and_sparse_nodes():
    kept = {document(path)["estimator"] for path in RELEASED if document(path)["version"] == 4}
    assert kept == ESTIMATORS.keys()
    model = kc.load(make_models.FOLDER / "0.1.0-sparse-nodes" / "AutoCluster-sparse.kcm")
    assert any(map(sparse.issparse, model_of(model).solution.nodes.points.blocks))


@pytest.mark.parametrize("tag", codec.RECORDS)
def test_every_tag_names_its_class_where_it_is_defined(tag):
    module, _, name = f"kernelclust.{codec.RECORDS[tag]}".rpartition(".")
    assert getattr(import_module(module), name).__module__ == module


@pytest.mark.parametrize(
    "value",
    [
        {1: (None, -np.inf), "tag": "object", (2, "a"): slice(1, None), "r": range(3)},
        [np.float32(0.1), np.int8(-3), np.str_("é"), np.bool_(True), np.datetime64("2024-05-01")],
        np.fromiter([np.ones(2), np.ones((3, 2)), "ACGT", None, [1.5]], dtype=object),
        np.array([["a", "bc"]]),
        pd.Series([1.5, np.nan], pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]), name="x"),
        pd.DataFrame({"a": [1, 2], "b": ["x", None]}, pd.to_datetime(["2024-01-01", "2024-01-02"])),
        sparse.csc_matrix(np.eye(3)),
    ],
)
def test_values_keep_their_types(value):
    writer = codec.Writer()
    node, objects = json.loads(json.dumps([writer.write(value, "value"), writer.objects], allow_nan=False))
    assert repr(codec.Reader(objects, writer.arrays.__getitem__).read(node)) == repr(value)


@pytest.mark.parametrize("source", [np.random.RandomState, np.random.default_rng])
def test_a_random_state_goes_on_where_it_was(source):
    model = kc.KernelKMeans(random_state=source(3)).fit(np.arange(20.0).reshape(10, 2))
    kc.save(model, "m.kcm")
    assert kc.load("m.kcm").random_state.random() == model.random_state.random()


@pytest.fixture
def saved():
    kc.save(make_models.fitted("KernelKMeans"), "m.kcm")
    return Path("m.kcm")


def reseal(path, edit):
    """Edit a file's document and members as if it had been saved so, with a checksum to match."""
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    changed = edit(json.loads(members.pop("model.json")), members)
    with zipfile.ZipFile(path, "w") as new:
        for name, content in members.items():
            new.writestr(name, content)
        new.writestr("model.json", json.dumps(changed | {"checksum": archive.checksum(changed, new)}))


def test_truncated_damaged_and_foreign_files(saved):
    whole = saved.read_bytes()
    inside = whole.index(b"\x93NUMPY") + 130
    flipped = whole[:inside] + bytes([whole[inside] ^ 1]) + whole[inside + 1 :]
    for content in b"", whole[:2], whole[: len(whole) // 2], whole[:-1], flipped:
        saved.write_bytes(content)
        with pytest.raises(ValueError, match=r"m\.kcm is truncated or damaged"):
            kc.load(saved)
    saved.write_bytes(pickle.dumps({}))
    with pytest.raises(ValueError, match="not a kernelclust model"):
        kc.load(saved)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (f'"version": {archive.FORMAT_VERSION},', '"version": 99,', r"newer format \(version 99"),
        ('"package": "kernelclust"', '"package": "kernelclust-rare"', "install the package kernelclust-rare"),
        ('"type": "basis"', '"type": "this.s"', "unknown tag 'this.s'"),
        ('"estimator": "KernelKMeans", "p', '"estimator": "save", "p', "unknown estimator"),
        ('["n_jobs"', '["predict"', "tries to replace"),
        ('["n_jobs"', '["_model"', "tries to replace"),
        ('"centers"', '"means"', "damaged: .*'means'"),
    ],
)
def test_what_a_file_names_is_checked_and_never_imported(saved, old, new, message):
    assert old in json.dumps(document(saved))
    reseal(saved, lambda own, _: json.loads(json.dumps(own).replace(old, new)))
    with pytest.raises(ValueError, match=message):
        kc.load(saved)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("kind", "field", "change", "message"),
    [
        ("node_vote", "labels", lambda values: values + 1, "a cluster that it lacks"),
        ("node_vote", "labels", lambda values: values - 1, "a cluster that it lacks"),
        ("node_vote", "labels", lambda values: values[1:], "differ in number"),
        ("node_vote", "memberships", lambda values: values[1:], "differ in number"),
        ("levels", "labels", lambda values: values.astype(int) + 1000, "a cluster that it lacks"),
        ("levels", "resampled", lambda values: values[:, 1:], "differ in number"),
        ("results", "homes", lambda values: values.astype(int) + 1000, "a node or a cluster"),
        ("sparse", "indices", lambda values: values + 1000, "must be <"),
    ],
)
def test_indices_beyond_their_arrays_are_refused(kind, field, change, message):
    def edit(own, members):
        nodes = (node["fields"] for node in own["objects"] if node.get("type", node["tag"]) == kind)
        for fields in nodes:
            reference = dict(fields["samples"]["items"])[field] if kind == "results" else fields[field]
            name = f"arrays/{own['objects'][reference['number']]['number']}.npy"
            np.save(buffer := io.BytesIO(), change(np.load(io.BytesIO(members[name]))))
            members[name] = buffer.getvalue()
        return own

    kc.save(kc.load(make_models.FOLDER / "0.3.0" / "AutoCluster-mixed.kcm"), "m.kcm")
    reseal("m.kcm", edit)
    with pytest.raises(ValueError, match=f"damaged: .*{message}"):
        kc.load("m.kcm")


def test_a_subclass_is_saved_as_its_base_without_its_own_attributes():
    class Mine(kc.KernelKMeans):
        def __init__(self, n_clusters=3, colour="red"):
            super().__init__(n_clusters, random_state=0)
            self.colour = colour

    model = Mine().fit(views := make_models.tables(range(30))[0])
    model.study = "pilot"
    kc.save(model, "m.kcm")
    loaded = kc.load("m.kcm")
    assert (type(loaded), loaded.n_clusters) == (kc.KernelKMeans, 3)
    assert not {"colour", "study"} & set(dir(loaded))
    np.testing.assert_array_equal(loaded.predict(views), model.predict(views))
    with pytest.raises(ValueError, match="only kernelclust's own estimators"):
        kc.save(object(), "m.kcm")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_overwriting_keeps_the_permissions(saved, mode):
    saved.chmod(mode)
    kc.save(kc.load(saved), saved)
    assert stat.S_IMODE(saved.stat().st_mode) == mode


def test_the_size_limit(saved):
    with pytest.raises(ValueError, match=r"over the limit of 1\.0 KB"):
        kc.load(saved, max_size="1KB")


@attrs.define
class SharedLetters(BasisKernel):
    name = "shared_letters"
    takes = "objects"
    alphabet: str = "ACGT"

    def _counts(self, words):
        return np.array([[word.count(letter) for letter in self.alphabet] for word in words], dtype=float)

    def block(self, rows, training, state):
        return self._counts(rows) @ self._counts(training).T

    def diagonal(self, rows, state):
        return np.square(self._counts(rows)).sum(axis=1)


def test_a_part_must_be_registered_and_a_failed_save_keeps_the_old_file(saved, monkeypatch):
    words, before = {"dna": ["AAC", "AAA", "CAA", "GGT", "TGG", "GTT"]}, saved.read_bytes()
    model = kc.KernelKMeans(kernels=SharedLetters("AG"), random_state=0).fit(words)
    with pytest.raises(ValueError, match=r"SharedLetters.*kernelclust\.register"):
        kc.save(model, saved)
    assert (saved.read_bytes(), list(Path().iterdir())) == (before, [saved])
    with monkeypatch.context() as patch:
        patch.setattr(registry, "_current", None)
        kc.register(SharedLetters)
        kc.save(model, saved)
        assert kc.load(saved).predict(words).tolist() == model.labels_.tolist()
    with pytest.raises(ValueError, match=r"'shared_letters'.*registered at run time"):
        kc.load(saved)
    with pytest.raises(ValueError, match="not fitted"):
        kc.save(kc.RMKC(), saved)
