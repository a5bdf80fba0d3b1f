import pytest
import torch

from ntkvar.runtime.device import Compute
from ntkvar.runtime.timing.meter import Meter


class Clock:
    """Stands still unless the work under test moves it."""

    def __init__(self):
        self.time = 0.0

    def __call__(self):
        return self.time

    def spend(self, seconds):
        self.time += seconds


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def meter(clock):
    return Meter(Compute(0, torch.device("cpu"), 1, 1024), clock)
