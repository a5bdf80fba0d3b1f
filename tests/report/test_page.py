"""What the page says of the paper, and what it keeps out of the headline."""

import re

import pytest

from ntkvar.report.appendix import write_appendix
from ntkvar.report.claims import outcomes
from ntkvar.report.comparison import compare, published_cells
from ntkvar.report.overview import answer, summary
from ntkvar.results.folder import load_records
from ntkvar.results.record import Claim

TEST_CELL, CALIBRATION_CELL = ("gd", "kmnist"), ("lin", "kmnist")
CELLS = [tuple(c) for c in published_cells().query("table == 'table6'")[["row", "column"]].values]


def claim(verdict, number=5, rows=()):
    fields = {"subject": "Table 6", "measured": "", "criterion": "", "rows": list(rows)}
    return Claim(number=number, verdict=verdict, **fields)


def judged(folder):
    records = load_records(folder)
    return compare(folder, records), outcomes(folder, records.values())


def written(folder):
    write_appendix(folder, load_records(folder))
    return [(folder / f"appendix.{suffix}").read_text("utf-8") for suffix in ("html", "tex")]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "Yes"),
        ({"shifts": {CALIBRATION_CELL: 0.1}}, "Yes"),
        ({"shifts": {TEST_CELL: 0.1}, "row_settings": {"gd": "reduced"}}, "Yes"),
        ({"claims": [claim("fails", 9)]}, "Yes"),
        ({"shifts": {TEST_CELL: 0.1}}, "In part"),
        ({"claims": [claim("fails")]}, "In part"),
        ({"shifts": dict.fromkeys(CELLS, 5)}, "No"),
        ({"setting": "reduced", "claims": [claim("holds")]}, "This run cannot say"),
        ({"setting": "stand-in"}, "This run cannot say"),
    ],
)
def test_only_test_cells_and_claims_at_size_decide_the_answer(run_folder, options, expected):
    assert answer(*judged(run_folder(**options))).startswith(expected)


def test_the_summary_counts_test_and_calibration_cells_apart(run_folder):
    folder = run_folder(
        {TEST_CELL: 0.1, ("lin", "emnist"): 0.1, CALIBRATION_CELL: 0.1},
        row_settings={"sgd": "reduced", "gd": "paper"},
        claims=[claim("holds", 5, ["gd"]), claim("fails", 6, ["gd"]), claim("holds", 7)],
    )
    (folder / "calibration_seeds.csv").write_text("within,cells\n9,12\n11,12\n")
    text = " ".join(summary(folder, *judged(folder)))
    assert "156 published numbers" in text
    assert "32 ran at the paper's settings or at full size, and 31 of those (97%)" in text
    assert "That is 31 of 32 in Table 6." in text
    assert "of the 12 that ran at that size, 10 lie within" in text
    assert "in 9 to 11 of Table 6's 12 lin cells" in text
    assert "5 holds; 6 fails; 1, 2, 3, 4, 7, 8 and 9 have not run at full size" in text


@pytest.mark.parametrize(
    ("effect", "words", "remark"),
    [(0.001, "fails in 1 of 2", "holds in 1"), (0.006, "holds", "reduced runs: fails in 1")],
)
def test_a_claim_on_larger_steps_counts_only_if_they_are_harmless_in_every_cell(
    run_folder, effect, words, remark
):
    folder = run_folder(
        row_settings={"lin": "paper", "gd": "reduced"},
        shortcuts={"gd": "step_factor 8"},
        claims=[claim("holds", rows=["lin"]), claim("fails", rows=["lin", "gd"])],
    )
    effects = {"accuracy": 0, "fashion_mnist": 0, "emnist": 0, "kmnist": effect}
    lines = "".join(f"table6,gd,{c},step_factor 8,{e},0.005\n" for c, e in effects.items())
    (folder / "shortcuts.csv").write_text("table,row,column,shortcut,effect,allowed\n" + lines)
    outcome = judged(folder)[1][4]
    assert (outcome.words, outcome.remark) == (words, remark)


def test_a_cell_has_the_published_value_and_its_error_and_is_set_back_if_reduced(run_folder):
    folder = run_folder(
        {("lin-c", "fashion_mnist"): -0.807, ("gd", "kmnist"): 1},
        row_settings={"gd": "reduced"},
        bold=[("lin-c", "fashion_mnist"), ("gd", "kmnist")],
        errors={"lin-c": {"fashion_mnist": 0.00412}},
    )
    page, source = written(folder)
    assert (
        '<td class="outside"><strong>0.123</strong><small>s.e. 0.0041</small>'
        '<small class="published">0.930†</small></td>'
    ) in page
    assert re.search(r'<td class="outside back">1\.9', page)
    assert r"\textcolor{outside}{\outsidemark\,0.930$^\dagger$}" in source
    assert "s.e. 0.0041" in source
    assert r"\textcolor{setback}{1.9" in source
    assert re.findall(r"\\textbf\{(\d\.\d+)\}", source) == ["0.123"]
    assert re.findall(r"\*\*(.*?)\*\*", (folder / "table6.md").read_text("utf-8")) == ["0.123"]


def test_a_folder_of_a_users_own_experiments_says_nothing_of_the_paper(run_folder):
    folder = run_folder(setting=None)
    (folder / "table6.csv").rename(folder / "mine.csv")
    record = folder / "table6.json"
    (folder / "mine.json").write_text(record.read_text().replace("table6", "mine"))
    record.unlink()
    for text in written(folder):
        assert "0.930" in text
        assert "AUROC" in text
        assert "reproduce" not in text
        assert "published numbers" not in text
