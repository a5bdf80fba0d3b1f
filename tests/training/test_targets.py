import math

import pytest

from ntkvar.config.training import Training
from ntkvar.training.targets import as_targets, default_stop_loss


@pytest.mark.parametrize(
    ("y", "outputs", "training", "expected", "stop_loss"),
    [
        ([0, 1], 1, {}, [[-0.5], [0.5]], 0.025),
        (["b", "a"], 2, {}, [[-0.5, 0.5], [0.5, -0.5]], 0.025),
        ([2], 4, {"target_scale": 10}, [[-2.5, -2.5, 7.5, -2.5]], 1.875),
        ([2, 0], 3, {"loss": "cross_entropy"}, [[0, 0, 1], [1, 0, 0]], 0.01 * math.log(2)),
        ([0.0, 20.0], 1, {}, [[0], [20]], 1),
    ],
)
def test_targets_and_their_default_stop_loss(y, outputs, training, expected, stop_loss):
    training = Training(**training)
    targets, classes = as_targets(y, len(y), outputs, training)
    assert targets.tolist() == expected
    assert default_stop_loss(targets, classes is not None, training) == pytest.approx(stop_loss)
