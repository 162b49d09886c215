"""Results are written whole or not at all, whatever stops the writing."""

import csv
import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from fixtures import make_models

import kernelclust as kc
from kernelclust.io.output import result_folder, write_csv, write_text

NAMES = ("model.kcm", "figures", "maps/a.svg", "report.html", "labels.csv")
posix = pytest.mark.skipif(os.name == "nt", reason="needs signals and limits")


def contents():
    return {str(path): path.is_file() and path.read_text() for path in Path().rglob("*")}


def write(run, files=("model.kcm", "figures/a.png", "maps/a.svg", "labels.csv"), inputs=()):
    with result_folder(Path("out"), NAMES, True, inputs) as folder:
        for name in files:
            (folder / name).parent.mkdir(exist_ok=True)
            write_text(run, folder / name)


@pytest.fixture
def earlier():
    write("old", ["model.kcm", "figures/b.png", "maps/a.svg", "report.html", "labels.csv"])
    Path("out/maps/mine.svg").write_text("mine")
    return contents()


@pytest.fixture
def around_moves(monkeypatch):
    """Calls `before` with the number of each rename, from 0."""

    def patch(before):
        numbers = iter(range(100))
        for name in "rename", "replace":
            real = getattr(os, name)
            monkeypatch.setattr(os, name, lambda *paths, real=real: (before(next(numbers)), real(*paths)))

    return patch


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def refuse():
    raise PermissionError(errno.EACCES, "Access is denied", "somewhere")


def test_at_no_moment_do_two_results_mix(earlier, around_moves):
    seen = []
    around_moves(lambda _: seen.append({v for k, v in contents().items() if "result" not in k} - {False}))
    write("new")
    assert len(seen) == 9
    assert not any({"old", "new"} <= runs for runs in seen)
    files = {Path(name).relative_to("out").as_posix(): text for name, text in contents().items() if text}
    new = dict.fromkeys(["model.kcm", "figures/a.png", "maps/a.svg", "labels.csv"], "new")
    assert files == new | {"maps/mine.svg": "mine"}


@pytest.mark.parametrize("move", range(9))
def test_a_locked_file_leaves_the_earlier_result(earlier, around_moves, move):
    around_moves(lambda number: number == move and refuse())
    with pytest.raises(PermissionError) as caught:
        write("new")
    assert Path(caught.value.filename).relative_to("out").as_posix() in NAMES
    assert contents() == earlier


@pytest.mark.parametrize("move", range(9))
def test_ctrl_c_again_and_again_leaves_the_earlier_result(earlier, around_moves, ctrl_c, move):
    around_moves(lambda number: number >= move and ctrl_c())
    with pytest.raises(KeyboardInterrupt):
        write("new")
    assert contents() == earlier


def test_what_cannot_be_put_back_is_kept_and_named(earlier, around_moves):
    around_moves(lambda number: number >= 6 and refuse())
    with pytest.raises(OSError, match=r"earlier result is in out.earlier-result-"):
        write("new")
    assert list(contents().values()).count("old") == 5


def test_a_folder_that_holds_an_input_is_spared(earlier):
    with pytest.raises(ValueError, match="an input of this run"):
        write("new", inputs=[Path("out/figures/b.png")])
    assert contents() == earlier


@posix
def test_termination_leaves_nothing(earlier):
    code = """
import os, pathlib, signal
from kernelclust.io.output import staging_beside
signal.signal(signal.SIGTERM, signal.SIG_DFL)
with staging_beside(pathlib.Path("m.kcm")) as folder:
    if not os.fork():
        signal.raise_signal(signal.SIGTERM)
    os.wait()
    (folder / "model").write_text("a worker's end is not ours")
    signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGTERM
    assert contents() == earlier


@posix
def test_the_result_is_never_in_a_folder_closed_to_others():
    """On Windows a file keeps the permissions of the folder in which it was made."""
    Path("usual").mkdir()
    with result_folder(Path("out"), NAMES, False) as folder:
        assert {each.stat().st_mode for each in (folder, folder.parent)} == {Path("usual").stat().st_mode}


@posix
def test_a_failed_write_names_the_file(cli, study):
    import resource

    model, limits = make_models.fitted("KernelKMeans"), resource.getrlimit(resource.RLIMIT_FSIZE)
    before = contents()
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        said = cli("fit genes.csv -k 2 -m kernel_kmeans -q --no-report --out out", status=2).stderr
        with pytest.raises(OSError, match=r"too large: 'm\.kcm'"):
            kc.save(model, "m.kcm")
        with pytest.raises(OSError, match=r"too large: 'out/model\.kcm'"):
            write("x" * 3000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert said == "Error: out/model.kcm: File too large\n"
    assert contents() == before


@pytest.mark.parametrize("name", ["recipe.toml", "summary.json"])
def test_a_full_disk_is_reported_with_the_name_of_a_text_file(cli, study, monkeypatch, name):
    real = Path.write_text

    def write_text(path, *text, **settings):
        if path.name == name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, *text, **settings)

    monkeypatch.setattr(Path, "write_text", write_text)
    said = cli("fit genes.csv -k 2 -m kernel_kmeans -q --no-report --out out", status=2).stderr
    assert said == f"Error: {Path('out', name)}: No space left on device\n"


@pytest.mark.parametrize("mark", ["\r", "\n", "\r\n", "\v", "\f", "\x85", "\u2028", ";", "\t", ",", '"'])
def test_no_character_in_a_name_starts_a_row_or_a_formula(mark):
    name = f"x{mark}=1+1"
    write_csv(pd.DataFrame({name: [name, "\x01=1", " @a", "-1.5"], "n": range(4)}), Path("a.csv"))
    with open("a.csv", newline="", encoding="utf-8") as file:
        assert [row[0] for row in csv.reader(file)] == [name, name, "'\x01=1", "' @a", "-1.5"]
    assert Path("a.csv").read_bytes().startswith(b'"x')


def test_an_oversized_recipe_gets_no_false_remedy(cli, study):
    Path("r.toml").write_text("#" * 10_000_001)
    said = cli("fit genes.csv --recipe r.toml --max-size 8GB --out out", status=2).stderr
    assert "r.toml: it is over the limit of 10.0 MB for a recipe" in said
    assert "--max-size" not in said
