import numpy as np
import pytest

from demur import InputError
from demur_training.problem import Problem
from demur_training.tables.dataset import prepare
from demur_training.tables.roles import infer_role
from tests.tables import table_of

ROWS = 600
RANDOM = np.random.default_rng(0)
DAYS = (np.datetime64("2021-01-01") + np.arange(ROWS, dtype="timedelta64[D]")).tolist()
X, Y = RANDOM.normal(size=(2, ROWS))


def spelt(spelling, days=DAYS):
    return [day.strftime(spelling) for day in days]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("n", RANDOM.permutation(ROWS) + 1000, "ignored"),
        ("CustomerID", RANDOM.integers(10**9, size=ROWS), "ignored"),
        ("code", [f"K{n}" for n in range(ROWS)], "ignored"),
        ("gone", np.full(ROWS, np.nan), "ignored"),
        ("income", RANDOM.integers(10**9, size=ROWS), "number"),
        ("paid", RANDOM.integers(100, size=ROWS), "number"),
        ("shop_id", RANDOM.integers(30, size=ROWS), "category"),
        ("zip", [f"0{n % 50:04}" for n in range(ROWS)], "category"),
        ("doors", RANDOM.choice(["2", "3", "4", "5more"], ROWS), "category"),
        ("order_date", [int(text) for text in spelt("%Y%m%d")], "date"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_column_gets_its_role(name, cells, kind):
    assert infer_role(table_of(**{name: cells}), name).kind == kind


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%b %d, %Y", "%Y-%m-%dT%H:%M:%SZ"]
)
def test_dates_in_any_usual_spelling_are_the_same_dates(spelling):
    found = infer_role(table_of(when=spelt(spelling)), "when").dates

    assert found.seconds.tolist() == np.array(DAYS, "datetime64[s]").astype(int).tolist()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            spelt("%d/%m/%Y", [day for day in DAYS if day.day <= 12]),
            "day and month could be swapped",
        ),
        ([*spelt("%F"), "soon"], "line 602, column 'c': 'soon' is not spelt like"),
        ([*map(str, X), "unknown"], "line 602, column 'c': 'unknown' is not a number"),
        ([f"${n}.50" for n in range(ROWS)], "a number with a unit"),
        ([*X, np.inf], "line 602, column 'c': inf is too large"),
    ],
    ids=["swappable", "stray-date", "stray-word", "currency", "infinity"],
)
def test_a_column_that_would_be_misread_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        infer_role(table_of(c=cells), "c")


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1.0, 0.0], "[0, 1]"),
        (["TRUE", "false"], "[False, True]"),
        (["007", "7", "None"], "['007', '7', 'None']"),
        ([1.0, 2.0, 3.0], "None"),
    ],
)
def test_the_task_is_inferred_and_labels_keep_their_type(values, labels):
    assert str(prepare(table_of(x=X, y=np.resize(values, ROWS)), Problem(["y"])).labels) == labels


def test_rows_without_a_target_are_left_out_and_said_to_be():
    dataset = prepare(table_of(x=X, y=np.where(X > 1, np.nan, Y)), Problem(["y"]))

    assert len(dataset.table) == (X <= 1).sum()
    assert dataset.notes == [f"Left out {(X > 1).sum()} rows without a target."]


def values_by_split(dataset, name):
    return [
        set(dataset.table.column(name)[rows]) for rows in vars(dataset.split).values() if len(rows)
    ]


def test_copies_of_a_row_stay_in_one_split_whatever_their_ids():
    dataset = prepare(
        table_of(id=np.arange(3 * ROWS), x=np.tile(X, 3), y=np.tile(Y, 3)), Problem(["y"])
    )

    assert sum(map(len, values_by_split(dataset, "x"))) == ROWS


def test_a_table_of_few_distinct_rows_has_all_of_them_in_every_split():
    dataset = prepare(table_of(x=RANDOM.integers(4, size=ROWS), y=Y), Problem(["y"]))

    assert values_by_split(dataset, "x") == [{0, 1, 2, 3}] * 3


def test_groups_stay_apart_and_are_no_input():
    dataset = prepare(table_of(farm=np.arange(ROWS) // 10, x=X, y=Y), Problem(["y"], group="farm"))

    assert sum(map(len, values_by_split(dataset, "farm"))) == ROWS // 10
    assert [column.name for column in dataset.schema.features] == ["x"]


def test_held_out_rows_stay_out_of_training_when_the_file_grows():
    x, y = RANDOM.normal(size=(2, 6000))
    old, new = (prepare(table_of(x=x[:n], y=y[:n]), Problem(["y"])).split for n in (4000, 6000))

    assert not set(new.calibration) & set(old.train)


def test_every_class_is_trained_on_however_rare():
    labels = ["common"] * (ROWS - 40) + [f"rare{n}" for n in range(40)]

    dataset = prepare(table_of(x=X, y=labels), Problem(["y"]))

    assert len(values_by_split(dataset, "y")[0]) == 41


def test_a_shuffled_dated_table_is_split_in_time_and_its_counters_are_named():
    order = RANDOM.permutation(ROWS)
    columns = {
        "when": spelt("%F"),
        "month": [day.month for day in DAYS],
        "quarter": [f"Q{(day.month + 2) // 3}" for day in DAYS],
        "odometer": np.abs(X).cumsum(),
        "created_at": 1.7e9 + RANDOM.uniform(0, 1e7, ROWS),
        "rain": RANDOM.random(ROWS) < 0.1,
        "x": X,
        "y": Y,
    }

    dataset = prepare(
        table_of(**{k: np.asarray(v)[order] for k, v in columns.items()}), Problem(["y"])
    )

    periods = values_by_split(dataset, "when")
    assert [max(periods[i]) < min(periods[i + 1]) for i in range(3)] == [True] * 3
    assert [column.name for column in dataset.schema.features if column.gated] == ["rain", "x"]


def test_the_usual_range_gives_away_no_extreme():
    [column] = prepare(table_of(x=np.r_[X[:-1], 987.0], y=Y), Problem(["y"])).schema.features

    assert X.min() < column.usual[0] < column.usual[1] < X.max()


def test_two_encodings_of_an_accent_are_one_label_and_two_cases_are_pointed_out():
    labels = np.resize(["caf\u00e9", "cafe\u0301", "tea", "TEA"], ROWS)

    dataset = prepare(table_of(x=X, y=labels), Problem(["y"]))

    assert len(dataset.labels) == 3
    assert "['TEA', 'tea']" in dataset.notes[0]


def test_a_line_of_totals_is_refused():
    with pytest.raises(InputError, match="line 602, column 'y': this is the sum"):
        prepare(table_of(x=np.r_[X, np.nan], y=np.r_[Y + 5, (Y + 5).sum()]), Problem(["y"]))


def test_a_code_for_missing_and_an_overwhelming_target_are_pointed_out():
    table = table_of(x=np.where(X > 1, -200, X), y=np.r_[99999, Y[1:]])

    sentinel, slip = prepare(table, Problem(["y"])).notes

    assert sentinel.startswith("x is -200 in")
    assert slip.startswith("Line 2 has 99999")


def test_a_setting_that_changed_once_is_not_taken_for_a_counter_of_time():
    table = table_of(when=spelt("%F"), setpoint=np.repeat([20, 25.5], ROWS // 2), y=Y)

    assert prepare(table, Problem(["y"])).schema.features[1].gated


def test_numbers_can_be_declared_to_be_codes():
    table = table_of(code=RANDOM.integers(5, size=ROWS), y=Y)

    assert prepare(table, Problem(["y"], categories=["code"])).schema.features[0].kind == "category"


def test_gaps_scattered_over_a_wide_table_make_a_first_gap_in_any_column_unremarkable():
    values = RANDOM.normal(size=(300, ROWS))
    values[np.arange(60), np.arange(60)] = np.nan

    table = table_of(**{f"x{i}": column for i, column in enumerate(values)}, y=Y)

    assert prepare(table, Problem(["y"])).schema.features[-1].missing_rarity < np.log(100)
