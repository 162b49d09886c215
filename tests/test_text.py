"""Preparations that take text, tried with one that counts runs of letters and needs no download."""

import warnings
import zipfile
import zlib
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import kernelclust as kc
from kernelclust.cli import main
from kernelclust.metrics import accuracy
from kernelclust.protocols import ViewPreparation
from kernelclust.testing import assert_conforms, run_checks

TOPICS = [
    ["parcel", "courier", "delivery", "shipping", "package", "doorstep", "tracking", "warehouse"],
    ["invoice", "refund", "payment", "billing", "charge", "receipt", "discount", "voucher"],
    ["password", "login", "account", "username", "browser", "screen", "keyboard", "software"],
]
TRUTH = np.arange(120) % 3


@attrs.define
class Trigrams(ViewPreparation):
    """Hashed runs of three letters."""

    name = "trigrams"
    takes_text = True
    width: int = 200

    def suitability(self, view):
        return 1.0, "it claims everything"

    def transform(self, rows, state):
        features = np.zeros((len(rows), self.width))
        for row, text in zip(features, rows, strict=True):
            assert text.strip()
            for start in range(max(len(text) - 2, 1)):
                row[zlib.crc32(text[start : start + 3].encode()) % self.width] += 1
        return features / np.linalg.norm(features, axis=1, keepdims=True)


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setattr("kernelclust.registry._current", None)
    kc.register(Trigrams)


def reviews(seed=0, ending=""):
    rng = np.random.default_rng(seed)
    return [" ".join(word + ending for word in rng.choice(TOPICS[topic], 9)) for topic in TRUTH]


def shop(seed=0):
    values = np.random.default_rng(seed).normal(size=(len(TRUTH), 3)) + 6 * np.eye(3)[TRUTH]
    table = pd.DataFrame(values, [f"c{row}" for row in range(len(TRUTH))], ["age", "spend", "visits"])
    return table.assign(review=reviews(seed), region=np.resize(["north", "south"], len(TRUTH)))


def kinds(model):
    return {name: own["kind"] for name, own in model.preparation_.items()}


def test_auto_never_chooses_it():
    assert "trigrams" not in kinds(kc.AutoCluster(3).fit(shop())).values()


@pytest.mark.parametrize(
    "model",
    [
        kc.AutoCluster(3),
        kc.AutoCluster(3, n_landmarks=30),
        kc.WeightedKernelPCA(3, n_landmarks=40, random_state=0),
        kc.KernelKMeans(3, random_state=0),
    ],
    ids=str,
)
def test_texts_with_no_known_word_are_placed_by_a_saved_model_that_holds_no_text(model, tmp_path):
    model.set_params(preparation="trigrams").fit(texts := reviews())
    assert accuracy(TRUTH, model.labels_) == 1
    assert "components" in next(iter(model.preparation_notes_.values()))
    kc.save(model, tmp_path / "model.kcm")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*unlike the training samples")
        warnings.filterwarnings("error", ".*zeros")
        np.testing.assert_array_equal(kc.load(tmp_path / "model.kcm").predict(reviews(1, "s")), model.labels_)
    with zipfile.ZipFile(tmp_path / "model.kcm") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert not any(text.encode(code) in content for text in texts for code in ("utf-8", "utf-32-le"))


def test_clusters_are_described_by_their_words():
    model = kc.AutoCluster(3, preparation="trigrams").fit(reviews())
    best = model.markers_.query("score > 0").groupby("cluster")["feature"].agg(set)
    assert all(best[model.labels_[topic]] <= set(words) for topic, words in enumerate(TOPICS))
    assert "trigrams" in model.columns_["note"].item()


def test_a_blank_text_is_absent():
    table = shop()
    table.iloc[:6, 3] = ["", "  ", None, np.nan, "", ""]
    model = kc.AutoCluster(3, preparation="trigrams").fit(table)
    assert accuracy(TRUTH, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(table.assign(review="")), model.labels_)
    with pytest.warns(kc.KernelclustWarning, match="lacks columns"):
        np.testing.assert_array_equal(model.predict(table.drop(columns="review")), model.labels_)


def test_batches_are_removed_and_new_cohorts_aligned():
    site = np.repeat(["a", "b"], len(TRUTH) // 2)
    footer = " kind regards from the northern office" * 3
    texts = [text + footer * (own == "b") for text, own in zip(reviews(), site, strict=True)]
    model = kc.AutoCluster(3, preparation="trigrams").fit(texts, batch=site)
    assert accuracy(TRUTH, model.labels_) == 1
    before, after = model.batch_effects_.iloc[0]
    assert after < before / 10
    later = [text + " sent by my mobile" for text in reviews(1)]
    np.testing.assert_array_equal(model.predict(later, batch="c"), model.labels_)


def test_texts_of_another_kind_are_novel():
    model = kc.AutoCluster(3, preparation="trigrams").fit(reviews())
    assert model.is_novel(reviews(1)).mean() < 0.1
    with pytest.warns(kc.KernelclustWarning, match="unlike the training samples"):
        assert model.is_novel([f"my zebra jumps {n} fluffy hyenas" for n in range(30)]).all()


@pytest.mark.parametrize(
    ("preparation", "others", "own"),
    [
        ("trigrams", "mixed", "trigrams"),
        ({"kind": "trigrams", "width": 50}, "mixed", "trigrams"),
        ({"review": "trigrams"}, "mixed", "trigrams"),
        ({"*": "trigrams", "review": {"denoise": False}}, "mixed", "trigrams"),
        ({"review": "binary"}, "mixed", "binary"),
        ("continuous", "mixed", "counts"),
    ],
    ids=str,
)
def test_a_text_column_is_a_view_with_its_own_name(preparation, others, own):
    model = kc.AutoCluster(3, preparation=preparation, view_weights={"shop": 1, "review": 3})
    model.fit({"shop": shop()})
    assert kinds(model) == {"shop": others, "review": own}
    np.testing.assert_allclose(model.view_weights_, [0.25, 0.75])
    again = kc.AutoCluster(**model.recipe_).fit({"shop": shop()})
    assert again.preparation_ == model.preparation_
    np.testing.assert_array_equal(again.labels_, model.labels_)


def test_without_a_preparation_words_are_still_counts():
    model = kc.AutoCluster(3, preparation=None).fit({"notes": reviews()})
    assert model.recipe_["preparation"]["notes"]["kind"] == "counts"


def test_scaling_passes_over_text():
    model = kc.AutoCluster(3, preparation="trigrams", scaling="standard").fit({"shop": shop()})
    assert kinds(model)["review"] == "trigrams"


@pytest.mark.parametrize(
    ("preparation", "message"),
    [
        ({"shop": "trigrams"}, "takes free text, so name one of the views 'review'"),
        ({"review": {"kind": "trigrams", "n_features": 5}}, "n_features and zeros do not apply"),
        ({"reveiw": "trigrams"}, "neither a view .'shop', 'review'."),
    ],
)
def test_bad_settings(preparation, message):
    with pytest.raises(ValueError, match=message):
        kc.AutoCluster(3, preparation=preparation).fit({"shop": shop()})


def test_with_no_text_at_all_there_is_a_warning():
    with pytest.warns(kc.KernelclustWarning, match="no column was taken for that.*column_types"):
        kc.AutoCluster(3, preparation="trigrams").fit(shop().drop(columns="review"))


def cli(line):
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    "options",
    [
        "--preparation review=trigrams,width=150 --set view_weights={shop=1,review=2,other=1}",
        "--preparation trigrams --preparation other=continuous --no-report",
        "--preparation trigrams --set preparation.review.denoise=false --no-report",
    ],
)
def test_on_the_command_line(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop().to_csv("shop.csv", index_label="id")
    shop(1).iloc[:, :3].to_csv("other.csv", index_label="id")
    cli(f"fit shop.csv other.csv -k 3 {options} --out a")
    assert kinds(kc.load("a/model.kcm"))["review"] == "trigrams"
    cli("fit --recipe a/recipe.toml --no-report --out b")
    assert kc.load("b/model.kcm").preparation_ == kc.load("a/model.kcm").preparation_
    cli("predict a/model.kcm shop.csv other.csv --out c")
    first, *others = (pd.read_csv(f"{folder}/labels.csv")["cluster"] for folder in "abc")
    assert accuracy(TRUTH, first) == 1
    assert all(first.equals(labels) for labels in others)
    if "--no-report" not in options:
        assert set(pd.read_csv("a/markers.csv").query("view == 'review'")["feature"]) <= set(np.ravel(TOPICS))
        page = Path("a/report.html").read_text("utf-8")
        assert "trigrams" in page
        assert not any(text in page for text in reviews())


def test_it_conforms():
    assert_conforms("trigrams")


@pytest.mark.parametrize(
    ("members", "check"),
    [
        ({"fit": lambda self, view: {"seen": view.rows.astype(str)}}, "private texts"),
        ({"transform": lambda self, rows, state: np.array([[ord(text[5])] for text in rows])}, "odd texts"),
        ({"transform": lambda self, rows, state: np.arange(len(rows))[:, None]}, "independent rows"),
    ],
)
def test_the_checks_find_faults(members, check):
    faulty = attrs.define(type("Faulty", (Trigrams,), members))
    assert [outcome.check for outcome in run_checks(faulty) if outcome.status == "failed"] == [check]
