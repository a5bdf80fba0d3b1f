"""Judging an output's claims again, from its CSV files."""

from ntkvar.experiments.ensembles.claims import judge_rows
from ntkvar.report.claims import size_of
from ntkvar.report.criteria import judge_findings, read_findings


def rejudge(folder, record):
    """Return what `record.claims` should be."""
    numbers = list(dict.fromkeys(claim.number for claim in record.claims))
    stem = folder / record.name
    if numbers[0] in (5, 6, 7):
        return judge_rows(stem, record, numbers)
    claims = judge_findings(read_findings(stem), is_table=record.name in record.tables)
    return [c.unjudged() if size_of(c, record) == "stand-in" else c for c in claims]
