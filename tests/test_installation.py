"""A user's first hour, in a fresh environment outside the checkout and with no compiler."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.skipif(
    not os.environ.get("CI") or os.name == "nt", reason="downloads every dependency; set CI=true to run it"
)


def test_install_fit_and_plugins(tmp_path, pytestconfig):
    source, programs, wheels = tmp_path / "source", tmp_path / "env/bin", tmp_path / "wheels"
    venv.create(programs.parent, symlinks=True)
    (programs / "git").symlink_to(shutil.which("git"))
    # The PATH holds Python, git and nothing else.
    unset = "PYTHONPATH", "PYTHONDONTWRITEBYTECODE"
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= {"PATH": str(programs), "CC": "no-compiler", "CXX": "no-compiler"}

    def run(*command, status=0):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def pip(*arguments):
        return run(sys.executable, "-m", "pip", "--python", programs / "python", *arguments)

    for name in ("kernelclust", "plugins"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Copy the project"]):
        run(*git, *step)

    pip("wheel", "--no-deps", "--wheel-dir", wheels, source, *source.glob("plugins/kernelclust-*"))
    pip("install", "--no-compile", "--only-binary", ":all:", *wheels.glob("kernelclust-*.whl"))
    table = np.random.default_rng(0).normal(size=(30, 3)) + 9 * np.eye(3)[np.arange(30) % 3]
    np.savetxt(tmp_path / "table.csv", table, delimiter=",", header="a,b,c", comments="")
    assert "3 clusters" in run(
        "kernelclust", "fit", "table.csv", "-m", "kernel_kmeans", "-k", "3", "--out", "a"
    )
    assert (tmp_path / "a/report.html").stat().st_size > 0  # its template is in the wheel
    if pytestconfig.getoption("--all-cases"):  # this compiles everything once more
        assert "All ten digits" in run("kernelclust", "demo")

    rows = [f"{number},{('GATTACA', 'CCGGTTT')[number % 2] * (2 + number)}A" for number in range(20)]
    (tmp_path / "reads.csv").write_text("\n".join(["sample,sequence", *(f"s{row}" for row in rows)]))
    (tmp_path / "recipe.toml").write_text('method = "kernel_kmeans"\nkernels = "spectrum"\n')
    fit = ["kernelclust", "fit", "reads.csv", "--recipe", "recipe.toml", "--no-report", "--out", "run"]
    assert "unknown kernel 'spectrum'" in run(*fit, status=2)

    pip("install", "--no-index", "--no-deps", *wheels.glob("kernelclust_*.whl"))
    listed = run("kernelclust", "plugins")
    assert all(name in listed for name in ("spectrum", "global_alignment", "active_set", "kernelclust-bio"))
    run(*fit)
    clusters = [line.split(",")[1] for line in (tmp_path / "run/labels.csv").read_text().splitlines()[1:]]
    assert clusters in (["0", "1"] * 10, ["1", "0"] * 10)
    assert "passed" in run("kernelclust", "plugins", "check", "spectrum")  # with no pytest or hypothesis

    pip("uninstall", "--yes", "kernelclust-bio")
    listed = run("kernelclust", "plugins")
    assert "spectrum" not in listed
    assert "global_alignment" in listed
    refusal = run("kernelclust", "predict", "run/model.kcm", "reads.csv", "--out", "again", status=2)
    assert "kernelclust-bio" in refusal

    pip(
        "uninstall",
        "--yes",
        "kernelclust",
        "kernelclust-template",
        "kernelclust-text",
        "kernelclust-timeseries",
    )
    assert not (programs / "kernelclust").exists()
    pip("install", f"git+{source.as_uri()}")
    assert "3 clusters" in run("kernelclust", "fit", "table.csv", "--no-report", "--out", "b")
    (package,) = programs.parent.glob("lib/*/site-packages/kernelclust")
    with zipfile.ZipFile(*wheels.glob("kernelclust-*.whl")) as wheel:  # the very files that ran above
        names = [name for name in wheel.namelist() if name.startswith("kernelclust/")]
        assert all((package.parent / name).read_bytes() == wheel.read(name) for name in names)
