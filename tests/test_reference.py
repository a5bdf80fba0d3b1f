"""The committed record: its verdicts, judged again from its CSV files, and what the README says."""

import csv
import os
import re
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from ntkvar.cli.main import main
from ntkvar.layout import PUBLISHED, WORKFLOW
from ntkvar.pipeline.load import load_config
from ntkvar.pipeline.selection import Source
from ntkvar.report.claims import gather_claims
from ntkvar.report.comparison import compare
from ntkvar.report.overview import statuses
from ntkvar.results.folder import load_records
from ntkvar.results.frames import read_csv, write_csv
from ntkvar.results.provenance import Provenance
from tests.rejudge import rejudge

REFERENCE = WORKFLOW / "paper_outputs/reference"
FILES = [path for path in REFERENCE.rglob("*") if path.is_file()]
RECORDS = load_records(REFERENCE)


def cells_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        lines = list(csv.DictReader(file))
    return {(line.get("table", path.stem), line["row"], line["column"]): line for line in lines}


def plain_verdict(column, ours, mean, std):
    """The rule of the docs, in decimals and with none of the product's code."""
    mean = Decimal(mean)
    if column == "variance" or column.isdigit():
        least = max(mean * Decimal("0.15"), Decimal(5).scaleb(mean.as_tuple().exponent - 1))
    else:
        least = Decimal("1" if column == "accuracy" else "0.01")
    within = abs(Decimal(ours) - mean) <= max(least, 2 * Decimal(std or 0))
    return "within" if within else "outside"


def test_each_cells_verdict_follows_from_its_table_and_the_published_value():
    ours = {}
    for path in REFERENCE.glob("table?.csv"):
        ours |= cells_of(path)
    expected = {
        key: plain_verdict(key[2], value, paper["mean"], paper["std"]) if value else "not run"
        for key, paper in cells_of(PUBLISHED).items()
        for value in [ours.get(key, {}).get("mean")]
    }
    committed = cells_of(REFERENCE / "comparison.csv")
    assert {key: line["verdict"] for key, line in committed.items()} == expected


@pytest.mark.parametrize("name", [name for name, record in RECORDS.items() if record.claims])
def test_each_claims_verdict_follows_from_its_evidence(name):
    assert rejudge(REFERENCE, RECORDS[name]) == RECORDS[name].claims


def test_the_comparison_and_the_claims_are_those_of_the_records(tmp_path):
    fresh = {"comparison": compare(REFERENCE, RECORDS), "claims": gather_claims(RECORDS.values())}
    for name, frame in fresh.items():
        write_csv(tmp_path / name, frame)
        assert read_csv(tmp_path / name).equals(read_csv(REFERENCE / f"{name}.csv")), name


def test_the_page_opens_with_these_results():
    page = (REFERENCE / "appendix.html").read_text("utf-8").replace("&#39;", "'")
    for status in statuses(REFERENCE, RECORDS, compare(REFERENCE, RECORDS)):
        assert f"<td>{status.ran}</td>" in page
        assert f"<td>{status.agreement}</td>" in page


def test_each_label_stands_against_todays_settings_of_the_paper():
    paper = load_config({"scale": "paper"}).paper
    for name, record in RECORDS.items():
        if record.row_settings:
            pieces = Source(REFERENCE, record, paper[name]).pieces()
            assert {piece.part: piece.setting for piece in pieces} == record.row_settings


def test_the_readme_gives_the_counts_that_diff_prints(capsys):
    main(["diff", str(REFERENCE)])
    counts = capsys.readouterr().out.split("\n\n")[0].rstrip()
    assert f"\n{counts}\n" in (WORKFLOW / "README.md").read_text("utf-8")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_diff_ends_quietly_when_its_reader_has_left(unbuffered):
    command = [Path(sys.executable).with_name("ntkvar"), "diff", REFERENCE]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"PYTHONUNBUFFERED": unbuffered}, **pipes) as p:
        p.stdout.close()
        assert (p.stderr.read(), p.wait()) == (b"", 141)


@pytest.mark.parametrize("name", RECORDS)
def test_each_row_names_its_command_and_commit(name):
    provenance = Provenance.load(REFERENCE, name)
    for part in RECORDS[name].row_settings or provenance.runs[0].parts or [""]:
        origin = provenance.of(part)
        assert origin.command.startswith(f"snakemake --cores all {name} "), part
        assert re.fullmatch("[0-9a-f]{7,40}", origin.commit or ""), part


def test_a_copy_whose_intervals_cover_nothing_disagrees_with_it(tmp_path, capsys):
    copy = shutil.copytree(REFERENCE, tmp_path / "copy")
    write_csv(copy / "pnc_grid.csv", read_csv(copy / "pnc_grid.csv").assign(coverage=0))
    assert main(["diff", str(REFERENCE), str(copy)]) == 1
    faults = capsys.readouterr().out.partition("The runs disagree:")[2].strip().splitlines()
    assert all(re.match(r" *pnc_grid .* coverage: .* against 0 ", line) for line in faults[:-1])
    assert "more, which --all lists" in faults[-1]


def test_it_is_small_and_names_no_local_path():
    assert 0 < sum(path.stat().st_size for path in FILES) < 10**7
    assert not [path.name for path in FILES if path.stat().st_size >= 2 * 10**6]
    local = re.compile(rb"""["'\s(]/(home|Users|root|tmp|work|mnt|scratch)/""")
    assert not [path.name for path in FILES if local.search(path.read_bytes())]
