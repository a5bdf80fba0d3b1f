"""From a stream of members' predictions to what is measured of each row."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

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
    at_equal_size: list[Values] = field(default_factory=list)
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
    """Yield what `train_members` found of each member, one ensemble after another."""
    rows = table.row_names()
    for spec in sorted(table.units().values(), key=lambda s: (s.repeat, rows.index(s.row))):
        result = results[spec.name]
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

    An ensemble is measured and let go as soon as it is whole, since a table's predictions can be
    larger than the memory. A row's ensembles must come in order.
    """
    rows = {name: Row(score) for name, score in table.scores().items()}
    sizes = {name: table.regimes[key].members for name, (key, _) in table.rows().items()}
    notes: dict[Note, None] = {}
    missing = Counter((s.row, s.repeat, s.index) for s in table.units().values())
    waiting: dict[tuple[str, int], list[Predictions]] = defaultdict(list)
    for member in members:
        if not missing.pop((member.row, member.repeat, member.index), 0):
            raise DataError(f"Member {member.index} of {member.row} is repeated or not asked for.")
        row, ensemble = rows[member.row], (member.row, member.repeat)
        if member.targets.ndim > 1 and row.score != "variance":
            raise InputError(
                f"The score {row.score} needs class labels; in regression, use variance."
            )
        row.unconverged += not member.converged
        row.underfit += member.underfit
        row.jitter = max(row.jitter, member.jitter)
        row.stand_in |= member.stand_in
        notes |= dict.fromkeys(note.on(member.row) for note in member.notes)
        if member.targets.ndim == 1 and member.temperature is None:
            notes[Note.of("no_temperature").on(member.row)] = None
        waiting[ensemble].append(member)
        if len(waiting[ensemble]) == sizes[member.row]:
            _add_ensemble(row, table, sorted(waiting.pop(ensemble), key=lambda m: m.index))
    for name, _, index in missing:
        raise DataError(f"The predictions of member {index} of {name} are missing.")
    return rows, list(notes)


def smallest_size(table: EnsembleTable) -> int:
    """Return the members that every row has."""
    return min(group.members for group in table.regimes.values())


def _add_ensemble(row: Row, table: EnsembleTable, members: Sequence[Predictions]) -> None:
    name, repeat, targets = members[0].row, members[0].repeat, members[0].targets
    size, temperatures = len(members), [member.temperature for member in members]
    # The jackknife's subsets, and last the members that every row has.
    subsets = np.vstack([jackknife_subsets(size), np.arange(size) < smallest_size(table)])
    outputs = np.stack([member.test for member in members])
    if targets.ndim > 1:
        reading = Reading(None)
    elif None in temperatures:
        reading = Reading("raw")
    else:
        divisors = tuple(filter(None, temperatures))
        reading = Reading.of(outputs, targets, Statement(output_type="logits"), divisors)
    test = describe_points(outputs, subsets, reading, targets)
    if row.score not in test:
        raise InputError(
            f"The members of {name} give log-probabilities, which have no {row.score}. Choose "
            "another score, or end the model before its softmax."
        )
    ood = {
        key: describe_points(np.stack([member.ood[key] for member in members]), subsets, reading)
        for key in members[0].ood
    }

    def take(which: int | slice) -> tuple[Points, dict[str, Points]]:
        first, *rest = ({k: v[which] for k, v in p.items()} for p in (test, *ood.values()))
        return first, dict(zip(ood, rest, strict=True))

    data = table.regimes[table.rows()[name][0]].data.model_dump_json()
    values = measure(*take(slice(-1)), data, repeat)
    row.ensembles.append(values)
    if not subsets[-1].all():
        values = measure(*take(slice(-1, None)), scores=[row.score])
    row.at_equal_size.append(values)
    if not repeat:
        row.test, row.ood = take(0)
