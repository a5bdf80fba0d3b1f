"""Judging an experiment's claims again, from its CSV files."""

from pathlib import Path

from ntkvar.report.ensembles.claims import ENSEMBLE_CLAIMS
from ntkvar.report.ensembles.evidence import judge_evidence
from ntkvar.report.findings import judge_findings, read_findings
from ntkvar.report.record import Claim, Record


def rejudge(folder: Path, record: Record) -> list[Claim]:
    """Return what `record.claims` should be. This needs `<name>_evidence.csv`."""
    numbers = list(dict.fromkeys(claim.number for claim in record.claims))
    if not numbers:
        return []
    stem = folder / record.name
    if numbers[0] in ENSEMBLE_CLAIMS:
        claims = judge_evidence(stem, record, numbers)
    else:
        claims = judge_findings(read_findings(stem))
    return [claim.unjudged() for claim in claims] if record.setting == "stand-in" else claims
