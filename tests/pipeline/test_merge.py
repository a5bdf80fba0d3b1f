"""Merging runs on made-up measurements, and folders of format version 1."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text

from ntkvar.cli.main import main
from ntkvar.errors import DataError, InputError
from ntkvar.experiments.ensembles import report as summary
from ntkvar.experiments.ensembles.rows import Predictions
from ntkvar.experiments.theory import curves, sweeps
from ntkvar.experiments.theory.curves import Run
from ntkvar.notes import Note
from ntkvar.pipeline import merge as merging
from ntkvar.pipeline.load import load_config
from ntkvar.pipeline.merge import merge_folders, update_experiment
from ntkvar.pipeline.page import write_page
from ntkvar.pipeline.provenance import describe_run, record_origin, write_provenance
from ntkvar.pipeline.selection import Source, nearest, offered_pieces
from ntkvar.report.claims import outcomes
from ntkvar.report.comparison import compare
from ntkvar.results.folder import load_records
from ntkvar.results.frames import read_csv, write_csv
from ntkvar.results.notes import describe_all
from ntkvar.results.provenance import Provenance
from ntkvar.results.record import Record
from ntkvar.results.store import Measurement
from tests.rejudge import rejudge

RELEASED = Path(__file__).parents[1] / "results/released/09d09e0"
SPREADS = {"plain": 2.0, "c": 1.0, "a": 4.0}
LIN, SGD = ["lin", "lin-c", "lin-a"], ["sgd", "sgd-c", "sgd-a"]


@pytest.fixture(scope="module", autouse=True)
def blank_figures():
    """Typesetting the figures would be slow. Files get the points' count, or the words."""

    def save(figure, stem, **_):
        count = sum(len(line.get_xdata()) for axes in figure.axes for line in axes.lines)
        Path(f"{stem}.png").write_bytes(b"%d IEND\xaeB`\x82" % count)
        words = " ".join(text.get_text() for text in figure.findobj(Text))
        Path(f"{stem}.pdf").write_bytes(words.encode() + b"%%EOF\n")

    with pytest.MonkeyPatch.context() as patch:
        for module in (summary, curves):
            patch.setattr(module, "save_figure", save)
        patch.setattr(merging, "write_page", lambda folder, failures: [])
        yield


def sign(folder, name, config, given):
    record_origin(folder, name, **describe_run(config, given, name))
    return folder


def table(folder, name="table5", changes=None, spreads=SPREADS, stand_in=False, **given):
    """Write a table whose variants have these spreads, and whose c rows did not converge."""
    given = {"scale": "paper", "experiments": {name: changes or {}}} | given
    config = load_config(given)
    block = config.experiments[name]

    def member(spec):
        rng = np.random.default_rng([config.run.seed, spec.repeat, spec.index, len(spec.row)])
        spread = spreads[spec.variant]
        return Predictions(
            row=spec.row,
            repeat=spec.repeat,
            index=spec.index,
            test=spread * rng.normal(size=(60, 3)),
            ood={"kmnist": spread * (1 + spread / 4) * rng.normal(size=(60, 3))},
            targets=np.arange(60) % 3,
            converged=spec.variant != "c",
            jitter=1e-6 * (spec.variant == "a"),
            stand_in=stand_in,
            notes=[Note.of("text", text=f"From {folder.name}.")],
        )

    members = [member(spec) for spec in block.units().values()]
    names = {"kmnist": ("KMNIST", "KMNIST")}
    summary.write_ensemble_table(folder / name, block, config.paper.get(name), members, names)
    return sign(folder, name, config, given)


def sweep(folder, name, power, panels, **given):
    given = {"scale": "paper", "experiments": {name: {"panels": panels}}} | given
    config = load_config(given)
    study = config.experiments[name]
    cells = {
        key: Measurement(
            {"change": np.array([0.99, 1.01]) * cell.model.width**power},
            remarks=[Note.of("text", text=f"from {folder.name}")] * (cell.model.width == 512),
        )
        for key, cell in study.units().items()
    }
    sweeps.write_kernel_change(Run(folder / name, study, config.paper[name], cells, 0))
    return sign(folder, name, config, given)


def lines(folder, stem, rows):
    frame = read_csv(folder / f"{stem}.csv")
    return frame[frame["row"].isin(rows)].values.tolist()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, blank_figures):
    """Table 5's lin rows at the paper's settings, and all its rows reduced and in a wrong order."""
    root = tmp_path_factory.mktemp("runs")
    large = table(root / "large", rows=LIN, changes={"repeats": 1})
    wrong = {"plain": 1.0, "c": 2.0, "a": 4.0}
    small = table(root / "small", changes={"model": {"width": 8}}, spreads=wrong, seed=1)
    merge_folders(root / "merged", [large, small])
    return large, small, root / "merged"


@pytest.mark.parametrize("suffix", ["", "_detection", "_scores", "_summary", "_reliability"])
def test_each_row_comes_whole_from_the_run_nearest_to_the_paper(runs, suffix):
    large, small, merged = runs
    stem = f"table5{suffix}"
    assert lines(merged, stem, LIN + SGD) == lines(small, stem, SGD) + lines(large, stem, LIN)


def test_the_record_is_true_to_the_rows_taken(runs):
    large, small, merged = (load_records(folder)["table5"] for folder in runs)
    assert merged.row_settings == dict.fromkeys(SGD, "reduced") | dict.fromkeys(LIN, "paper")
    assert merged.errors == small.errors | large.errors
    notes = describe_all(merged.notes)
    assert notes[0] == "Reduced in sgd, sgd-c, sgd-a: model.width 8 (paper: 1,024)."
    assert set(notes) >= {
        "sgd, sgd-c, sgd-a: From a separate run, with seed 1.",
        "sgd, sgd-c, sgd-a: From small.",
        "lin, lin-c, lin-a: From large.",
        "sgd-c: 15 of 15 fits did not converge.",
        "lin-c: 5 of 5 fits did not converge.",
        "sgd-a, lin-a: A singular kernel took a jitter of up to 1.0e-06.",
    }
    assert "The highest is" in small.caption_of("table5_summary")
    assert "The highest is" not in merged.caption_of("table5_summary")
    assert "Each score's AUROC" in merged.caption_of("table5_summary")
    assert small.bold
    assert not merged.bold
    for suffix in ("detection", "scores", "reliability"):
        drawn = [(folder / f"table5_{suffix}.png").read_bytes() for folder in runs]
        assert drawn[0] != drawn[1] == drawn[2], "as many points as the run of all six rows"


def test_a_redrawn_figure_names_the_real_data(runs):
    words = (runs[2] / "table5_detection.pdf").read_text("utf-8")
    assert "KMNIST" in words
    assert "stand-in" not in words


def test_claims_compare_only_like_rows_and_reduced_ones_cannot_decide(runs):
    claims = load_records(runs[2])["table5"].claims
    assert [(c.number, c.rows, c.verdict) for c in claims] == [
        (5, LIN, "not run"),
        (7, LIN, "holds"),
        (7, [], "fails"),
    ]


@pytest.mark.parametrize(("seed", "paired"), [(0, True), (1, False)])
def test_rows_of_two_runs_are_paired_if_they_saw_the_same_images(runs, tmp_path, seed, paired):
    steps = {"repeats": 1, "training": {"step_factor": 8}}
    merge_folders(
        tmp_path, [runs[0], table(tmp_path / "sgd", rows="sgd", changes=steps, seed=seed)]
    )
    record = load_records(tmp_path)["table5"]
    assert record.shortcuts == {"sgd": "step_factor 8"}
    assert any("over 1 pairs" in claim.measured for claim in record.claims) == paired


def test_a_table_without_rows_to_pair_is_no_part_of_the_headline(runs):
    outcome = outcomes(runs[0], load_records(runs[0]).values())[4]
    assert (outcome.number, len(outcome.lines), outcome.verdict) == (5, 1, "not run")


def test_no_two_lines_of_a_claim_have_one_name(tmp_path):
    large = table(tmp_path / "large", "table6", rows="lin,gd")
    small = table(tmp_path / "small", "table6", {"model": {"width": 8}}, rows="lin-c,gd-c")
    merge_folders(tmp_path / "both", [large, small])
    claims = load_records(tmp_path / "both")["table6"].claims
    assert [c.subject for c in claims if c.number == 5] == [
        "Table 6, at the paper's size",
        "Table 6",
    ]


def test_merged_claims_can_be_judged_again_and_follow_the_table(runs, tmp_path):
    record = load_records(runs[2])["table5"]
    assert rejudge(runs[2], record) == record.claims
    copy = shutil.copytree(runs[2], tmp_path / "copy")
    provenance, cells = Provenance.load(copy, "table5"), read_csv(copy / "table5.csv")
    cells.loc[(cells["row"] == "lin-c") & (cells["column"] == "variance"), "mean"] = "9999"
    write_csv(copy / "table5.csv", cells)
    provenance.save(copy, "table5")
    assert [c.verdict for c in rejudge(copy, record) if c.number == 7] == ["fails", "fails"]


def test_each_run_is_named_once_with_its_rows(runs):
    small, large = Provenance.load(runs[2], "table5").runs
    assert (small.parts, small.seed, large.parts, large.seed) == (SGD, 1, LIN, 0)
    assert "table5 --config scale=paper seed=0 rows=lin,lin-c,lin-a" in large.command
    assert len((runs[2] / "table5.provenance.json").read_text().splitlines()) < 35


def test_merging_in_place_and_in_steps_gives_the_same_files(runs, tmp_path):
    large, small, merged = runs
    out = shutil.copytree(small, tmp_path / "out")
    mine = {"table5_remarks.csv": b"mine\n", "README.md": b"mine"}
    for name, content in (mine | {"provenance.json": b'{"outputs": {}}'}).items():
        (out / name).write_bytes(content)
    merge_folders(out, [out, large])
    assert contents(out) == contents(merged) | mine
    merge_folders(out, [small, out])
    assert contents(out) == contents(merged) | mine


NARROW, FAST = {"model": {"width": 512}}, {"training": {"step_factor": 50}}


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ({"changes": FAST}, {"changes": NARROW}),
        ({"changes": NARROW}, {"changes": {"model": {"width": 64}}}),
        ({"changes": NARROW}, {"stand_in": True}),
        ({}, {"changes": {"repeats": 1}}),
    ],
)
def test_which_run_is_nearer(tmp_path, better, worse):
    folders = [table(tmp_path / n, rows="lin", **o) for n, o in (("one", better), ("two", worse))]
    assert merge_folders(tmp_path / "out", folders)[0].startswith(f"table5 from {folders[0]}")


def test_stand_in_rows_stay_marked_and_judge_nothing(runs, tmp_path):
    merge_folders(tmp_path, [runs[0], table(tmp_path / "demo", rows="sgd", stand_in=True)])
    text = (tmp_path / "table5.csv").read_text().splitlines()
    assert text[0].endswith(",n,data")
    assert {line.split(",")[0] for line in text if line.endswith(",stand-in")} == {"sgd"}
    assert {tuple(claim.rows) for claim in load_records(tmp_path)["table5"].claims} == {tuple(LIN)}


def test_bold_is_tested_again_and_only_against_a_like_plain_row(tmp_path):
    by_spread = {"score": "variance"}
    plain = table(tmp_path / "plain", "table8", by_spread, rows="sgd")
    for name, changes, bold in (("like", {}, True), ("unlike", {"model": {"width": 8}}, False)):
        other = table(tmp_path / name, "table8", by_spread | changes, rows="sgd-a")
        merge_folders(tmp_path / f"{name}-out", [plain, other])
        assert (
            ("sgd-a", "kmnist") in load_records(tmp_path / f"{name}-out")["table8"].bold
        ) == bold


def test_curves_bring_their_own_claims_and_notes(tmp_path):
    def curves(*widest):
        return [{"depth": d, "size": 10, "widths": [128, 512, w]} for d, w in enumerate(widest, 2)]

    def run(name, power, *widest):
        panels = {"mlp_mnist": {"curves": curves(*widest)}, "cnn_cifar10": {"curves": []}}
        return sweep(tmp_path / name, "figure5", power, panels)

    merge_folders(tmp_path, [run("falling", -1, 4096, 1024), run("flat", 0, 2048, 2048)])
    record = load_records(tmp_path)["figure5"]
    assert [(c.subject[-5:], c.verdict) for c in record.claims] == [
        ("L = 2", "holds"),
        ("L = 3", "fails"),
    ]
    assert rejudge(tmp_path, record) == record.claims
    assert list(read_csv(tmp_path / "figure5.csv")["width"])[2::3] == ["4096", "2048"]
    assert [round(float(v)) for v in read_csv(tmp_path / "figure5_evidence.csv")["value"]] == [
        -1,
        0,
    ]
    notes = describe_all(record.notes)
    assert "widths 3 from 128 to 4,096" in notes[0]
    assert notes[2:] == [
        "MLP on MNIST, L = 2: width 512: from falling",
        "MLP on MNIST, L = 3: width 512: from flat",
        "Not run: CNN on CIFAR-10, L = 2.",
    ]


def test_a_note_on_a_figure_of_two_data_sets_goes_to_no_curve(tmp_path):
    def curves(depth):
        return {"curves": [{"depth": depth, "size": 10, "widths": [16, 32, 64]}]}

    both = sweep(tmp_path / "a", "figure5", -1, {"mlp_mnist": curves(2), "cnn_cifar10": curves(2)})
    panels = {"mlp_mnist": curves(3), "cnn_cifar10": {"curves": []}}
    deeper = sweep(tmp_path / "b", "figure5", -1, panels)
    record = load_records(both)["figure5"]
    note = Note.of("text", text="cifar10: A partial copy.")
    record.notes.append(note)
    record.save(both / "figure5.json")

    merge_folders(tmp_path, [both, deeper])
    assert note in load_records(tmp_path)["figure5"].notes


def test_a_note_on_a_figure_gathered_from_two_data_sets_goes_to_no_curve(tmp_path):
    def run(name, widths, **depths):
        panels = {"mlp_mnist": {"curves": []}, "cnn_cifar10": {"curves": []}}
        for panel, depth in depths.items():
            panels[panel] = {"curves": [{"depth": depth, "size": 10, "widths": widths}]}
        given = {"scale": "paper", "experiments": {"figure5": {"panels": panels}}}
        return sweep(tmp_path / name, "figure5", -1, panels), given

    gathered, given = run("both", [16, 32, 64], mlp_mnist=2, cnn_cifar10=2)
    record = load_records(gathered)["figure5"]
    note = Note.of("text", text="cifar10: A partial copy.")
    record.notes.append(note)
    record.save(gathered / "figure5.json")
    sign(gathered, "figure5", load_config(given), given)

    for panel in ("mlp_mnist", "cnn_cifar10"):
        wider, _ = run(panel, [16, 32, 64, 128, 256], **{panel: 2})
        merge_folders(gathered, [gathered, wider])
    assert [n for n in load_records(gathered)["figure5"].notes if n.kind == "text"] == [note]


def test_a_measured_shortcut_wins_and_is_full_size(tmp_path):
    def run(factor):
        panels = {"shallow": {"training": {"step_factor": factor}}}
        return sweep(tmp_path / f"by{factor}", "table3", -1, panels, rows="L2")

    def measured(name, line):
        (tmp_path / name).mkdir()
        header = "table,row,column,shortcut,members,effect,allowed"
        (tmp_path / name / "shortcuts.csv").write_text(f"{header}\n{line}\n")
        record = Record(name="shortcuts", title="", caption="", setting=None)
        record.save(tmp_path / name / "shortcuts.json")
        return tmp_path / name

    deep = sweep(tmp_path / "deep", "table3", -1, {}, rows="L3")
    effects = [
        measured("one", "table3,L2,512,step_factor 8,4,0.001,0.01"),
        measured("two", "table6,gd,kmnist,step_factor 8,4,0.001,0.01"),
    ]
    merge_folders(tmp_path, [run(8), run(2), deep, *effects])
    assert len(read_csv(tmp_path / "shortcuts.csv")) == 2
    cells = compare(tmp_path, load_records(tmp_path)).query("table == 'table3'")
    assert list(cells["counted_as"]) == ["full size", *["reduced"] * 3, *["paper"] * 4]
    assert len(load_records(tmp_path)["table3"].claims) == 2


def test_a_folder_of_the_first_release_merges_with_todays(tmp_path):
    new = table(tmp_path / "new", "table6", rows="lin")
    merge_folders(tmp_path, [new, RELEASED])
    assert lines(tmp_path, "table6", ["lin-c"]) == lines(RELEASED, "table6", ["lin-c"])
    assert (tmp_path / "figure5.png").read_bytes() == (RELEASED / "figure5.png").read_bytes()
    record = load_records(tmp_path)["table6"]
    assert record.row_settings == {"lin": "paper", "lin-c": "reduced"}
    assert describe_all(record.notes)[0].startswith(
        "Reduced in lin-c: model.width 64 (paper: 1,024)"
    )
    origin = Provenance.load(tmp_path, "table6").of("lin-c")
    assert origin.command == "snakemake --cores all table6 --config scale=cpu seed=0 skip=emnist"
    assert "CPU" in origin.device


def test_a_folder_of_the_second_release_merges_with_todays(tmp_path):
    old = RELEASED.with_name("44c22cc")
    merge_folders(tmp_path, [table(tmp_path / "new", rows=LIN, changes={"repeats": 1}), old])
    assert lines(tmp_path, "table5_scores", SGD) == lines(old, "table5_scores", SGD)
    notes = describe_all(load_records(tmp_path)["table5"].notes)
    assert notes[0].startswith("Reduced in sgd, sgd-c, sgd-a: model.width 32 (paper: 1,024)")
    assert set(notes) >= {
        "sgd, sgd-a: 4 of 4 fits did not converge.",
        "sgd-c: 1 of 4 fits did not converge.",
        "sgd, sgd-c, sgd-a: Evaluated on 40 random points of each set.",
        "sgd, sgd-c, sgd-a: emnist: Left transposed, as its files hold it.",
    }


def test_a_label_falls_if_the_settings_are_no_longer_the_assumed_ones(tmp_path):
    old = shutil.copytree(RELEASED, tmp_path / "old")
    path = old / "table6.json"
    path.write_text(path.read_text().replace('"reduced"', '"paper"'))
    merge_folders(old, [old])
    assert load_records(old)["table6"].setting == "reduced"


@pytest.mark.parametrize("labels", [("reduced", None), (None, "reduced")])
def test_of_two_like_pnc_studies_the_last_is_taken_whatever_the_first_release_called_it(
    tmp_path, labels
):
    config, sources = load_config({"scale": "cpu"}), []
    for label in labels:
        record = Record(name="pnc", title="PNC", caption="", setting=label)
        folder = sign(tmp_path / str(label), "pnc", config, {})
        sources.append(Source(folder, record, config.paper["pnc"]))
    assert nearest(offered_pieces(sources)[""]).source is sources[-1]


def test_a_later_run_keeps_the_provenance_of_a_first_release_folder(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "cpu")
    write_provenance(load_config({"scale": "cpu", "seed": 5, "output_dir": tmp_path}))
    assert Provenance.load(folder, "table3").of("L2").seed == 0


def test_the_command_writes_the_page_with_each_rows_origin(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(merging, "write_page", write_page)
    assert main(["merge", str(tmp_path), str(RELEASED)]) == 0
    assert f"table6 from {RELEASED} (reduced)" in capsys.readouterr().out
    page = (tmp_path / "appendix.html").read_text()
    assert "<td>Table 6</td><td><code>snakemake --cores all table6 " in page


def test_nothing_is_lost_to_a_mistake(runs, tmp_path):
    large, small, _ = runs
    out, damaged = (shutil.copytree(f, tmp_path / f.name) for f in (small, large))
    with pytest.raises(InputError, match="holds results already"):
        merge_folders(out, [large])
    with pytest.raises(DataError, match="holds no table or figure"):
        merge_folders(out, [out, tmp_path])
    (damaged / "table5_scores.csv").write_text("row,sco")
    with pytest.raises(DataError, match=r"table5_scores.csv is truncated"):
        merge_folders(out, [out, damaged])
    assert contents(out) == contents(small)


def test_what_is_left_out_shows_as_not_run(runs, tmp_path):
    out = shutil.copytree(runs[2], tmp_path / "out")
    sweep(out, "table3", -1, {})
    merge_folders(out, [out], ["table3", "table5:sgd,sgd-c", "table5:sgd-a"])
    assert not list(out.glob("table3*"))
    record = load_records(out)["table5"]
    assert (record.setting, list(record.row_settings)) == ("paper", LIN)
    assert "sgd" not in (out / "table5.md").read_text() + (out / "table5_scores.csv").read_text()
    cells = compare(out, load_records(out))
    assert set(cells.loc[cells["verdict"] != "not run", "row"]) == set(LIN)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("tabel5", "did you mean 'table5'"),
        ("table5:gd-x", "no row or curve 'gd-x'"),
        ("table5:", "no row or curve ''"),
        ("table5", "nothing to merge"),
    ],
)
def test_only_what_is_there_can_be_left_out(runs, tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        merge_folders(tmp_path, [runs[0]], [entry])
    assert not list(tmp_path.iterdir())


OWN = {
    "model": {"architecture": "mlp"},
    "data": {"train": "mnist", "size": 80, "ood": ["kmnist"]},
    "training": {"epochs": 30},
    "members": 3,
}
OTHERS = {
    "data.size 10": {"changes": OWN | {"data": OWN["data"] | {"size": 10}}},
    "training.epochs 2": {"changes": OWN | {"training": {"epochs": 2}}},
    "seed 4": {"changes": OWN, "seed": 4},
}


@pytest.fixture(scope="module")
def own(tmp_path_factory, blank_figures):
    return table(tmp_path_factory.mktemp("own"), "mine", OWN)


@pytest.mark.parametrize("setting", OTHERS)
def test_a_users_rows_are_neither_overwritten_nor_mixed_silently(own, tmp_path, setting):
    other = table(tmp_path / "other", "mine", rows="sgd-c", **OTHERS[setting])
    before = contents(own)
    with pytest.raises(InputError, match=rf"mine sgd-c in .* differs in {setting.split()[0]}\."):
        merge_folders(own, [own, other])
    assert contents(own) == before
    merge_folders(tmp_path / "both", [own, other])
    merge_folders(tmp_path / "again", [tmp_path / "both"])
    for folder in ("both", "again"):
        text = (tmp_path / folder / "mine.md").read_text()
        assert f"- sgd-c: From a separate run, with {setting}." in text


def test_a_row_of_the_paper_is_not_overwritten_by_another_seeds(runs, tmp_path):
    out = shutil.copytree(runs[0], tmp_path / "out")
    other = table(tmp_path / "other", rows="lin", changes={"repeats": 1}, seed=4)
    with pytest.raises(InputError, match=r"table5 lin in .* differs in seed\."):
        merge_folders(out, [out, other])
    assert contents(out) == contents(runs[0])


def test_a_row_of_the_paper_is_not_overwritten_by_another_that_is_no_nearer(tmp_path):
    out, other = (
        table(tmp_path / name, rows="lin", changes={"repeats": 1, "model": {"activation": name}})
        for name in ("tanh", "relu")
    )
    with pytest.raises(InputError, match=r"table5 lin in .* differs in model.activation\."):
        merge_folders(out, [out, other])


def test_more_repeats_of_a_users_row_replace_fewer(own, tmp_path):
    out = shutil.copytree(own, tmp_path / "out")
    more = table(tmp_path / "more", "mine", OWN | {"repeats": 2}, rows="sgd-c")
    merge_folders(out, [out, more])
    assert lines(out, "mine", ["sgd-c"]) == lines(more, "mine", ["sgd-c"])
    assert "separate run" not in (out / "mine.md").read_text()


@pytest.mark.parametrize("keep_rows", [True, False])
def test_a_run_of_some_rows_keeps_the_others(own, tmp_path, keep_rows):
    out = shutil.copytree(own, tmp_path / "out")
    new = table(tmp_path / "new", "mine", rows="sgd-c", **OTHERS["seed 4"])
    config = load_config({"rows": "sgd-c", "seed": 4, "experiments": {"mine": OWN}})
    update_experiment(out, new, "mine", config, keep_rows)
    assert lines(out, "mine", ["sgd-c"]) == lines(new, "mine", ["sgd-c"])
    if keep_rows:
        assert list(read_csv(out / "mine.csv")["row"].unique()) == SGD
        assert lines(out, "mine", ["sgd", "sgd-a"]) == lines(own, "mine", ["sgd", "sgd-a"])
        assert [Provenance.load(out, "mine").of(row).seed for row in SGD] == [0, 4, 0]
        assert "sgd-c: From a separate run, with seed 4." in (out / "mine.md").read_text()
    else:
        assert contents(out) == contents(new)


def test_measuring_the_shortcuts_of_some_rows_keeps_those_of_others(tmp_path):
    config = load_config({"scale": "paper", "rows": "gd"})
    for row in ("sgd", "gd"):
        (folder := tmp_path / row).mkdir()
        text = f"table,row,column,shortcut,effect\ntable6,{row},kmnist,step_factor 8,0.001\n"
        (folder / "shortcuts.csv").write_text(text)
        Record(name="shortcuts", title="", caption="", setting=None).save(folder / "shortcuts.json")
        sign(folder, "shortcuts", config, {})
    update_experiment(tmp_path / "sgd", tmp_path / "gd", "shortcuts", config, keep_rows=True)
    assert list(read_csv(tmp_path / "sgd/shortcuts.csv")["row"]) == ["sgd", "gd"]


def test_a_run_removes_the_files_that_its_table_no_longer_has_and_no_others(own, tmp_path):
    out = shutil.copytree(own, tmp_path / "out")
    (out / "mine_remarks.csv").write_bytes(b"mine\n")
    new = sweep(tmp_path / "new", "table3", -1, {})
    for path in list(out.glob("mine*")):
        if path.suffix == ".json":
            path.write_text(path.read_text().replace("mine", "table3"))
        path.rename(out / path.name.replace("mine", "table3"))
    update_experiment(out, new, "table3", load_config({"scale": "paper"}), keep_rows=False)
    assert contents(out) == contents(new) | {"table3_remarks.csv": b"mine\n"}


def test_no_experiment_overwrites_a_file_of_another(own, tmp_path):
    out, new = shutil.copytree(own, tmp_path / "out"), table(tmp_path / "new", "mine_scores", OWN)
    with pytest.raises(InputError, match=r"both have a file mine_scores\.csv"):
        update_experiment(out, new, "mine_scores", load_config({}), keep_rows=False)
    with pytest.raises(InputError, match=r"both have a file mine_scores\.csv"):
        merge_folders(out, [out, new])
    assert contents(out) == contents(own)


def test_a_damaged_table_is_replaced_but_its_rows_are_not_kept(own, tmp_path):
    out = shutil.copytree(own, tmp_path / "out")
    (out / "mine.json").write_text("{")
    config = load_config({"experiments": {"mine": OWN}})
    with pytest.raises(DataError, match=r"mine\.json is truncated"):
        update_experiment(out, own, "mine", config, keep_rows=True)
    update_experiment(out, own, "mine", config, keep_rows=False)
    assert contents(out) == contents(own)
