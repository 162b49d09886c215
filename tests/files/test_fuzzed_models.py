"""A damaged or edited model gives the same predictions, or one clear error when it is loaded.

Formats 1 and 2 have no checksum, so an edit of those may go unnoticed.

KERNELCLUST_FUZZ=N tries N times as many cases, and new ones on every run.
"""

import functools
import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
import sklearn
from fixtures import make_models
from hypothesis import given, note, settings
from hypothesis import strategies as st

import kernelclust as kc
from kernelclust.model.store.archive import FORMAT_VERSION

LONGER = int(os.environ.get("KERNELCLUST_FUZZ", 0))
UNSEALED = sorted(path for path in make_models.FOLDER.glob("0.[12].0*/*.kcm") if path.stat().st_size < 3e5)
VALUES = st.sampled_from([None, True, 0, 1, 2, -1, 10**6, 10**30, 0.5, "", "3", "rbf", [], [1], [[]], {}])


def fuzzed(count):
    return settings(max_examples=count * max(LONGER, 1), derandomize=not LONGER)


@functools.cache
def saved(name):
    kc.save(make_models.fitted(name), "new.kcm")
    return Path("new.kcm").read_bytes()


def members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pack(files):
    with zipfile.ZipFile("m.kcm", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return "m.kcm"


def edited(content, edit):
    files = members(content)
    document = json.loads(files["model.json"])
    edit(document)
    return pack(files | {"model.json": json.dumps(document, indent=1)})


@functools.cache
def predictions(content, name):
    Path("whole.kcm").write_bytes(content)
    return make_models.outputs(kc.load("whole.kcm"), name)


def check_flip(content, name, place, bit, other_errors=()):
    flipped = bytearray(content)
    flipped[place] ^= 1 << bit
    Path("m.kcm").write_bytes(flipped)
    try:
        model = kc.load("m.kcm")
    except ValueError as error:
        said = str(error)
    else:
        assert make_models.outputs(model, name) == predictions(content, name)
        return
    assert said.startswith(("m.kcm is truncated or damaged", *other_errors))


@fuzzed(80)
@given(st.sampled_from([None, *UNSEALED]), st.data())
def test_any_flipped_bit(path, data):
    content, name = (path.read_bytes(), path.stem) if path else (saved("KernelKMeans"), "KernelKMeans")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        headers = [member.header_offset for member in archive.infolist()]
    near_a_header = st.builds(int.__add__, st.sampled_from(headers), st.integers(0, 190))
    places = near_a_header | st.integers(archive.start_dir, len(content)) | st.integers(0, len(content))
    too_large = ["m.kcm unpacks to over 400 times"]  # a wrong size that is possible is refused unread
    check_flip(content, name, data.draw(places) % len(content), data.draw(st.integers(0, 7)), too_large)


def test_every_bit_that_says_how_long_a_large_array_or_the_document_is():
    path = make_models.FOLDER / "0.1.0" / "WeightedKernelPCA-landmarks.kcm"
    content = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        largest = max(archive.infolist()[1:], key=lambda member: member.file_size)
    header_length = content.index(b"\x93NUMPY", largest.header_offset) + 8
    for place in 0, header_length, archive.start_dir + 27, archive.start_dir + 46:
        for bit in range(8):
            check_flip(content, path.stem, place, bit)


def test_a_flip_that_hides_the_rest_of_the_directory():
    content = saved("KernelKMeans")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        comment_length = archive.start_dir + 33
    check_flip(content, "KernelKMeans", comment_length, 7)


def slots(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        if not isinstance(key, int) or key < 3 or isinstance(child, dict):  # not every sample's name
            yield node, key
            yield from slots(child) if isinstance(child, dict | list) else ()


def change_anything(data, document):
    found = list(slots(document))
    node, key = found[data.draw(st.randoms(use_true_random=False)).randrange(len(found))]
    how = data.draw(st.sampled_from(["value", "value", "delete", "other"]))
    before = node[key]
    if how == "delete":
        del node[key]
    elif how == "value":
        node[key] = data.draw(VALUES)
    else:
        other, its_key = found[data.draw(st.integers(0, len(found) - 1))]
        node[key] = json.loads(json.dumps(other[its_key]))
    note(f"{key}: {before} -> {how if how == 'delete' else node[key]}"[:300])


@fuzzed(30)
@given(st.sampled_from(["KernelKMeans", "WeightedKernelPCA"]), st.data())
def test_any_edit_of_a_new_model_is_refused(name, data):
    path = edited(saved(name), functools.partial(change_anything, data))
    before, after = (json.loads(members(c)["model.json"]) for c in (saved(name), Path(path).read_bytes()))
    if json.dumps(before) != json.dumps(after):
        with pytest.raises(ValueError, match=r"^m\.kcm (is|needs) "):
            kc.load(path)


@pytest.mark.filterwarnings("ignore")
@fuzzed(80)
@given(st.sampled_from(UNSEALED), st.data())
def test_any_edit_of_a_model_without_a_checksum_loads_or_gives_one_error(path, data):
    said = "m.kcm is sound"
    try:
        kc.load(edited(path.read_bytes(), functools.partial(change_anything, data)))
    except ValueError as error:
        said = str(error)
    assert said.startswith(("m.kcm is ", "m.kcm needs "))


@pytest.mark.parametrize(
    "change",
    [{"n_clusters_": "3"}, {"n_clusters_": 2}, {"_layouts": None}, {"labels_": None}, {"_features": [1, 2]}],
    ids=str,
)
def test_edits_of_format_3_are_refused(change):
    content = (make_models.FOLDER / "0.3.0" / "AutoCluster.kcm").read_bytes()
    path = edited(
        content, lambda document: document["objects"][document["model"]["number"]]["fields"].update(change)
    )
    with pytest.raises(ValueError, match=r"damaged: model\.json .*edited"):
        kc.load(path)


def test_the_checksum_covers_the_arrays_and_not_the_layout():
    content = saved("KernelKMeans")
    same = kc.load(edited(content, lambda document: None))
    assert make_models.outputs(same, "KernelKMeans") == predictions(content, "KernelKMeans")
    files = members(content)
    with pytest.raises(ValueError, match="an array was edited"):
        kc.load(pack(files | {"arrays/0.npy": files["arrays/0.npy"][:-1] + b"\x01"}))
    with pytest.raises(ValueError, match="edited"):
        kc.load(edited(content, lambda document: document.pop("checksum")))
    with pytest.raises(ValueError, match="newer format"):
        kc.load(edited(content, lambda document: document.update(version=FORMAT_VERSION + 1)))


def test_metadata_requests_are_saved():
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            kc.WeightedKernelPCA(2).set_fit_request(known_labels="hints").set_predict_request(diagonals=False)
        )
    kc.save(model.fit(np.arange(24.0).reshape(12, 2)), "m.kcm")
    for each in model, kc.load("m.kcm"):
        routing = each.get_metadata_routing()
        assert routing.fit.requests == {
            "known_labels": "hints",
            "batch": None,
            "covariates": None,
            "groups": None,
        }
        assert routing.predict.requests == {"diagonals": False, "batch": None, "covariates": None}
