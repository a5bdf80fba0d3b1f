"""Gathering one record from runs on many machines and scales."""
