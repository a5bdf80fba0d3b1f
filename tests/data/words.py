from ntkvar.data.prepared import WORDING


def sentences(noted):
    """The notes of a data set or a task, as a reader sees them."""
    assert {note.kind for note in noted.notes} <= WORDING.keys()
    return [note.sentence(WORDING) for note in noted.notes]
