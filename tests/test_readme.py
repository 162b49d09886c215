"""The README's figures are those of their sources: the demo itself, and the pages of benchmarks."""

import re
import warnings
from pathlib import Path

import pytest
from click.testing import CliRunner

import kernelclust as kc
from kernelclust.cli import main

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")
LINK = r"\[([^]]*)\]\(([^)]*)\)"


def section(text, anchor):
    """From the heading to the next of any rank; without an anchor, the page's opening."""
    parts = re.split(r"^#+ (.*)\n", text, flags=re.M)
    anchors = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in parts[1::2]]
    return parts[2::2][anchors.index(anchor) if anchor else 0]


def source(target):
    page, _, anchor = target.partition("#")
    return section((ROOT / page).read_text("utf-8"), anchor)


def tables(text):
    """Each as a dict from a row's first cell to its cells by column."""
    found = []
    for block in re.findall(r"(?:^\|.*\n)+", text, re.M):
        header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines())
        found.append({row[0]: dict(zip(header, row, strict=True)) for row in rows})
    return found


(SCORES,) = tables(section(README, "how-well-it-does"))


@pytest.mark.parametrize("given", SCORES, ids=lambda given: re.search(LINK, given)[1])
def test_each_score_is_the_same_cell_in_the_benchmarks(given):
    row, found = SCORES[given], tables(source(re.search(LINK, given)[2]))
    score, peer = row["The best other peer"].split(", ")
    shown = {"AutoCluster": row["AutoCluster"].strip("*"), "k-means": row["k-means"], peer: score}
    rows = ({name: cell.strip("*") for name, cell in own.items()} for each in found for own in each.values())
    assert any(shown.items() <= own.items() for own in rows)


def test_the_example_gives_no_warning(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="error", category=kc.KernelclustWarning):
        exec(re.search(r"```python\n(.*?)```", README, re.S)[1], {})


def test_the_demo_prints_the_lines_that_are_shown():
    printed = CliRunner().invoke(main, ["demo"], catch_exceptions=False).stdout
    for line in re.search(r"```text\n(.*?)```", README, re.S)[1].splitlines():
        pattern = ".*".join(map(re.escape, line.split("…")))
        assert re.search(f"^{pattern}$", printed, re.M), f"{line!r} is not in:\n{printed}"
