"""Saved models: identical when loaded, free of code, and open to every later release."""

import json
import pickle
import sys
import zipfile
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from fixtures import make_models
from scipy import sparse

import kernelclust as kc
from kernelclust import registry
from kernelclust.io.model import tree
from kernelclust.protocols import BasisKernel

RELEASED = sorted(make_models.FOLDER.glob("*/*.kcm"))


@pytest.mark.parametrize("name", make_models.cases())
def test_a_loaded_model_is_the_saved_one(name):
    model = make_models.fitted(name)
    kc.save(model, "m.kcm")
    loaded = kc.load("m.kcm")
    assert make_models.outputs(loaded, name) == make_models.outputs(model, name)
    assert (type(loaded), vars(loaded).keys()) == (type(model), vars(model).keys())
    assert loaded.get_params() == model.get_params()


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_models_of_every_release_open_and_predict_as_they_did(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    found = make_models.outputs(kc.load(path), path.stem)
    for method, values in expected.items():
        np.testing.assert_allclose(found[method], values, rtol=1e-6, atol=1e-8)


def document(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


def test_the_fixtures_cover_every_estimator_and_record():
    kept = {node["type"] for path in RELEASED for node in document(path)["objects"] if "type" in node}
    estimators = {name for name in kc.__all__ if hasattr(getattr(kc, name), "fit")}
    assert kept == estimators | tree.RECORDS.keys()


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
    assert repr(tree.Reader(objects, writer.arrays.__getitem__).read(node)) == repr(value)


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
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old.encode() in members["model.json"]
    members["model.json"] = members["model.json"].replace(old.encode(), new.encode())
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
        ('"version": 1,', '"version": 2,', r"newer format \(version 2"),
        ('"package": "kernelclust"', '"package": "kernelclust-rare"', "install the package kernelclust-rare"),
        ('"type": "scaler"', '"type": "this.s"', "unknown tag 'this.s'"),
        ('"type": "KernelKMeans"', '"type": "save"', "unknown estimator"),
        ('"labels_"', '"predict"', "tries to replace"),
    ],
)
def test_what_a_file_names_is_checked_and_never_imported(saved, old, new, message):
    rewrite(saved, old, new)
    with pytest.raises(ValueError, match=message):
        kc.load(saved)
    assert "this" not in sys.modules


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
