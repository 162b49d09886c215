"""The report and its figures name no sample, no folder and no rare category. The other files do."""

import base64
import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kernelclust._messages import examples
from kernelclust.io.dataset.assembly import Dataset
from kernelclust.report.privacy import Privacy

KINDS = np.arange(60) % 3
IDS = pd.Index([f"PT-{4100 + 7 * number}" for number in range(60)], name="patient")


def shown():
    """Return the text of the page, of the pictures in it, and of the figures beside it."""
    page = Path("run/report.html").read_text("utf-8")
    pictures = [base64.b64decode(each).decode() for each in re.findall(r'base64,([^"]+)', page)]
    pictures += [path.read_text("utf-8") for path in Path("run/figures").glob("*.svg")]
    drawn = re.findall(r"<text[^>]*>([^<]*)", "".join(pictures))
    return html.unescape("\n".join([re.sub(r'base64,[^"]+', "", page), *drawn]))


def genes(ids=IDS):
    values = 6 * np.eye(3, 4)[KINDS] + np.random.default_rng(0).normal(size=(60, 4))
    return pd.DataFrame(values, ids).add_prefix("gene")


def rules(ids, folders=()):
    return Privacy(Dataset({"a": None}, pd.Index(ids), [], annotations=pd.DataFrame({"site": []})), folders)


def test_a_study_with_every_kind_of_private_detail(cli, tmp_path):
    (folder := tmp_path / "Dr O'Neil's\u00a0ward 9").mkdir()
    table = genes().assign(job=np.array(["nurse", "clerk", "cook"], dtype=object)[KINDS])
    table.iloc[[0, 3], -1], table.iloc[[1, 4, 7], -1] = "senator", "pilot"
    table.to_csv(folder / "genes.csv")
    clinic = pd.DataFrame({"stage": np.array(["early", "mid", "late"], dtype=object)[KINDS]}, IDS)
    clinic["site"] = ["Nuuk", *["Oslo", "Bern"] * 29, "Nuuk"]
    clinic["truth"] = ["unicorn", *clinic["stage"][1:]]
    clinic["notes"], clinic["referrer"] = [f"lives at {n} Elm St" for n in range(60)], IDS[KINDS]
    clinic["subject"] = [f"Smith{n % 15}" for n in range(60)]
    clinic.iloc[:2, 0] = "kuru"
    clinic.loc["GONE-1"] = clinic.iloc[5]
    clinic.to_csv(folder / "clinic.csv")
    files = str(folder / "genes.csv"), "--annotations", str(folder / "clinic.csv")
    said = cli("fit -k 3 --batch site --labels truth --figures svg --out run", *files).stderr
    text = shown()
    private = (
        "PT-4",
        "GONE",
        "Neil",
        "ward 9",
        tmp_path.name,
        "senator",
        "Nuuk",
        "unicorn",
        "kuru",
        "Elm",
        "Smith",
    )
    assert [word for word in private if word in text] == []
    assert [word for word in ("job=pilot", "job: nurse", "Oslo", "early", "gene0") if word not in text] == []
    assert "<li>clinic.csv has samples that are not among those clustered: [withheld]" in text
    assert "in 'site', batch [withheld] has fewer" in text
    for word in "GONE-1", "Nuuk", "ward 9":
        assert word in said
        assert word in Path("run/summary.json").read_text()
    assert "job=senator" in Path("run/profiles.csv").read_text()
    assert "ward 9" in Path("run/recipe.toml").read_text("utf-8")


def test_a_table_of_links_has_its_markers_in_the_csv_files_only(cli):
    links = np.random.default_rng(0).random((60, 60)) < np.where(KINDS[:, None] == KINDS, 0.8, 0.05)
    pd.DataFrame(links.astype(int), IDS, IDS.str.replace("-", ".")).to_csv("links.csv")
    cli("fit links.csv -k 3 -m kernel_kmeans --figures svg --out run")
    assert not re.search(r"PT.4\d{3}", shown())
    assert "PT.4" in Path("run/markers.csv").read_text()
    assert "sort silhouette.csv" in shown()
    assert pd.read_csv("run/silhouette.csv")["sample"].tolist() == IDS.tolist()


def test_a_rare_indicator_is_left_out_after_batch_correction_too(cli):
    table = genes().assign(albino=0, smoker=(KINDS == 0).astype(int), site=np.arange(60) // 30)
    table.loc[IDS[[0, 3]], "albino"] = 1
    table.to_csv("genes.csv")
    cli("fit genes.csv -k 3 -m kernel_kmeans --batch site --out run")
    assert "albino" in Path("run/markers.csv").read_text()
    assert ("albino" in shown(), "smoker" in shown()) == (False, True)


def test_batch_columns_of_one_name_and_a_rare_known_class(cli):
    table = genes()
    table.iloc[0] = 40.0
    table.to_csv("genes.csv")
    Path("secret").mkdir()
    for name, size in ("a", 30), ("b", 15):
        pd.DataFrame({"site": np.arange(60) // size}, IDS).to_csv(f"secret/{name}.csv")
    pd.DataFrame({"known": ["kuru", "flu", "cold", "mumps"]}, IDS[:4]).to_csv("known.csv")
    batches = "--batch secret/a.csv:site --batch secret/b.csv:site"
    cli(f"fit genes.csv -k 4 {batches} --known-labels known.csv --out run")
    assert pd.read_csv("run/labels.csv")["cluster"].tolist().count("kuru") == 1
    assert not re.search("secret|kuru", shown())
    assert "a.csv:site and b.csv:site" in shown()
    assert "mumps" in shown()


@pytest.mark.parametrize("ids", [["1", "2", "3", "80"], ["a", "of", "the", "view", "may"]])
def test_short_identifiers_leave_ordinary_words_and_numbers_alone(ids):
    plain = "view 'a': 3 of the samples' 80% may be 1.2 times the patient's, and/or 2 in 'site'"
    assert rules(ids).message(plain) == plain
    assert rules(ids).message(f"left out 3 of the samples: {examples(ids, 2)}") == (
        f"left out 3 of the samples: [{len(ids)} withheld]"
    )
    assert not rules(ids).names_samples(["dose_1", "age of the patient", "2", "may", "bmi"]).any()
    assert rules(ids).names_samples([*ids, "left out"]).all()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("nothing for row 3, 17 and 4 more, so", "nothing for row [6 withheld], so"),
        ("Q1 '24 has " + examples(["O'Hara", "a", "\"'"]), "Q1 '24 has [3 withheld]"),
        (
            "my data/b.xlsx: skipped the sheet 'old'; add my data/b.xlsx:old",
            "b.xlsx: skipped the sheet 'old'; add b.xlsx:old",
        ),
        ("cannot cache /home/me/lib/x.py", "cannot cache x.py"),
        (
            "column 'PT-4100' looks like a second identifier",
            "column [withheld] looks like a second identifier",
        ),
    ],
)
def test_messages(message, expected):
    assert rules(IDS, ["my data", "."]).message(message) == expected


def test_a_feature_that_holds_an_identifier():
    names = ["distance to PT-4100", "pt.4107.01", "PT-41000", "age", "bmi"]
    assert rules(IDS).names_samples(names).tolist() == [True, True, False, False, False]
