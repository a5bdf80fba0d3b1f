import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import softmax

from ntkvar import evaluate_predictions
from ntkvar.errors import InputError
from ntkvar.plot import reliability, roc

LABELS = np.arange(400) % 3
LOGITS = np.random.default_rng(0).normal(size=(3, 400, 3)) + np.eye(3)[LABELS]
RESULTS = evaluate_predictions(LOGITS, LABELS, {"near": 1.2 * LOGITS, "$far$": 2 * LOGITS})


def test_each_selected_curve_encloses_its_auroc():
    ax, chosen = Figure().subplots(), RESULTS.query("score == 'variance' and metric == 'auroc'")
    assert roc(chosen, ax=ax) is ax
    lines, labels = ax.get_legend_handles_labels()
    assert labels == ["near", r"\$far\$"]
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in lines]
    np.testing.assert_allclose(areas, chosen["value"], atol=0.005)
    assert len(roc(RESULTS, Figure().subplots()).get_legend().get_texts()) == 12


def test_reliability_averages_to_the_confidence_and_the_share_correct():
    mean = softmax(LOGITS, axis=2).mean(axis=0)
    line = reliability(RESULTS, Figure().subplots()).lines[0]
    expected = mean.max(axis=1).mean(), np.mean(mean.argmax(axis=1) == LABELS)
    np.testing.assert_allclose(line.get_xydata().mean(axis=0), expected)


def test_results_can_still_be_joined():
    assert len(pd.concat([RESULTS, evaluate_predictions(LOGITS, LABELS)])) == len(RESULTS) + 4


@pytest.mark.parametrize(
    ("draw", "results", "message"),
    [
        (roc, evaluate_predictions(LOGITS, LABELS), "no out-of-distribution set"),
        (roc, LOGITS, "what evaluate_ensemble"),
        (reliability, evaluate_predictions(LOGITS, LABELS, output_type="raw"), "no probabilities"),
    ],
)
def test_what_cannot_be_drawn_is_refused(draw, results, message):
    with pytest.raises(InputError, match=message):
        draw(results)
