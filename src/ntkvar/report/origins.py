"""The list of the runs behind a folder, for the page and the PDF."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ntkvar.results.provenance import Origin, Provenance
from ntkvar.results.record import Record


@dataclass
class Commit:
    """What was made at one commit."""

    titles: dict[str, None] = field(default_factory=dict)
    runs: list[tuple[str, Origin]] = field(default_factory=list)
    """Each run, after the words for what comes from it."""


def list_origins(folder: Path, records: Iterable[Record]) -> dict[str, Commit]:
    """Return the runs by commit, or nothing if the folder is plainly the work of one run.

    Such a run's page then has the same bytes at any commit that gives the same numbers.
    """
    commits: dict[str, Commit] = {}
    gathered, kinds, devices = False, set(), set()
    for record in records:
        provenance = Provenance.load(folder, record.name)
        gathered |= provenance.gathered
        for run in provenance.runs:
            kinds.add((run.commit, run.scale, run.seed))
            devices.add(run.device)
            commit = commits.setdefault(run.commit or "unknown", Commit())
            commit.titles[record.title] = None
            parts = "; ".join(record.labels.get(part, part) for part in run.parts)
            is_whole = len(provenance.runs) == 1
            commit.runs.append((record.title if is_whole else f"{record.title}: {parts}", run))
    return commits if gathered or len(kinds) > 1 or len(devices - {""}) > 1 else {}
