"""The report in a real browser, and the plots that it is made of."""

import base64
import csv
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import kernelclust as kc
from kernelclust.plot.style import colours
from kernelclust.report.association import associate

SCRIPT = "<script>document.write('ran')</script>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + "\n"


@pytest.fixture
def awkward_run(cli, study):
    tables, kinds = study
    names = {f"p{i}": f"{SCRIPT}{i}" for i in range(4, 60)} | {"p0": "=1+1", "p1": "a;=1+1", "p2": "-5"}
    genes = tables["genes"].rename(index=names, columns={"g0": "=1+1", "g1": "$x$", "g2": SCRIPT})
    genes.to_csv("genes.csv")
    clinic = pd.DataFrame({SCRIPT: kinds.replace("her2", r"$\bad$"), "age": np.arange(60) + 0.5})
    clinic.rename(index=names)[::-1].to_csv("clinic.csv")
    cli("fit $v$=genes.csv --annotations clinic.csv --out run")
    return Path("run")


def test_the_report_in_a_browser(awkward_run, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    options = "--headless --no-sandbox --disable-gpu --disable-background-networking --window-size=1280,1900"
    command = [
        browser,
        *options.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    address = (awkward_run / "report.html").absolute().as_uri()
    shown = subprocess.run(
        [*command, "--dump-dom", "--screenshot=page.png", address], capture_output=True, timeout=120
    )
    page = Page(shown.stdout.decode())
    assert "script" not in page.tags
    for words in (
        SCRIPT,
        "3 clusters among 60",
        "The structure is clear",
        "Consensus",
        "Stability of each cluster",
        "Marker features",
        "Cramér",
    ):
        assert words in page.text
    assert len(page.addresses) == 8
    assert all(address.startswith("data:image/svg+xml") for address in page.addresses)
    pixels = matplotlib.image.imread("page.png")[..., :3]
    for colour in colours(3):  # the bars of the three clusters were really drawn
        assert (np.abs(pixels - colour).max(axis=2) < 0.01).sum() > 2000


def test_users_text_stays_text_in_plots_and_spreadsheets(awkward_run, cli, clusters):
    pictures = Page((awkward_run / "report.html").read_text()).addresses
    drawings = [ElementTree.fromstring(base64.b64decode(address.partition(",")[2])) for address in pictures]
    drawn = " ".join(node.text or "" for svg in drawings for node in svg.iterfind(".//{*}text"))
    assert all(text in drawn for text in ("$v$", "$x$", r"$\bad$", "<script>"))
    for name in "labels.csv", "markers.csv", "profiles.csv":
        text = (awkward_run / name).read_text()
        assert "'=1+1" in text
        for sep in ",;":
            assert not any(
                re.match("[=+@]", cell)
                for row in csv.reader(text.splitlines(), delimiter=sep)
                for cell in row
            )
    assert "-5" in clusters("run")
    assert kc.io.read_views("genes.csv", labels="run/labels.csv:cluster").labels.notna().all()


@pytest.mark.parametrize(
    "model",
    [
        kc.RMKC(3, n_init=1),
        kc.WeightedKernelPCA("auto"),
        kc.MVSpec(3),
        kc.KernelKMeans(3, n_landmarks=30),
        kc.AutoCluster(3, n_landmarks=30),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_kernel_plot_has_the_clusters_on_its_diagonal(study, model):
    views, _ = study
    model.set_params(random_state=0).fit(views)
    shuffled = {name: view[::-1] for name, view in views.items()}
    matrix = kc.plot.kernel(model, shuffled, Figure().subplots()).images[0].get_array()
    by_kernel = model.landmarks_ is not None and not isinstance(model, kc.AutoCluster)
    labels = np.sort(model.labels_[model.landmarks_] if by_kernel else model.labels_)
    means = pd.DataFrame(matrix).groupby(labels).mean().T.groupby(labels).mean().to_numpy()
    assert means.argmax(axis=1).tolist() == [0, 1, 2]
    points = kc.plot.embedding(model, views, Figure().subplots()).collections[0].get_offsets()
    assert points.shape == (len(labels), 2)


def test_plots_show_the_models_own_numbers(study):
    views, kinds = study
    model = kc.RMKC(3, random_state=0).fit(views)

    def draw(function, *arguments):
        ax = Figure().subplots()
        assert function(model, *arguments, ax=ax) is ax
        return ax

    assert [bar.get_width() for bar in draw(kc.plot.cluster_sizes).patches] == [20, 20, 20]
    assert [bar.get_width() for bar in draw(kc.plot.view_weights).patches] == model.view_weights_.tolist()
    assert draw(kc.plot.curve).lines[0].get_ydata().tolist() == model.objective_history_.tolist()
    assert sum(bar.get_height() for bar in draw(kc.plot.confidence, views).patches) == 60
    assert [text.get_text() for text in draw(kc.plot.annotation, kinds[::-1]).texts] == ["20"] * 3
    with pytest.raises(ValueError, match="60 samples that the model was fitted on"):
        draw(kc.plot.kernel, {name: view[:10] for name, view in views.items()})


@pytest.mark.parametrize("options", ["-k 1", "-k 1 -m rmkc", "-k 6 -m kernel_kmeans"])
def test_a_report_for_one_cluster_and_for_many(cli, study, options):
    cli(f"fit genes.csv {options} --annotations lipids.csv --out run")
    assert f"{options[3]} cluster" in Path("run/report.html").read_text()


def test_association_with_annotations():
    labels = np.repeat([0, 1], 20)
    assert associate(labels, pd.Series(["a"] * 20 + ["b"] * 20)).strength == pytest.approx(1)
    assert associate(labels, pd.Series(["a", "b"] * 20)).strength == pytest.approx(0)
    ages = np.random.default_rng(0).normal(50 + 5 * labels, 5)
    found = associate(labels, pd.Series(ages).astype(str))
    explained = stats.spearmanr(labels, ages).statistic ** 2
    assert found.strength**2 == pytest.approx(1 - (1 - explained) * 39 / 38)  # as an adjusted R²
