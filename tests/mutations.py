"""Break the package in one way at a time, and check that a property test notices.

    python tests/mutations.py [NAME ...]

Only a temporary copy is changed. The exit status is 0 if the unbroken copy passes and every fault is caught.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]


class Mutation(NamedTuple):
    path: str
    old: str
    new: str
    test: str
    """The property test that must fail."""


MUTATIONS = {
    "idle-least-confident": Mutation(
        "parts/searches/least_confident.py",
        "follow_chains(objective, limit, fixed, self.length)",
        "pass",
        "test_fits_mend_wrong_labels_and_weights",
    ),
    "idle-neighborhood": Mutation(
        "parts/searches/neighborhood.py",
        "_descend(objective, limit, fixed, self.length)\n        for _ in range(self.kicks):",
        "for _ in ():",
        "test_fits_mend_wrong_labels_and_weights",
    ),
    "idle-exhaustive": Mutation(
        "parts/searches/exhaustive.py",
        "range(1, 2 ** len(movable))",
        "()",
        "test_exhaustive_search_equals_brute_force",
    ),
    "no-kicks": Mutation(
        "parts/searches/neighborhood.py",
        "range(self.kicks)",
        "()",
        "test_kicks_leave_optima_that_single_moves_cannot",
    ),
    "no-moves-among-three-clusters": Mutation(
        "methods/margin/labellings.py",
        "for pair in _rivals(objective.state):",
        "for pair in ():",
        "test_fits_mend_wrong_labels_and_weights",
    ),
    "no-balance-limit": Mutation(
        "methods/margin/starts.py",
        "min(int(balance * n_samples + 1e-9), n_samples - 2)",
        "n_samples - 2",
        "test_searches_stop_at_the_balance_limit",
    ),
    "no-weight-step": Mutation(
        "methods/margin/alternation.py",
        "if learn_weights:",
        "if False:",
        "test_fits_mend_wrong_labels_and_weights",
    ),
    "weights-stop-early": Mutation(
        "methods/margin/alternation.py",
        "converged = history[-2] - history[-1] <= least_gain",
        "converged = len(history) > 2",
        "test_no_nearby_weights_are_better",
    ),
    "step-depends-on-the-norm": Mutation(
        "methods/weights.py",
        "step * size / length",
        "step / length",
        "test_fits_ignore_the_norm_and_a_common_scale",
    ),
    "wrong-gradient-sign": Mutation(
        "methods/weights.py",
        "(raw < 0)), raw, 0.0)",
        "(raw < 0)), -raw, 0.0)",
        "test_gradient_matches_finite_differences",
    ),
    "no-variance-in-the-gradient": Mutation(
        "methods/margin/objective.py",
        "per_sample = beta @",
        "per_sample = 0 * beta @",
        "test_gradient_matches_finite_differences",
    ),
    "no-variance-in-J": Mutation(
        "methods/margin/objective.py",
        "scale = max(variance, self._floor)",
        "scale = 1.0",
        "test_objective_ignores_scale_offset_sign_and_order",
    ),
    "no-variance-in-the-gradient-of-a-sum": Mutation(
        "methods/margin/objective.py",
        "gradient += beta @",
        "gradient += 0 * beta @",
        "test_no_nearby_weights_are_better",
    ),
    "idle-compiled-chains": Mutation(
        "parts/solvers/smo.py",
        "length = min(asked, len(movable))",
        "length = 0",
        "test_fits_mend_wrong_labels_and_weights",
    ),
    "absolute-variance-floor": Mutation(
        "methods/margin/objective.py",
        "_VARIANCE_FLOOR * (spread if spread > 0 else 1.0)",
        "_VARIANCE_FLOOR",
        "test_fits_ignore_the_norm_and_a_common_scale",
    ),
    "stale-variance-after-a-flip": Mutation(
        "methods/margin/objective.py",
        "self._solve(y, (total, cross, form), self.state.solution)",
        "self._solve(y, self.state.label_sums, self.state.solution)",
        "test_flips_and_undo_equal_solving_afresh",
    ),
    "smo-ignores-the-box": Mutation(
        "parts/solvers/smo.py",
        "            box.C,\n",
        "            1e3,\n",
        "test_primal_and_dual_equal_the_reference",
    ),
    "osqp-ignores-the-box": Mutation(
        "parts/solvers/osqp.py",
        "bound / factor for bound",
        "1e3 * bound / factor for bound",
        "test_primal_and_dual_equal_the_reference",
    ),
    "weighting-ignores-degrees": Mutation(
        "parts/weightings/degree.py",
        "reciprocal(np.sqrt(degrees + shift))",
        "np.full(len(degrees), (degrees.mean() + shift) ** -0.5)",
        "test_embedding_holds_the_leading_eigenvectors",
    ),
    "extension-ignores-degrees": Mutation(
        "parts/weightings/degree.py",
        " * reciprocal(degrees)[:, None]",
        "",
        "test_embedding_holds_the_leading_eigenvectors",
    ),
    "absolute-regularisation": Mutation(
        "parts/weightings/degree.py",
        "self.strength * float(degrees.mean())",
        "self.strength",
        "test_clusters_ignore_scale_and_order",
    ),
}


def mutated(name):
    """The broken text of the mutation's file."""
    path, old, new, _ = MUTATIONS[name]
    file = ROOT / "kernelclust" / path
    source = file.read_text("utf-8") if file.exists() else ""
    if (count := source.count(old)) != 1:
        sys.exit(f"{name} no longer applies: {path} has {old!r} {count} times, not once")
    return source.replace(old, new)


def run_tests(copy, *options):
    """Run the property tests on the copy, up to the first failure."""
    # Without -B, Python could take a stale .pyc for a file rewritten within the same second.
    command = [sys.executable, "-B", "-m", "pytest", "-xq", "--junitxml=report.xml", "tests/properties"]
    command.append("--all-cases")
    environment = os.environ | {"PYTHONPATH": str(copy), "NUMBA_CACHE_DIR": str(copy / "compiled")}
    return subprocess.run([*command, *options], cwd=copy, env=environment, capture_output=True, text=True)


def verdict(copy, test):
    """Whether the test caught the fault, and how. A crash shows only that the mutation is out of date."""
    result = run_tests(copy, "-k", test)
    if result.returncode == 0:
        return False, f"SURVIVED {test}"
    if result.returncode == 1:
        for case in ElementTree.parse(copy / "report.xml").iterfind(".//testcase[failure]"):
            if case.find("failure").get("message").startswith(("assert ", "AssertionError")):
                return True, f"caught by {case.get('name')}"
    return False, f"BROKEN: {test} reached no failing assertion\n{result.stdout}{result.stderr}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(MUTATIONS)}")
    names = parser.parse_args().names or list(MUTATIONS)
    if unknown := [name for name in names if name not in MUTATIONS]:
        parser.error(f"no such mutation: {', '.join(unknown)}")
    sources, n_caught = {name: mutated(name) for name in names}, 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for part in ("kernelclust", "tests"):
            shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        result = run_tests(copy)
        if result.returncode:
            sys.exit(f"the unbroken code fails:\n{result.stdout}{result.stderr}")
        print(f"{'unbroken':30} {result.stdout.splitlines()[-1]}", flush=True)
        for name, source in sources.items():
            file = copy / "kernelclust" / MUTATIONS[name].path
            # Moved aside, not rewritten, since numba's cache goes by a file's date.
            original = file.rename(copy / "original")
            file.write_text(source, "utf-8")
            caught, how = verdict(copy, MUTATIONS[name].test)
            original.replace(file)
            n_caught += caught
            print(f"{name:30} {how}", flush=True)
    print(f"{n_caught} of {len(sources)} caught")
    return 0 if n_caught == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
