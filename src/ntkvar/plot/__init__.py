"""Figures from DataFrames, for notebooks and reports alike."""
