"""Predictive variance, accuracy and AUROC of an ensemble whose members come one at a time."""

import numpy as np

from ntkvar.data.predictions import Predictions
from ntkvar.evaluation.metrics import auroc, pooled
from ntkvar.evaluation.points import predicted_labels

__all__ = ["Moments", "Scores", "accuracy", "auroc", "pooled"]


class Moments:
    """The mean and variance of members' outputs, taken one member at a time (Welford)."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count = 0
        self.mean = np.zeros(shape)
        self._squares = np.zeros(shape[0])

    def add(self, outputs: np.ndarray) -> None:
        """Take in one member's `(points, outputs)`."""
        self.count += 1
        deviation = outputs - self.mean
        self.mean += deviation / self.count
        self._squares += (deviation * (outputs - self.mean)).sum(axis=1)

    @property
    def variance(self) -> np.ndarray:
        """Each point's unbiased variance over members, summed over outputs."""
        return self._squares / (self.count - 1)


class Scores:
    """One ensemble's moments on the test set and on each out-of-distribution set."""

    def __init__(self, first: Predictions) -> None:
        self.targets = first.targets
        self.test = Moments(first.test.shape)
        self.ood = {name: Moments(outputs.shape) for name, outputs in first.ood.items()}

    def add(self, member: Predictions) -> None:
        """Take in one member."""
        self.test.add(member.test)
        for name, outputs in member.ood.items():
            self.ood[name].add(outputs)

    def metrics(self) -> dict[str, float]:
        """Return the value of each column."""
        variance, mean = self.test.variance, self.test.mean
        if self.targets.ndim == 1:
            fit = {"accuracy": accuracy(mean, self.targets)}
        else:
            fit = {"rmse": float(np.sqrt(np.square(mean - self.targets).mean()))}
        detection = {name: auroc(variance, moments.variance) for name, moments in self.ood.items()}
        return {"variance": float(variance.mean()), **fit, **detection}


def accuracy(outputs: np.ndarray, labels: np.ndarray) -> float:
    """Return the percentage right. A single output is positive for class 1."""
    return 100 * float(np.mean(predicted_labels(outputs) == labels))
