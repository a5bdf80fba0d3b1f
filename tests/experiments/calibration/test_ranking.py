import pandas as pd
import pytest

from ntkvar.errors import NumericalError
from ntkvar.experiments.calibration.ranking import beside_paper, finalists, measured_cells, rank
from ntkvar.experiments.calibration.report import agreement_of_seeds

# A published value and its tolerance in each of the four groups.
PAPER = {
    ("table6", "lin", "emnist"): (0.922, 0.01),
    ("table6", "lin", "accuracy"): (91.6, 1.0),
    ("table4", "lin", "variance"): (0.400, 0.06),
    ("table3", "L2", "512"): (0.2214, 0.03321),
}


def parts(sharpness, errors, seed=0, stop=0.02):
    """Return a network's parts, whose cells are off by these many tolerances."""
    network = {"activation": "softplus", "sharpness": sharpness, "bias_std": 1.0}
    return [
        {
            "table": table,
            "network": network,
            "seed": seed,
            "lines": [(stop, 20 if table == "table6" else 3, row, column, mean + error * allowed)],
        }
        for ((table, row, column), (mean, allowed)), error in zip(
            PAPER.items(), errors, strict=False
        )
    ]


def test_the_distance_is_the_rms_of_the_groups_in_tolerances():
    ranking = rank(measured_cells(parts(1, [3, 0, 0, -4]) + parts(2, [1, -1, 1, 1])))
    assert ranking["sharpness"].tolist() == [2, 1]
    assert ranking["distance"].tolist() == pytest.approx([1, 2.5])
    assert ranking["Table 3"].tolist() == pytest.approx([1, 4])


def test_seeds_are_averaged_first_and_one_lucky_seed_does_not_win():
    found = parts(1, [0, 0, 0, 0]) + parts(2, [5, 1, 1, 1]) + parts(2, [-3, 1, 1, 1], seed=1)
    ranking = rank(measured_cells(found))
    assert ranking[["sharpness", "seeds"]].values.tolist() == [[2, 2], [1, 1]]
    assert ranking["distance"].tolist() == pytest.approx([1, 0], abs=1e-9)


def test_a_network_is_a_finalist_once_at_its_best_stopping_loss():
    found = parts(1, [1] * 4) + parts(1, [0] * 4, stop=0.03) + parts(2, [3] * 4) + parts(3, [2] * 4)
    assert [network["sharpness"] for network in finalists(measured_cells(found), 2)] == [1, 3]


def test_a_network_that_lacks_a_table_is_not_ranked():
    diverged = parts(1, [0, 0, 0])
    assert rank(measured_cells(diverged + parts(2, [9] * 4)))["sharpness"].tolist() == [2]
    with pytest.raises(NumericalError, match="No candidate"):
        rank(measured_cells(diverged))


def test_seeds_are_compared_with_each_other_and_not_with_the_paper():
    found = parts(1, [5, 5]) + parts(1, [5.5, 7], seed=1) + parts(1, [5, 5], seed=2)
    counts = agreement_of_seeds(beside_paper(measured_cells(found)))
    expected = pd.DataFrame([(0, 1, 1, 2), (0, 2, 2, 2), (1, 2, 1, 2)], columns=counts.columns)
    pd.testing.assert_frame_equal(counts, expected)
