import numpy as np
import pytest
from scipy import stats

from ntkvar.errors import InputError
from ntkvar.pnc.intervals import (
    batches,
    batching_estimate,
    bootstrap_estimate,
    redrawn_noise,
    resamples,
)


def test_batching_is_students_interval():
    fits = np.array([1.0, 4.0, 2.0, 7.0])
    centre, variance = batching_estimate(fits[None])
    ends = centre + np.array([-1, 1]) * variance.half_width(0.9)
    np.testing.assert_allclose(ends, stats.ttest_1samp(fits, 0).confidence_interval(0.9))


@pytest.mark.parametrize("refits", [1, 4])
def test_the_cheap_bootstrap_covers_at_its_level(refits):
    rng = np.random.default_rng(0)
    fit = rng.normal(size=50_000)
    centre, variance = bootstrap_estimate(fit, fit[:, None] + rng.normal(size=(len(fit), refits)))
    assert np.mean(abs(centre) < variance.half_width(0.9)) == pytest.approx(0.9, abs=0.005)


def test_batches_take_each_row_once_and_resamples_take_n():
    y, rng = np.arange(10.0), np.random.default_rng(0)
    counts = np.array([batch.counts for batch in batches(y, 4, rng)])
    assert counts.sum(axis=0).tolist() == [1] * 10
    assert sorted(counts.sum(axis=1)) == [2, 2, 3, 3]
    assert [sample.counts.sum() for sample in resamples(y, 3, rng)] == [10] * 3


@pytest.mark.parametrize("count", [1, 11])
def test_impossible_batches_are_refused(count):
    with pytest.raises(InputError, match="Batching needs"):
        batches(np.arange(10.0), count, np.random.default_rng(0))


def test_redrawn_noise_has_each_rows_variance():
    fitted, variances = np.array([5.0, -5.0]), np.array([1.0, 3.0])
    (sample,) = redrawn_noise(fitted, variances, 20_000, np.random.default_rng(0))
    np.testing.assert_allclose(sample.targets.mean(axis=1), fitted, atol=0.05)
    np.testing.assert_allclose(sample.targets.var(axis=1), [1, 3], rtol=0.04)
