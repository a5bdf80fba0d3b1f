"""Wrote the files beside it, with the library of commit 09d09e0 on the path."""

from pathlib import Path

import numpy as np
from torch import nn

from ntkvar import Ensemble

X = np.random.default_rng(0).normal(size=(6, 2))
CASES = [("a", "sgd"), ("i", "lin")]


def make_model():
    return nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 2))


if __name__ == "__main__":
    for variant, regime in CASES:
        ensemble = Ensemble(make_model, variant, regime, 2, epochs=5).fit(X[:4], list("abab"))
        path = Path(__file__).with_name(f"{variant}_{regime}")
        ensemble.save(path.with_suffix(".npz"))
        np.savetxt(path.with_suffix(".txt"), ensemble.predict_members(X).reshape(2, -1), "%.8g")
