import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntkvar.data import csv_file
from ntkvar.data.csv_file import CsvOptions, Sheet, parse_number
from ntkvar.errors import DataError, TooLargeError

CLEAN = "Größe,y\n1.5,-2\n1200.25,0.5\n"
VALUES = [[1.5, -2], [1200.25, 0.5]]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("sheets") / "table.csv"


def read(path, content, names=("Größe", "y"), decimal=None, encoding=None):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    sheet = Sheet.read(path, names, CsvOptions(encoding, None, decimal), max_rows=10)
    return sheet.numbers(names, sheet.style(names)).tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n\n , \n"),
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        "Values of y; by size, in 2024\n\n" + CLEAN,
        "y\n" + CLEAN,
        "Target,y\nRows,2\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# " + CLEAN,
        "Y,GRÖSSE\n-2,1.5\n0.5,1200.25",
        "Gro\u0308ße,y\n+1.5,−2\n1.20025E3,.5\n",
        ',Größe,note,y\n0,1.5,"two\nlines, quoted",-2\n1,"1,200.25",,0.5\n',
        "Größe;y\n1,5;-2\n1.200,25;0,5\n",
        "Größe;y\n1,5;-2\n1\u202f200,25;0,5\n",
        'Größe,y\n"1,5",-2\n"1200,25","0,5"\n',
        'Größe,y\n="1.5",-2\nGröße,y\n1200.25,0.5\n\x1a',
    ],
)
def test_files_as_people_save_them(path, content):
    assert read(path, content) == VALUES


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r", "utf-16-be"])
def test_another_encoding_is_asked_for_and_then_read(path, encoding):
    content = "масса;y\n1,5;2\n".encode(encoding)
    with pytest.raises(DataError, match="--encoding"):
        read(path, content, ["Масса", "y"])
    assert read(path, content, ["Масса", "y"], encoding=encoding) == [[1.5, 2]]
    with pytest.raises(DataError, match="not a text file in ascii"):
        read(path, content, ["y"], encoding="ascii")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("cell", "value"), [("−1.5", -1.5), ("–1", -1), ("1\u00a0200", 1200)])
def test_a_short_unicode_file_is_never_taken_for_a_code_page(path, cell, value, encoding):
    assert read(path, f"x\n{cell}\n".encode(encoding), "x") == [[value]]


@pytest.mark.parametrize("other", ["1", "0.5", "0,5"])
@pytest.mark.parametrize("separator", ".,")
@pytest.mark.parametrize("delimiter", "\t;,| ")
@pytest.mark.parametrize("values", [[500, 750, 1000, 1250], [999, 1001, 12_500], [1000, 2_000_000]])
def test_thousands_are_read_or_refused(path, values, delimiter, separator, other):
    rows = [[other, f"{value:,}".replace(",", separator)] for value in values]
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([["x", "y"], *rows])
    content, mark = path.read_bytes(), "," if separator == "." else "."
    try:
        outcome = [y for _, y in read(path, content, "xy")]
    except DataError as error:
        outcome = "decimal" in str(error)
    assert outcome in (True, values)
    assert read(path, content, "y", mark) == [[value] for value in values]


@pytest.mark.parametrize(
    "content", ["x\n0,5\n2\n", "x\n0.5\n2\n", "x,\n0.5,\n2,\n", "x;\n0,5;\n2;"]
)
def test_one_column(path, content):
    assert read(path, content, ["x"]) == [[0.5], [2]]


def test_names_that_differ_only_in_case_stay_apart(path):
    assert read(path, "T,t\n1,2\n", ["t", "T"]) == [[2, 1]]
    with pytest.raises(DataError, match="differ only in case"):
        read(path, "T,u\n1,2\n", ["t", "T"])


def test_three_decimals_follow_the_delimiter_or_the_option(path):
    assert read(path, "x,y\n1.234,2\n", "xy") == read(path, "x;y\n1,234;2\n", "xy") == [[1.234, 2]]
    assert read(path, "x;y\n1.234;2\n", "xy", ".") == [[1.234, 2]]
    assert read(path, "x;y\n1.234;2\n", "xy", ",") == [[1234, 2]]
    assert read(path, "x;y\n1.234;2,5\n", "xy") == [[1234, 2.5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nx,y\n1,2\n\n3,\n", "row 6, column 'y': the value is missing"),
        ("x,y\n1,\nx,y\n3,4\n", "row 2, column 'y': the value is missing"),
        ("x,y\nNA,2\n", r"row 2, column 'x': the value is missing \('NA'\)"),
        ("x,y\n1,2\nabc,4\n", "row 3, column 'x': 'abc' is not a finite number"),
        ("x,y\n1,1e999\n", "row 2, column 'y': '1e999' is not a finite number"),
        ("x,y\n1,10²\n", "row 2, column 'y': '10²' is not a finite number"),
        ("x;y\n1,5;2,5\n3.5;4\n", "row 3, column 'x': '3.5' does not use ','"),
        ("x;y\n1.234;2\n", "row 2, column 'x': '1.234' may be 1.234 or 1234"),
        ('x,y\n"1,234",2\n', "row 2, column 'x': '1,234' may be 1234 or 1.234"),
        ("x,y\n1,5,2\n", "row 2, column 3: '2' has no name"),
        ("Title\nx;z\n1;2\n", r"row 2: the header has no column 'y' \(known: x, z\)"),
        ("Title\nu;v\n1,5;2\n", r"row 2: the header has no column 'x' \(known: u, v\)"),
        ("x,y,y\n1,2,3\n", "row 1: 2 columns are named 'y'"),
        ("x\ty\n1.250\t2\n", "row 2, column 'x': '1.250' may be 1.25 or 1250"),
        ("x,y\n", "no rows below its header"),
        ("\n \n", "is empty"),
        (b"PK\x03\x04...", "workbook"),
        (b"\x89PNG\0\0\0\r....", "not a text file"),
        pytest.param('x,y\n1,2\n"' + "1" * 200_000, "quote left open", id="open quote"),
    ],
)
def test_a_fault_is_named(path, content, message):
    with pytest.raises(DataError, match=message):
        read(path, content, "xy")


def test_limits(path, monkeypatch):
    with pytest.raises(TooLargeError, match="10 rows"):
        read(path, "x\n" + "1\n" * 11, "x")
    with pytest.raises(TooLargeError, match="20,000 columns"):
        read(path, "x" + ",z" * 20_000, "x")
    monkeypatch.setattr(csv_file, "MAX_BYTES", 8)
    with pytest.raises(TooLargeError, match="larger than the limit"):
        read(path, CLEAN)


@given(
    st.lists(
        st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=5
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_is_written_is_read(path, table, delimiter, mark, encoding, quoting):
    with path.open("w", encoding=encoding, newline="") as file:
        cells = [[repr(value).replace(".", mark) for value in row] for row in table]
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([["é", "y"], *cells])
    np.testing.assert_array_equal(read(path, path.read_bytes(), "éy", mark), table)


@given(st.text('xy,;\t"\n\r 1.-e', max_size=30))
def test_any_text_gives_numbers_or_a_clear_error(path, body):
    try:
        values = read(path, "x,y\n" + body, "xy")
    except (DataError, TooLargeError):
        return
    assert np.isfinite(values).all()


@pytest.mark.parametrize("cell", ["1,23,4", "0,123.5", "1 2", "1_000", "1.2.3", "1,234 567", "e5"])
def test_malformed_numbers_are_not_guessed(cell):
    assert np.isnan(parse_number(cell, "."))
