"""The table of our differences from neural-tangents."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from ntkvar.config.theory import PeerCheck
from ntkvar.data.task import Task
from ntkvar.errors import NumericalError
from ntkvar.report.frames import write_csv
from ntkvar.report.record import Record

TOLERANCE = 1e-6


def write_peer_check(
    stem: Path,
    check: PeerCheck,
    differences: Mapping[str, Mapping[str, float]],
    tasks: Iterable[Task],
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
    tasks = list(tasks)
    Record(
        name=stem.name,
        title=check.title,
        caption=check.caption,
        setting=None,
        stand_in=any(task.stand_in for task in tasks),
        notes=list(dict.fromkeys(note for task in tasks for note in task.notes)),
        tables={stem.name: ""},
    ).save(f"{stem}.json")
