import numpy as np
import pytest

from ntkvar.runtime.timing import meter as meter_module
from ntkvar.runtime.timing.growth import extend
from ntkvar.runtime.timing.meter import halvings


@pytest.mark.parametrize("terms", [(3, 2), (0, 5, 1), (40, 0, 2, 1)])
def test_a_polynomial_is_carried_on(terms):
    polynomial = np.polynomial.Polynomial(terms)
    measured = {size: polynomial(size) for size in (2, 4, 8, 16, 32)}
    assert extend(measured, 1000, degree=3) == pytest.approx(polynomial(1000), rel=1e-6)


def test_noise_is_not_taken_for_a_higher_power():
    assert extend({4: 4.0, 8: 7.9, 16: 16.0, 32: 33.5}, 32_000, 2) == pytest.approx(32_000, rel=0.1)


def test_a_falling_time_is_never_carried_below_zero():
    assert 1 <= extend({1: 2.0, 4: 1.0}, 1000) <= 2


def test_a_fixed_cost_is_not_multiplied(meter, clock):
    seconds = meter.repeated(lambda count: clock.spend(1 + count / 100), 10**6)
    assert seconds == pytest.approx(10_001)
    assert clock() < 10


def test_slow_work_is_done_once(meter, clock):
    assert meter.repeated(lambda count: clock.spend(20 * count), 50) == 1000
    assert clock() == 20


def test_sizes_stop_growing_once_they_are_slow(meter, clock):
    def probe(size):
        return {"seconds": meter.seconds(lambda: clock.spend(size**2 / 1000))}

    ladder = meter.climb(probe, halvings(4096))
    assert ladder.top == 64
    assert ladder.at("seconds", 4096, 2) == pytest.approx(4096**2 / 1000)


def test_sizes_stop_growing_before_they_fill_the_memory(meter, monkeypatch):
    megabyte, held = 2**20, []
    monkeypatch.setattr(meter_module, "probe_limit", lambda device: 240 * megabyte)

    def probe(size):
        held.append(np.ones((size - sum(map(len, held)), megabyte), np.uint8))
        return {}

    ladder = meter.climb(probe, [80, 160, 320])
    assert ladder.top == 160
    assert ladder.at("memory", 1600) == pytest.approx(1600 * megabyte, rel=0.2)
