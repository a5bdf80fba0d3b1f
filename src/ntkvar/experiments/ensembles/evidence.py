"""`<name>_evidence.csv`: what claims 5 to 7 need beside the table itself."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from ntkvar.experiments.ensembles.claims import judge_table
from ntkvar.experiments.ensembles.rows import smallest_size
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.report.comparison import full_size_rows
from ntkvar.results.frames import read_csv, read_tidy, write_csv
from ntkvar.results.record import Claim, Record
from ntkvar.storage import fingerprint


def write_evidence(stem: Path, table: EnsembleTable, on_equal_terms: pd.DataFrame) -> None:
    """Write the cells of each row's first `used` members, and what the row was trained on.

    An AUROC grows with the ensemble, so regimes are compared on the members that all have.
    `setup` is a hash of the model, the data and the score.
    """
    groups = {row: table.regimes[key] for row, (key, _) in table.rows().items()}
    setups = pd.DataFrame(
        {
            "row": row,
            "members": group.members,
            "used": smallest_size(table),
            "train": group.data.train,
            "setup": fingerprint(group.model_dump(mode="json", include={"model", "data", "score"}))[
                :8
            ],
        }
        for row, group in groups.items()
    )
    write_csv(f"{stem}_evidence.csv", on_equal_terms.merge(setups, on="row"))


def judge_rows(stem: Path, record: Record, numbers: list[int]) -> list[Claim]:
    """Judge a table's rows of the paper's size by themselves, and then all those on real data.

    Reduced rows thus neither decide the former, nor are their failures lost.
    """
    rows = list(read_tidy(f"{stem}.csv")["row"].unique())
    real = [row for row in rows if not record.is_stand_in(row)]
    if not real:
        return [claim.unjudged() for claim in _judge(stem, record, numbers, rows)]
    full_size = full_size_rows(stem.parent, record)
    large = [row for row in real if record.setting_of(row) == "paper" or row in full_size]
    claims: dict[tuple[int, str], Claim] = {}
    for chosen in filter(None, (large, real)):
        for claim in _judge(stem, record, numbers, chosen):
            claim.rows = chosen if len(chosen) < len(rows) else []
            if len(chosen) < len(real):
                claim.subject += ", at the paper's size"
            claims.setdefault((claim.number, claim.measured), claim)
    return sorted(claims.values(), key=lambda claim: claim.number)


def _judge(stem: Path, record: Record, numbers: list[int], only: Collection[str]) -> list[Claim]:
    """Judge claims on some rows, from `<stem>.csv`, the evidence and the record."""

    def chosen(frame: pd.DataFrame) -> pd.DataFrame:
        return frame[frame["row"].isin(only)]

    tidy, path = chosen(read_tidy(f"{stem}.csv")), f"{stem}_evidence.csv"
    evidence = chosen(read_csv(path, ("row", "members", "used", "train", "setup")))
    rows = evidence.groupby("row").first()
    setups = dict(zip(rows.index, zip(rows["setup"], rows["used"], strict=True), strict=True))
    on_mnist = bool((rows["train"] == "mnist").all())
    cut = rows.loc[rows["used"] != rows["members"], "used"].unique()
    claims = []
    for number in numbers:
        cells, subject = tidy, record.title
        if number != 7 and len(cut):
            cells, subject = chosen(read_tidy(path)), f"{subject}, first {' or '.join(cut)} members"
        claims += judge_table(cells, record.errors, [number], subject, setups, on_mnist)
    return claims
