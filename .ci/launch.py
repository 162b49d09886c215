"""Set up .venv with nothing but Python, then run the demo or the tests in it.

python3 .ci/launch.py demo
python3 .ci/launch.py test [pytest arguments]       on pandas 3, which a plain installation gets
python3 .ci/launch.py pandas2 [pytest arguments]    the readers and matching, on pandas 2
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PANDAS_3 = ENVIRONMENT / "pandas3"


def install(*requirements):
    # Compiling every module takes most of pip's time, and Python compiles the few that are used by itself.
    options = ["--quiet", "--disable-pip-version-check", "--no-compile"]
    command = [PYTHON, "-m", "pip", "install", *options, *requirements]
    return subprocess.run(command, cwd=ROOT).returncode == 0


def set_up(purpose):
    plugins = sorted(path.parent for path in ROOT.glob("plugins/*/pyproject.toml"))
    projects = b"".join((folder / "pyproject.toml").read_bytes() for folder in [ROOT, *plugins])
    stamp, digest = ENVIRONMENT / f"{purpose}.installed", hashlib.sha256(projects).hexdigest()
    if stamp.exists() and stamp.read_text() == digest:
        return
    print(f"Installing into {ENVIRONMENT} ...", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    editable = ["."] if purpose == "demo" else [".[dev]", *plugins]
    if not install(*(word for project in editable for word in ("-e", project))):
        sys.exit("The installation failed; see pip's message above.")
    if purpose == "test" and not install("-e", ".[libsvm]"):
        if os.environ.get("CI"):
            sys.exit("CI must test the libsvm solver, which needs a C++ compiler.")
        print("libsvm needs a C++ compiler; its tests will be skipped.", file=sys.stderr)
    stamp.write_text(digest)


def with_pandas_3():
    """The variables that put it in front of .venv's own pandas, which lifelines and anndata hold at 2."""
    if not (PANDAS_3 / "pandas").exists() and not install("--no-deps", "--target", PANDAS_3, "pandas>=3,<4"):
        sys.exit("The installation of pandas 3 failed; see pip's message above.")
    return os.environ | {"PYTHONPATH": str(PANDAS_3), "KERNELCLUST_PANDAS": "3"}


if __name__ == "__main__":
    commands = {
        "demo": ["kernelclust", "demo"],
        "test": ["pytest", "-n", "2", "--dist", "loadfile", "--no-loadscope-reorder"],
        "pandas2": ["pytest", "-m", "pandas2", "tests/files"],
    }
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile those modules again
    set_up("demo" if sys.argv[1] == "demo" else "test")
    variables = with_pandas_3() if sys.argv[1] == "test" else os.environ | {"KERNELCLUST_PANDAS": "2"}
    command = [PYTHON, "-m", *commands[sys.argv[1]], *sys.argv[2:]]
    sys.exit(subprocess.run(command, cwd=ROOT, env=variables).returncode)
