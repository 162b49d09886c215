"""Runs the code and the command lines that the README and the manual show."""

import multiprocessing
import os
import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PATTERNS = "README.md", "docs/*.md", "plugins/*/README.md", "tests/benchmarks/README.md"
PAGES = [page for pattern in PATTERNS for page in sorted(ROOT.glob(pattern))]
# A server imports the libraries once, and forks a fresh process for each page.
PROCESSES = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
PROCESSES.set_forkserver_preload(["kernelclust.cli.fitting", "kernelclust.report.page", "sklearn.datasets"])


def script_of(page):
    """The page's Python blocks and `$ kernelclust` lines, in order, as one program."""
    lines = []
    for language, body in re.findall(
        r"^```(python|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S
    ):
        if language == "python":
            lines.append(body)
            continue
        for command in re.findall(r"^\$ kernelclust (.*)", body.replace("\\\n", " "), re.M):
            program = "__import__('importlib').import_module('kernelclust.cli').main"  # started once a page
            arguments = shlex.split(command, comments=True)
            lines.append(f"assert not {program}({arguments!r}, standalone_mode=False)")
    return "\n".join(lines)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if script_of(page)], ids=lambda p: str(p.relative_to(ROOT))
)
def test_examples_run(page, tmp_path, monkeypatch):
    # In a process of its own, so that a part which a page registers reaches no other test.
    (tmp_path / "page.py").write_text(script_of(page), "utf-8")
    monkeypatch.chdir(tmp_path)
    process = PROCESSES.Process(target=runpy.run_path, args=["page.py"], kwargs={"run_name": "__main__"})
    process.start()
    process.join()
    assert process.exitcode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings], anchor
