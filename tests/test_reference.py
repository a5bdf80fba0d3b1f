"""The committed run, and what the README says of it."""

import re
import shutil

import pytest

from ntkvar.cli.main import main
from ntkvar.layout import WORKFLOW
from ntkvar.report.frames import read_csv

REFERENCE = WORKFLOW / "paper_outputs/reference"
FILES = [path for path in REFERENCE.rglob("*") if path.is_file()]


def test_the_readme_gives_the_counts_that_diff_prints(capsys):
    main(["diff", str(REFERENCE)])
    printed = capsys.readouterr().out
    counts = printed[printed.index("Of the 211") :]
    assert f"\n{counts}```" in (WORKFLOW / "README.md").read_text("utf-8")


@pytest.mark.parametrize("name", ["comparison.csv", "claims.csv"])
def test_the_verdicts_are_those_of_the_tables(name, tmp_path, monkeypatch):
    copy = shutil.copytree(REFERENCE, tmp_path / "reference")
    (copy / name).unlink()
    monkeypatch.setenv("PATH", "")  # no pdflatex, which is slow
    assert main(["page", str(copy)]) == 0
    committed = read_csv(REFERENCE / name)
    assert read_csv(copy / name)[committed.columns].equals(committed)


def test_it_is_small_and_names_no_local_path():
    assert 0 < sum(path.stat().st_size for path in FILES) < 10**7
    local = re.compile(rb"""["'\s(]/(home|Users|root|tmp|work|mnt|scratch)/""")
    assert not [path.name for path in FILES if local.search(path.read_bytes())]
