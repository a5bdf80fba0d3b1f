"""The table of our differences from neural-tangents."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from ntkvar.errors import NumericalError
from ntkvar.experiments.neural_tangents.settings import NeuralTangentsCheck
from ntkvar.results.frames import write_csv
from ntkvar.results.record import Record
from ntkvar.results.store import Measurement
from ntkvar.runtime.finished import ExperimentResults

TOLERANCE = 1e-6


def write(run: ExperimentResults[NeuralTangentsCheck]) -> None:
    """Write the files of `outputs`."""
    results = run.results.items()
    found = {name: {key: float(a) for key, a in result.arrays.items()} for name, result in results}
    write_check(run.stem, run.experiment, found, run.results.values())


def write_check(
    stem: Path,
    check: NeuralTangentsCheck,
    differences: Mapping[str, Mapping[str, float]],
    results: Collection[Measurement],
) -> None:
    """Write the relative differences and the record. Raise NumericalError if any is large."""
    found = [(name, *item) for name, values in differences.items() for item in values.items()]
    if wrong := [f"{n}'s {quantity} by {v:.1e}" for n, quantity, v in found if not v <= TOLERANCE]:
        raise NumericalError(
            f"ntkvar and neural-tangents differ by more than {TOLERANCE:.0e}: {', '.join(wrong)}."
        )
    lines = [(n, quantity, f"{v:.1e}", f"{TOLERANCE:.0e}", "agrees") for n, quantity, v in found]
    columns = ["network", "quantity", "relative difference", "tolerance", "verdict"]
    write_csv(f"{stem}.csv", pd.DataFrame(lines, columns=columns))
    Record(
        name=stem.name,
        title=check.title,
        caption=check.caption,
        setting=None,
        stand_in=any(result.stand_in for result in results),
        notes=list(dict.fromkeys(note for result in results for note in result.data_notes)),
        tables={stem.name: ""},
    ).save(f"{stem}.json")
