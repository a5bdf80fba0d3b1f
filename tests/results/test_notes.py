from hypothesis import given
from hypothesis import strategies as st

from ntkvar.notes import Note
from ntkvar.results.notes import describe, describe_all, fold
from ntkvar.results.record import Record

ROWS = ["lin", "lin-c", "gd"]
NOTES = st.builds(
    lambda text, part: Note.of("text", text=text).on(part),
    st.sampled_from(["One.", "{two}", "lin: 猫"]),
    st.sampled_from(["", *ROWS]),
)


def by_row(notes):
    return {row: {describe(note) for note in notes if note.part in (row, "")} for row in ROWS}


@given(st.lists(NOTES))
def test_folding_changes_what_is_said_of_no_row(notes):
    folded = fold(notes, ROWS)
    assert by_row(folded) == by_row(notes)
    assert len(describe_all(folded)) == len(set(map(describe, notes)))


def test_a_sentence_names_its_rows_unless_it_holds_of_all():
    jitter, size = Note.of("jitter", jitter=1e-6), Note.of("evaluation_size", size=2000)
    notes = fold([*map(jitter.on, ROWS[:2]), *map(size.on, ROWS)], ROWS)
    assert describe_all(notes) == [
        "lin, lin-c: A singular kernel took a jitter of up to 1.0e-06.",
        "Evaluated on 2,000 random points of each set.",
    ]


def test_a_note_of_an_unknown_kind_survives_a_file_and_is_shown(tmp_path):
    note = Note.of("rank", sizes=(3, 4)).from_source("mine").on("lin")
    Record(name="t", title="", caption="", setting=None, notes=[note]).save(tmp_path / "t.json")
    assert Record.load(tmp_path / "t.json").notes == [note]
    assert describe_all([note]) == ['lin: mine: rank {"sizes": [3, 4]}']
