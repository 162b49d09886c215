"""Each type of column, against the values that its cells were written from."""

import datetime
import decimal
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc
from kernelclust._messages import for_command_line
from kernelclust.data.columns.column import Cells
from kernelclust.data.columns.inference import infer
from kernelclust.plot.style import told_apart
from kernelclust.report.descriptions import amounts

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")

N = 150
GROUPS = np.arange(N) % 3
DAYS = pd.DatetimeIndex(["1965-03-14", "1999-12-31", "2012-09-04", "2021-01-25"])
TOPICS = [
    "parcel courier late delivery box",
    "invoice refund charge bill card",
    "login password crash app error",
]


def read(cells, asked=None, name="x"):
    """Return a column's type and its numbers."""
    cells = Cells(pd.Series(cells, name=name))
    column = infer(cells, asked)
    return column, None if column.type == "identifier" else column.encode(cells)[0]


def segments(**more):
    rng = np.random.default_rng(0)
    age, income = np.array([[25, 45, 65], [30e3, 90e3, 50e3]])[:, GROUPS] + rng.normal(
        0, [[2], [3e3]], (2, N)
    )
    return pd.DataFrame({"age": age, "income": income.round(), **more})


def fitted(table, **parameters):
    return kc.AutoCluster(3, random_state=0, **parameters).fit(table)


def types_of(model):
    return dict(zip(model.columns_["column"], model.columns_["type"], strict=True))


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["$1,200.50 ", "-$3", "($40.00)", "$.50", " "], "money", [1200.5, -3, -40, 0.5, np.nan]),
        (["$1.2M", "$300K", "$900"], "money", [1.2e6, 3e5, 900]),
        (["1.200,50 €", "3,25 €", "7 €"], "money", [1200.5, 3.25, 7]),
        (["₹1,20,000", "₹45,000"], "money", [120_000, 45_000]),
        (["12.5%", "7 %", "n/a"], "percentage", [12.5, 7, np.nan]),
        (["60kg", "72.5 kg", "81"], "quantity", [60, 72.5, 81]),
        (["60 m2", "72 m2"], "quantity", [60, 72]),
        (["850 sq ft", "1,200 sq ft"], "quantity", [850, 1200]),
        (["1,234", "1e3", "−5", "-", None], "number", [1234, 1000, -5, np.nan, np.nan]),
        ([decimal.Decimal("1.50"), decimal.Decimal(2)], "number", [1.5, 2]),
        (["12:00:00", "1 days 06:00:00", "6h 0m"], "duration", [0.5, 1.25, 0.25]),
        (["6:00 AM", "6:00 PM", "12:00 AM"], "duration", [0.25, 0.75, 0]),
        (["3 days", "2 weeks", "12 hours"], "duration", [3, 14, 0.5]),
        ([datetime.timedelta(hours=36), None], "duration", [1.5, np.nan]),
        (["Agree", "strongly disagree", "Neutral", "Don't know"], "ordered", [3, 1, 2, np.nan]),
        (["> 60", "18-29", "30-44"], "ordered", [3, 1, 2]),
        (["$150,000+", "$0 - $24,999", "$25,000 - $49,999"], "ordered", [3, 1, 2]),
        (["3 = always", "1 = never", "2"], "ordered", [3, 1, 2]),
        (["IV", "I", "II"], "ordered", [3, 1, 2]),
        (pd.Categorical(["gold", "tin", None], ["tin", "silver", "gold"], True), "ordered", [3, 1, np.nan]),
    ],
)
def test_cells_are_read_as_the_numbers_that_they_stand_for(cells, kind, values):
    column, numbers = read(cells)
    assert column.type == kind
    np.testing.assert_allclose(numbers.ravel(), values)


FORMATS = ["%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"]
FORMATS += ["%Y-%m-%dT%H:%M:%S+02:00", "%m/%d/%y %I:%M %p"]


@pytest.mark.parametrize("cells", [DAYS, DAYS.tz_localize("UTC"), DAYS.date, *map(DAYS.strftime, FORMATS)])
def test_dates_are_years(cells):
    column, years = read(cells)
    assert column.type.startswith("date")
    np.testing.assert_allclose(years.ravel(), DAYS.year + DAYS.dayofyear / 365, atol=0.01)


def test_a_month_with_a_short_year_and_a_date_that_means_never():
    np.testing.assert_allclose(
        read(["Jan-85", "Jul-11", "9999-12-31"])[1].ravel(), [1985, 2011.5, np.nan], atol=0.01
    )


@pytest.mark.parametrize(
    "cells",
    [
        ["web;shop", "web", "app; Shop", "shop", "app;web"],
        [["web", "shop"], ["web"], ["app", "shop"], ["shop"], ["app", "web"]],
        [{"web", "shop"}, {"web"}, {"app", "shop"}, {"shop"}, {"app", "web"}],
        ["['web', 'shop']", "['web']", '["app", "shop"]', "['shop']", "['app', 'web']"],
    ],
)
def test_ticked_options_are_a_flag_each(cells):
    column, ticks = read([*cells, None])
    assert (column.type, column.levels) == ("options", ["app", "shop", "web"])
    assert ticks.toarray().tolist() == [[0, 1, 1], [0, 0, 1], [1, 1, 0], [0, 1, 0], [1, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", ["Yes", "no.", "YES", "No ", "Ｙｅｓ"], "flag"),
        ("x", ["Austin, TX", "Dallas, TX", "Reno, NV"] * 3, "category"),
        ("x", ["02139", "94110", "10001"] * 3, "category"),
        ("x", ["[0.1, 2]", "[3 4]"], "vector"),
        ("x", [f"a{number}@b.org" for number in range(40)], "identifier"),
        ("x", [{"a": 1}, {"a": 2}], "identifier"),
        ("Name", [f"Smith, Mr. John {number}" for number in range(40)], "identifier"),
        ("patient", [f"P{number // 3}" for number in range(120)], "identifier"),
        ("x", [f"the parcel came {number} days late" for number in range(40)], "text"),
    ],
)
def test_other_types(name, cells, kind):
    assert read(cells, name=name)[0].type == kind


def test_measurements_with_a_limit_of_detection_are_no_scale():
    with pytest.raises(ValueError, match="'<5'"):
        read(["<5", *map(str, np.arange(6, 60) / 1.1 + 1)])


def test_all_of_900_levels_count():
    column, indicators = read([f"town{number % 900}" for number in range(2700)])
    assert len(column.levels) == 900
    assert (indicators.sum(axis=0) == 3).all()


@pytest.fixture(scope="module")
def customers():
    rng = np.random.default_rng(1)
    table = segments()
    return table.assign(
        income=table["income"].map("${:,.0f}".format),
        joined=pd.Timestamp("2015-01-01") + pd.to_timedelta(900 * GROUPS + rng.integers(0, 200, N), "D"),
        plan=np.array(["basic", "plus", "max"])[GROUPS],
        tier=pd.Categorical.from_codes(GROUPS, ["tin", "silver", "gold"], ordered=True),
        member=rng.random(N) < 0.5,
        channels=[["web", "shop", "app"][group:] for group in GROUPS],
        taste=list(np.eye(3)[GROUPS] + rng.normal(0, 0.1, (N, 3))),
        remark=[
            " ".join(rng.choice(TOPICS[group].split(), 6)) + f" secret{i}" for i, group in enumerate(GROUPS)
        ],
        code=[f"K{number:05}" for number in range(N)],
    )


@pytest.fixture(scope="module")
def model(customers):
    return fitted(customers)


def test_a_table_of_every_type(model):
    assert adjusted_rand_score(GROUPS, model.labels_) == 1
    assert types_of(model) == {
        **{"age": "number", "income": "money", "joined": "date", "plan": "category", "tier": "ordered"},
        **{
            "member": "flag",
            "channels": "options",
            "taste": "vector",
            "remark": "text",
            "code": "identifier",
        },
    }
    assert model.columns_["weight"].sum() == pytest.approx(1)


@pytest.mark.parametrize("library", ["pyarrow", "polars", "pandas"])
def test_frames_of_other_libraries_are_read_alike_and_matched_by_name(model, customers, library):
    table = pa.Table.from_pandas(customers)
    if library == "polars":
        polars = pytest.importorskip("polars")
        table = polars.from_arrow(table).with_columns(
            polars.col("tier").cast(str).cast(polars.Enum(customers["tier"].cat.categories))
        )
    elif library == "pandas":
        table = table.to_pandas(types_mapper=pd.ArrowDtype)
    other = fitted(table)
    assert types_of(other) == types_of(model)
    assert other.labels_.tolist() == model.labels_.tolist()
    backwards = [*customers][::-1]
    table = table.select(backwards) if library == "pyarrow" else table[backwards]
    assert model.predict(table).tolist() == model.labels_.tolist()


def test_a_saved_model_predicts_alike_and_holds_no_text_or_identifier(model, customers, tmp_path):
    kc.save(model, tmp_path / "m.kcm")
    assert (
        kc.load(tmp_path / "m.kcm").predict(customers.drop(columns="code")).tolist() == model.labels_.tolist()
    )
    with zipfile.ZipFile(tmp_path / "m.kcm") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"parcel" in content
    assert b"secret" not in content
    assert b"K000" not in content


@pytest.mark.parametrize(
    "column", ["age", "income", "joined", "plan", "tier", "member", "channels", "taste", "remark"]
)
@pytest.mark.parametrize("gap", [None, np.nan])
def test_one_new_sample_may_lack_any_cell(model, customers, column, gap):
    assert model.predict(customers[:1].assign(**{column: gap})) == model.labels_[0]


def test_unknown_levels_are_gaps_and_are_counted(model, customers):
    new = customers[:4].assign(plan=["BASIC", "ultra", "ultra", None], channels=[["fax"], ["web"], [], None])
    with pytest.warns(kc.KernelclustWarning, match="2 in 'plan', 1 in 'channels'"):
        labels = model.predict(new)
    assert labels.tolist() == model.predict(new.assign(plan=["basic", None, None, None])).tolist()


def test_a_new_cell_in_another_unit_is_refused(model, customers):
    with pytest.raises(ValueError, match=r"'income' is not a number in \$"):
        model.predict(customers[:1].assign(income="€5"))


def test_codes_for_no_answer_are_gaps():
    table = segments()
    table.loc[::10, "age"] = -999
    model = fitted(table)
    assert "-999" in model.columns_["note"][0]
    assert model.labels_.tolist() == fitted(table.replace(-999, np.nan)).labels_.tolist()


def test_unrelated_steps_make_no_clusters():
    rng = np.random.default_rng(2)
    model = fitted(
        segments(sex=rng.choice(["f", "m"], N), flag=rng.integers(0, 2, N), kids=rng.integers(0, 3, N))
    )
    assert adjusted_rand_score(GROUPS, model.labels_) == 1
    assert model.columns_["weight"][2:].sum() < 0.02


def test_a_describing_column_is_in_the_profiles_only():
    table = segments(churn=np.where(np.arange(N) < 75, "yes", "no"), loss=-100.0 * (GROUPS == 1))
    model = fitted(table, column_types={"churn": "describe", "loss": "describe"})
    assert model.labels_.tolist() == fitted(segments()).labels_.tolist()
    assert model.columns_["weight"].tolist()[2:] == [0, 0]
    assert "loss" in set(model.markers_["feature"])
    assert model.predict(segments()).tolist() == model.labels_.tolist()


@pytest.mark.parametrize("batch", [None, np.arange(N) % 2])
def test_annotations_beside_genes_leave_them_one_block(batch):
    rng = np.random.default_rng(3)
    means = rng.lognormal(1, 1.5, 300) * rng.lognormal(0, 0.5, (3, 300))
    genes = pd.DataFrame(rng.poisson(means[GROUPS] * rng.lognormal(0, 0.4, (N, 1)))).add_prefix("g")
    table = genes.assign(sex=rng.choice(["f", "m"], N), score=-5.0 * GROUPS)
    alone, beside = (
        kc.AutoCluster(3, random_state=0, column_types=types).fit(X, batch=batch)
        for X, types in ((genes, None), (table, {"score": "describe"}))
    )
    assert types_of(beside) == {"300 columns": "matrix", "sex": "describe", "score": "describe"}
    assert beside.preparation_ == alone.preparation_
    assert adjusted_rand_score(alone.labels_, beside.labels_) == 1
    assert beside.predict(genes, batch=batch).tolist() == beside.labels_.tolist()
    assert beside.predict(table.assign(score=1e6), batch=batch).tolist() == beside.labels_.tolist()
    assert not beside.is_novel(table.assign(score=1e6), batch=batch).mean() > 0.1
    assert beside.markers_["score"].notna().all()


def test_all_ambiguous_columns_of_all_views_are_in_one_message():
    days = np.array(["04/09/2012", "09/04/2012", "05/06/2012"])[GROUPS]
    views = {"a": segments(born=days, seen=days), "b": segments(**{"net mass": ["3 kg", "40 g"] * 75})}
    with pytest.raises(ValueError, match="3 columns") as caught:
        fitted(views)
    for option in "--type born=date-dmy", "--type seen=date-mdy", "--type 'net mass=category'":
        assert option in for_command_line(caught.value)
    assert "column_types={'born': 'date-dmy'}" in str(caught.value)
    assert read(days, "date-dmy")[1][:3, 0].argsort().tolist() == [1, 2, 0]
    assert read(days, "date-mdy")[1][:3, 0].argsort().tolist() == [0, 2, 1]


@pytest.mark.parametrize(("types", "nearest"), [({"agee": "count"}, "age"), ({"age": "catgory"}, "category")])
def test_a_misspelt_name_is_answered_with_the_nearest(types, nearest):
    with pytest.raises(ValueError, match=f"(?i)did you mean '{nearest}'"):
        fitted(segments(), column_types=types)


@pytest.mark.parametrize(
    ("table", "parameters"),
    [
        (segments(x=["oops", *range(N - 1)]), {}),
        (segments(x=np.inf), {}),
        (segments(x=["a", "b"] * 75), {"kernels": "rbf"}),
        (segments(x=["a", "b"] * 75).to_numpy(), {"kernels": "rbf"}),
        (segments(x=[np.nan, 1] * 75), {"kernels": "rbf"}),
    ],
)
def test_autocluster_does_not_advise_what_is_on(table, parameters):
    with pytest.raises(ValueError, match="view") as caught:
        fitted(table, **parameters)
    assert 'preparation="auto"' not in str(caught.value)


@pytest.mark.parametrize("longest", [8, 12, 16, 28])
def test_long_names_are_told_apart(longest):
    names = [f"Infiltrating {kind} Carcinoma" for kind in ("Ductal", "Lobular")]
    names += [
        f"How do you rate our {what} in the last twelve months?" for what in ("staff", "prices", "stock")
    ]
    short = told_apart([*names, names[0]], longest)
    assert len(set(short)) == len(names)
    assert max(map(len, short)) <= 1.1 * longest + 1


def test_a_year_has_no_comma():
    assert amounts(1963.2, 1971.8) == ["1963", "1972"]
    assert amounts(52_000, 9_000) == ["52,000", "9,000"]


def test_a_column_of_two_groups_is_not_drowned_by_columns_of_noise():
    rng, truth = np.random.default_rng(0), np.arange(400) % 2
    X = np.column_stack([rng.normal(6 * truth), rng.normal(size=(400, 15))])
    assert kc.metrics.adjusted_rand_score(truth, kc.AutoCluster().fit(X).labels_) > 0.95
