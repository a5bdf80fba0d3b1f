import contextlib
import os
import shutil
import subprocess
import time

import pandas as pd
import pytest

from ntkvar.cli.main import main
from ntkvar.errors import NtkvarError
from ntkvar.notes import Note
from ntkvar.plot.style import new_figure, save_figure
from ntkvar.report import appendix
from ntkvar.report.pdf import missing_tex
from ntkvar.results.frames import write_csv
from ntkvar.results.record import Claim, Record

needs_tex = pytest.mark.skipif(bool(missing_tex()), reason="needs TeX")
needs_text = pytest.mark.skipif(
    bool(missing_tex()) or not shutil.which("pdftotext"), reason="needs TeX and pdftotext"
)


def page(folder):
    return main(["page", str(folder)])


def text_of(folder):
    assert page(folder) == 0
    command = ["pdftotext", "-raw", folder / "appendix.pdf", "-"]
    return " ".join(subprocess.check_output(command, encoding="utf-8").split())


def add_figure(folder, name, setting):
    figure, axes = new_figure()
    axes[0, 0].set_title(f"drawing of {name}")
    axes[0, 0].set_axis_off()
    save_figure(figure, folder / name)
    caption = f"About {name}."
    record = Record(name=name, title=name, caption=caption, setting=setting, figures={name: ""})
    record.save(folder / f"{name}.json")


@pytest.fixture
def path_of(monkeypatch):
    """Sets the search path, which `missing_tex` has cached its answer for."""

    def set_path(folder):
        monkeypatch.setenv("PATH", str(folder))
        missing_tex.cache_clear()

    yield set_path
    missing_tex.cache_clear()


@needs_text
def test_the_papers_numbers_are_kept_and_never_given_to_a_users_output(run_folder):
    folder = run_folder(
        caption="Ensembles.", notes=[Note.of("text", text="Few members.")], setting="reduced"
    )
    add_figure(folder, "figure5", "paper")
    add_figure(folder, "figure9", None)
    text = text_of(folder)
    assert "Table 6 (reduced): Ensembles." in text
    assert "Few members." in text
    assert "drawing of figure5 Figure 5: About figure5." in text
    assert "drawing of figure9 Figure X1" in text


@needs_text
def test_the_tables_come_from_their_csv_files_alone(run_folder):
    folder = run_folder({("lin-c", "fashion_mnist"): -0.807})
    for suffix in ("md", "tex"):
        (folder / f"table6.{suffix}").unlink()
    assert "0.123" in text_of(folder)


@needs_text
def test_a_claim_states_its_whole_criterion_once_whatever_its_lines_judge(tmp_path):
    lines = [
        Claim(number=8, subject=subject, measured="", criterion=criterion, verdict="holds")
        for subject, criterion in (("share", "under 0.2"), ("ratio", "within 0.7 to 1.4"))
    ]
    record = Record(name="mine", title="Mine", caption="", setting=None, claims=lines)
    record.save(tmp_path / "mine.json")
    criterion = "Criterion: under a fifth of one network’s variance; ratio within 0.7 to 1.4."
    assert criterion in text_of(tmp_path).replace("'", "’")


@needs_text
def test_a_long_table_loses_no_line(tmp_path):
    write_csv(tmp_path / "long.csv", pd.DataFrame({"name": [f"line{n}." for n in range(130)]}))
    record = Record(name="long", title="Long", caption="", setting=None, tables={"long": ""})
    record.save(tmp_path / "long.json")
    text = text_of(tmp_path)
    assert [text.count(f"line{n}.") for n in range(130)] == [1] * 130


@needs_text
@pytest.mark.parametrize(
    ("typed", "shown"),
    [(r"\input{x} 50% a_b #1 $x$ & ~^ <i> [*] --y", None), ("猫", "[U+732B]")],
)
def test_a_users_text_stays_text(tmp_path, typed, shown):
    write_csv(tmp_path / "mine.csv", pd.DataFrame({typed: [typed]}))
    claim = Claim(number=5, subject="", measured=typed, criterion="", verdict="holds")
    fields = {
        "title": typed,
        "caption": typed,
        "notes": [Note.of("text", text=typed)],
        "tables": {"mine": typed},
    }
    Record(name="mine", setting=None, claims=[claim], **fields).save(tmp_path / "mine.json")
    assert text_of(tmp_path).replace(" ", "").count((shown or typed).replace(" ", "")) == 7


@needs_tex
@pytest.mark.parametrize("command", ["page", "merge"])
def test_a_closed_pipe_does_not_cost_the_pdf(run_folder, command):
    folder = run_folder()
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [str(folder)] * (2 if command == "merge" else 1)
    with os.fdopen(writer, "w", buffering=1) as pipe, contextlib.redirect_stdout(pipe):
        assert main([command, *arguments]) == 141
    assert (folder / "appendix.pdf").exists()


@needs_tex
def test_the_bytes_depend_on_neither_the_folder_nor_the_time(run_folder):
    folders = run_folder(name="one"), run_folder(name="l’autre 50%")
    for folder in folders:
        add_figure(folder, "figure4", "paper")
        assert page(folder) == 0
        time.sleep(1)
    one, other = ((folder / "appendix.pdf").read_bytes() for folder in folders)
    assert one == other


@needs_tex
def test_a_fault_in_tex_is_named_and_costs_only_the_pdf(run_folder, monkeypatch):
    folder = run_folder(caption="Ensembles.")
    (folder / "appendix.pdf").write_text("of other tables")
    monkeypatch.setattr("ntkvar.report.pdf.latex", lambda text: r"\nonsense")
    with pytest.raises(NtkvarError, match=r"appendix.tex:\d+: Undefined control sequence"):
        appendix.write_appendix(folder)
    assert {path.suffix for path in folder.glob("appendix.*")} == {".html", ".tex"}


@needs_text
def test_diagnostics_stay_on_the_page(run_folder):
    folder = run_folder(figures={"table6_detection": "Histograms."})
    add_figure(folder, "calibration", None)
    for suffix in ("pdf", "png"):
        shutil.copy(folder / f"calibration.{suffix}", folder / f"table6_detection.{suffix}")
    text, html = text_of(folder), (folder / "appendix.html").read_text()
    assert "0.930" in text
    for words in ("Histograms.", "About calibration."):
        assert words in html
        assert words not in text


@pytest.mark.parametrize(
    ("programs", "missing"), [((), "pdflatex"), (("pdflatex", "kpsewhich"), "booktabs.sty")]
)
def test_without_tex_all_else_is_written(run_folder, tmp_path, path_of, caplog, programs, missing):
    for program in programs:
        (tmp_path / program).write_text("#!/bin/sh\necho array.sty\n")
        (tmp_path / program).chmod(0o755)
    path_of(tmp_path)
    folder = run_folder()
    (folder / "appendix.pdf").write_text("of other tables")
    assert page(folder) == 0
    assert f"appendix.pdf was left out, since {missing} is not" in caplog.text
    assert {path.suffix for path in folder.glob("appendix.*")} == {".html", ".tex"}


def test_without_tex_a_pdf_stays_while_it_shows_the_same(run_folder, tmp_path, path_of):
    path_of(tmp_path)
    folder = run_folder()
    assert page(folder) == 0
    (folder / "appendix.pdf").write_text("typeset elsewhere")
    assert page(folder) == 0
    assert (folder / "appendix.pdf").read_text() == "typeset elsewhere"
    add_figure(folder, "figure4", "paper")
    assert page(folder) == 0
    assert not (folder / "appendix.pdf").exists()


@pytest.mark.parametrize("file", ["figure4.pdf", "figure4.png"])
def test_a_truncated_figure_is_an_error_that_names_it(tmp_path, capsys, file):
    add_figure(tmp_path, "figure4", "paper")
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes()[:-20])
    assert page(tmp_path) == 2
    assert f"{file} is missing or truncated" in capsys.readouterr().err
