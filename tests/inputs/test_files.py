import gzip
import json
from datetime import date, datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from demur import InputError
from demur.inputs.cells import CellError, as_category
from demur.inputs.dates import as_date
from demur.inputs.files.chunks import ReadOptions
from demur.inputs.files.reading import read_table

CLEAN = "size,town,price\n1.5,Åre,1200\n,Bath,3\n-2.25,None,45\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n") + ",,,,\n",
        "Sales for March\n\n" + CLEAN.replace("\n,", "\n\n,"),
        "Sales for March,,\n" + CLEAN,
        CLEAN.replace("\n,", "\nNA,"),
        CLEAN.replace("\n,", "\n?,"),
        CLEAN.replace("1200", '"1,200.00"'),
        CLEAN.replace("\n,", "\nsize,town,price\n,"),
    ],
    ids=[
        "clean",
        "excel",
        "tabs",
        "decimal-commas",
        "spaces",
        "empty-edges",
        "title",
        "padded-title",
        "na",
        "question-mark",
        "thousands",
        "repeated-header",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, content):
    table = read(content)

    assert list(table.columns) == ["size", "town", "price"]
    np.testing.assert_array_equal(table.columns["size"], [1.5, np.nan, -2.25])
    assert table.columns["town"].tolist() == ["Åre", "Bath", "None"]
    assert table.columns["price"].tolist() == [1200, 3, 45]


def test_a_gzipped_file_is_read(read):
    assert len(read(gzip.compress(CLEAN.encode()), "data.csv.gz")) == 3


def test_codes_that_a_float_would_change_stay_text(read):
    table = read("zip,key,pair\n007,12345678901234567891,1_2\n120,12345678901234567892,3_4\n")

    assert table.columns["zip"].tolist() == ["007", "120"]
    assert table.columns["key"][1] == "12345678901234567892"
    assert table.columns["pair"][0] == "1_2"


def test_lines_are_counted_through_titles_and_quoted_breaks(read):
    assert read('Title\n\na,b,c\n1,"x\ny",2\n3,z,4\n').lines.tolist() == [4, 6]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("1,2.5\n3,4\n", "line 1 holds numbers"),
        ("39,red\n40,red\n41,blue\n", "starts with data"),
        ("a,a,b\n1,2,3\n", "2 columns are named 'a'"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "line 3.*quote"),
        ('a,b\n"1,234",x\n"2,500",y\n', "line 2, column 'a': '1,234' could be 1234 or 1.234"),
        ('a\tb\n"never\tneg\nok\tpos\n5" wide\tpos\n', "line 2: a quote starts a cell"),
        ('a,b\n"never,neg\nok,pos\n5" wide,pos\nok,neg\n', "line 2: a quote starts a cell"),
        ("a\tb\n1.234\t0,12\n999\t0,5\n", "'1.234' could be 1.234 or 1234"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
    ],
)
def test_an_unreadable_or_ambiguous_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "expected"),
    [("a;b\n1.001;0.5\n", 1.001), ("a;b\n1.001;0,5\n", 1001), ('a,b\n"1,001",0.5\n', 1001)],
)
def test_other_columns_show_which_mark_is_the_decimal(read, content, expected):
    assert read(content).columns["a"].tolist() == [expected]


def test_one_column_of_texts_is_not_split_by_the_marks_in_some(read):
    texts = ["hello", "lost; help", "yes, please", "a | b", "again; why", "thanks", "bye"]

    assert read("\n".join(["text", *texts])).columns["text"].tolist() == texts


def test_without_a_header_a_first_row_with_few_values_is_kept(tmp_path):
    (tmp_path / "a.csv").write_text("Sales\n1,,,\n2,b,c,d\n3,b,c,d\n")

    table = read_table(tmp_path / "a.csv", ReadOptions(columns=()))

    assert table.columns["column1"].tolist() == [1, 2, 3]


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.csv: No such file"):
        read_table(tmp_path / "nowhere.csv")


def test_na_among_booleans_is_missing(read):
    assert read("n,ok\n1,TRUE\n2,NA\n3,FALSE\n").columns["ok"].tolist() == ["TRUE", "", "FALSE"]


ROWS = [
    {
        "size": 1.5,
        "town": "Åre",
        "code": "007",
        "ok": True,
        "day": date(2024, 1, 31),
        "key": 2**60 + 1,
    },
    {"size": None, "town": "None", "code": "12", "ok": False, "day": None, "key": 5},
]


def as_parquet(path):
    table = pa.Table.from_pylist(ROWS)
    pq.write_table(table.set_column(1, "town", table["town"].dictionary_encode()), path)


def as_json_lines(path):
    lines = [
        json.dumps({k: v for k, v in row.items() if v is not None}, default=str) for row in ROWS
    ]
    path.write_bytes(gzip.compress("\r\n\r\n".join(lines).encode()))


def as_workbook(path, second_sheet=()):
    book = openpyxl.Workbook()
    book.create_sheet("other").append(second_sheet)
    texts = [[str(v) if k == "key" else v for k, v in row.items()] for row in ROWS]
    for row in (
        ["Sales for March"],
        [],
        [None, *(f" {k}\n" for k in ROWS[0])],
        *([None, *t] for t in texts),
    ):
        book.active.append(row)
    book.save(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [("a.parquet", as_parquet), ("a.jsonl.gz", as_json_lines), ("a.xlsx", as_workbook)],
)
def test_every_format_gives_the_same_cells(tmp_path, name, write):
    write(tmp_path / name)

    table = read_table(tmp_path / name, ReadOptions(most_rows=1))

    found = {name: [as_category(cell) for cell in cells] for name, cells in table.columns.items()}
    assert table.columns["size"].dtype == float
    assert found == {
        "size": ["1.5", None],
        "town": ["Åre", "None"],
        "code": ["007", "12"],
        "ok": ["true", "false"],
        "day": ["2024-01-31", None],
        "key": [str(2**60 + 1), "5"],
    }


def test_a_workbook_with_data_on_two_sheets_needs_one_named(tmp_path):
    as_workbook(tmp_path / "a.xlsx", ["a", "b"])

    with pytest.raises(InputError, match=r"--sheet one of \['Sheet', 'other'\]"):
        read_table(tmp_path / "a.xlsx")
    assert len(read_table(tmp_path / "a.xlsx", ReadOptions(sheet="Sheet"))) == 2


@pytest.mark.parametrize(
    ("content", "options", "names"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}, "size town price"),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}, "size town price"),
        (CLEAN.partition("\n")[2].encode(), {"columns": ()}, "column1 column2 column3"),
        (CLEAN.partition("\n")[2].encode(), {"columns": ("a", " b", "c")}, "a b c"),
        (
            CLEAN.replace(",", ";").replace(".", ",").replace("\n;", "\n-200,0;").encode(),
            {"na": ("-200",)},
            "size town price",
        ),
        (CLEAN.replace("\n,", "\nunknown,").encode(), {"na": ("unknown",)}, "size town price"),
    ],
    ids=range(6),
)
def test_what_a_file_cannot_say_is_said_by_an_option(tmp_path, content, options, names):
    (tmp_path / "a.csv").write_bytes(content)

    table = read_table(tmp_path / "a.csv", ReadOptions(**options))

    size, town, _ = table.columns.values()
    assert list(table.columns) == names.split()
    np.testing.assert_array_equal(size, [1.5, np.nan, -2.25])
    assert town.tolist() == ["Åre", "Bath", "None"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.parquet", "as Parquet"),
        ("a.xlsx", "as a workbook"),
        ("a.json", "line 1 is not a JSON object"),
        ("a.csv.gz", "Not a gzipped"),
        ("a.zip", "Unpack it"),
    ],
)
def test_a_file_that_is_not_what_its_name_says_is_refused(read, name, message):
    with pytest.raises(InputError, match=message):
        read('[{"a": 1}]', name)


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31",
        "31/01/2024",
        "1/31/2024",
        "31.01.2024 00:00",
        "31 Jan 2024",
        "January 31, 2024",
        "2024/1/31",
        "31-Jan-24",
    ],
)
def test_a_date_in_any_spelling_that_is_beyond_doubt_is_the_same_date(text):
    assert as_date(text, None) == datetime(2024, 1, 31)


def test_a_date_that_could_be_swapped_is_read_only_in_the_training_files_spelling():
    assert as_date("02/01/2024", "%d/%m/%Y") == datetime(2024, 1, 2)
    with pytest.raises(CellError, match="day and month swapped"):
        as_date("02/01/2024", None)


def test_milliseconds_as_pandas_writes_them_are_not_taken_for_a_year():
    assert as_date(1083110400000, None).date() == date(2004, 4, 28)
    with pytest.raises(CellError, match="not a date"):
        as_date("10831104000", None)
