"""`<name>_evidence.csv`: what claims 5 to 7 need beside the table itself."""

from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd

from ntkvar.experiments.ensembles.claims import judge_table
from ntkvar.experiments.ensembles.rows import smallest_size
from ntkvar.experiments.ensembles.settings import EnsembleTable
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


def judge_evidence(
    stem: Path, record: Record, numbers: Iterable[int], only: Collection[str] | None = None
) -> list[Claim]:
    """Judge claims from `<stem>.csv`, the evidence and the record, on all rows or `only`."""

    def chosen(frame: pd.DataFrame) -> pd.DataFrame:
        return frame if only is None else frame[frame["row"].isin(only)]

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
