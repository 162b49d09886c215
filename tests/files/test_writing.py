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
from kernelclust.io.output import replacing, result_folder, write_csv, write_text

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
from kernelclust.io.output import result_folder
signal.signal(signal.SIGTERM, signal.SIG_DFL)
with result_folder(pathlib.Path("new"), ["model"], False) as folder:
    if not os.fork():
        signal.raise_signal(signal.SIGTERM)
    os.wait()
    (folder / "model").write_text("a worker's end is not ours")
    signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGTERM
    assert contents() == earlier


def mode(path):
    return Path(path).stat().st_mode & 0o777


@posix
def test_a_new_result_has_the_usual_permissions():
    Path("usual").mkdir()
    Path("usual/file").touch()
    write("new")
    with replacing(Path("m.kcm")) as scratch:
        scratch.write_text("new")
    assert (mode("out"), mode("out/labels.csv"), mode("m.kcm")) == (mode("usual"), *[mode("usual/file")] * 2)


@posix
def test_a_result_keeps_its_permissions_and_is_staged_out_of_reach(earlier, around_moves):
    modes = {"model.kcm": 0o600, "labels.csv": 0o440, "maps/a.svg": 0o666, "figures": 0o700}
    modes["figures/b.png"] = 0o640
    for name, own in modes.items():
        Path("out", name).chmod(own)
    seen = set()
    around_moves(lambda _: seen.update(mode(path) for path in Path("out").glob("*-*")))
    write("new", ["model.kcm", "labels.csv", "maps/a.svg", "figures/b.png"])
    assert {name: mode(f"out/{name}") for name in modes} == modes
    assert seen == {0o700}


@posix
@pytest.mark.parametrize("own", [0o600, 0o400, 0o664])
def test_replacing_keeps_the_mode_and_sets_no_signal_handler(own, monkeypatch):
    (path := Path("m.kcm")).write_text("old")
    path.chmod(own)
    with monkeypatch.context() as patch:
        patch.delattr(signal, "signal")
        with replacing(path) as scratch:
            scratch.write_text("new")
            assert (path.read_text(), mode(scratch.parts[0])) == ("old", 0o700)
    assert (contents(), mode(path)) == ({"m.kcm": "new"}, own)


@posix
@pytest.mark.parametrize("allowed", [True, False])
def test_a_groups_rights_stay_with_that_group(allowed, monkeypatch):
    (path := Path("m.kcm")).touch()
    path.chmod(0o640)
    others = set(os.getgroups() if os.getuid() else [1, 2]) - {path.stat().st_gid}
    if not others:
        pytest.skip("needs a second group")
    os.chown(path, -1, group := others.pop())
    if not allowed:
        monkeypatch.setattr(os, "chown", lambda *_: refuse())
    with replacing(path) as scratch:
        scratch.touch()
    assert (path.stat().st_gid == group, mode(path)) == (allowed, 0o640 if allowed else 0o600)


def test_a_failed_replacement_changes_nothing_and_names_the_file():
    Path("m.kcm").write_text("old")
    with pytest.raises(PermissionError, match=r"'m\.kcm'"), replacing(Path("m.kcm")):
        refuse()
    assert contents() == {"m.kcm": "old"}


def test_staging_is_removed_once_its_run_is_dead_and_no_sooner():
    code = """
from pathlib import Path
from kernelclust.io.output import replacing, result_folder
with result_folder(Path("out"), ["a"], False) as folder, replacing(Path("models/m.kcm")) as scratch:
    (folder / "a").write_text("staged")
    scratch.write_text("staged")
    print(flush=True)
    input()
"""

    def run():
        write("new")
        with replacing(Path("models/m.kcm")) as scratch:
            scratch.write_text("new")
        return [path.read_text() for path in Path().glob("**/result/*")]

    for name in "models", ".kernelclust-notes", f".kernelclust-{'0' * 16}", f".kernelclust-{'1' * 16}":
        Path(name).mkdir()
    Path(f".kernelclust-{'1' * 16}/lock").write_text("host elsewhere")
    spared = set(Path().rglob(".kernelclust-*"))
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        assert run() == ["staged", "staged"]
        child.kill()
    assert run() == []
    assert set(Path().rglob(".kernelclust-*")) == spared


def test_a_process_spares_its_own_staging():
    with replacing(Path("a")) as first, replacing(Path("b")) as second:
        first.write_text("1")
        second.write_text("2")
    assert contents() == {"a": "1", "b": "2"}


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
