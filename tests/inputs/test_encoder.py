from datetime import date

import numpy as np
import pytest

from demur import InputError
from demur.inputs.table_encoder import TableEncoder
from demur.schema.table import CategoryColumn, DateColumn, IgnoredColumn, NumberColumn, TableSchema
from tests.tables import table_of

EPOCH = 1_700_000_000
RARITIES = {"missing_rarity": 1, "unseen_rarity": 1}
ENCODER = TableEncoder(
    TableSchema(
        columns=[
            IgnoredColumn(name="id", reason="a row id"),
            NumberColumn(
                name="seconds",
                centre=EPOCH,
                usual=(0, 1),
                margin=1,
                missing_rarity=1,
                negative_rarity=1,
                bounds=(0, 1),
            ),
            CategoryColumn(name="code", common=["3", "007"], rare=["x"], **RARITIES),
            DateColumn(name="day", format="%d/%m/%Y", parts=["month", "weekday"]),
            CategoryColumn(name="open", common=["false", "true"], rare=[], **RARITIES),
        ],
        excluded=["y"],
    )
)
ROW = {"seconds": EPOCH + 1, "code": 3, "day": "01/02/2024", "open": True}


@pytest.mark.parametrize(
    "row",
    [
        ROW,
        dict(reversed(ROW.items())) | {"id": 9, "y": "anything"},
        [9, *ROW.values()],
        ROW | {"code": 3.0, "seconds": str(EPOCH + 1)},
        ROW | {"code": " 3.0", "open": "TRUE", "day": "2024-02-01T09:00:00Z"},
        ROW | {"code": np.int64(3), "open": 1, "day": date(2024, 2, 1)},
    ],
)
def test_every_spelling_of_a_row_encodes_alike_and_keeps_single_seconds(row):
    assert ENCODER.encode_rows([row]).tolist() == [[1, 1, 2, 3, 2]]


def test_a_code_is_found_without_its_padding_and_rare_differs_from_unseen():
    encoded = ENCODER.encode_rows([ROW | {"code": code} for code in ("007", 7, 8, "x")])

    assert encoded[:, 1].tolist() == [2, 2, -1, 0]


@pytest.mark.parametrize("missing", [None, float("nan"), "", "?"])
def test_a_missing_value_is_nan_in_every_kind_of_column(missing):
    assert np.isnan(ENCODER.encode_rows([dict.fromkeys(ROW, missing)])).all()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (ROW | {"seconds": "soon"}, "Row 1, column 'seconds': 'soon' is not a number"),
        (ROW | {"seconds": [1]}, r"column 'seconds': \[1\] is not a number"),
        (ROW | {"seconds": 1e39}, "column 'seconds': 1e.39 is not within"),
        (ROW | {"seconds": 10**400}, "column 'seconds': .* is not within"),
        (ROW | {"code": {"a": 1}}, "column 'code': .* is not a category"),
        (ROW | {"day": "soon"}, "column 'day': 'soon' is not a date. Write it like '31/01/2024'"),
        (ROW | {"Secs": 1}, "Row 1, column 'Secs': .*Did you mean 'seconds'"),
        ({"seconds": 1}, "Row 1, column 'code': is absent"),
        ([1, 2], "Row 1 has 2 values.*array of 5 values"),
        ("text", "Row 1 is 'text'"),
    ],
)
def test_a_bad_row_is_named_with_its_column_and_a_remedy(row, message):
    with pytest.raises(InputError, match=message):
        ENCODER.encode_rows([ROW, row])


def test_a_lone_row_is_not_read_as_a_list_of_its_keys():
    with pytest.raises(InputError, match="Put a single row in brackets"):
        ENCODER.encode_rows(ROW)


def test_na_is_missing_among_booleans_and_a_new_category_among_words():
    found, missing, unseen = ENCODER.encode_rows(
        [ROW | {"code": code, "open": flag} for code, flag in (("NA", "NA"), (3, None), ("z", 1))]
    )

    assert np.isnan([found[-1], missing[-1]]).all()
    assert found[1] == unseen[1]


def test_one_date_in_the_other_order_stops_a_file_though_bad_rows_are_allowed():
    table = table_of(seconds=[1, 1], code=[3, 3], day=["03/10/2004", "03/25/2004"], open=[1, 1])

    with pytest.raises(InputError, match=r"line 3.*other order"):
        ENCODER.encode_table(table, problems={})
