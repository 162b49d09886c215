"""Tests on the real model, which the first run downloads."""

import itertools
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from kernelclust_text import Sentences, encoder, files

import kernelclust as kc
from kernelclust.protocols import TrainingView
from kernelclust.testing import assert_conforms

MODEL = Sentences().model
THINGS = [
    ["dog", "cat", "puppy", "kitten", "rabbit", "hamster"],
    ["soup", "pasta", "pizza", "salad", "curry", "stew"],
]
OPENINGS = ["I would like a new", "tell me about your", "where can I find a", "we talked about that"]
TEXTS = [f"{opening} {thing}" for things in THINGS for thing, opening in itertools.product(things, OPENINGS)]
TRUTH = np.repeat([0, 1], len(TEXTS) // 2)


def embed(texts, **parameters):
    part, rows = Sentences(**parameters), np.array(texts, dtype=object)
    return part.transform(rows, part.fit(TrainingView(rows, rows)))


@pytest.fixture
def folder(tmp_path):
    own = files.locate(MODEL, "main")
    shutil.copy(own.tokenizer, tmp_path / "tokenizer.json")
    shutil.copy(own.network, tmp_path / "model.onnx")
    return tmp_path


def test_it_conforms():
    assert_conforms("kernelclust-text")


def test_the_vectors_have_unit_length():
    vectors = embed(["This is an example sentence", "Each sentence is converted"])
    assert vectors.shape == (2, 384)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)


def test_texts_that_share_no_word_are_near_by_their_meaning():
    query, same, other = embed(
        ["my parcel is late", "the package has not arrived yet", "the soup has not enough salt"]
    )
    assert query @ same > query @ other


def test_a_text_gets_the_same_vector_in_any_company():
    together = embed(TEXTS)
    encoder._loaded.clear()
    np.testing.assert_allclose(embed(TEXTS[5:6])[0], together[5], atol=1e-6)


def test_the_options():
    np.testing.assert_array_equal(embed(["a dog"], prefix="query: "), embed(["query: a dog"]))
    assert not np.allclose(embed(["a dog"], pooling="cls"), embed(["a dog"]), atol=0.01)
    np.testing.assert_allclose(*embed(["dog " * 6, "dog " * 6 + "soup"], max_tokens=8), atol=1e-6)


@pytest.mark.parametrize("n_landmarks", [None, 16])
def test_each_text_is_embedded_once_and_unknown_words_are_placed(n_landmarks, monkeypatch, tmp_path):
    encoder._loaded.clear()
    run, counts = encoder.Encoder._run, []
    monkeypatch.setattr(encoder.Encoder, "_run", lambda self, ids: counts.append(len(ids)) or run(self, ids))
    model = kc.AutoCluster(2, preparation="sentences", n_landmarks=n_landmarks)
    model.fit(pd.DataFrame({"request": TEXTS + TEXTS[:5]}))
    kc.save(model, tmp_path / "model.kcm")
    assert sum(counts) == len(TEXTS)
    np.testing.assert_array_equal(model.labels_[: len(TEXTS)] != model.labels_[0], TRUTH)
    new = pd.DataFrame({"request": ["poodles and terriers", "lasagne or risotto"]})
    assert (
        kc.load(tmp_path / "model.kcm").predict(new).tolist() == model.labels_[[0, len(TEXTS) - 1]].tolist()
    )


def test_the_oldest_vectors_are_forgotten(monkeypatch):
    monkeypatch.setattr(encoder, "_MOST_KEPT", 3)
    np.testing.assert_allclose(embed(TEXTS[:8], max_tokens=8), embed(TEXTS[:8], max_tokens=8), atol=1e-6)
    kept = encoder.encoder_of(files.locate(MODEL, "main"), "mean", 8)._kept
    assert kept.execute("SELECT count(*) FROM vectors").fetchone() == (3,)


def test_a_folder_serves_until_its_files_change(folder):
    np.testing.assert_array_equal(embed(TEXTS, model=folder), embed(TEXTS))
    model = kc.AutoCluster(2, preparation={"kind": "sentences", "model": folder}).fit(pd.Series(TEXTS))
    assert str(folder.parent) not in str(model.preparation_notes_)
    with (folder / "tokenizer.json").open("a") as file:
        file.write("\n")
    with pytest.raises(ValueError, match="not those that the clusters were fitted with"):
        model.predict(pd.Series(TEXTS))


@pytest.mark.parametrize(
    ("file", "message"), [("tokenizer.json", "is not a tokenizer"), ("model.onnx", "is not an ONNX model")]
)
def test_a_damaged_or_missing_file(folder, file, message):
    (folder / file).write_text("nonsense")
    with pytest.raises(ValueError, match=message):
        embed(TEXTS, model=folder)
    (folder / file).unlink()
    with pytest.raises(ValueError, match="holds no model that can be read"):
        embed(TEXTS, model=folder)


def test_a_model_that_is_not_there(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError("404")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(ValueError, match=r"'nobody/nothing' is no folder, and could not be fetched.*404"):
        embed(TEXTS, model="nobody/nothing")
    with pytest.raises(ValueError, match="neither a folder nor a name"):
        embed(TEXTS, model="./no/such/folder")


def test_more_tokens_than_the_model_takes():
    with pytest.raises(ValueError, match="max_tokens must be lower"):
        embed(["dog " * 600], max_tokens=600)


def test_auto_loads_nothing():
    program = f"""
import sys, kernelclust as kc
model = kc.KernelKMeans(2, preparation="auto").fit({TEXTS!r})
assert "sentences" in kc.available("preparation")
assert not sys.modules.keys() & {{"onnxruntime", "tokenizers", "huggingface_hub"}}
"""
    subprocess.run([sys.executable, "-c", program], check=True)
