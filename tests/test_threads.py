"""How many threads a fit takes, that they change no result, and the cache of compiled code."""

import importlib.util
import logging
import sys
import threading

import joblib
import numpy as np
import pytest
import simulated
from scipy import sparse
from threadpoolctl import threadpool_limits

import kernelclust as kc
from kernelclust._numeric import jit, threads


@pytest.fixture
def _eight_cores(monkeypatch):
    monkeypatch.setattr(threads, "_n_cores", lambda: 8)
    with threadpool_limits(8):
        yield


@pytest.mark.usefixtures("_eight_cores")
def test_the_default_is_what_the_caller_allows():
    allowed = threads.n_threads(None)
    assert allowed > 1
    with threads.single_threaded():  # the limit that a fit puts on BLAS is not the caller's
        assert threads.n_threads(None) >= allowed
    with threadpool_limits(1):
        assert (threads.n_threads(None), threads.n_threads(3)) == (1, 3)
    for count in 1, 3:
        with joblib.parallel_config(n_jobs=count):
            assert (threads.n_threads(None), threads.n_threads(2)) == (count, 2)


def test_work_is_not_divided_twice():
    def outer(_):
        return set(threads.stream_all(lambda _: threading.get_ident(), range(8))) == {threading.get_ident()}

    with threads.using(4):
        assert threading.get_ident() not in threads.stream_all(lambda _: threading.get_ident(), range(8))
        assert all(threads.stream_all(outer, range(4)))


@pytest.mark.parametrize("n_landmarks", [None, 100])
def test_many_cells_get_the_same_results_on_any_number_of_threads(n_landmarks):
    rng = np.random.default_rng(0)
    counts = sparse.vstack([sparse.csr_array(simulated.umi(np.random.default_rng(0)))] * 14).tocsr()
    counts.data = rng.poisson(counts.data).astype(float)
    one, three = (kc.AutoCluster(n_jobs=n, n_landmarks=n_landmarks).fit(counts) for n in (1, 3))
    np.testing.assert_array_equal(one.labels_, three.labels_)
    np.testing.assert_array_equal(one.transform(counts), three.transform(counts))


@pytest.fixture
def doubled(tmp_path, caplog):
    """Calls a compiled function as a new process would, and says whether it had to be compiled."""
    path = tmp_path / "doubling.py"
    path.write_text(
        "from kernelclust._numeric.jit import native\n@native\ndef double(x):\n    return 2 * x\n"
    )

    def call():
        jit._say_compiling.cache_clear()
        caplog.clear()
        spec = importlib.util.spec_from_file_location("doubling", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        with pytest.MonkeyPatch.context() as patch, caplog.at_level(logging.INFO):
            patch.setitem(sys.modules, "doubling", module)
            return module.double(21), "Compiling" in caplog.text

    return call


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[: len(content) // 2]])
def test_a_damaged_cache_is_made_again(doubled, tmp_path, suffix, damage):
    assert [doubled(), doubled()] == [(42, True), (42, False)]
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [doubled(), doubled()] == [(42, True), (42, False)]


def test_a_cache_that_cannot_be_written_costs_only_time(doubled, tmp_path):
    doubled()
    (file,) = tmp_path.rglob("*.nbi")
    file.unlink()
    file.mkdir()  # which stops root too
    assert [doubled(), doubled()] == [(42, True), (42, True)]
