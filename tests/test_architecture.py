import ast
import subprocess
import sys
from pathlib import Path

import kernelclust as kc

ROOT = Path(__file__).parents[1]


def test_imports_point_one_way():
    command = "from importlinter.cli import lint_imports; raise SystemExit(lint_imports(no_cache=True))"
    result = subprocess.run([sys.executable, "-c", command], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_migrations_import_nothing_of_the_package():
    source = (ROOT / "kernelclust" / "model" / "store" / "migrations.py").read_text("utf-8")
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert not [ast.unparse(n) for n in imports if "kernelclust" in ast.unparse(n) or getattr(n, "level", 0)]


def test_importing_loads_nothing_heavy():
    command = "import sys, kernelclust; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", command], capture_output=True, text=True, check=True
    ).stdout
    assert not {"numpy", "sklearn", "numba", "matplotlib", "dask", "libsvm"} & set(loaded.split())


def test_every_exported_name_resolves():
    assert all(getattr(kc, name).__doc__ for name in kc.__all__)
