"""Tables as spreadsheets save them, some damaged: the clean result or a refusal, and no third."""

import argparse
import csv
import io
import random
from dataclasses import dataclass

import numpy as np
import pytest

from ntkvar.cli import pnc
from ntkvar.data.csv_columns import find_summary
from ntkvar.errors import InputError

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# A code page, with the names of two inputs, the target and a row of sums.
LANGUAGES = [
    ("cp1252", "x", "z", "y", "Total"),
    ("cp1252", "Größe", "Temp °C", "Preis €", "Summe"),
    ("cp1250", "délka", "wysokość", "hőfok", "Razem"),
    ("cp1251", "длина", "масса", "цена", "Итого"),
    ("cp1253", "μάζα", "ύψος", "τιμή", "Σύνολο"),
    ("cp932", "重さ", "長さ", "価格", "合計"),
    ("cp936", "重量", "长度", "价格", "总计"),
]


@dataclass
class Style:
    """How one user's spreadsheet saves."""

    rng: random.Random

    def __post_init__(self):
        pick = self.rng.choice
        code_page, *self.inputs, self.target, self.total = pick(LANGUAGES)
        self.encoding = pick([code_page, pick(UNICODE)])
        self.delimiter, self.mark = pick([",.", ";,", ";.", "\t.", "\t,", "|.", ",,"])
        self.thousands = pick(["", "", " ", "," if self.mark == "." else "."])
        self.quoting = pick([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        self.line_end = pick(["\n", "\r\n", "\r"])

    def spell(self, value, digits):
        marks = {ord(","): self.thousands, ord("."): self.mark}
        return f"{value:,.{digits}f}".translate(marks)

    def save(self, header, rows):
        rng, text = self.rng, io.StringIO()
        order = rng.sample(range(len(header)), len(header))
        padding = [""] * rng.choice([0, 0, 2])
        lines = [[row[at] for at in order] + padding for row in (header, *rows)]
        title = rng.choice([[], [], [["Run 7, 2024"], []], [["Rows", "12"], [""] * len(header)]])
        ending = rng.choice([[], [[]], [[""] * len(header)] * 2])
        options = {"delimiter": self.delimiter, "lineterminator": self.line_end}
        csv.writer(text, quoting=self.quoting, **options).writerows(title + lines + ending)
        return text.getvalue().replace("QUOTE", '"').encode(self.encoding)


def damage(rows, values, style, digits):
    """Change the cells of a training table, whose last column is a remark."""
    rng = style.rng
    at, column = rng.randrange(len(rows) - 1), rng.randrange(3)
    match rng.choice(["open", "two quotes", "cell", "sums", "means", "empty"]):
        case "open":
            rows[at][3] = "QUOTEabout"
        case "two quotes":
            rows[at][3], rows[rng.randrange(at + 1, len(rows))][3] = "QUOTEabout", "inchQUOTE"
        case "cell":
            rows[at][column] = rng.choice(["", "#DIV/0!", "NA", "###", "<0.5", "3 kg", "1-Feb"])
        case "empty":
            rows.insert(at, [""] * 4)
        case kind:
            summary = values.sum(axis=0) if kind == "sums" else values.mean(axis=0)
            cells = map(style.spell, summary, digits if kind == "sums" else [4] * 3)
            rows.insert(rng.choice([0, len(rows)]), [*cells, rng.choice([style.total, ""])])


@pytest.mark.parametrize("damaged", [False, True])
def test_a_saved_table_reads_as_the_clean_one_or_is_refused(damaged, tmp_path):
    parser = argparse.ArgumentParser()
    pnc.add_arguments(parser)
    train, new = tmp_path / "train.csv", tmp_path / "new.csv"
    refused = 0
    for seed in range(150):
        style, rng = Style(random.Random(seed)), np.random.default_rng(seed)
        # The target shows the decimal mark, and the inputs often leave it open.
        digits = [*rng.choice([0, 3, 3, 2], 2), 2]
        values = rng.uniform(-0.2, 1, (14, 3)) * rng.choice([9, 900, 90_000], 3)
        values = np.array([[float(f"{v:.{d}f}") for v, d in zip(row, digits)] for row in values])  # noqa: B905
        remarks = ["ok", "", f"two{style.line_end}lines", 'a "b", c; d']
        cells = [[*map(style.spell, row, digits), style.rng.choice(remarks)] for row in values]
        rows = cells[:12]
        if damaged:
            damage(rows, values[:12], style, digits)
        train.write_bytes(style.save([*style.inputs, style.target, "remark"], rows))
        new.write_bytes(style.save(style.inputs, [row[:2] for row in cells[12:]]))
        words = [str(train), "--predict", str(new), "--target", style.target, "--ignore", "remark"]
        if style.encoding not in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"):
            words += ["--encoding", style.encoding]
        try:
            columns, inputs, targets, sheet, queries = pnc._read_tables(parser.parse_args(words))
        except InputError:
            if not damaged:
                raise
            refused += 1
            continue
        order = [style.inputs.index(name) for name in columns.features]
        assert np.c_[inputs, targets].tolist() == values[:12, [*order, 2]].tolist(), seed
        assert queries.tolist() == values[12:, order].tolist(), seed
        assert len(order) == 2
        assert not sheet.gaps()
    assert not damaged or 75 < refused < 150


@pytest.mark.parametrize(
    "table",
    [
        [[n, 2 * n] for n in range(1, 9)],
        [[2**n, 2**n] for n in range(12)],
        [[1, 2], [9, 18], [3, 6], [7, 14], [5, 10]],
        [[0, 0, 0]] * 6,
        [[0.5, 1.25], [0.7, 1.5], [0.2, 1.75], [0.4, 1.125], [90.5, 300.25]],
    ],
)
def test_regular_designs_and_outliers_are_no_summaries(table):
    assert find_summary(np.array(table, float)) is None


def test_random_tables_have_no_summary_until_one_is_added():
    rng = np.random.default_rng(0)
    for _ in range(300):
        exact = rng.lognormal(1, rng.choice([0.3, 1]), (rng.integers(20, 200), rng.integers(2, 5)))
        digits = rng.integers(0, 4)
        table = exact.round(digits)
        assert find_summary(table) is None
        closing = [exact.sum(axis=0).round(digits), exact.mean(axis=0).round(digits)]
        assert find_summary(np.vstack([table, *closing])) == len(table)


@pytest.mark.parametrize("size", [4, 9, 40])
def test_the_first_of_several_subtotals_is_found(size):
    groups = np.random.default_rng(size).uniform(1, 10, (5, size, 2))
    rows = [row for group in groups for row in (*group, group.sum(axis=0))]
    assert find_summary(np.round([*rows, groups.sum(axis=(0, 1))], 2)) == size


@pytest.mark.parametrize("draw", ["standard_normal", "standard_cauchy", "standard_exponential"])
def test_no_row_in_the_middle_is_a_subtotal_by_chance(draw):
    rng = np.random.default_rng(0)
    for digits in (0, 1, 2, 6) * 25:
        assert find_summary((3 * getattr(rng, draw)((300, 2))).round(digits)) is None
