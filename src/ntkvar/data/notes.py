"""The words for each kind of note on a data set."""

from ntkvar.notes import Wording

WORDING: Wording = {}
