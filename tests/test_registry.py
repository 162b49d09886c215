"""The registry, against plugins that are really on the import path and really faulty."""

import itertools
import textwrap
import warnings
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest
from helpers import two_views
from joblib import parallel_config

import kernelclust as kc
from kernelclust import registry
from kernelclust.protocols import BasisKernel, DualSolution, SpectralProblem
from kernelclust.testing import run_checks

PLUGIN = """
import attrs, numpy as np, kernelclust as kc
from kernelclust.protocols import BasisKernel

{decorator}
class Mine(BasisKernel):
    '''A kernel of
    two lines.

    More.
    '''
    name = {name!r}
    power: int = 1
    def block(self, rows, training, state):
        return (rows @ training.T) ** self.power
    def diagonal(self, rows, state):
        return (rows**2).sum(axis=1) ** self.power
    {body}

@kc.hookimpl
def kernelclust_parts():
    return [Mine]

{after}
"""
_numbers = itertools.count()


def plugin(name="mine", body="", after="", decorator="@attrs.define"):
    return PLUGIN.format(name=name, body=body, after=textwrap.dedent(after), decorator=decorator)


@pytest.fixture(autouse=True)
def fresh_registry(monkeypatch):
    monkeypatch.setattr(registry, "_current", None)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay packages out as pip would, load the registry anew, and return the warnings that gave."""

    def install(**sources):
        for package, source in sources.items():
            module, record = f"plugin_{next(_numbers)}", tmp_path / f"{package}-1.2.dist-info"
            record.mkdir()
            (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.2\n")
            (record / "entry_points.txt").write_text(f"[kernelclust]\nparts = {module}\n")
            (tmp_path / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        registry._current = None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            registry.installed()
        return [str(warning.message) for warning in caught if warning.category is kc.KernelclustWarning]

    return install


def test_what_is_installed_loads_cleanly():
    assert registry.installed().problems == []
    assert all(row.summary and row.version for row in registry.listing())


def test_a_plugin_is_listed_and_usable(install):
    assert install(acme=plugin(body="aliases = ('ours',)")) == []
    rows = [row for row in registry.listing() if row.package == "acme"]
    assert [attrs.astuple(row) for row in rows] == [
        ("kernel", "mine", ("ours",), "acme", "1.2", {"power": 1}, "A kernel of two lines.")
    ]
    assert kc.part("kernel", "ours", power=2) == kc.part("kernel", "acme:mine", power=2)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import not_a_module", "failed to load: ModuleNotFoundError: No module named 'not_a_module'"),
        ("def broken(:", "failed to load: SyntaxError"),
        ("import sys; sys.exit('no licence')", "failed to load: SystemExit: no licence"),
        ("def kernelclust_parts(): return []", "no function marked with @kernelclust.hookimpl"),
        (plugin().replace("kernelclust_parts", "kernelclust_part"), "unknown hook 'kernelclust_part'"),
        (plugin().replace("kernelclust_parts()", "kernelclust_parts(kind)"), "{'kind'}"),
        (plugin().replace("return [Mine]", "return Mine"), "kernelclust_parts must return a list"),
        (plugin().replace("return [Mine]", "return [1 / 0]"), "ZeroDivisionError"),
        (plugin().replace("[Mine]", "[Mine()]"), "is not a class"),
        (plugin().replace("def diagonal", "def diag"), "kernel 'mine' (Mine) lacks diagonal"),
        (plugin().replace("training, state", "training"), "needs block(self, rows, training, state)"),
        (plugin().replace("(BasisKernel)", ""), "Mine has no valid `kind`"),
        (plugin().replace("name =", "name: str ="), "Mine has no name"),
        (plugin(decorator=""), "decorate the class with @attrs.define"),
        (plugin(name="a:b"), "cannot be called 'a:b'"),
        (plugin(body="aliases = 'other'"), "must be a tuple of names"),
        (plugin(body="takes = 'strings'"), "has takes = 'strings'"),
        (plugin(body="protocol_version = 2"), "kernel 'mine' (Mine) was written for protocol version 2"),
    ],
    ids=itertools.count(),
)
def test_a_faulty_plugin_is_reported_and_the_rest_load(install, source, reason):
    (problem,) = install(a_good=plugin("before"), faulty=source, z_good=plugin("after"))
    assert "faulty" in problem
    assert reason in problem
    assert {"before", "after", "rbf"} <= set(kc.available("kernel"))
    with pytest.raises(ValueError, match=r"(?s)unknown kernel 'mine'.*faulty"):
        kc.part("kernel", "mine")
    assert [(outcome.status, outcome.message) for outcome in run_checks("faulty")] == [("failed", problem)]


def test_a_half_removed_plugin_is_reported(install, tmp_path):
    (tmp_path / "gone-1.0.dist-info").mkdir()
    (tmp_path / "gone-1.0.dist-info/entry_points.txt").write_text("[kernelclust]\ngone = gone_module\n")
    (problem,) = install(acme=plugin())
    assert "No module named 'gone_module'" in problem
    assert "mine" in kc.available("kernel")


def test_a_faulty_part_does_not_take_its_package_with_it(install):
    (problem,) = install(acme=plugin().replace("[Mine]", "[dict, Mine]"))
    assert "dict" in problem
    assert "mine" in kc.available("kernel")


@pytest.mark.parametrize("source", [plugin("rbf"), plugin(body="aliases = ('rbf',)")], ids=["name", "alias"])
def test_no_plugin_takes_a_built_in_name(install, source):
    (problem,) = install(acme=source)
    assert "'rbf' is claimed by both kernelclust and acme" in problem
    assert type(kc.part("kernel", "rbf")).__name__ == "RBF"
    assert type(kc.part("kernel", "acme:rbf")).__name__ == "Mine"


def test_a_second_plugin_never_takes_over_a_name_or_a_saved_model(install, tmp_path):
    install(zeta=plugin())
    views, _ = two_views()
    model = kc.KernelKMeans(kernels="mine", random_state=0).fit(views)
    kc.save(model, tmp_path / "model.kcm")
    (problem,) = install(acme=plugin().replace("return (rows @", "return -(rows @"))
    assert "'mine' is claimed by both acme and zeta" in problem
    with pytest.raises(ValueError, match="say 'acme:mine' or 'zeta:mine'"):
        kc.part("kernel", "mine")
    assert {"acme:mine", "zeta:mine"} <= set(kc.available("kernel"))
    np.testing.assert_array_equal(kc.load(tmp_path / "model.kcm").predict(views), model.labels_)


def test_a_missing_plugin_is_named():
    with pytest.raises(ValueError, match="'rbf' needs the plugin acme, which is not installed"):
        kc.part("kernel", "acme:rbf")


def test_a_plugin_may_use_the_registry_while_it_is_imported(install):
    assert (
        install(acme=plugin(decorator="@kc.register\n@attrs.define", after="kc.part('kernel', 'rbf')")) == []
    )
    assert registry.installed().find("kernel", "mine").package == "acme"


def test_an_interrupted_load_starts_again(install):
    once = "import pathlib\nif not (mark := pathlib.Path(__file__ + '.seen')).exists():\n    mark.touch()"
    with pytest.raises(KeyboardInterrupt):
        install(acme=f"{once}; raise KeyboardInterrupt\n{plugin()}")
    assert "mine" in kc.available("kernel")


def test_threads_share_one_complete_registry():
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(kc.available, ["weighting"] * 4))
    assert answers == [kc.available("weighting")] * 4


CANDIDATES = """
@kc.hookimpl
def kernelclust_candidates(n_clusters):
    return [{"kernel": {"name": "mine", "power": 2 * n_clusters}}]
"""


def test_plugins_offer_candidates_and_one_that_fails_is_named(install):
    install(acme=plugin(after=CANDIDATES), faulty=plugin("other", after=CANDIDATES.replace("2 *", "None *")))
    with pytest.warns(
        kc.KernelclustWarning, match="plugin faulty:parts failed to offer candidates: TypeError"
    ):
        offers = registry.installed().candidates(n_samples=60, n_clusters=2)
    assert offers == [("acme", {"kernel": {"name": "mine", "power": 4}})]


def notebook_cell(part_name="dot", power=1):
    @kc.register
    @attrs.define
    class Dot(BasisKernel):
        name = part_name

        def block(self, rows, training, state):
            return (rows @ training.T) ** power

        def diagonal(self, rows, state):
            return (rows**2).sum(axis=1) ** power

    return Dot


def test_a_part_registered_at_run_time_can_be_redefined():
    notebook_cell()
    second = notebook_cell(power=2)
    assert type(kc.part("kernel", "dot")) is second


def test_a_part_registered_at_run_time_replaces_nothing():
    before = kc.available("kernel")
    with pytest.raises(ValueError, match="'rbf' is claimed by both kernelclust and run-time"):
        notebook_cell("rbf")
    assert kc.available("kernel") == before


def test_a_part_registered_at_run_time_reaches_worker_processes():
    @kc.register
    @attrs.define
    class Shorter(type(kc.part("label_search", "least_confident"))):
        name = "shorter"

    views, _ = two_views()
    model = kc.RMKC(label_search={"name": "shorter", "length": 5}, n_init=2, random_state=0)
    expected = model.fit(views).objective_
    with parallel_config(backend="loky"):
        assert model.set_params(n_jobs=2).fit(views).objective_ == expected


def test_a_model_with_a_run_time_part_opens_once_it_is_registered_again(tmp_path):
    notebook_cell()
    views, _ = two_views()
    model = kc.KernelKMeans(kernels="dot", random_state=0).fit(views)
    kc.save(model, tmp_path / "model.kcm")
    registry._current = None
    with pytest.raises(ValueError, match="'dot' was registered at run time"):
        kc.load(tmp_path / "model.kcm")
    notebook_cell()
    np.testing.assert_array_equal(kc.load(tmp_path / "model.kcm").predict(views), model.labels_)


@pytest.mark.parametrize(
    ("kind", "spec", "message"),
    [
        ("kernel", "rfb", "unknown kernel 'rfb'. Did you mean 'rbf'\\? Known: .*linear"),
        ("kernels", "rbf", "Did you mean 'kernel'"),
        ("kernel", {"name": "rbf", "gamma": 1}, "unknown parameter 'gamma'.* Known: sigma"),
        ("kernel", {"name": "rbf", "sigma": -1}, "kernel 'rbf' with .*sigma must be a positive"),
        ("kernel", {"sigma": 1}, "needs a 'name'"),
        ("kernel", BasisKernel, "is a class; pass an instance"),
        ("solver", 3, "3 is not a solver: it lacks prepare, tol"),
    ],
)
def test_a_bad_specification_is_explained(kind, spec, message):
    with pytest.raises(ValueError, match=message):
        registry.resolve(kind, spec)


def spoiled(kind, name, method, spoil):
    """A built-in part, renamed, whose one method has its result spoiled."""
    base = type(kc.part(kind, name))
    members = {"name": "culprit", method: lambda self, *given: spoil(getattr(base, method)(self, *given))}
    return type("Culprit", (base,), members)()


def spoiled_solver(spoil):
    class Prepared:
        def __init__(self, inner):
            self.inner = inner

        def solve(self, *given):
            found = self.inner.solve(*given)
            return DualSolution(spoil(found.beta), found.kernel_beta, found.bias, True)

    return spoiled("solver", "smo", "prepare", Prepared)


SPOILS = {"nan": lambda values: values * np.nan, "shape": lambda values: values[:-1], "none": lambda _: None}
SITES = [
    *[(name, "kernels", "kernel", "rbf", "block") for name in ("RMKC", "WeightedKernelPCA", "KernelKMeans")],
    ("MVKKM", "kernels", "kernel", "rbf", "diagonal"),
    *[(name, "combiner", "combiner", "linear", "combine") for name in ("RMKC", "WeightedKernelPCA")],
    ("RMKC", "combiner", "combiner", "linear", "gradient"),
    ("WeightedKernelPCA", "weighting", "weighting", "njw", "extend"),
]


@pytest.mark.parametrize("spoil", SPOILS)
@pytest.mark.parametrize(("estimator", "parameter", "kind", "name", "method"), SITES)
def test_a_part_that_returns_rubbish_is_blamed(estimator, parameter, kind, name, method, spoil):
    model = getattr(kc, estimator)(**{parameter: spoiled(kind, name, method, SPOILS[spoil])})
    with pytest.raises(ValueError, match=f"{kind} 'culprit'.* returned"):
        model.fit(two_views()[0])


@pytest.mark.parametrize("spoil", SPOILS)
@pytest.mark.parametrize("estimator", ["RMKC", "MMC", "IterSVR", "MKLClassifier"])
def test_a_solver_that_returns_rubbish_is_blamed(estimator, spoil):
    with pytest.raises(ValueError, match=r"solver 'culprit' (returned|must return)"):
        getattr(kc, estimator)(solver=spoiled_solver(SPOILS[spoil])).fit(*two_views())


@pytest.mark.parametrize("operator", [np.eye(3), np.full((60, 60), np.nan)], ids=["shape", "nan"])
def test_a_weighting_that_poses_rubbish_is_blamed(operator):
    weighting = spoiled("weighting", "njw", "problem", lambda _: SpectralProblem(operator))
    with pytest.raises(ValueError, match="weighting 'culprit'"):
        kc.WeightedKernelPCA(weighting=weighting, criterion=None).fit(two_views()[0])


@pytest.mark.parametrize("n_clusters", [2, 3])
def test_a_search_that_makes_things_worse_is_blamed(n_clusters):
    class Vandal:
        kind, name = "label_search", "culprit"

        def search(self, objective, limit, fixed, rng):
            objective.flip(int(objective.margins.argmax()))

    with pytest.raises(ValueError, match="label search 'culprit' raised J"):
        kc.RMKC(n_clusters, label_search=Vandal(), random_state=0).fit(two_views(200)[0]["noise"])
