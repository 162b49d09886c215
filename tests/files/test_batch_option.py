"""Where `batch` finds its columns."""

import tempfile
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import kernelclust as kc
from kernelclust.io.dataset.loading import Reading
from kernelclust.io.dataset.streaming import NewSamples

pytestmark = pytest.mark.pandas2


@pytest.fixture(autouse=True)
def _files(_in_scratch_folder):
    Path("a.csv").write_text("id,x,y,run\np,1.5,2,01\nq,2.5,3,02\nr,7.5,9,\n")
    Path("sheet.csv").write_text("id,site,run\nr,north,7\nq,south,8\np,north,9\n")
    Path("plate.csv").write_text("id,plate\nq,B\np,A\n")


def cells(batch):
    return batch.fillna("none").to_dict("list")


def test_a_batch_is_a_column_of_a_view_of_the_annotations_or_of_a_file():
    data = kc.io.read_views("a.csv", annotations="sheet.csv", batch=["run", "site", "plate.csv"])
    assert list(data.views["a"]) == ["x", "y"]
    assert data.batch.index.equals(data.sample_ids)
    assert cells(data.batch) == {
        "run": ["01", "02", "none"],
        "site": ["north", "south", "north"],
        "plate": ["A", "B", "none"],
    }
    assert kc.io.read_views("a.csv").batch is None


def test_batches_of_one_name_are_told_apart():
    data = kc.io.read_views("a.csv", batch=["a.csv:run", "sheet.csv:run"])
    assert cells(data.batch) == {"a.csv:run": ["01", "02", "none"], "sheet.csv:run": ["9", "8", "7"]}
    assert list(data.views["a"]) == ["x", "y"]


def test_an_unclear_batch_is_refused():
    with pytest.raises(ValueError, match=r"--batch: .*'site'"):
        kc.io.read_views("a.csv", annotations="sheet.csv", batch="sitte")
    with pytest.raises(ValueError, match=r"--batch: choose one column of sheet\.csv"):
        kc.io.read_views("a.csv", batch="sheet.csv")


def test_new_samples_have_the_same_batches():
    data = kc.io.read_views("a.csv", batch=["run", "plate.csv"])
    model = kc.KernelKMeans(2, random_state=0).fit(data.views)
    with tempfile.TemporaryFile() as scratch:
        new = NewSamples.read(model, ["a.csv"], Reading({}, {}), False, scratch, ["run", "plate.csv"])
    pd.testing.assert_frame_equal(new.batch, data.batch)


def test_the_recipe_keeps_the_batch(cli, study):
    pd.Series(["u", "v"] * 30, study[1].index, name="site").to_csv("site.csv")
    cli("fit genes.csv -k 3 --batch site.csv:site --no-report --out run")
    assert tomllib.loads(Path("run/recipe.toml").read_text())["input"]["batch"] == ["site.csv:site"]
