import pandas as pd
import pytest

from ntkvar.experiments.ensembles.claims import Judge, judge_table

SETS = ("fashion_mnist", "emnist", "kmnist")


@pytest.mark.parametrize(
    ("table", "number"), [("table4", 5), ("table5", 5), ("table6", 5), ("table6", 6)]
)
def test_the_published_gaps_meet_their_criteria(published, table, number):
    assert Judge(published(table), table).gap(number).verdict == "holds"


@pytest.mark.parametrize("table", ["table4", "table5"])
def test_the_published_variants_come_in_order(published, table):
    assert Judge(published(table), table).ordering(table == "table5").verdict == "holds"


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        (("gd", "gd-c", "gd-a"), "inconclusive"),
        (("gd", "gd-c", "gd-a", "sgd-lin", "sgd-lin-c", "sgd-lin-a"), "fails"),
    ],
)
def test_gaps_in_half_the_pairs_straddle_and_in_all_fail(published, rows, verdict):
    tidy = published("table6", {(row, column): -0.1 for row in rows for column in SETS})
    assert Judge(tidy, "").gap(5).verdict == verdict


@pytest.mark.parametrize(
    ("shifts", "verdict"),
    [
        ({("lin-c", "variance"): 0.1}, "fails"),
        ({("lin-a", "variance"): -0.18}, "inconclusive"),
        ({("sgd-c", column): 0.07 for column in SETS}, "fails"),
    ],
)
def test_variants_out_of_order(published, shifts, verdict):
    assert Judge(published("table5", shifts), "").ordering(on_mnist=True).verdict == verdict


def test_rows_with_other_models_are_not_paired(published):
    tidy = published("table5")
    setups = {row: row.partition("-")[0] for row in tidy["row"]}
    assert Judge(tidy, "", setups).gap(5).verdict == "not run"


def tagged(tidy, tag):
    return tidy.assign(row=tidy["row"] + tag)


def test_each_tag_is_ordered_by_itself(published):
    right = published("table5")
    larger = right.assign(mean=right["mean"] * 10, std=right["std"] * 10)
    wrong = published("table5", {("lin-c", "variance"): 0.1})
    for other, verdict in ((larger, "holds"), (wrong, "fails")):
        both = pd.concat([tagged(right, "/ce"), tagged(other, "/mse-a")])
        assert Judge(both, "").ordering(on_mnist=True).verdict == verdict


@pytest.mark.parametrize(
    "kept",
    [
        "column != 'variance'",
        "column == 'variance'",
        "row != 'lin-a'",
        "row != 'lin'",
        "row == 'lin'",
    ],
)
def test_the_order_does_not_hold_on_a_part_that_was_not_measured(published, kept):
    claim = Judge(published("table5").query(kept), "").ordering(on_mnist=True)
    assert claim.verdict == "inconclusive"
    assert "not measured" in claim.measured


def test_what_was_measured_can_still_fail(published):
    tidy = published("table5", {("lin-c", "variance"): 0.1}).query("row in ('lin', 'lin-c')")
    claim = Judge(tidy, "Table 5").ordering(on_mnist=True)
    assert (claim.subject, claim.verdict) == ("Table 5, lin rows", "fails")


@pytest.mark.parametrize(
    ("shift", "error", "verdict"),
    [
        (0, None, "inconclusive"),
        (0.1, None, "inconclusive"),
        (0, 0.03, "inconclusive"),
        (0, 0.001, "holds"),
        (0.1, 0.001, "fails"),
    ],
)
def test_one_repeat_is_judged_by_its_sampling_error(published, shift, error, verdict):
    tidy = published("table5", {("lin-c", "variance"): shift}).assign(std=float("nan"), n=1)
    errors = {row: {"variance": error} for row in tidy["row"] if error}
    assert judge_table(tidy, errors, [7], "")[0].verdict == verdict


def test_variants_with_other_models_are_not_ordered(published):
    tidy = published("table5")
    setups = {row: row == "lin-a" for row in tidy["row"]}
    assert judge_table(tidy, {}, [7], "", setups)[0].verdict == "inconclusive"
