"""Wrote the files beside it: `python write.py FOLDER`, with the library of that commit."""

import sys
from pathlib import Path

import numpy as np
from torch import nn

from ntkvar import Ensemble

X = np.random.default_rng(0).normal(size=(6, 2))
CASES = [("a", "sgd", list("abab")), ("i", "lin", list("abab")), ("d", "gd", 10 + 3 * X[:4])]


def make_model():
    return nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 2))


if __name__ == "__main__":
    for variant, regime, y in CASES:
        ensemble = Ensemble(make_model, variant, regime, 2, epochs=5).fit(X[:4], y)
        path = Path(sys.argv[1], f"{variant}_{regime}")
        ensemble.save(path.with_suffix(".npz"))
        np.savetxt(path.with_suffix(".txt"), ensemble.predict_members(X).reshape(2, -1), "%.8g")
