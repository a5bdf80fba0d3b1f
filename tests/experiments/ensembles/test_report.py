import html
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import ttest_ind

from ntkvar.errors import DataError, InputError
from ntkvar.evaluation.metrics import auroc
from ntkvar.evaluation.predictions import evaluate_predictions
from ntkvar.experiments.ensembles.report import significant_cells, write_ensemble_table
from ntkvar.experiments.ensembles.rows import Predictions, gather_rows
from ntkvar.experiments.ensembles.scores import summarise
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.report.appendix import write_appendix
from ntkvar.results.folder import load_records
from ntkvar.results.frames import read_csv, read_tidy
from ntkvar.results.notes import describe_all
from ntkvar.storage import load_arrays
from tests.rejudge import rejudge

NAME = "50% <b>_x"
PAPER = {
    "title": NAME,
    "model": {"architecture": "mlp", "width": 8},
    "data": {"train": "mnist", "ood": [NAME, "svhn"]},
    "variants": ["plain", "c"],
    "regimes": {"lin": {}, "gd": {}},
    "members": 3,
    "repeats": 2,
    "claims": [5],
}
TABLE = EnsembleTable.parse({**PAPER, "regimes": {"lin": {}, "gd": {"members": 2}}})
NAMES = {NAME: (NAME, NAME), "svhn": ("SVHN", "SVHN")}
LABELS = np.arange(20) % 3


def outputs(repeat, index, spread):
    """The same for every row, so that regimes differ only in their number of members."""
    return spread * np.random.default_rng([repeat, index, int(10 * spread)]).normal(size=(20, 3))


def members(table=TABLE):
    return [
        Predictions(
            row=spec.row,
            repeat=spec.repeat,
            index=spec.index,
            test=outputs(spec.repeat, spec.index, 1),
            ood={NAME: outputs(spec.repeat, spec.index, 1.3)},
            targets=LABELS,
            converged=spec.row != "gd-c" or spec.index == 0,
            jitter=0.0,
            stand_in=False,
            notes=[],
        )
        for spec in table.units().values()
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    write_ensemble_table(folder / "mine", TABLE, EnsembleTable.parse(PAPER), members(), NAMES)
    write_appendix(folder)
    return folder


def test_it_writes_what_it_declares(folder):
    assert {path.name for path in folder.glob("mine*")} == set(TABLE.outputs("mine"))


def test_cells_are_means_and_deviations_over_ensembles(folder):
    def stack(repeat, spread):
        return np.stack([outputs(repeat, index, spread) for index in range(3)])

    def variance(repeat, spread):
        return stack(repeat, spread).var(axis=0, ddof=1).sum(axis=1)

    cells = read_tidy(folder / "mine.csv").set_index(["row", "column"])
    for column, metric in {
        "variance": lambda r: variance(r, 1).mean(),
        "accuracy": lambda r: 100 * np.mean(stack(r, 1).mean(axis=0).argmax(axis=1) == LABELS),
        NAME: lambda r: auroc(variance(r, 1), variance(r, 1.3)),
    }.items():
        values = [metric(0), metric(1)]
        expected = [np.mean(values), np.std(values, ddof=1), 2]
        np.testing.assert_allclose(cells.loc["lin-c", column], expected, rtol=1e-5)


def evaluated(repeat):
    test, far = (np.stack([outputs(repeat, j, spread) for j in range(3)]) for spread in (1, 1.3))
    frame = evaluate_predictions(test, LABELS, {NAME: far}, errors=True)
    return frame.set_index(["score", "set", "metric"])


def test_all_scores_are_written_and_summed_up(folder):
    expected = (evaluated(0)["value"] + evaluated(1)["value"]) / 2
    scores = read_csv(folder / "mine_scores.csv").query("row == 'lin'")
    means = scores.set_index(["score", "set", "metric"])["mean"].astype(float)
    np.testing.assert_allclose(means[expected.index], expected, rtol=1e-5)
    summary = read_tidy(folder / "mine_summary.csv").set_index(["row", "column"])["mean"]
    assert summary["lin", "auroc/energy"] == means["energy", NAME, "auroc"]
    assert load_records(folder)["mine"].conclusions["mine_summary"].kind == "best_score"


def test_reliability_bins_add_up_to_the_test_set(folder):
    bins = pd.read_csv(folder / "mine_reliability.csv").query("row == 'lin'")
    probabilities = softmax([outputs(0, index, 1) for index in range(3)], axis=2).mean(axis=0)
    found = np.average(bins[["expected", "observed"]], axis=0, weights=bins["points"])
    expected = probabilities.max(axis=1).mean(), np.mean(probabilities.argmax(axis=1) == LABELS)
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert bins["expected"].is_monotonic_increasing


def test_one_row_with_another_score_and_a_shortcut(tmp_path):
    paper = {**PAPER, "score": "energy", "repeats": 1, "claims": [5, 7]}
    table = EnsembleTable.parse({**paper, "training": {"step_factor": 4}}).only(["lin-c"])
    write_ensemble_table(
        tmp_path / "mine", table, EnsembleTable.parse(paper), members(table), NAMES
    )
    value, error = evaluated(0).loc["energy", NAME, "auroc"]
    cells = read_tidy(tmp_path / "mine.csv").set_index(["row", "column"])
    assert cells.loc[("lin-c", NAME), "mean"] == pytest.approx(value)
    record = load_records(tmp_path)["mine"]
    assert record.errors["lin-c"][NAME] == pytest.approx(error, rel=0.01)
    assert list(record.errors["lin-c"]) == ["variance", "accuracy", NAME]
    assert record.shortcuts == {"lin-c": "step_factor 4"}
    assert [claim.verdict for claim in record.claims] == ["not run", "inconclusive"]


def test_a_regime_has_its_own_score_and_is_not_paired_with_another(tmp_path):
    regimes = {"lin": {}, "gd": {"score": "entropy"}}
    table = EnsembleTable.parse({**PAPER, "score": "energy", "repeats": 1, "regimes": regimes})
    write_ensemble_table(tmp_path / "mine", table, None, members(table), NAMES)
    cells = read_tidy(tmp_path / "mine.csv").set_index(["row", "column"])["mean"]
    for row, score in (("lin", "energy"), ("gd-c", "entropy")):
        assert cells[row, NAME] == pytest.approx(evaluated(0).loc[(score, NAME, "auroc"), "value"])
    record = load_records(tmp_path)["mine"]
    assert "gd, gd-c: The AUROCs are those of the score entropy." in describe_all(record.notes)
    assert record.claims[0].measured.startswith("no two such rows")


def test_stored_settings_with_one_score_give_it_to_every_row():
    stored = EnsembleTable.parse({**PAPER, "score": "energy"}).model_dump(mode="json")
    for group in stored["regimes"].values():
        del group["score"]
    assert set(EnsembleTable.parse(stored).scores().values()) == {"energy"}


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [((1, 0.5, 2), "holds"), ((1, 2, 4), "fails"), ((1, 0.99, 1.01), "inconclusive")],
)
def test_one_repeat_orders_the_variants_only_beyond_its_noise(tmp_path, gains, verdict):
    block = {"data": {"train": "own"}, "regimes": ["lin"], "variants": ["plain", "c", "a"]}
    table = EnsembleTable.parse({**PAPER, **block, "members": 8, "repeats": 1, "claims": [7]})
    gain = dict(zip(table.rows(), gains, strict=True))
    stream = [replace(m, test=gain[m.row] * m.test, ood={}) for m in members(table)]
    write_ensemble_table(tmp_path / "mine", table, None, stream, {})
    assert [claim.verdict for claim in load_records(tmp_path)["mine"].claims] == [verdict]


def test_only_what_may_be_the_best_is_bold():
    table = EnsembleTable.parse({**PAPER, "variants": ["plain", "c", "a"], "regimes": ["lin"]})
    gains = {"lin": 1, "lin-c": 2, "lin-a": 2}
    stream = [
        replace(m, ood={NAME: gains[m.row] ** 3 * m.test[::-1]}, targets=m.test * 0)
        for m in members(table)
    ]
    summary = summarise(gather_rows(table, stream)[0])
    assert summary.bold == [("lin-c", "auroc/variance"), ("lin-a", "auroc/variance")]
    assert [summary.conclusion.values[key] for key in ("ahead_of", "others")] == [1, 2]


def test_regression_without_outliers_and_with_a_wrong_score(tmp_path):
    block = {**PAPER, "data": {"train": "own"}, "regimes": ["lin"], "variants": ["c"], "claims": []}
    table = EnsembleTable.parse(block)
    stream = [replace(member, ood={}, targets=np.zeros((20, 3))) for member in members(table)]
    write_ensemble_table(tmp_path / "mine", table, None, stream, {})
    assert {path.name for path in tmp_path.iterdir()} == set(table.outputs("mine"))
    assert read_tidy(tmp_path / "mine.csv")["column"].tolist() == ["variance", "rmse"]
    with pytest.raises(InputError, match="entropy needs class labels"):
        gather_rows(EnsembleTable.parse({**block, "score": "entropy"}), stream)


def test_predictions_of_the_first_release_give_the_table_that_it_wrote(tmp_path):
    released = Path(__file__).with_name("released")
    data = {"train": "mnist", "ood": ["svhn"]}
    table = EnsembleTable.parse(
        {"model": PAPER["model"], "data": data, "variants": ["plain"], "members": 3}
    )
    arrays, header = load_arrays(released / "predictions.npz")
    stream = [
        Predictions(
            **member | {"ood": {"svhn": arrays[f"{k}/ood/0"]}},
            test=arrays[f"{k}/test"],
            targets=arrays[f"{k}/targets"],
        )
        for k, member in enumerate(header["members"])
    ]
    write_ensemble_table(tmp_path / "table", table, None, stream, NAMES)
    assert (tmp_path / "table.csv").read_bytes() == (released / "table.csv").read_bytes()


def test_a_skipped_set_says_not_run(folder):
    assert "lin,svhn,,,0\n" in (folder / "mine.csv").read_text()
    assert (folder / "mine.md").read_text().count("| not run |") == 4


def test_the_record_says_what_ran(folder):
    record = load_records(folder)["mine"]
    assert record.setting == record.row_settings["gd"] == "reduced"
    assert record.row_settings["lin"] == "paper"
    assert describe_all(record.notes) == [
        "Reduced in gd, gd-c: members 2 (paper: 3).",
        "gd-c: 2 of 4 fits did not converge.",
        "SVHN was left out.",
    ]


def test_regimes_are_compared_on_the_members_that_they_share(folder):
    unpaired, claim = load_records(folder)["mine"].claims
    assert (unpaired.rows, unpaired.verdict) == (["lin", "lin-c"], "not run")
    assert claim.subject.endswith("first 2 members")
    assert claim.measured.startswith("0.0000 ")
    assert rejudge(folder, load_records(folder)["mine"]) == [unpaired, claim]


def test_the_curves_agree_with_the_table(folder):
    curves = read_csv(folder / "mine_detection.csv").astype({"x": float, "y": float})
    shares = curves.query("curve == 'histogram'").groupby(["row", "set"])["y"].sum()
    np.testing.assert_allclose(shares, 1, rtol=1e-4)
    roc = curves.query("curve == 'roc' and row == 'gd'")
    inside, outside = (np.square(outputs(0, 0, s) - outputs(0, 1, s)).sum(1) for s in (1, 1.3))
    assert np.trapezoid(roc["y"], roc["x"]) == pytest.approx(auroc(inside, outside), abs=0.02)


def test_a_users_name_stays_text(folder):
    page = (folder / "appendix.html").read_text()
    assert "<b>" not in page
    assert f"<th>{html.escape(NAME)}</th>" in page
    assert r"| 50% &lt;b&gt;\_x |" in (folder / "mine.md").read_text()
    assert r"& 50\% \textless{}b\textgreater{}\_x &" in (folder / "mine.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(folder, tmp_path):
    table = (folder / "mine.tex").read_text()
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "page.tex").write_text(f"{preamble}\n{table}\\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "page.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda m: m[:-1], "member 1 of gd-c are missing"), (lambda m: m + m[:1], "repeated")],
)
def test_a_table_is_never_made_of_the_wrong_members(tmp_path, change, message):
    with pytest.raises(DataError, match=message):
        write_ensemble_table(tmp_path / "mine", TABLE, None, change(members()), NAMES)


def test_stand_ins_judge_no_claim(tmp_path):
    stand_ins = [replace(member, stand_in=True) for member in members()]
    write_ensemble_table(tmp_path / "mine", TABLE, TABLE, stand_ins, NAMES)
    record = load_records(tmp_path)["mine"]
    assert (record.setting, record.claims[0].verdict) == ("stand-in", "not run")


def test_each_csv_of_a_users_own_table_names_a_stand_in(tmp_path):
    stand_ins = [replace(member, stand_in=True) for member in members()]
    write_ensemble_table(tmp_path / "mine", TABLE, None, stand_ins, NAMES)
    for name in filter(lambda name: name.endswith(".csv"), TABLE.outputs("mine")):
        assert set(pd.read_csv(tmp_path / name)["data"]) == {"stand-in"}, name


@pytest.mark.parametrize("shift", [-1.0, 0.0, 0.3, 0.6, 1.0, 2.0])
def test_bold_follows_welchs_one_sided_test(shift):
    runs = {"gd": np.array([1.0, 2.0, 3.0]), "gd-c": shift + np.array([1.8, 2.0, 2.2])}
    cells = [
        (r, c, v.mean(), v.std(ddof=1), 3) for r, v in runs.items() for c in ("variance", NAME)
    ]
    tidy = pd.DataFrame(cells, columns=["row", "column", "mean", "std", "n"])
    p = ttest_ind(runs["gd-c"], runs["gd"], equal_var=False, alternative="greater").pvalue
    table = EnsembleTable.parse({**PAPER, "bold_below_p": 0.2})
    assert significant_cells(table, tidy) == [("gd-c", NAME)] * bool(p < 0.2)
