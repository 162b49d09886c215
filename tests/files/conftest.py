import os

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import two_views

from kernelclust.cli import main

# A run that is meant for one version of pandas must not pass on another.
assert pd.__version__.startswith(os.environ.get("KERNELCLUST_PANDAS", ""))


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli():
    """Runs a command line in this process, and insists on its exit status."""

    def run(line, *more, status=0):
        result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def study():
    """Two tables about sixty patients of three kinds, in genes.csv and lipids.csv, and the kinds."""
    views, kinds = two_views(60, 3)
    ids = pd.Index([f"p{number}" for number in range(60)], name="patient")
    lipids = views["noise"] + 5 * np.eye(3, 5)[kinds]
    tables = {
        "genes": pd.DataFrame(views["signal"], ids).add_prefix("g").round(4),
        "lipids": pd.DataFrame(lipids, ids).add_prefix("l").round(4),
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv")
    return tables, pd.Series(np.array(["basal", "her2", "luminal"])[kinds], ids, name="kind")


@pytest.fixture
def clusters():
    def read(folder):
        table = pd.read_csv(f"{folder}/labels.csv", dtype=str, keep_default_na=False)
        return table.set_index("sample")["cluster"]

    return read
