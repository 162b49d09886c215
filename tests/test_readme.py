"""The README's figures are those of their sources: the demo itself, and the pages of benchmarks."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner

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


def figures(text):
    return set(re.findall(r"\d+(?:[.,]\d+)*", text))


MEASURED = section(README, "how-well-it-does")
SCORES, OTHERS = tables(MEASURED)


@pytest.mark.parametrize("sets", SCORES)
def test_each_score_is_the_same_cell_in_the_benchmarks(sets):
    with_no_number = tables(source(re.search(LINK, MEASURED)[2]))[0]
    assert SCORES[sets].items() <= with_no_number[sets].items()


@pytest.mark.parametrize("subject", OTHERS, ids=lambda subject: re.search(LINK, subject)[2])
def test_each_other_figure_is_in_the_section_that_it_links_to(subject):
    words, target = re.search(LINK, subject).groups()
    assert figures(OTHERS[subject]["Result"])
    assert figures(f"{words} {OTHERS[subject]['Result']}") <= figures(source(target))


def test_the_demo_prints_the_lines_that_are_shown():
    printed = CliRunner().invoke(main, ["demo"], catch_exceptions=False).stdout
    for line in re.search(r"```text\n(.*?)```", README, re.S)[1].splitlines():
        pattern = ".*".join(map(re.escape, line.split("…")))
        assert re.search(f"^{pattern}$", printed, re.M), f"{line!r} is not in:\n{printed}"
