"""Any recipe gives a result, or one clear error.

KERNELCLUST_FUZZ=N tries N times as many cases, and new ones on every run.
"""

import datetime
import os
from pathlib import Path

import attrs
import numpy as np
import pytest
import tomli_w
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelclust as kc
from kernelclust.cli import main
from kernelclust.estimators.making import method_names, parameters_of
from kernelclust.io.options import ReadOptions
from kernelclust.io.recipe import Recipe

LONGER = int(os.environ.get("KERNELCLUST_FUZZ", 0))
WORDS = ["", "None", "none", "auto", "a", "a.csv", "rbf", "linear", "smo", "precomputed", "1GB", "2-3", "é\0"]
KEYS = st.sampled_from(["name", "a", "sigma", "kind", "kernel", "weighting", "method", "tol", "a.csv", ""])
VALUES = st.recursive(
    st.sampled_from([*WORDS, True, False, -1, 0, 1, 2, 0.5, np.nan, np.inf, datetime.date(2020, 1, 1)]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=3,
)
READING = [*attrs.fields_dict(ReadOptions), "files", "labels", "known_labels", "annotations", "per_file"]
OTHERS = [
    "method",
    "seed",
    "input",
    "versions",
    "parameters",
    "kernels__sigma",
    "solver__tol",
    "kernels__0__a",
]


def fuzzed(count):
    return settings(max_examples=count * max(LONGER, 1), derandomize=not LONGER)


@st.composite
def recipes(draw, values=VALUES):
    method = draw(st.sampled_from(method_names()))
    recipe = {"method": method, "n_clusters": 2}
    if draw(st.integers(0, 3)) == 3:
        return recipe | {
            "input": {draw(st.sampled_from([*READING, "batch", "shared_only", "other"])): draw(values)}
        }
    names = [*parameters_of(method), *OTHERS]
    return recipe | {draw(st.sampled_from(names)): draw(values)}


@st.composite
def mangled(draw):
    text = tomli_w.dumps(draw(recipes(VALUES | st.just(10**400)))).encode()
    start, cut = draw(st.integers(0, len(text))), draw(st.integers(0, 3))
    pieces = st.sampled_from([b"", b"[" * 2000, b"9" * 5000, b"\n[input]\n", b"a." * 2000, b"\xff", b'"'])
    return text[:start] + draw(pieces | st.binary(max_size=3)) + text[start + cut :]


@fuzzed(50)
@given(mangled() | recipes().map(lambda recipe: tomli_w.dumps(recipe).encode()))
def test_any_bytes_give_a_recipe_that_can_be_written_again_or_an_error_that_names_the_file(content):
    Path("r.toml").write_bytes(content)
    try:
        text = Recipe.read("r.toml").text()
    except ValueError as error:
        said = str(error)
    else:
        Path("again.toml").write_text(text, encoding="utf-8")
        assert Recipe.read("again.toml").text() == text
        return
    assert said.startswith("r.toml: ")


@pytest.mark.filterwarnings("ignore")
@fuzzed(30)
@given(recipes())
def test_any_recipe_gives_a_result_or_one_message(recipe):
    rows = [f"s{i},{i % 2 * 9 + i / 10},{i % 2 * 7 + i * i % 5 / 10}" for i in range(12)]
    Path("a.csv").write_text("\n".join(["id,x,y", *rows]))
    Path("r.toml").write_text(tomli_w.dumps(recipe), encoding="utf-8")
    line = "fit a.csv --recipe r.toml -q --no-report --force --out out"
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    if result.exit_code:
        assert (result.exit_code, result.stderr.count("Error: ")) == (2, 1)
    else:
        assert len(kc.load("out/model.kcm").labels_) > 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("center = []", "center must be true or false"),
        (f"memory_budget = {10**400}", "too large"),
        ("input = 1", "input must be a table"),
        ("input.labels = 1", r"labels under \[input\] must be text"),
        ("input.per_file.a = 1", "a must be a table"),
        ("input.per_file.a.sep = []", "sep under"),
    ],
    ids=range(6),
)
def test_values_of_the_wrong_kind_are_named(line, message):
    Path("r.toml").write_text(f'method = "wkpca"\n{line}')
    with pytest.raises(ValueError, match=rf"r\.toml: .*{message}"):
        Recipe.read("r.toml")


def test_false_in_another_spelling_is_not_true():
    assert Recipe("wkpca", parameters={"guard_discrete": "False"}).build().guard_discrete is False
