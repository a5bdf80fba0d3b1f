"""What the page says of the paper, and what it keeps out of the headline."""

import re

import pytest

from ntkvar.errors import NtkvarError
from ntkvar.report.appendix import write_appendix
from ntkvar.report.claims import outcomes
from ntkvar.report.comparison import compare, published_cells
from ntkvar.report.overview import APPENDIX, headline, seed_agreement, statuses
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


@pytest.fixture(autouse=True)
def without_tex(monkeypatch):
    monkeypatch.setattr("ntkvar.report.appendix.missing_tex", lambda: "pdflatex")


def lines_of(folder, hours=None):
    records = load_records(folder)
    return {s.name: s for s in statuses(folder, records, compare(folder, records), hours)}


def written(folder, **options):
    write_appendix(folder, **options)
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
        (
            {"setting": "reduced", "claims": [claim("holds")]},
            "This run decides claim 5, at reduced sizes.",
        ),
        (
            {
                "setting": "reduced",
                "row_settings": {"lin": "paper", "gd": "reduced"},
                "claims": [claim("holds", 5, ["lin"]), claim("fails", 6), claim("inconclusive", 7)],
            },
            "This run decides claims 5 and 6 (claim 6 at reduced sizes).",
        ),
        ({"setting": "stand-in"}, "This run decides no claim"),
    ],
)
def test_only_test_cells_and_claims_at_size_decide_the_answer(run_folder, options, expected):
    assert headline(*judged(run_folder(**options))).startswith(expected)


def test_each_table_and_figure_has_a_line_of_its_own(run_folder):
    folder = run_folder(
        {TEST_CELL: 0.1, ("lin", "emnist"): 0.1, CALIBRATION_CELL: 0.1},
        row_settings={"sgd": "reduced", "gd": "paper"},
        claims=[claim("holds", 5, ["gd"]), claim("fails", 6, ["gd"]), claim("holds", 7)],
    )
    lines = lines_of(folder, lambda name, rows: (1234.0, 0.25) if rows == ["sgd"] else None)
    assert tuple(lines) == APPENDIX
    table, figure = lines["table6"], lines["figure4"]
    assert table.ran == "Of 48 cells, 44 at the paper's size and 4 reduced."
    assert table.agreement == (
        "Within tolerance: 31 of 32 test cells, 10 of 12 calibration cells. Its test cells nearly "
        "repeat its calibration cells, so they test little. Claim 5 holds. Claim 6 fails. "
        "Claim 7 holds, at reduced sizes."
    )
    assert table.command == "ntkvar run table6 --cores all --config scale=paper rows=sgd"
    assert table.cost == "1,200 h of a core, or 15 min of a GPU"
    assert (figure.ran, figure.verdict, figure.cost) == ("Not run.", "", "")
    assert figure.command == "ntkvar run figure4 --cores all --config scale=paper"
    for text in written(folder):
        assert "31 of 32 test cells" in text
        assert "97" not in text.partition("Our numbers against")[0].partition("reproduce?")[2]


@pytest.mark.parametrize(
    ("options", "verdict", "is_complete"),
    [
        ({}, "agrees", True),
        ({"shifts": {CALIBRATION_CELL: 0.1}}, "mostly agrees", True),
        ({"claims": [claim("fails")]}, "mostly agrees", True),
        ({"shifts": dict.fromkeys(CELLS[24:], 5)}, "in part", True),
        (
            {"shifts": dict.fromkeys(CELLS[2:], 5), "claims": [claim("holds")]},
            "mostly disagrees",
            True,
        ),
        ({"setting": "reduced", "claims": [claim("fails")]}, "disagrees", False),
        ({"shifts": dict.fromkeys(CELLS, 5)}, "disagrees", True),
        ({"setting": "reduced", "row_settings": {"lin": "paper"}}, "undecided", False),
        (
            {
                "setting": "reduced",
                "row_settings": {"lin": "paper"},
                "shifts": {CALIBRATION_CELL: 0.1},
            },
            "undecided",
            False,
        ),
        ({"setting": "reduced", "shifts": dict.fromkeys(CELLS, 5)}, "undecided", False),
        ({"setting": "stand-in"}, "", False),
    ],
)
def test_whether_a_table_agrees(run_folder, options, verdict, is_complete):
    line = lines_of(run_folder(**options))["table6"]
    assert (line.verdict, not line.command) == (verdict, is_complete)


def test_the_agreement_of_two_seeds_gives_the_scale(tmp_path):
    (tmp_path / "calibration_seeds.csv").write_text("within,cells\n9,12\n11,12\n")
    assert "in 9 to 11 of Table 6's 12 lin cells" in seed_agreement(tmp_path)


def test_the_claims_of_the_pnc_notes_stand_apart(run_folder):
    for text in written(run_folder()):
        order = ["The paper", "The variants differ", "Claims of the PNC notes", "PNC removes"]
        assert re.search(".*".join(order), text, re.DOTALL)


def test_a_table_on_stand_ins_is_folded_away(run_folder):
    page, source = written(run_folder(setting="stand-in"))
    assert re.search(r"\\section\{On stand-in data\}.*\\textbf\{Table 6\}", source, re.DOTALL)
    assert re.search(r'<details id="stand-ins">.*<h2 id="table6">', page, re.DOTALL)


def test_json_that_a_user_keeps_in_the_folder_is_no_record(run_folder):
    folder = run_folder()
    before, record = written(folder), (folder / "table6.json").read_text()
    kept = {"notes": '{"name": "notes"}', "list": "[1]", "draft": "{", "table6 copy": record}
    for name, content in kept.items():
        (folder / f"{name}.json").write_text(content)
    assert written(folder) == before
    (folder / "table6.json").write_text(record[:50])
    with pytest.raises(NtkvarError, match=r"table6\.json is truncated"):
        write_appendix(folder)


def test_a_failure_is_named_until_a_run_succeeds(run_folder):
    folder = run_folder()
    written(folder, failures={"figure6": "It <diverged>.", "table6": "No memory."})
    page, source = written(folder)
    assert "figure6 failed.</strong> It &lt;diverged&gt;.</p>" in page
    assert "No memory. What is shown of it is from an earlier run." in page
    assert "figure6 failed." in source
    assert "failed" not in written(folder, failures={})[0]
    assert "failed" not in written(folder)[0]


def test_a_page_that_cannot_be_written_leaves_the_last_one(run_folder, monkeypatch):
    def full_disk(path, text):
        raise OSError(28, "No space left on device")

    folder = run_folder()
    written(folder)
    run_folder({TEST_CELL: 0.1})
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    monkeypatch.setattr("ntkvar.report.appendix.write_text", full_disk)
    with pytest.raises(NtkvarError, match="No space left"):
        write_appendix(folder)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("effect", "words", "remark"),
    [(0.001, "fails in 1 of 2", "holds in 1"), (0.006, "holds", "at reduced sizes: fails in 1")],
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
        assert "published ones" not in text
