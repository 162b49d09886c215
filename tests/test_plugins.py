"""The packages in plugins/ use only public names, and their parts work wherever a built-in one does."""

import ast
import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from joblib import parallel_config
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

import kernelclust as kc
from kernelclust.cli import main

PLUGINS = Path(__file__).parents[1] / "plugins"
PUBLIC = (
    "kernelclust",
    "kernelclust.io",
    "kernelclust.protocols",
    "kernelclust.testing",
    "kernelclust.testing.strategies",
)
TRUTH = np.tile([0, 1], 15)


def private_names(source):
    """The names that this code takes from kernelclust, but which no public module exports."""
    public = {f"{module}.{name}" for module in PUBLIC for name in importlib.import_module(module).__all__}
    nodes, aliases, used = list(ast.walk(ast.parse(source))), {}, set()
    for node in nodes:
        if isinstance(node, ast.Import):
            aliases |= {name.asname or name.name: name.name for name in node.names}
        elif isinstance(node, ast.ImportFrom):
            aliases |= {name.asname or name.name: f"{node.module}.{name.name}" for name in node.names}
    for node in nodes:
        if isinstance(node, ast.Attribute) and aliases.get(ast.unparse(node.value)) in PUBLIC:
            used.add(f"{aliases[ast.unparse(node.value)]}.{node.attr}")
    ours = {name for name in {*used, *aliases.values()} if name.partition(".")[0] == "kernelclust"}
    return ours - public - set(PUBLIC)


def test_plugins_use_only_public_names():
    sources = {path: path.read_text() for path in PLUGINS.glob("kernelclust-*/**/*.py")}
    assert len(sources) > 10
    assert {path: names for path, source in sources.items() if (names := private_names(source))} == {}
    cheat = "import kernelclust as kc; from kernelclust.protocols import checked; kc.registry.installed()"
    assert private_names(cheat) == {"kernelclust.protocols.checked", "kernelclust.registry"}


def samples(seed):
    """Sequences, series of unequal length and counts, each telling the two groups apart."""
    rng, ids = np.random.default_rng(seed), pd.Index([f"s{n}" for n in range(len(TRUTH))], name="sample")
    motifs = np.array([["GATT", "ACAT", "TAGA"], ["CCGG", "GCGC", "CGTC"]])
    sequences = ["".join(rng.choice(motifs[group], rng.integers(15, 25))) for group in TRUTH]
    times = [np.linspace(0, 6, rng.integers(14, 18)) for _ in TRUTH]
    series = [np.sin(t * (1 + 2 * g)) + rng.normal(0, 0.1, len(t)) for t, g in zip(times, TRUTH, strict=True)]
    counts = rng.poisson(np.array([[30, 20, 9, 5, 2, 1], [1, 5, 2, 30, 9, 20]])[TRUTH])
    return {
        "reads": pd.Series(sequences, ids, name="sequence"),
        "pulse": pd.DataFrame(series, ids).add_prefix("t"),
        "gut": pd.DataFrame(counts, ids).add_prefix("taxon"),
    }


KERNELS = {
    "reads": {"name": "spectrum", "k": 4},
    "pulse": ["global_alignment", "shift_invariant"],
    "gut": ["tanimoto", "bray_curtis", "aitchison", "spearman"],
}
MARGIN_PARTS = {"combiner": "anova", "solver": "active_set", "label_search": "exchange", "n_init": 2}
MODELS = {
    "RMKC": MARGIN_PARTS,
    "WeightedKernelPCA": {"combiner": "anova", "weighting": "diffusion"},
    "AutoCluster": {},
    "MVKKM": {},
    "SimpleMKKM": {},
    "IterSVR": {"solver": "active_set"},
}


@pytest.mark.parametrize("name", MODELS)
def test_by_name_and_in_a_saved_model(name, tmp_path):
    views, new = samples(0), samples(1)
    for each in (views, new):
        each["pulse"] = each["pulse"].apply(lambda row: row.dropna().to_numpy(), axis=1)  # ragged
    model = getattr(kc, name)(2, kernels=KERNELS, random_state=0, **MODELS[name]).fit(views)
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    kc.save(model, tmp_path / "model.kcm")
    np.testing.assert_array_equal(kc.load(tmp_path / "model.kcm").predict(new), model.labels_)


def test_on_landmarks():
    model = kc.WeightedKernelPCA(kernels=KERNELS, weighting="diffusion", n_landmarks=16, random_state=0)
    assert adjusted_rand_score(TRUTH, model.fit_predict(samples(0))) == 1
    assert len(model.landmarks_) == 16


def test_in_worker_processes():
    counts = samples(0)["gut"]
    model = kc.RMKC(kernels=KERNELS["gut"], random_state=0, **MARGIN_PARTS)
    expected = model.fit(counts).objective_
    with parallel_config(backend="loky"):
        assert model.set_params(n_jobs=2).fit(counts).objective_ == expected
    # Here the workers get names, and must find the plugins for themselves.
    grid = {"kernels": ["aitchison"], "kernels__sigma": [1e-3, 3.0]}
    search = GridSearchCV(
        kc.KernelKMeans(random_state=0), grid, scoring="adjusted_rand_score", cv=2, n_jobs=2
    )
    assert search.fit(counts, TRUTH).best_params_["kernels__sigma"] == 3.0
    assert search.best_score_ == 1


RECIPE = """
method = "rmkc"
n_clusters = 2
combiner = "anova"
solver = { name = "active_set", tol = 1e-5 }
label_search = "exchange"
n_init = 2

[kernels]
reads = { name = "spectrum", k = 4 }
pulse = "global_alignment"
gut = ["bray_curtis", "aitchison"]
"""


def kernelclust(*arguments):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments])
    assert result.exit_code == 0, result.output
    return result.output


def test_in_a_recipe_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, folder in enumerate([Path("old"), Path("new")]):
        folder.mkdir()
        for name, view in samples(seed).items():
            view.to_csv(folder / f"{name}.csv")
    Path("recipe.toml").write_text(RECIPE)
    kernelclust("fit", *Path("old").iterdir(), "--recipe", "recipe.toml", "--out", "run")
    kernelclust("predict", "run/model.kcm", *Path("new").iterdir(), "--out", "later")
    for folder in ("run", "later"):
        assert adjusted_rand_score(TRUTH, pd.read_csv(f"{folder}/labels.csv")["cluster"]) == 1
    assert "kernelclust-timeseries" in Path("run/recipe.toml").read_text()


@pytest.mark.parametrize("options", ["-k 2", "-k auto", "-k 2 --set n_landmarks=16"])
def test_the_templates_method_on_the_command_line(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site = np.arange(60) // 30
    for seed, name in enumerate(["old", "new"]):  # the sites lie further apart than the clusters
        values = np.random.default_rng(seed).normal(size=(60, 4)) + 20 * site[:, None]
        table = pd.DataFrame(values + 8 * np.eye(2, 4)[np.tile(TRUTH, 2)]).add_prefix("x").assign(site=site)
        Path(name).mkdir()
        table.rename(index=f"{name}{{}}".format).to_csv(f"{name}/blood.csv", index_label="sample")
    kernelclust(*f"fit old/blood.csv -m k_medoids --set restarts=2 --batch site {options} --out run".split())
    kernelclust("fit", "--recipe", "run/recipe.toml", "--no-report", "--out", "again")
    kernelclust("predict", "run/model.kcm", "new/blood.csv", "--batch", "site", "--out", "later")
    first, *others = (pd.read_csv(f"{folder}/labels.csv")["cluster"] for folder in ("run", "again", "later"))
    assert adjusted_rand_score(np.tile(TRUTH, 2), first) == 1
    assert all(first.equals(labels) for labels in others)
    assert all(text in Path("again/recipe.toml").read_text() for text in ("restarts = 2", "-template"))
    assert "k_medoids" in Path("run/report.html").read_text("utf-8")
    compared = kernelclust("compare", "old/blood.csv", "-m", "k_medoids,wkpca", "--batch=site", "-k2")
    assert ["k_medoids", "1.00", "1.00"] in [line.split() for line in compared.splitlines()]


def test_the_templates_member_in_a_saved_model(tmp_path):
    model = kc.AutoCluster(2, candidates=["ward", {"name": "density_peaks", "quantile": 0.1}])
    kc.save(model.fit(samples(0)["gut"]), tmp_path / "model.kcm")
    loaded = kc.load(tmp_path / "model.kcm")
    assert loaded.candidates_.set_index("candidate")["agreement"]["density_peaks(quantile=0.1)"] == 1
    assert adjusted_rand_score(TRUTH, loaded.predict(samples(1)["gut"])) == 1


def test_the_command_line_lists_and_checks_them():
    listed = kernelclust("plugins")
    assert all(text in listed for text in ("spectrum", "kernelclust-bio", "k=3", "The cosine between"))
    assert all(text in listed for text in ("reader", "mothur", "cell_ranger"))
    assert "passed  reader 'mothur': round trip" in kernelclust("plugins", "check", "mothur")
    assert "passed  weighting 'diffusion': exact extension" in kernelclust("plugins", "check", "diffusion")
    assert "passed  preparation 'angles': sparse views" in kernelclust("plugins", "check", "angles")


def test_a_plugin_offers_autocluster_a_candidate(monkeypatch):
    class Plugin:
        @kc.hookimpl
        def kernelclust_candidates(self, n_samples, n_clusters):
            return [{"kernel": {"name": "spearman", "degree": 8}, "weighting": "diffusion"}]

    monkeypatch.setattr("kernelclust.registry._current", None)
    importlib.import_module("kernelclust.registry").installed().manager.register(Plugin(), "acme:offers")
    model = kc.AutoCluster(2, random_state=0).fit(samples(0)["gut"])
    assert "spearman" in model.candidates_.to_string()
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
