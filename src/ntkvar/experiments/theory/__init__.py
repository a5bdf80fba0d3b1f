"""The kinds on the theory: Figures 4 to 7, and Table 3."""
