"""Whatever a release offered is still offered. Additions are free."""

import functools
import json

import pytest
from fixtures import make_models, recording

# Default limits that were lifted. Every call still works, and max_clusters brings them back.
LIFTED = {
    "/kernelclust.AutoCluster/parameters/max_clusters/default is 'None', and was '30'",
    "/kernelclust.WeightedKernelPCA/parameters/max_clusters/default is 'None', and was '20'",
}


@functools.cache
def offered(section):
    return recording.API[section]()


@pytest.mark.parametrize("section", recording.API)
@pytest.mark.parametrize(
    "folder",
    sorted(path.parent for path in make_models.FOLDER.glob("*/api.json")),
    ids=lambda folder: folder.name,
)
def test_the_released_api_is_kept(folder, section):
    released = json.loads((folder / "api.json").read_text())[section]
    assert set(recording.departures(offered(section), released)) <= LIFTED


def released(X, k=2, *, seed=0): ...


@pytest.mark.parametrize(
    ("later", "allowed"),
    [
        (lambda X, k=2, more=None, *, batch=None, seed=0: None, True),
        (lambda X, k=2, seed=0: None, True),
        (lambda X, k=3, *, seed=0: None, False),
        (lambda X, k=2: None, False),
        (lambda X, *, k=2, seed=0: None, False),
        (lambda X, more=None, k=2, *, seed=0: None, False),
        (lambda X, k=2, *, batch, seed=0: None, False),
    ],
)
def test_only_additions_to_a_signature_pass(later, allowed):
    changes = list(recording.departures(recording.signature(later), recording.signature(released)))
    assert (not changes) == allowed
