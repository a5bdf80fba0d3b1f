"""`ntkvar diff A B` on each form of CSV file that a run writes."""

import pytest

from ntkvar.cli.main import main
from ntkvar.report.diff import compare_runs
from ntkvar.results.record import Record

TIDY = "row,column,mean,std,n\n"
GRID = "d,n,ridge,interval,coverage,width\n2,16,tiny,wild,"
SCORES = "row,score,set,metric,mean,std,n,error\n"
EVIDENCE = "claim,subject,part,value,low,high\n"
CANDIDATES = "activation,sharpness,stop_loss,members,table,row,column,value\n"
EFFECTS = "table,row,column,shortcut,members,true,fast,effect,allowed\n"


def folder_of(path, file, text):
    name = file.partition("_")[0]
    path.mkdir()
    (path / f"{file}.csv").write_text(text + "\n")
    Record(name=name, title=name, caption="", setting=None).save(path / f"{name}.json")
    return path


@pytest.mark.parametrize(
    ("file", "text", "value", "near", "far"),
    [
        ("table", TIDY + "lin,kmnist,{},,1", 0.9, 0.909, 0.92),
        ("table", TIDY + "lin,kmnist,{},0.02,3", 0.9, 0.93, 0.95),
        ("table", TIDY + "lin,accuracy,{},,1", 90, 90.9, 91.5),
        ("table", TIDY + "lin,variance,{},,1", 0.001, 0.0011, 0.002),
        ("table", TIDY + "L2,512,{},,1", 0.004, 0.0044, 0.008),
        ("table_summary", TIDY + "lin,fit/nll,{},,1", 2, 2.2, 3),
        ("table_summary", TIDY + "lin,auroc/energy,{},,1", 0.9, 0.905, 0.95),
        ("table_scores", SCORES + "lin,energy,svhn,aupr,{},,1,0.001", 0.9, 0.905, 0.95),
        ("table_detection", "row,curve,set,x,y\nlin,roc,svhn,0.1,{}", 0.8, 0.84, 0.9),
        ("figure", "panel,depth,width,value\nMLP,2,64,{}", 1e-7, 1.1e-7, 2e-7),
        ("figure", "x1,x2,a_sampled\n0,1,{}", 18, 20, 25),
        ("figure_slopes", "panel,depth,term,slope\nMLP,2,c,{}", -2, -2.04, -2.2),
        ("figure_evidence", EVIDENCE + "1,MLP,V^c,{},,", -2, -2.04, -2.2),
        ("pnc_evidence", EVIDENCE + "8,PNC,share,{},,", 0.01, 0.011, 0.04),
        ("pnc_grid", GRID + "{},1.5", 0.95, 0.92, 0),
        ("pnc_grid", GRID + "0.95,{}", 0.01, 0.011, 0.02),
        ("pnc_shapes", "problem,default\nwave,{}", 0.95, 0.92, 0.85),
        ("pnc_routes", "route,size,relative error\ndense,8,{}", 1e-15, 1e-13, 1e-3),
        ("pnc_diabetes", "quantity,value\nshare inside,{}", 0.95, 0.92, 0.85),
        ("calibration_cells", CANDIDATES + "relu,1,0.02,5,table6,lin,accuracy,{}", 90, 90.5, 92),
        ("shortcuts", EFFECTS + "table3,L2,512,bfloat16,4,0.2,0.2,{},0.01", 0.001, -0.002, 0.05),
    ],
)
def test_each_column_is_compared_in_its_own_units(tmp_path, file, text, value, near, far):
    one, close, distant = (
        folder_of(tmp_path / str(at), file, text.format(number))
        for at, number in enumerate((value, near, far))
    )
    assert compare_runs(one, close).disagreements == []
    ((_, line),) = compare_runs(one, distant).disagreements
    assert line.startswith(file)
    assert f"{value:g} against {far:g}" in line


@pytest.mark.parametrize(("interval", "disagreements"), [("0.2,0.2", 0), ("0.1,0.3", 2)])
def test_an_interval_of_no_width_is_the_same_as_none(tmp_path, interval, disagreements):
    one, other = (
        folder_of(tmp_path / name, "figure", f"depth,width,value,low,high\n2,64,0.2,{ends}")
        for name, ends in (("one", ","), ("other", interval))
    )
    assert len(compare_runs(one, other).disagreements) == disagreements


def test_lines_are_matched_by_what_names_them_and_not_by_their_order(tmp_path):
    lines = [f"relu,1,0.02,{size},table6,lin,accuracy,{80 + size}" for size in (3, 9)]
    one, other = (
        folder_of(tmp_path / name, "calibration_cells", CANDIDATES + "\n".join(order))
        for name, order in (("one", lines), ("other", lines[::-1]))
    )
    assert compare_runs(one, other).disagreements == []


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("pnc_grid", GRID + ",1.5", "coverage: ran only in"),
        ("pnc_grid", GRID.replace("16", "32") + "0.95,1.5", "ran only in"),
        ("pnc_grid", "d,n\n2,16", "its columns differ"),
        ("pnc_cost", "predictor,squared error\nPNC,1", "pnc_grid.csv: only in"),
        ("table", TIDY + "lin,kmnist,0.9,,1", "pnc: only in"),
    ],
)
def test_what_only_one_run_has_is_a_disagreement(tmp_path, capsys, file, text, message):
    one = folder_of(tmp_path / "one", "pnc_grid", GRID + "0.95,1.5")
    assert main(["diff", str(one), str(folder_of(tmp_path / "other", file, text))]) == 1
    assert message in capsys.readouterr().out


def test_it_says_how_the_shared_cells_agree(run_folder, capsys):
    shifts = {("lin", "kmnist"): 0.1, ("gd", "emnist"): float("nan"), ("sgd", "emnist"): 0.001}
    assert main(["diff", str(run_folder()), str(run_folder(shifts, name="other"))]) == 1
    printed = capsys.readouterr().out
    assert "46 of the 47 table cells that both runs have agree.\n  Table 6: 46 of 47" in printed


def test_against_the_paper_the_cells_that_count_come_first(run_folder, capsys):
    shifts = dict.fromkeys([("lin", "kmnist"), ("gd", "emnist"), ("sgd", "emnist")], 0.1)
    folder = run_folder(shifts, row_settings={"sgd": "reduced"})

    def listed(*flags):
        assert main(["diff", str(folder), *flags]) == 1
        lines = capsys.readouterr().out.splitlines()
        words = " ".join(" ".join(lines).split())
        assert (
            "Within tolerance: 31 of 32 test cells, 11 of 12 calibration cells. Its test" in words
        )
        return [line.split()[1] for line in lines if line.startswith("table6")]

    assert listed() == ["gd", "lin"]
    assert listed("--all") == ["gd", "lin", "sgd"]
