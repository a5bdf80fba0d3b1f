"""The reports, on made-up measurements whose answers are known."""

import numpy as np
import pandas as pd
import pytest

from ntkvar.experiments.theory.curves import Run, plotted
from ntkvar.experiments.theory.maps import write_maps
from ntkvar.experiments.theory.scaling import write_scaling
from ntkvar.experiments.theory.sweeps import write_kernel_change, write_trained_gap
from ntkvar.pipeline.load import load_config
from ntkvar.plot.style import save_figure
from ntkvar.report.appendix import write_appendix
from ntkvar.report.comparison import compare, published_cells
from ntkvar.report.outputs import Outputs
from ntkvar.results.notes import describe_all
from ntkvar.results.record import Record
from ntkvar.results.store import Measurement
from tests.rejudge import rejudge

AWKWARD = "_50% <b>$x"


@pytest.fixture
def report(tmp_path):
    def report(write, name, measure, scale="paper", changes=None, stand_in=False, more=None):
        config = load_config({"scale": scale, "experiments": {name: changes or {}}})
        study = config.experiments[name]
        cells = {
            n: Measurement(measure(c), stand_in=stand_in is True or n.startswith(stand_in or "-"))
            for n, c in study.units().items()
        }
        write(Run(tmp_path / name, study, config.paper.get(name), cells | (more or {}), seed=0))
        assert all((tmp_path / file).stat().st_size for file in study.outputs(name))
        record = Record.load(tmp_path / f"{name}.json")
        assert rejudge(tmp_path, record) == record.claims
        return record

    return report


def verdicts(record):
    return [claim.verdict for claim in record.claims]


def test_the_published_table_3_meets_criterion_2(report, tmp_path):
    means = published_cells().set_index(["table", "row", "column"])["mean"]

    def published(cell):
        mean = means["table3", f"L{cell.model.depth}", str(cell.model.width)]
        return {"change": np.full(2, float(mean))}

    record = report(write_kernel_change, "table3", published)
    assert verdicts(record) == ["holds", "holds"]
    assert [claim.measured[:11] for claim in record.claims] == ["slope −0.97", "slope −0.83"]
    cells = compare(tmp_path, {"table3": record}).query("table == 'table3'")
    assert cells[["setting", "verdict"]].values.tolist() == [["paper", "within"]] * 8


@pytest.mark.parametrize("name", ["table3", "figure5"])
@pytest.mark.parametrize("power", [-1, -0.2])
def test_one_network_at_each_width_decides_nothing(report, name, power):
    record = report(write_kernel_change, name, lambda c: {"change": np.r_[c.model.width**power]})
    assert set(verdicts(record)) == {"inconclusive"}
    assert record.claims[0].measured == f"slope −{-power:.2f} (one draw gives no interval)"


@pytest.mark.parametrize("draws", [1, 2])
def test_a_figure_has_an_interval_only_from_several_networks(report, tmp_path, draws):
    change = np.array([9, 11])[:draws]
    report(write_kernel_change, "figure5", lambda c: {"change": change / c.model.width})
    values = pd.read_csv(tmp_path / "figure5.csv")
    assert values["value"].notna().all()
    assert set(values[["low", "high"]].notna().to_numpy().flat) == {draws > 1}


def test_table_3_has_errors_and_is_judged_again_from_its_evidence(report, tmp_path):
    record = report(
        write_kernel_change, "table3", lambda c: {"change": np.array([9, 11]) / c.model.width}
    )
    assert record.errors["L2"]["512"] == pytest.approx(1 / 512)
    evidence = pd.read_csv(tmp_path / "table3_evidence.csv")
    evidence.loc[0, ["value", "low", "high"]] += 1
    evidence.to_csv(tmp_path / "table3_evidence.csv", index=False)
    assert verdicts(record) == ["holds", "holds"]
    assert [claim.verdict for claim in rejudge(tmp_path, record)] == ["fails", "holds"]


@pytest.mark.parametrize(("stand_in", "verdict"), [(False, "fails"), (True, "not run")])
def test_a_change_that_falls_too_slowly_fails_unless_the_data_stood_in(report, stand_in, verdict):
    def slow(cell):
        return {"change": np.array([1, 1.1]) / np.sqrt(cell.model.width)}

    changes = {"panels": {"mlp_mnist": {"training": {"step_factor": 4}}}}
    record = report(write_kernel_change, "figure5", slow, "cpu", changes, stand_in)
    assert verdicts(record) == [verdict] * 3
    assert record.setting == ("stand-in" if stand_in else "reduced")
    assert "training.step_factor 4 (paper: 1)" in describe_all(record.notes)[0]


def test_stand_ins_mark_only_their_own_curves(report, tmp_path):
    def falling(cell):
        return {"change": np.array([1, 1.01]) / cell.model.width}

    record = report(write_kernel_change, "figure5", falling, stand_in="cnn_cifar10")
    assert list(record.row_settings.values()) == ["paper", "paper", "stand-in"]
    assert verdicts(record) == ["holds", "holds", "not run"]
    lines = pd.read_csv(tmp_path / "figure5.csv")
    assert lines["data"].notna().equals(lines["panel"] == "CNN on CIFAR-10")
    panels = plotted(Outputs(tmp_path / "figure5", record))["panel"].unique()
    assert list(panels) == ["MLP on MNIST", "CNN on CIFAR-10 (stand-in)"]


def test_panels_on_stand_ins_are_drawn_apart_and_shown_last(report, tmp_path, monkeypatch):
    def save(figure, stem):
        titles[stem.name] = [axes.get_title() for axes in figure.axes]
        save_figure(figure, stem)

    titles = {}
    monkeypatch.setattr("ntkvar.experiments.theory.curves.save_figure", save)
    monkeypatch.setattr("ntkvar.report.appendix.missing_tex", lambda: "pdflatex")
    change = {"change": np.array([1, 1.01])}
    report(write_kernel_change, "figure5", lambda cell: change, stand_in="cnn_cifar10")
    assert titles == {
        "figure5": ["MLP on MNIST"],
        "figure5_stand_in": ["CNN on CIFAR-10 (stand-in)"],
    }
    write_appendix(tmp_path)
    page, source = ((tmp_path / f"appendix.{s}").read_text("utf-8") for s in ("html", "tex"))
    assert "<summary>Its panels on stand-in data</summary>\n<figure>" in page
    assert "figure5_stand_in.pdf" in source.partition(r"\section{On stand-in data}")[2]


def test_claim_1_is_judged_on_each_curve_and_the_limit_is_plotted(report, tmp_path):
    def terms(cell):
        ones, h = np.ones((3, 2)), cell.model.width
        first_order = {"c": ones / h, "i": 2 * ones / h, "cor": -ones / h}
        return {"a": ones[0], **first_order, "res": -ones / h ** (4 - cell.model.depth)}

    curves = [{"depth": depth, "size": 3, "widths": [8, 16, 32]} for depth in (2, 3)]
    changes = {"panels": {"mlp_mnist": {"title": AWKWARD, "curves": curves}}}
    limit = {"mlp_mnist-L2-infinite": Measurement({"a": np.array([0.5, 1.0])})}
    record = report(write_scaling, "figure4", terms, "test", changes, more=limit)
    assert verdicts(record) == ["holds", "fails"]
    assert record.claims[1].measured.endswith("V^res −1.00 (fails)")
    assert record.claims[0].subject == f"Figure 4, {AWKWARD}, L = 2"
    values = pd.read_csv(tmp_path / "figure4.csv")
    assert values.query("term == 'cor' and width == 16")["value"].tolist() == [-1 / 16] * 2
    assert values.query("term == 'a_infinite'")["value"].tolist() == [0.75]
    # V^a comes from one kernel, so nothing is resampled.
    for lines in (values.dropna(subset="width"), pd.read_csv(tmp_path / "figure4_slopes.csv")):
        for end in ("low", "high"):
            assert lines[end].isna().equals(lines["term"] == "a")


@pytest.mark.parametrize(("growth", "verdict"), [(0, "holds"), (1, "fails")])
def test_r_is_the_geometric_mean_of_the_relative_gaps(report, tmp_path, growth, verdict):
    def members(cell):
        lin = np.random.default_rng(0).normal(size=(30, 2, 1))
        lin /= lin.std(axis=0, ddof=1)
        noise = np.array([1, 9]) / cell.model.width**growth
        return {"gd": 2 * lin, "lin": lin, "kernel_noise": noise}

    assert verdicts(report(write_trained_gap, "figure6", members, "test")) == [verdict]
    values = pd.read_csv(tmp_path / "figure6.csv")
    np.testing.assert_allclose(values["value"], values["width"] ** growth, rtol=1e-5)


@pytest.mark.parametrize(("error", "verdict"), [(1, "holds"), (2, "fails")])
def test_claim_4_compares_sampled_with_predicted_variances(report, error, verdict):
    def maps(plane):
        queries = np.stack(np.meshgrid(range(4), range(4)), axis=-1).reshape(-1, 2)
        theory = np.arange(16.0)  # zero at one query, as at the training point
        members = np.sqrt(theory) * np.random.default_rng(0).normal(size=(100, 16))
        arrays = {"theory_a": theory, "theory_c": error * theory, "queries": queries}
        return {"members_a": members, "members_c": members, **arrays}

    record = report(write_maps, "figure7", maps, "test")
    assert verdicts(record) == [verdict]
    assert record.setting == "reduced"
