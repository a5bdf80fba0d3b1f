"""Judging an experiment's claims again, from its CSV files."""

from pathlib import Path

from ntkvar.experiments.ensembles.claims import ENSEMBLE_CLAIMS
from ntkvar.experiments.ensembles.evidence import judge_evidence
from ntkvar.report.claims import size_of
from ntkvar.report.comparison import full_size_rows
from ntkvar.report.findings import judge_findings, read_findings
from ntkvar.results.frames import read_tidy
from ntkvar.results.provenance import Provenance
from ntkvar.results.record import Claim, Record


def rejudge(folder: Path, record: Record) -> list[Claim]:
    """Return what `record.claims` should be. This needs `<name>_evidence.csv`."""
    numbers = list(dict.fromkeys(claim.number for claim in record.claims))
    if not numbers:
        return []
    stem = folder / record.name
    if numbers[0] not in ENSEMBLE_CLAIMS:
        claims = judge_findings(read_findings(stem))
    elif Provenance.load(folder, record.name).gathered:
        claims = judge_apart(stem, record, numbers)
    else:
        claims = judge_evidence(stem, record, numbers)
    return [c.unjudged() if size_of(c, record) == "stand-in" else c for c in claims]


def judge_apart(stem: Path, record: Record, numbers: list[int]) -> list[Claim]:
    """Judge a merged table's rows of the paper's size by themselves, then all those on real data.

    Reduced rows thus neither decide the former, nor are their failures lost.
    """
    rows = read_tidy(f"{stem}.csv")["row"].unique()
    settings = {row: record.setting_of(row) for row in rows}
    real = [row for row in rows if settings[row] != "stand-in"]
    if not real:
        return [claim.unjudged() for claim in judge_evidence(stem, record, numbers)]
    full_size = full_size_rows(stem.parent, record)
    large = [row for row in real if settings[row] == "paper" or row in full_size]
    claims: dict[tuple[int, str], Claim] = {}
    for chosen in filter(None, (large, real)):
        for claim in judge_evidence(stem, record, numbers, only=chosen):
            claim.rows = chosen if len(chosen) < len(rows) else []
            if len(chosen) < len(real):
                claim.subject += ", at the paper's size"
            claims.setdefault((claim.number, claim.measured), claim)
    return sorted(claims.values(), key=lambda claim: claim.number)
