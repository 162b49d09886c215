"""Saved models: identical when loaded, free of code, and open to every later release."""

import json
import pickle
import sys
import warnings
import zipfile
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from fixtures import make_models, recording
from scipy import sparse

import kernelclust as kc
from kernelclust import registry
from kernelclust.data.table import ViewLayout
from kernelclust.model.store import archive, compat, integrity, state, tree
from kernelclust.protocols import BasisKernel

RELEASED = sorted(make_models.FOLDER.glob("*/*.kcm"))
each_released = pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}-{path.stem}")


def undeclared(model):
    declared = state.STATE[type(model).__name__].replace("?", "").split()
    return vars(model).keys() - model.get_params().keys() - set(declared)


def tolerance(path):
    # Their neighbours are searched in float32, whose rounding differs between processors.
    single = path.stem in ("AutoCluster-landmarks", "AutoCluster-sparse-landmarks")
    return {"rtol": 1e-4, "atol": 1e-5} if single else {"rtol": 1e-6, "atol": 1e-8}


@pytest.mark.parametrize("name", make_models.cases())
def test_a_loaded_model_is_the_saved_one(name):
    model = make_models.fitted(name)
    kc.save(model, "m.kcm")
    loaded = kc.load("m.kcm")
    assert make_models.outputs(loaded, name) == make_models.outputs(model, name)
    assert (type(loaded), vars(loaded).keys()) == (type(model), vars(model).keys())
    assert loaded.get_params() == model.get_params()
    assert not undeclared(model)
    for path in make_models.FOLDER.glob(f"*/{name}.kcm"):  # a new fit has what a released one had
        now = recording.plain(recording.attributes(model))
        for attribute, then in recording.read_returned(path.parent)[name]["attributes"].items():
            assert attribute in now
            if isinstance(then, dict) and "columns" in then:
                assert then["columns"].keys() <= now[attribute]["columns"].keys()


@pytest.mark.parametrize("name", state.STATE)
def test_other_kinds_of_fit_keep_to_the_declared_state(name):
    views, groups = make_models.tables(range(120))
    model = getattr(kc, name)(n_landmarks=30, random_state=0)
    if hasattr(model, "transform"):
        model.set_output(transform="pandas")
    with warnings.catch_warnings(action="ignore"):
        model.fit(views["first"], groups)
    kc.save(model, "m.kcm")
    assert not undeclared(kc.load("m.kcm"))


@each_released
def test_models_of_every_release_open_and_predict_as_they_did(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    found = make_models.outputs(kc.load(path), path.stem)
    for method, values in expected.items():
        np.testing.assert_allclose(found[method], values, **tolerance(path))


@each_released
def test_released_models_are_converted_and_return_what_they_did(path):
    recorded, model = recording.read_returned(path.parent)[path.stem], kc.load(path)
    assert not undeclared(model)
    kc.save(model, "again.kcm")
    for each in model, kc.load("again.kcm"):
        assert not list(
            recording.departures(recording.returned(each, path.stem), recorded, **tolerance(path))
        )


def document(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


def test_the_fixtures_cover_every_estimator_and_record():
    # Some records arise only in converting an old model.
    kc.save(kc.load(make_models.FOLDER / "0.1.0-sparse" / "AutoCluster-sparse-landmarks.kcm"), "again.kcm")
    paths = [*RELEASED, "again.kcm"]
    kept = {node["type"] for path in paths for node in document(path)["objects"] if "type" in node}
    estimators = {name for name in kc.__all__ if hasattr(getattr(kc, name), "fit")}
    assert kept == estimators | tree.RECORDS.keys() | compat.RETIRED.keys()
    assert estimators == state.STATE.keys()


def test_no_conversion_applies_to_the_files_written_now():
    assert max([0, *compat.RENAMED, *compat.CONVERTERS]) < archive.FORMAT_VERSION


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
    writer = tree.Writer()
    node, objects = json.loads(json.dumps([writer.write(value, "value"), writer.objects], allow_nan=False))
    assert repr(tree.Reader(objects, writer.arrays.__getitem__, archive.FORMAT_VERSION).read(node)) == repr(
        value
    )


@pytest.mark.parametrize("source", [np.random.RandomState, np.random.default_rng])
def test_a_random_state_goes_on_where_it_was(source):
    model = kc.KernelKMeans(random_state=source(3)).fit(np.arange(20.0).reshape(10, 2))
    kc.save(model, "m.kcm")
    assert kc.load("m.kcm").random_state.random() == model.random_state.random()


@pytest.fixture
def saved():
    kc.save(make_models.fitted("KernelKMeans"), "m.kcm")
    return Path("m.kcm")


def rewrite(path, old, new):
    """As if it had been saved so, with a checksum to match."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
        assert old.encode() in members["model.json"]
        changed = json.loads(members["model.json"].replace(old.encode(), new.encode()))
        members["model.json"] = json.dumps(changed | {"checksum": integrity.checksum(changed, archive)})
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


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
        ('"type": "scaler"', '"type": "this.s"', "unknown tag 'this.s'"),
        ('"type": "KernelKMeans"', '"type": "save"', "unknown estimator"),
        ('"labels_"', '"predict"', "tries to replace"),
        ('"_centers"', '"_means"', "the KernelKMeans lacks part of its fitted state: '_centers'"),
    ],
)
def test_what_a_file_names_is_checked_and_never_imported(saved, old, new, message):
    rewrite(saved, old, new)
    with pytest.raises(ValueError, match=message):
        kc.load(saved)
    assert "this" not in sys.modules


def test_an_older_file_is_converted_step_by_step(saved, monkeypatch):
    expected, now = make_models.outputs(kc.load(saved), "KernelKMeans"), archive.FORMAT_VERSION
    rewrite(saved, '"_centers"', '"_oldest"')
    rewrite(saved, '"divisor"', '"spread"')
    rewrite(saved, '"type": "view_layout"', '"type": "shape"')

    def convert(fields):
        return {"_newer": fields.pop("_older"), **fields}

    renamed = {
        now + 1: {"KernelKMeans": {"_newer": "_centers"}},
        now: {"KernelKMeans": {"_oldest": "_older"}, "fitted_kernel": {"spread": "divisor"}},
        now - 1: {"KernelKMeans": {"_basis": "_too_old_for_this_file"}},
    }
    monkeypatch.setattr(compat, "RENAMED", renamed)
    monkeypatch.setattr(compat, "CONVERTERS", {now: {"KernelKMeans": convert}})
    monkeypatch.setattr(compat, "RETIRED", {"shape": ViewLayout})
    model = kc.load(saved)
    assert (make_models.outputs(model, "KernelKMeans"), undeclared(model)) == (expected, set())


def test_a_users_own_attribute_is_kept_and_an_incomplete_model_is_not_saved(saved):
    model = kc.load(saved)
    model.study = "pilot"
    kc.save(model, saved)
    assert kc.load(saved).study == "pilot"
    del model._centers
    with pytest.raises(ValueError, match="lacks part of its fitted state: '_centers'"):
        kc.save(model, saved)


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
