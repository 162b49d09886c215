"""The report in a real browser, and the plots that it is made of."""

import base64
import csv
import itertools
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
import sklearn
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.datasets import make_blobs

import kernelclust as kc
from kernelclust.io.dataset.assembly import Dataset
from kernelclust.plot.facts import Facts
from kernelclust.plot.style import colours
from kernelclust.report.figures import drawings
from kernelclust.report.findings import Findings
from kernelclust.report.outcomes import Survival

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
    assert len(page.addresses) == 7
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


def test_the_page_follows_the_readers_questions_and_its_figures_go_with_it(cli, study):
    kinds = study[1]
    months = np.random.default_rng(0).exponential(kinds.map({"basal": 5, "her2": 20, "luminal": 60}))
    clinic = pd.DataFrame({"$t$": months, "dead": "yes", "kind": kinds})
    clinic[3:].to_csv("clinic.csv")
    line = "fit genes.csv -k 2-4 --annotations clinic.csv --out run"
    cli(f"{line} --survival $t$,dead --figures svg")
    text = Page(Path("run/report.html").read_text().partition("<body>")[2]).text
    parts = [
        text.index(words) for words in ("clusters are\n", "How far to trust", "they go with", "How it was")
    ]
    assert parts == sorted(parts)
    assert not re.search(r"(?i)\bcut\b|kernel|njw|\bviews?\b|landmark", text[: parts[-1]])
    assert "Weight" not in text
    assert "lack of follow-up: 3 samples" in text
    methods = text.strip().splitlines()[-1]
    for words in "60 samples on 1 table", "3, was chosen from 2 to 4", "log-rank", "57 samples, 57 events":
        assert words in methods
    assert not re.search("batch|known|landmark|Kruskal|depth|Missing|weights", methods)

    figures = {path.stem: ElementTree.parse(path) for path in Path("run/figures").glob("*.svg")}
    assert figures.keys() >= {"embedding", "consensus", "heatmap", "survival", "annotation-1"}
    assert "$t$" in [node.text for node in figures["survival"].iterfind(".//{*}text")]
    Path("run/figures/mine.svg").write_text("mine")
    cli(f"{line} -k 1 -m kernel_kmeans --figures pdf --no-report --force")
    assert sorted(os.listdir("run/figures")) == ["embedding.pdf", "mine.svg"]
    assert Path("run/figures/embedding.pdf").read_bytes().startswith(b"%PDF")


def test_the_methods_of_another_run_are_its_own(cli, study):
    cli(
        "fit genes.csv lipids.csv -k 3 -m mvkkm --kernel rbf --scaling standard --out run",
        "--set=n_landmarks=30",
    )
    methods = Page(Path("run/report.html").read_text()).text.strip().splitlines()[-1]
    for words in "were standardised", "kernel k-means, on 2 rbf kernels", "fixed in advance", "30 landmarks":
        assert words in methods
    assert not re.search("vote|stability|Survival|annotation|prepared", methods)


def test_the_heat_map_has_the_markers_under_their_samples_annotations(study):
    views, kinds = study
    model = kc.KernelKMeans(3, random_state=0).fit(views)
    ax = kc.plot.heatmap(model, views, Figure().subplots(), annotations=kinds[::-1], n_markers=3)
    clusters, annotation, _, lipids = (np.asarray(image.get_array()) for image in ax.images)
    labels = np.sort(model.labels_)
    assert np.allclose(clusters[0], colours(3)[labels])
    assert kc.metrics.accuracy(labels, np.unique(annotation[0], axis=0, return_inverse=True)[1].ravel()) == 1
    rows = [label.get_text() for label in ax.get_yticklabels()][-3:]
    scores = views["lipids"][rows].apply(lambda column: (column - column.mean()) / column.std(ddof=0))
    assert sorted(rows) == ["l0", "l1", "l2"]
    assert np.allclose(pd.DataFrame(lipids.T).groupby(labels).mean(), scores.groupby(model.labels_).mean())
    assert scores.groupby(model.labels_).mean().idxmax().tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="no markers"):
        kc.plot.heatmap(kc.KernelKMeans(1).fit(views), views, Figure().subplots())


def test_a_view_keeps_its_whole_name_beside_short_markers(study):
    views = {"transcriptomics": study[0]["lipids"]}
    ax = kc.plot.markers(kc.KernelKMeans(3, random_state=0).fit(views), views, Figure().subplots())
    assert ax.get_yticklabels()[0].get_text().startswith("0 · transcriptomics: l")


@pytest.mark.parametrize(("n_clusters", "n_views"), [(2, 1), (40, 5)])
def test_no_text_of_a_figure_is_overprinted_or_cut_off(n_clusters, n_views):
    long = "A long name, such as Windows users and MATLAB give, number "
    X, y = make_blobs(240, 8 * n_views, centers=n_clusters, random_state=0)
    views = {f"{long}{v}": pd.DataFrame(X[:, v::n_views]).add_prefix(long) for v in range(n_views)}
    model = kc.KernelKMeans(n_clusters, n_init=1, random_state=0).fit(views)
    clinic = pd.DataFrame(
        {"t": 5000 * np.abs(X[:, 0]), "e": 1, long: [f"{long}{k % 5}" for k in y], "x": X[:, 1]}
    )
    data = Dataset(views, clinic.index, [], annotations=clinic.astype(str))
    with pytest.warns(UserWarning, match="coincide"):
        findings = Findings.of(data, Survival.read("t,e", data.annotations), np.arange(240), model)
    found = drawings(Facts(model, views), [f"{long}{k}" for k in range(n_clusters)], findings)
    for name, drawing in [
        *found.items(),
        ("phone", found["heatmap"].for_phones()),
    ]:
        figure, faults = drawing.figure, []
        figure.draw_without_rendering()
        axes = [each for ax in figure.axes for each in (*ax.child_axes, ax)]
        beyond = {  # matplotlib keeps ticks outside an axis's limits, and does not draw them
            label
            for axis in (axis for ax in axes for axis in (ax.xaxis, ax.yaxis))
            for tick, label in zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
            if not min(axis.get_view_interval()) <= tick <= max(axis.get_view_interval())
        }
        texts = [t for t in figure.findobj(Text) if t.get_visible() and t.get_text() and t not in beyond]
        boxes = [(text.get_text(), text.get_window_extent().padded(-1.5)) for text in texts]
        faults += [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4]
        faults += [(a, b) for (a, one), (b, other) in itertools.combinations(boxes, 2) if one.overlaps(other)]
        assert not faults, name


def test_the_embedding_under_pandas_output():
    X = make_blobs(60, 5, centers=5, random_state=0)[0]
    with sklearn.config_context(transform_output="pandas"):
        ax = kc.plot.embedding(kc.KernelKMeans(5).fit(X), X, Figure().subplots())
    assert (ax.get_xlabel(), ax.collections[0].get_offsets().shape) == ("t-SNE 1", (60, 2))
