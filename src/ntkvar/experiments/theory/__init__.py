"""The kinds on the theory: Figures 4 to 7, Table 3 and users' decompositions."""
