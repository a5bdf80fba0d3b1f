"""Tables of ensembles: Tables 4 to 8, and users' own."""
