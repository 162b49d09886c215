"""The memory budget on wide and categorical data, the limits of a container, and gaps in large data."""

import numpy as np
import pandas as pd
import pytest
from helpers import peak_bytes
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from tables import categories, wide_table

import kernelclust as kc
from kernelclust._numeric.arrays import pooled_moments
from kernelclust._numeric.denoise import Denoiser
from kernelclust.cohorts.correction import weighted_sums
from kernelclust.data import free_memory
from kernelclust.data.columns.column import Column
from kernelclust.data.columns.table import Columns
from kernelclust.data.table import View
from kernelclust.features.imputation import fill
from kernelclust.features.points import Points

BUDGET = 20e6


def prepared(n_clusters, **settings):
    settings = {"preparation": "auto", "memory_budget": BUDGET, "random_state": 0} | settings
    return kc.KernelKMeans(n_clusters, **settings)


@pytest.fixture(scope="module")
def wide():
    X, truth = wide_table(200, 40_000)
    prepared(4).fit(
        X[:, :200] + (batch := np.arange(200) // 100)[:, None], batch=batch
    )  # compiling is no part of a fit
    return X, truth


@pytest.mark.parametrize("kind", ["measurements", "gaps in batches"])
def test_a_wide_fit_takes_no_more_than_the_budget_and_the_model(wide, kind):
    rng = np.random.default_rng(0)
    (X, truth), batch, model = wide, None, prepared(4)
    if kind == "gaps in batches":
        batch = np.arange(200) // 100
        X = X + np.outer(batch, rng.normal(0, 0.5, X.shape[1]))
        X[::3, ::7] = np.nan
    kept = 150 * X[0].nbytes  # 50 axes and 100 rows
    assert peak_bytes(lambda: model.fit(X, batch=batch)) < BUDGET + kept + 20 * X[0].nbytes
    assert adjusted_rand_score(truth, model.labels_) == 1


def test_categories_are_never_all_dense():
    (X, truth), model = categories(12_000, 10), prepared(5, n_landmarks=100, memory_budget="50MB")
    assert peak_bytes(lambda: model.fit(X)) < 50e6 + 15e6  # the indicators are 96 MB, and the model under 15
    assert adjusted_rand_score(truth, model.labels_) > 0.85


def test_categories_are_read_as_indicators_with_a_gap_in_every_level():
    frame = pd.DataFrame(
        {"a": ["x", "y", None, "x", "new"], "n": [0, 1.5, 2, np.nan, 4], "b": [*"ppq", None, "q"]}
    )
    types = Columns({0: Column("flag", ["x", "y"], exact=True), 2: Column("flag", ["p", "q"], exact=True)})
    found = types.encode("v", frame)
    view = View("v", "mixed", found.values, leaders=found.leaders)
    nan = np.nan
    expected = [
        [1, 0, 0, 1, 0],
        [0, 1, 1.5, 1, 0],
        [nan, nan, 2, 0, 1],
        [1, 0, nan, nan, nan],
        [0, 0, 4, 0, 1],
    ]
    np.testing.assert_array_equal(view.read(), expected)
    np.testing.assert_array_equal(view.take(np.array([3, 2])).read(), np.array(expected)[[3, 2]])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_very_wide_table_has_the_components_of_pca(store):
    X = wide_table(24, 33_000)[0] + 3
    denoiser = Denoiser.fit([store(X[:20])], 20)
    found = denoiser.transform(store(X[20:]))[:, :3]
    expected = PCA(3, svd_solver="full").fit(X[:20]).transform(X[20:])
    np.testing.assert_allclose(np.abs(found / denoiser.shrinkage[:3]), np.abs(expected), atol=0.01)


def test_pieces_give_the_moments_and_sums_of_the_whole():
    rng = np.random.default_rng(0)
    X, batches, estimator = rng.normal(1e6, 1, (30, 4)), np.arange(30) % 3, rng.normal(size=(3, 30))
    X[rng.random(X.shape) < 0.2], X[:10, 0], X[batches == 1, 1] = np.nan, np.nan, np.nan
    pieces, frame = np.split(X, [10, 11]), pd.DataFrame(X)
    np.testing.assert_allclose(pooled_moments(pieces), [frame.mean(), frame.var(ddof=0)], rtol=1e-8)
    filled = frame.fillna(frame.groupby(batches).transform("mean")).fillna(frame.mean())
    np.testing.assert_allclose(weighted_sums(estimator, pieces, batches), estimator @ filled.to_numpy())


@pytest.mark.parametrize("widths", [(3,), (20,), (6, 9)])
def test_many_donors_give_the_means_that_brute_force_finds(widths):
    rng = np.random.default_rng(0)
    donors, rows = ([rng.normal(size=(n, width)) for width in widths] for n in (300, 60))
    has, views = np.ones((len(widths), 300), dtype=bool), np.repeat(range(len(widths)), widths)
    has[1:, ::3] = False
    for block in donors[1:]:
        block[::3] = 0
    rows[0][:, 1:][rng.random((60, widths[0] - 1)) < 0.4] = np.nan
    theirs, expected = np.hstack(donors), np.hstack(rows)
    for row in expected:
        shared = ~np.isnan(row) & has[views].T
        distances = np.where(shared, (row - theirs) ** 2, 0).sum(axis=1) / (shared @ (theirs**2).mean(axis=0))
        row[np.isnan(row)] = theirs[distances.argsort()[:5]].mean(axis=0)[np.isnan(row)]
    np.testing.assert_allclose(fill(Points.complete(rows), Points(donors, has)).matrix(), expected)


VERSION_2 = "0::/pod/box", "", "memory.max", "memory.current", "inactive_file", "max"
VERSION_1 = (
    "5:cpu,cpuacct:/\n4:memory:/pod/box",
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    "total_inactive_file",
    2**63 - 4096,
)


@pytest.fixture
def container(tmp_path, monkeypatch):
    def limit(version, limited):
        """20 MB are left: 100 less 90 in use, of which 10 are cached files."""
        membership, controller, most, used, cached, unlimited = version
        (tmp_path / "cgroup").write_text(membership + "\n")
        for group in ["", "pod", "pod/box"] if limited else [""]:
            (folder := tmp_path / controller / group).mkdir(parents=True, exist_ok=True)
            (folder / most).write_text(f"{100_000_000 if group == limited else unlimited}\n")
            (folder / used).write_text("90000000\n")
            (folder / "memory.stat").write_text(
                f"anon 5\n{cached} 4000000\n{cached.replace('inactive', 'active')} 6000000\n"
            )
        monkeypatch.setattr(free_memory, "_MEMBERSHIP", tmp_path / "cgroup")
        monkeypatch.setattr(free_memory, "_GROUPS", tmp_path)

    return limit


@pytest.mark.parametrize("version", [VERSION_1, VERSION_2])
@pytest.mark.parametrize("limited", ["", "pod", "pod/box"])
def test_a_containers_limit_counts(container, version, limited):
    container(version, limited)
    with pytest.raises(ValueError, match=r"needs \d+\.\d MB of memory .* but 20\.0 MB is available"):
        kc.KernelKMeans(4, kernels="rbf").fit(wide_table(2000, 20)[0])


def test_ulimit_counts():
    resource, process = pytest.importorskip("resource"), free_memory.psutil.Process()
    if not hasattr(process, "rlimit"):
        pytest.skip("this system does not enforce the limit")
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (process.memory_info().vms + 200_000_000, before[1]))
    try:
        left = free_memory.free_memory()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
    assert left == pytest.approx(200e6, rel=0.1)


def test_what_the_machine_cannot_hold_is_refused_before_it_is_allocated(container, wide):
    container(VERSION_2, "pod")

    def refused():
        with pytest.raises(
            ValueError, match=r"preparing view 'view0' needs 192\.0 MB .* 20\.0 MB is available"
        ):
            prepared(4, memory_budget=None).fit(wide[0])

    assert peak_bytes(refused) < 20e6


def test_dense_features_beyond_the_budget_are_refused():
    rng = np.random.default_rng(0)
    words = sparse.random_array((2000, 20_000), density=0.002, rng=rng, format="csr")

    def refused():
        with pytest.raises(ValueError, match=r"without denoising, needs [\d.]+ MB, more than memory_budget"):
            prepared(4, preparation={"kind": "counts", "denoise": False}).fit(words)

    assert peak_bytes(refused) < BUDGET
