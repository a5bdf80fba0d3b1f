"""Ensembles and their training: gradient descent, and kernel solvers for linearised models."""
