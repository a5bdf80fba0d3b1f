"""From a stream of members' predictions to what is measured of each row."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ntkvar.errors import DataError, InputError
from ntkvar.evaluation.measure import Key, measure
from ntkvar.evaluation.points import Points, describe_points
from ntkvar.evaluation.reading import Reading, Statement
from ntkvar.evaluation.sampling import Sampled, jackknife_subsets
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.notes import Note
from ntkvar.results.store import Measurement

Values = dict[Key, Sampled]


@dataclass(frozen=True)
class Predictions:
    """One member's outputs, each `(points, outputs)`, and what a reader should know of them."""

    row: str
    repeat: int
    index: int
    test: np.ndarray
    ood: dict[str, np.ndarray]
    targets: np.ndarray
    """Labels `(points,)` or values `(points, outputs)` of the test set."""
    converged: bool
    jitter: float
    stand_in: bool
    notes: list[Note]
    underfit: bool = False
    temperature: float | None = 1.0
    """What turns a classifier's outputs into logits. Version 0.1 stored none under `mse`."""


@dataclass
class Row:
    """What the members of one row add up to."""

    score: str
    """The one behind its cells of the table."""
    ensembles: list[Values] = field(default_factory=list)
    on_equal_terms: list[Values] = field(default_factory=list)
    """The same at the size of the table's smallest ensemble, for comparing regimes."""
    test: Points = field(default_factory=dict)
    """The test points, as the first ensemble sees them."""
    ood: dict[str, Points] = field(default_factory=dict)
    unconverged: int = 0
    underfit: int = 0
    jitter: float = 0.0
    stand_in: bool = False


def predictions_of(
    table: EnsembleTable, results: Mapping[str, Measurement]
) -> Iterator[Predictions]:
    """Yield what `train_members` found of each member."""
    for name, spec in table.units().items():
        result = results[name]
        (_, targets), (_, test), *ood = result.arrays.items()
        yield Predictions(
            row=spec.row,
            repeat=spec.repeat,
            index=spec.index,
            test=test,
            ood={name: x for name, (_, x) in zip(result.details["ood"], ood, strict=True)},
            targets=targets,
            converged=result.details["converged"],
            jitter=result.details["jitter"],
            stand_in=result.stand_in,
            notes=[*result.data_notes, *result.remarks],
            underfit=result.details.get("underfit", False),
            temperature=result.details.get("temperature") if spec.training.loss == "mse" else 1.0,
        )


def gather_rows(
    table: EnsembleTable, members: Iterable[Predictions]
) -> tuple[dict[str, Row], list[Note]]:
    """Return each row, and the notes on the data.

    Members arrive in any order and a jackknife needs a whole ensemble, so they wait on disk:
    a table's predictions can be larger than the memory.
    """
    rows = {name: Row(score) for name, score in table.scores().items()}
    notes: dict[Note, None] = {}
    missing = Counter((s.row, s.repeat, s.index) for s in table.units().values())
    waiting: dict[tuple[int, str], dict[int, tuple[Path, float | None]]] = defaultdict(dict)
    sets: dict[str, tuple[np.ndarray, list[str]]] = {}
    with TemporaryDirectory() as scratch:
        for number, member in enumerate(members):
            if not missing.pop((member.row, member.repeat, member.index), 0):
                raise DataError(
                    f"Member {member.index} of {member.row} is repeated or not asked for."
                )
            row = rows[member.row]
            if member.targets.ndim > 1 and row.score != "variance":
                raise InputError(
                    f"The score {row.score} needs class labels; in regression, use variance."
                )
            path = Path(scratch, f"{number}.npz")
            waiting[member.repeat, member.row][member.index] = path, member.temperature
            np.savez(path, member.test, *member.ood.values())
            sets[member.row] = member.targets, list(member.ood)
            row.unconverged += not member.converged
            row.underfit += member.underfit
            row.jitter = max(row.jitter, member.jitter)
            row.stand_in |= member.stand_in
            notes |= dict.fromkeys(note.on(member.row) for note in member.notes)
            if member.targets.ndim == 1 and member.temperature is None:
                notes[Note.of("no_temperature").on(member.row)] = None
        for name, _, index in missing:
            raise DataError(f"The predictions of member {index} of {name} are missing.")
        for (repeat, name), stored in sorted(waiting.items()):
            files, temperatures = zip(*(stored[index] for index in sorted(stored)), strict=True)
            _add_ensemble(rows[name], table, name, repeat, files, temperatures, *sets[name])
    return rows, list(notes)


def smallest_size(table: EnsembleTable) -> int:
    """Return the members that every row has."""
    return min(group.members for group in table.regimes.values())


def _add_ensemble(
    row: Row,
    table: EnsembleTable,
    name: str,
    repeat: int,
    files: Sequence[Path],
    temperatures: Sequence[float | None],
    targets: np.ndarray,
    ood_names: list[str],
) -> None:
    # The jackknife's subsets, and last the members that every row has.
    subsets = np.vstack(
        [jackknife_subsets(len(files)), np.arange(len(files)) < smallest_size(table)]
    )
    outputs = _stack(files, 0)
    if targets.ndim > 1:
        reading = Reading(None)
    elif None in temperatures:
        reading = Reading("raw")
    else:
        divisors = tuple(filter(None, temperatures))
        reading = Reading.of(outputs, targets, Statement(output_type="logits"), divisors)
    test = describe_points(outputs, subsets, reading, targets)
    del outputs  # one set at a time is in memory
    if row.score not in test:
        raise InputError(
            f"The members of {name} give log-probabilities, which have no {row.score}. Choose "
            "another score, or end the model before its softmax."
        )
    ood = [describe_points(_stack(files, 1 + at), subsets, reading) for at in range(len(ood_names))]

    def take(which: int | slice) -> tuple[Points, dict[str, Points]]:
        first, *rest = ({k: v[which] for k, v in points.items()} for points in (test, *ood))
        return first, dict(zip(ood_names, rest, strict=True))

    data = table.regimes[table.rows()[name][0]].data.model_dump_json()
    values = measure(*take(slice(-1)), data, repeat)
    row.ensembles.append(values)
    if not subsets[-1].all():
        values = measure(*take(slice(-1, None)), scores=[row.score])
    row.on_equal_terms.append(values)
    if not repeat:
        row.test, row.ood = take(0)


def _stack(files: Sequence[Path], position: int) -> np.ndarray:
    def read(path: Path) -> np.ndarray:
        with np.load(path) as arrays:
            return arrays[f"arr_{position}"]

    return np.stack([read(path) for path in files])
