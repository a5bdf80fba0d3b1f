import pytest

from ntkvar.cli.main import main
from ntkvar.report.comparison import COLUMNS, compare, tolerance
from ntkvar.results.folder import load_records
from ntkvar.results.frames import read_csv
from ntkvar.results.record import Claim

CELL = "lin-c", "fashion_mnist"


def ntkvar(*words):
    return main([str(word) for word in words])


@pytest.mark.parametrize(
    ("column", "mean", "std", "expected"),
    [
        ("svhn", "0.532", "0.002", 0.01),
        ("svhn", "0.532", "0.006", 0.012),
        ("accuracy", "91.60", "", 1),
        ("accuracy", "30.53", "1.15", 2.3),
        ("variance", "0.400", "0.005", 0.06),
        ("variance", "0.01", "0.00", 0.005),
        ("512", "0.2214", "", 0.03321),
    ],
)
def test_tolerances(column, mean, std, expected):
    assert tolerance(column, mean, std) == pytest.approx(expected)


def test_the_comparison_has_a_line_for_each_published_number(run_folder):
    folder = run_folder(
        {CELL: 0.02, ("gd", "emnist"): float("nan")},
        row_settings={"sgd": "reduced"},
        errors={"lin-c": {"fashion_mnist": 0.004}},
    )
    assert ntkvar("page", folder) == 0
    lines = read_csv(folder / "comparison.csv")
    assert (len(lines), list(lines)) == (211, COLUMNS)
    assert lines.value_counts(["setting", "verdict"]).to_dict() == {
        ("", "not run"): 164,
        ("paper", "within"): 42,
        ("reduced", "within"): 4,
        ("paper", "outside"): 1,
    }
    text = (folder / "comparison.csv").read_text()
    assert (
        "table6,lin-c,fashion_mnist,0.930,0.95,0.01,paper,outside,0.004,paper,calibration\n" in text
    )
    assert list(read_csv(folder / "claims.csv")["verdict"]) == ["not run"] * 9


def test_55_cells_calibrate_and_156_test(tmp_path):
    roles = compare(tmp_path, {}).groupby("role")["table"]
    assert roles.size().to_dict() == {"calibration": 55, "test": 156}
    by_table = {"table3": 8, "table4": 16, "table5": 15, "table6": 12, "table8": 4}
    assert roles.get_group("calibration").value_counts().to_dict() == by_table


@pytest.mark.parametrize(
    ("lines", "counted_as"),
    [
        (["table6,gd,kmnist,step_factor 8,-0.0049,0.005"], "full size"),
        (["table6,gd,kmnist,step_factor 8,-0.005,0.005"], "reduced"),
        (["table6,gd,kmnist,step_factor 8,,0.005"], "reduced"),
        (["table6,gd,kmnist,step_factor 4,0,0.005"], "reduced"),
        (["table5,gd,kmnist,step_factor 8,0,0.005"], "reduced"),
        ([f"table6,gd,kmnist,step_factor 8,{effect},0.005" for effect in (0, 0.1)], "reduced"),
    ],
)
def test_a_shortcut_is_full_size_only_where_its_effect_is_known_to_be_small(
    run_folder, lines, counted_as
):
    folder = run_folder(row_settings={"gd": "reduced"}, shortcuts={"gd": "step_factor 8"})
    header = "table,row,column,shortcut,effect,allowed"
    (folder / "shortcuts.csv").write_text("\n".join([header, *lines, ""]))
    cells = compare(folder, load_records(folder)).query("table == 'table6' and row == 'gd'")
    assert list(cells["counted_as"]) == ["reduced"] * 3 + [counted_as]
    assert set(cells["setting"]) == {"reduced"}


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"shifts": {CELL: 0.01}}, 0),
        ({"shifts": {CELL: 0.0101}}, 1),
        ({"shifts": {CELL: 0.1}, "row_settings": {"lin-c": "reduced"}}, 0),
        ({"setting": "reduced"}, 2),
        ({"setting": "stand-in"}, 2),
    ],
)
def test_the_exit_status_against_the_paper(run_folder, options, status):
    assert ntkvar("diff", run_folder(**options)) == status


def test_stand_in_data_gets_no_verdict(run_folder, capsys):
    ntkvar("diff", run_folder(setting="stand-in"))
    assert "Table 6:  All 48 cells on stand-in data.\nTable 7:  Not run." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("shift", "flags", "status"),
    [
        (0, ["--exact"], 0),
        (0.001, [], 0),
        (0.001, ["--exact"], 1),
        (0.02, [], 1),
        (float("nan"), [], 1),
    ],
)
def test_the_exit_status_against_another_run(run_folder, shift, flags, status):
    one, other = run_folder(), run_folder({CELL: shift}, name="other")
    (other / "provenance.json").write_text("{}")
    assert ntkvar("diff", one, other, *flags) == status


def test_runs_that_judge_a_claim_oppositely_disagree(run_folder, capsys):
    def judged(verdict):
        claim = Claim(number=5, subject="Table 6", measured="", criterion="", verdict=verdict)
        return run_folder(name=verdict, claims=[claim])

    assert ntkvar("diff", judged("holds"), judged("inconclusive")) == 0
    assert ntkvar("diff", judged("holds"), judged("fails")) == 1
    assert "holds against fails" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("table6.csv", lambda text: text[:-9], "truncated"),
        ("table6.csv", lambda text: text.replace("0.93,", "n/a,"), "lin-c, fashion_mnist is 'n/a'"),
        ("table6.csv", lambda text: text.replace(",", ";"), "no column 'row'"),
        ("table6.json", lambda text: text[:40], "truncated"),
        ("table6.json", lambda text: "[]", "not written by ntkvar"),
        ("table6.json", lambda text: '{"notes": [3]}', "not written by ntkvar"),
        ("table6.json", lambda text: text.replace('version": 2', 'version": 3'), "Upgrade"),
    ],
)
def test_a_damaged_output_is_an_error_that_names_it(run_folder, capsys, file, damage, message):
    path = run_folder() / file
    path.write_text(damage(path.read_text()))
    assert ntkvar("diff", path.parent) == 2
    error = capsys.readouterr().err
    assert file in error
    assert message in error


def test_the_page_raises_a_terms_name_and_escapes_all_else(run_folder):
    folder = run_folder(caption="V^c <i> x^2")
    assert ntkvar("page", folder) == 0
    assert "<p>V<sup>c</sup> &lt;i&gt; x^2</p>" in (folder / "appendix.html").read_text()


def test_a_missing_folder_is_an_error(tmp_path, capsys):
    assert ntkvar("diff", tmp_path / "absent") == 2
    assert "no folder" in capsys.readouterr().err
