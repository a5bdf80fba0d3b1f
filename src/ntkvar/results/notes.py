"""The words for each kind of note on a result."""

from ntkvar.data.notes import WORDING as DATA_WORDING
from ntkvar.errors import NEARLY_SINGULAR
from ntkvar.notes import Note, Wording


def _not_converged(count: int, total: int, loss: float | None = None) -> str:
    worst = "" if loss is None else f" (loss up to {loss:.3g})"
    return f"{count:,} of {total:,} fits stopped at max_steps before they converged{worst}."


WORDING: Wording = {
    **DATA_WORDING,
    "text": "{text}",  # a warning or an error as it was raised, or a note of format version 1
    "not_converged": _not_converged,
    "jitter": "A singular kernel took a jitter of up to {jitter:.1e}.",
    "nearly_singular": NEARLY_SINGULAR,
    "too_narrow": lambda sets: (
        f"On {', '.join(sets)} the remainder exceeds half of V^c + V^i. The network is too narrow "
        "for these two to describe its kernel noise, although the sums still hold."
    ),
}


def describe(note: Note) -> str:
    """Return the sentence for a note, without its row or curve."""
    return note.sentence(WORDING)
