"""The words for each kind of note on a result."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ntkvar.data.prepared import WORDING as DATA_WORDING
from ntkvar.errors import NEARLY_SINGULAR
from ntkvar.notes import Note, Wording

# These kinds name their rows after a heading, as in "Reduced in gd, gd-c: ...".
_HEADINGS = {"reduced": "Reduced", "shortcuts": "Shortcuts"}


def describe(note: Note) -> str:
    """Return the sentence for a note, without its row or curve."""
    return note.sentence(WORDING)


def describe_all(notes: Iterable[Note]) -> list[str]:
    """Return each different sentence once, with the rows or curves that it is about."""
    lines = []
    for (heading, sentence), alike in _by_sentence(notes).items():
        parts = list(dict.fromkeys(note.part for note in alike))
        names = "" if "" in parts else list_parts(parts)
        label = " in ".join(filter(None, [heading, names]))
        lines.append(f"{label}: {sentence}" if label else sentence)
    return lines


def fold(notes: Iterable[Note], parts: Collection[str]) -> list[Note]:
    """Drop repeats, and make what is noted of every one of `parts` a single note on the whole."""
    folded: list[Note] = []
    for alike in _by_sentence(notes).values():
        by_part = {note.part: note for note in alike}
        is_general = "" in by_part or (parts and by_part.keys() >= set(parts))
        folded += [alike[0].on("")] if is_general else by_part.values()
    return folded


def list_parts(parts: Sequence[str]) -> str:
    """Return the names of some rows or curves. A curve's holds a comma."""
    return ("; " if any("," in part for part in parts) else ", ").join(parts)


def list_settings(settings: Iterable[Sequence[Any]]) -> str:
    """Return phrases such as `members 3`, or `members 3 (paper: 5)` where a third value follows."""
    return "; ".join(
        f"{key} {_show(key, value)}" + "".join(f" (paper: {_show(key, v)})" for v in paper)
        for key, value, *paper in settings
    )


def _by_sentence(notes: Iterable[Note]) -> dict[tuple[str, str], list[Note]]:
    groups: dict[tuple[str, str], list[Note]] = {}
    for note in notes:
        groups.setdefault((_HEADINGS.get(note.kind, ""), describe(note)), []).append(note)
    return groups


def _show(key: str, value: Any) -> str:
    if isinstance(value, list) and key == "widths":
        return f"{len(value)} from {min(value):,} to {max(value):,}"
    if isinstance(value, list):
        return ", ".join(_show(key, item) for item in value) or "none"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,g}"
    return "unset" if value is None else str(value)


def _reductions(differences: Iterable[Sequence[Any]] = (), text: str = "") -> str:
    """`text` is that of format version 1."""
    return f"{text or list_settings(differences)}."


def _not_converged(count: int, total: int, loss: float | None = None) -> str:
    worst = "" if loss is None else f" (loss up to {loss:.3g})"
    return f"{count:,} of {total:,} fits did not converge{worst}."


def _calibration_error(error: float, by_seed: list[float]) -> str:
    return (
        f"The best candidate's AUROCs in Table 6 have an rms error of {error:.4f} "
        f"(by seed: {', '.join(f'{value:.4f}' for value in by_seed)})."
    )


def _best_score(
    row: str, score: str, ahead_of: int | None = None, others: int = 0, level: float = 0.95
) -> str:
    best = f"The highest is {row} with {score}."
    if ahead_of is None:
        return f"{best} To tell that from noise takes three members, or two repeats."
    return (
        f"{best} It is ahead of {ahead_of} of the other {others} AUROCs by more than noise (paired "
        f"on the same points, {level:.0%} over all comparisons); unless the table is reduced, "
        "those that it is not ahead of are in bold with it."
    )


WORDING: Wording = {
    **DATA_WORDING,
    "text": "{text}",  # a warning or an error as it was raised, or a note of format version 1
    # How a result differs from the paper's, or from the rows beside it.
    "reduced": _reductions,
    "shortcuts": _reductions,
    "not_in_paper": "Not in the paper.",
    "absent": lambda parts: f"Not run: {list_parts(parts)}.",
    "small_study": "Reduced to the few runs and points of the scale {scale}.",
    "unlike": lambda settings: f"From a separate run, with {list_settings(settings)}.",
    "unknown_settings": "From a separate run, whose settings are not recorded.",
    "evaluation_size": "Evaluated on {size:,} random points of each set.",
    "score": "The AUROCs are those of the score {score}.",
    "left_out": "{dataset} was left out.",
    "kernel_form": "The grid's runs use the kernel of infinite width, not trained networks.",
    "no_limit": (
        "The limit of V^a is drawn only for relu and softplus, and not with skip=neural_tangents."
    ),
    # What happened in computing it.
    "not_converged": _not_converged,
    "underfit": "{count} of {total} fits are no better than a constant on the training set.",
    "jitter": "A singular kernel took a jitter of up to {jitter:.1e}.",
    "nearly_singular": NEARLY_SINGULAR,
    "too_narrow": lambda sets: (
        f"On {', '.join(sets)} the remainder exceeds half of V^c + V^i. The network is too narrow "
        "for these two to describe its kernel noise, although the sums still hold."
    ),
    "no_temperature": (
        "These members were stored without a temperature, so their softmax only ranks points: NLL, "
        "Brier, ECE and reliability are left out."
    ),
    "no_shares": (
        "Stored by version 0.1, which gave only the paper's terms. Run it again without "
        "reuse=settings for the exact shares."
    ),
    # What a whole table shows.
    "best_score": _best_score,
    "calibration_error": _calibration_error,
    "shortcut_effects": "The effect is under half the tolerance in {small} of {total} cells.",
}
