import collections
import gc
import hashlib
import os

# Tests run side by side on few cores, where thread pools only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("ANNDATA_ALLOW_WRITE_NULLABLE_STRINGS", "1")  # pandas 3 has no other strings

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=10,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all-cases", action="store_true", help="run every case of the tests marked `sampled`")


def varied(cases, count):
    """So many of a test's cases, with as many different values as they can have. Always the same ones."""
    chosen, seen = [], set()
    waiting = sorted(cases, key=lambda case: hashlib.sha256(case.nodeid.encode()).digest())
    values = {case: {(name, id(value)) for name, value in case.callspec.params.items()} for case in cases}
    for _ in range(min(count, len(cases))):
        chosen.append(max(waiting, key=lambda case: len(values[case] - seen)))
        waiting.remove(chosen[-1])
        seen |= values[chosen[-1]]
    return chosen


def spare_cases(items):
    tests = collections.defaultdict(list)
    for item in items:
        if marker := item.get_closest_marker("sampled"):
            tests[item.path, item.originalname, *marker.args].append(item)
    return {case for (*_, count), cases in tests.items() for case in set(cases) - set(varied(cases, count))}


def pytest_collection_modifyitems(config, items):
    spare = set() if config.getoption("--all-cases") else spare_cases(items)
    config.hook.pytest_deselected(items=list(spare))
    # The longest test goes first, or one worker would run it while the other stood idle.
    kept = (item for item in items if item not in spare)
    items[:] = sorted(kept, key=lambda item: item.path.name != "test_installation.py")
    gc.freeze()  # the collector would otherwise go through all the libraries' objects again and again
