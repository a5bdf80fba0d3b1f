"""Figures from DataFrames, for notebooks and reports alike. Each takes `ax`, and returns it."""

from ntkvar.plot.evaluation import reliability, roc
from ntkvar.plot.shares import sources

__all__ = ["reliability", "roc", "sources"]
