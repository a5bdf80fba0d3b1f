import uuid

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ntkvar.data import csv_columns, csv_file
from ntkvar.data.csv_columns import Columns, find_summary
from ntkvar.data.csv_file import CsvOptions, Sheet
from ntkvar.errors import DataError, TooLargeError

ROWS = range(24)


def sheet(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    text = "\n".join(";".join(map(str, row)) for row in rows)
    return Sheet("a.csv", text, list(columns), CsvOptions())


def infer(categorical=(), **columns):
    table = sheet(**columns, x=[n % 7 for n in ROWS], y=[n % 5 for n in ROWS])
    return Columns.infer(table, ["y"], [], categorical)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("name", [f"P{n:03}" for n in ROWS]),
        ("key", [uuid.uuid5(uuid.NAMESPACE_OID, str(n)) for n in ROWS]),
        ("remark", ["ok"] * 5 + [f"a remark, number {n}" for n in range(18)] + ["7"]),
        ("remark", [""] * 22 + ["check this", "late"]),
        ("id", [f"{n}.0" for n in ROWS]),
        ("blank", [""] * 24),
        *((name, ROWS) for name in ("id", "PassengerId", "sample_id", "Unnamed: 0")),
    ],
)
def test_free_text_and_ids_are_left_out_and_named(name, cells):
    columns, (note,) = infer(**{name: cells})
    assert columns.features == ["x"]
    assert (note.kind, note.values) == ("text_column", {"column": name})


@pytest.mark.parametrize("name", ["humid", "price index", "day"])
def test_other_columns_of_distinct_whole_numbers_stay(name):
    assert name in infer(**{name: ROWS})[0].numeric


@pytest.mark.parametrize(
    ("cells", "row"),
    [
        ([1, 2] * 11 + [1, "l"], 25),
        ([0] * 23 + ["O"], 25),
        ([3] * 20 + ["NA", "?", "", "n/a"], 22),
        ([0.5, 0.7] + ["<LOD"] * 22, 4),
        ([1, 2, "3+"] * 8, 4),
        ([f"${n}" for n in ROWS], 2),
        ([f"{n % 14} km/h" for n in ROWS], 2),
        ([f"EUR {n}.50" for n in ROWS], 2),
        ([f"2024-01-02T10:{n:02}:00Z" for n in ROWS], 2),
    ],
)
def test_faulty_numbers_become_neither_categories_nor_text(cells, row):
    with pytest.raises(DataError, match=f"row {row}, column 'z'"):
        infer(z=cells)


def test_case_counts_only_between_two_categories():
    columns, _ = infer(flag=["TRUE", "false", "True"] * 8, gene=["AA", "Aa", "Café"] * 8)
    assert columns.features == ["x", "flag", "gene=AA", "gene=Aa", "gene=Café"]
    new = sheet(gene=["Aa", "CAFE\u0301"], x=[5, 6], flag=["true", "FALSE"])
    assert columns.encode(new)[0].tolist() == [[5, 1, 0, 1, 0], [6, 0, 0, 0, 1]]
    for gene, message in (("aa", "no training row has the category 'aa'"), ("", "is missing")):
        with pytest.raises(DataError, match=f"row 2, column 'gene'.*{message}"):
            columns.encode(sheet(gene=[gene], x=[5], flag=["true"]))


@pytest.mark.parametrize("odd", ["WOOD", "Wood", "wood."])
def test_a_category_in_two_spellings_is_refused_unless_it_is_stated(odd):
    cells = ["steel", odd] + ["wood", "steel"] * 11
    with pytest.raises(DataError, match=f"row 3, column 'z': '{odd}' may be the same as 'wood'"):
        infer(z=cells)
    assert len(infer(["z"], z=cells)[0].categories["z"]) == 3


def test_full_width_letters_are_the_same_category():
    assert infer(z=["ｗｏｏｄ", "wood", "steel"] * 8)[0].categories == {"z": ["steel", "wood"]}


def test_a_constant_column_is_not_required_but_must_not_change():
    columns, _ = infer(material=["wood"] * 24)
    assert columns.encode(sheet(x=[1]))[0].tolist() == [[1]]
    with pytest.raises(DataError, match="the category 'steel'"):
        columns.encode(sheet(x=[1], material=["steel"]))


def test_a_closing_label_is_a_summary_unless_it_is_a_category():
    with pytest.raises(DataError, match="row 25, column 1: 'Total:' marks a summary"):
        infer(who=["a"] * 23 + ["Total:"])
    assert infer(quality=["good", "average"] * 12)[0].features == ["x", "quality=good"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.text("abAB é", min_size=1).map(str.split).filter(bool), min_size=12, max_size=12)
)
def test_rows_are_encoded_alike_just_when_their_categories_are_equal(words):
    cells = np.array([" ".join(parts) for parts in words] * 2)
    columns, _ = infer(["z"], z=cells)
    features = columns.encode(sheet(z=cells, x=[0] * 24))[0]
    assert features.shape == (24, len(columns.features))
    np.testing.assert_array_equal((features[:, None] == features).all(2), cells[:, None] == cells)


def test_too_many_categories_are_refused(monkeypatch):
    columns, _ = infer(z=list("abcdefgh") * 3)
    monkeypatch.setattr(csv_columns, "MAX_VALUES", 17)
    with pytest.raises(TooLargeError, match=r"2 rows of 9 inputs.*--ignore"):
        columns.encode(sheet(z="ab", x=[1, 2]))


def test_the_work_on_names_is_linear_in_the_columns(monkeypatch):
    calls, name_key = [], csv_file.name_key
    monkeypatch.setattr(csv_file, "name_key", lambda name: calls.append(name) or name_key(name))

    def work(width):
        calls.clear()
        table = sheet(**{f"x{n}": [0.5, 1.5] for n in range(width)})
        Columns.infer(table, ["x0"], [], [])[0].encode(table)
        return len(calls)

    assert work(400) < 4.2 * work(100)


@pytest.mark.parametrize(
    "rows",
    [
        [(i / 7, i % 5, i / 3) for i in range(30)],
        [(round(i / 7, 4), 0, round(-i / 3, 4)) for i in range(30)],
        [(2**i, 3 * 2**i) for i in range(14)],
        [(x / 7, 1 + x / 3) for x in (-2, -1, 1, 2, 0)],
    ],
    ids=["from zero", "rounded", "doubling", "centre last"],
)
def test_a_grid_with_a_linear_target_holds_no_summary(rows):
    assert find_summary(np.array(rows, float)) is None


def test_a_total_below_such_a_grid_is_found():
    rows = np.array([(i / 7, i / 3) for i in range(30)])
    assert find_summary(np.vstack([rows, rows.sum(axis=0)])) == 30
