"""Identifiers that nearly match."""

import re

import pandas as pd
import pytest
from published import COUNTS, KINDS, SAMPLES, feature_counts

import kernelclust as kc
from kernelclust.io import read_views
from kernelclust.io.dataset.spellings import as_r_writes

pytestmark = pytest.mark.pandas2
PATIENTS = [f"TCGA-AB-{number:04}" for number in range(12)]


def write(name, ids):
    COUNTS[: len(ids)].set_axis(pd.Index(ids, name="id")).add_prefix(name).to_csv(f"{name}.csv")
    return f"{name}.csv"


def test_names_are_changed_as_r_documents():
    # The examples of ?make.names, and its rules on digits and dots.
    names = {"a and b": "a.and.b", "a-and-b": "a.and.b", "a_and_b": "a_and_b", "007": "X007", "_a": "X_a"}
    names |= {".2way": "X.2way", ".a": ".a", "-1": "X.1", "Köln": "Köln"}
    assert {name: as_r_writes(name) for name in names} == names


@pytest.mark.parametrize("order", [1, -1])
def test_names_that_r_changed_meet_the_originals(order):
    tables = [
        write("a", ["S1", "S-2", "3", "S 4", "only-a"]),
        write("b", ["S.4", "X3", "S.2", "S1", "only.b"]),
    ]
    pd.Series(list("uv"), ["S.2", "X3"], name="kind").to_csv("kinds.csv")
    with pytest.warns(kc.KernelclustWarning, match="matched 3 of the identifiers.*'S.2' as 'S-2'"):
        data = read_views(*tables[::order], labels="kinds.csv")
    assert data.views["b"].index.tolist() == ["S 4", "3", "S-2", "S1", "only.b"]
    assert (len(data.sample_ids), data.labels.dropna().to_dict()) == (6, {"S-2": "u", "3": "v"})


def test_doubtful_spellings_stay_apart():
    with pytest.warns(kc.KernelclustWarning, match=r"stay apart: 'A\+ / A- / A\.'"):
        assert len(read_views(write("a", ["s", "A+", "A-"]), write("b", ["s", "A."])).sample_ids) == 4
    assert len(read_views(write("a", ["s", "A+"]), write("b", ["s", "A-"])).sample_ids) == 3
    assert len(read_views(write("a", ["s", "A-1", "A.1"]), write("b", ["s", "A.1"])).sample_ids) == 3


@pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
def test_the_paths_of_alignments_meet_their_samples():
    name = feature_counts(counts=COUNTS.rename(index="/data/star/{}.sorted.bam".format))
    pd.Series(KINDS, SAMPLES, name="kind")[::-1].to_csv("kinds.csv")
    assert read_views(name, labels="kinds.csv").labels.tolist() == list(KINDS)
    assert read_views(name, write("b", SAMPLES)).sample_ids.tolist() == SAMPLES


@pytest.mark.filterwarnings("ignore:.*another spelling")
@pytest.mark.parametrize(
    ("patients", "samples"),
    [
        (PATIENTS, [f"{name}-01A" for name in PATIENTS]),
        (PATIENTS, [f"{name}-01A".replace("-", ".") for name in PATIENTS]),
        ([f"p{number}" for number in range(12)], [f"p{number}_tumour" for number in range(12)]),
    ],
)
@pytest.mark.parametrize("as_view", [True, False])
def test_the_error_suggests_a_pattern_that_works(patients, samples, as_view):
    files = [write("a", samples), write("b", patients[::-1])]

    def read(**options):
        return (
            read_views(*files, **options)
            if as_view
            else read_views(files[0], annotations=files[1], **options)
        )

    with pytest.raises(ValueError, match="12 would meet if cut with --id-pattern") as refusal:
        read()
    data = read(id_pattern=re.search("--id-pattern '(.*?)'", str(refusal.value))[1])
    assert list(map(as_r_writes, data.sample_ids)) == list(map(as_r_writes, patients))
    second = data.views["b"].loc[data.sample_ids] if as_view else data.annotations
    assert second["bG0"].astype(int).tolist() == COUNTS["G0"].tolist()[::-1]


def test_two_samples_of_one_patient_are_never_merged_in_silence():
    write("a", ["P1-01", "P2-01", "P1-06"]), write("b", ["P1", "P2"]), write("c", ["P1-11", "P2-01A"])
    with pytest.raises(
        ValueError, match=r"a\.csv: --id-pattern would make one sample, 'P1', of 'P1-01', 'P1-06'"
    ):
        read_views("a.csv", "b.csv", id_pattern="P.")
    assert read_views("a.csv", "b.csv", id_pattern="(P.)-01").sample_ids.tolist() == ["P1", "P2", "P1-06"]
    with pytest.warns(kc.KernelclustWarning, match="different views: 'P1-01 = P1-11'$"):
        read_views(write("a", ["P1-01", "P2-01"]), "c.csv", id_pattern="P.")
    sheet = pd.DataFrame({"sex": list("FMF"), "site": list("uvw")}, ["P1-01", "P2-01", "P1-06"])
    sheet.to_csv("sheet.csv")
    with pytest.warns(kc.KernelclustWarning, match="joins rows that differ.*'P1'"):
        annotations = read_views("b.csv", annotations="sheet.csv", id_pattern="P.").annotations
    assert annotations.fillna("").to_numpy().tolist() == [["F", ""], ["M", "v"]]


def test_a_bad_pattern_is_refused():
    for pattern, message in ("(", "is not a regular expression"), ("^x", "matches no identifier"):
        with pytest.raises(ValueError, match=f"--id-pattern .* {message}"):
            read_views(write("a", SAMPLES), id_pattern=pattern)


def test_a_pattern_in_fit_in_the_recipe_and_in_predict(cli, clusters):
    write("a", [f"{name}-01" for name in PATIENTS]), write("b", PATIENTS)
    cli("fit a.csv b.csv --id-pattern TCGA-..-.... -k 2 -m kernel_kmeans --no-report --out a")
    cli("fit --recipe a/recipe.toml --no-report --out b")
    cli("predict a/model.kcm a.csv b.csv --out c")  # the model remembers it
    assert clusters("a").index.tolist() == PATIENTS
    assert clusters("a").to_dict() == clusters("b").to_dict() == clusters("c").to_dict()
