"""Trying the settings that the paper omits on its calibration cells, and ranking them."""
