"""What passes between the library and its files, plots and commands."""

import ast
import pickle
from pathlib import Path

import numpy as np
import pytest

import kernelclust as kc
from kernelclust._messages import Advised
from kernelclust.cli.console import explain

PACKAGE = Path(kc.__file__).parent


def private_uses(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls")):
                pass
            case ast.Attribute(attr=name) | ast.Call(
                ast.Name("getattr" | "hasattr"), [_, ast.Constant(name), *_]
            ):
                if name == "__dict__" or (name.startswith("_") and not name.endswith("__")):
                    yield ast.unparse(node)
            case ast.Call(ast.Name("vars")):
                yield ast.unparse(node)


def test_only_saving_reaches_a_models_private_members():
    assert len(list(private_uses("self.model._a; hasattr(m, '_b'); vars(m); self._c; m.labels_"))) == 3
    paths = [path for name in ("io", "plot", "report", "cli") for path in (PACKAGE / name).rglob("*.py")]
    uses = {
        path.name: list(private_uses(path.read_text("utf-8")))
        for path in paths
        if path != PACKAGE / "io" / "models.py"
    }
    assert not {name: found for name, found in uses.items() if found}


def test_advice_survives_a_worker_and_being_quoted():
    error = pickle.loads(pickle.dumps(ValueError(Advised.of("too few; ", "raise n=", "raise -n"))))
    assert (str(error), explain(error)) == ("too few; raise n=", "too few; raise -n")
    try:
        try:
            raise error
        except ValueError:
            raise ValueError(f"view 'raise n=': {error} (twice)") from None
    except ValueError as outer:
        explained = explain(outer)
    assert explained == "view 'raise n=': too few; raise -n (twice)"


@pytest.mark.parametrize(
    ("line", "status", "hint"),
    [
        ("fit holed.csv -m mvkkm --set preparation=None", 2, "or fit with --preparation auto"),
        ("fit worded.csv -m mvkkm --set preparation=None", 2, "leave it out with --drop"),
        ("fit genes.csv -m mvkkm --kernel neighbors", 2, "or --method wkpca,"),
        ("fit genes.csv sex.csv -m mvkkm", 0, "--set guard_discrete=false"),
        ("compare genes.csv sex.csv -m mvkkm --seeds 1", 0, "--set guard_discrete=false"),
    ],
)
def test_advice_names_options(cli, study, line, status, hint):
    genes = study[0]["genes"]
    genes.assign(g0=genes["g0"].mask(genes.index == "p7")).to_csv("holed.csv")
    genes.assign(site=np.resize(["north", "south"], len(genes))).to_csv("worded.csv")
    genes[[]].assign(sex=np.arange(len(genes)) % 2).to_csv("sex.csv")
    assert hint in cli(f"{line} -k 2 --out a", status=status).stderr


@pytest.mark.parametrize("method", ["simple_mkkm", "kernel_kmeans --combiner product"])
def test_missing_diagonals_are_asked_for_by_their_option(cli, study, method):
    genes = study[0]["genes"]
    (genes @ genes.T).to_csv("genes.csv")
    cli(f"fit genes.csv --precomputed -k 3 -m {method} --no-report --out a")
    assert "--diagonals" in cli("predict a/model.kcm genes.csv --out b", status=2).stderr
