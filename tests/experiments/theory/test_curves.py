import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntkvar.experiments.theory.curves import Series, Slope, fit_slope, plot_curve
from ntkvar.plot.style import new_figure
from ntkvar.report.bootstrap import Estimate, bootstrap
from ntkvar.report.criteria import Criterion, judge_findings

AROUND_MINUS_ONE, STEEP = Criterion(-1.25, -0.75), Criterion(high=-1.6)


def exact(value):
    return Estimate(value, np.full(3, value))


@given(
    exponent=st.floats(-3, 1),
    level=st.sampled_from([-1e-6, 2.0]),
    widths=st.lists(st.integers(1, 500), min_size=2, max_size=6, unique=True).map(sorted),
)
def test_a_power_law_gives_its_exponent_and_no_drift(exponent, level, widths):
    slope = fit_slope(widths, [exact(level * width**exponent) for width in widths])
    assert slope.estimate.value == pytest.approx(exponent, abs=1e-8)
    assert slope.drift == pytest.approx(0, abs=1e-8)


def test_only_the_three_widest_widths_are_fitted():
    slope = fit_slope([1, 2, 4, 8, 16], [exact(v) for v in (1e6, 1 / 2, 1, 1 / 2, 1 / 4)])
    assert (slope.estimate.value, slope.drift) == pytest.approx((-1, -1))


def test_the_interval_of_a_mean_is_about_two_standard_errors():
    samples = np.random.default_rng(0).normal(size=400)
    low, high = bootstrap(np.mean, samples, seed=0).interval
    assert (high - low) / 2 == pytest.approx(1.96 * samples.std() / 20, rel=0.1)


@pytest.mark.parametrize(
    ("criterion", "value", "spread", "drift", "verdict"),
    [
        (AROUND_MINUS_ONE, -1.0, 0.1, 0.1, "holds"),
        (AROUND_MINUS_ONE, -1.0, 0.4, 0.0, "inconclusive"),  # the interval straddles
        (AROUND_MINUS_ONE, -0.7, 0.1, 0.0, "inconclusive"),
        (AROUND_MINUS_ONE, -0.5, 1.0, 0.0, "inconclusive"),  # the interval covers the range
        (AROUND_MINUS_ONE, -0.8, 0.01, 0.1, "inconclusive"),  # about to leave
        (AROUND_MINUS_ONE, -0.5, 0.1, 0.0, "fails"),
        (AROUND_MINUS_ONE, -1.5, 0.1, 0.1, "inconclusive"),  # still moving towards the range
        (AROUND_MINUS_ONE, -1.5, 0.1, -0.1, "fails"),  # moving away
        (AROUND_MINUS_ONE, -0.5, 0.1, 0.1, "fails"),
        (STEEP, -1.3, 0.05, -0.1, "inconclusive"),
        (STEEP, -1.3, 0.05, -0.01, "fails"),  # moving by less than its noise
        (STEEP, -1.8, 0.05, -0.2, "holds"),
    ],
)
def test_verdicts(criterion, value, spread, drift, verdict):
    estimate = Estimate(value, np.linspace(value - spread, value + spread, 101))
    slope = Slope(estimate, drift, (drift - 0.05, drift + 0.05))
    assert criterion.judge_moving(slope.estimate.summary, slope.movement) == verdict


def claim_1(**terms):
    """Judge terms whose values at the widths 1, 2, 4 and 8 are exact."""
    series = {t: Series("", 2, [1, 2, 4, 8], list(map(exact, v))) for t, v in terms.items()}
    (claim,) = judge_findings(s.finding(1, f"V^{term}", "") for term, s in series.items())
    return claim.verdict


def test_one_slopes_movement_does_not_shield_another():
    falling, flat, steepening = [8, 4, 2, 1], [1, 1, 1, 1], [8, 8, 4, 1]
    assert claim_1(c=falling, res=[64, 16, 4, 1]) == "holds"
    assert claim_1(c=falling, res=steepening) == "inconclusive"
    assert claim_1(c=flat, res=steepening) == "fails"


def test_a_flat_noisy_curve_seldom_escapes():
    rng, widths = np.random.default_rng(0), [64, 128, 256, 512, 1024]
    picks = rng.integers(10, size=(300, 10))

    def verdict():
        draws = 1 + 0.3 * rng.normal(size=(len(widths), 10))
        points = [Estimate(values.mean(), values[picks].mean(axis=1)) for values in draws]
        return Series("", 2, widths, points).finding(1, "V^c", "").verdict

    # A 95% interval lets 5 of 200 through, and a bootstrap of ten draws somewhat more.
    assert [verdict() for _ in range(200)].count("fails") >= 185


@pytest.mark.parametrize(("low", "drawn"), [(-1, 0.4), (0, 0.4), (1e-306, 0.4), (0.01, 0.01)])
def test_a_band_that_reaches_zero_is_cut_off(low, drawn):
    axes = new_figure()[1][0, 0]
    plot_curve(axes, pd.DataFrame({"width": [2, 4], "value": 4, "low": low, "high": 5}), 0, "")
    assert axes.collections[0].get_paths()[0].vertices[:, 1].min() == pytest.approx(drawn)
