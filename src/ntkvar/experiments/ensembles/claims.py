"""Claims 5 to 7, judged from a table and from its `<name>_evidence.csv`."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from ntkvar.experiments.ensembles.rows import smallest_size
from ntkvar.experiments.ensembles.settings import METRIC_COLUMNS, EnsembleTable
from ntkvar.report.comparison import full_size_rows
from ntkvar.report.criteria import AUROC_GAPS, ORDER_OF_AUROCS, ORDER_OF_V, WORDS, joint_verdict
from ntkvar.results.frames import read_csv, read_tidy, write_csv
from ntkvar.results.record import Claim, ClaimVerdict, Record
from ntkvar.seeds import named_rng
from ntkvar.storage import fingerprint

DRAWS = 2000
CONFIDENCE = 0.975
# For each claim: the largest median gap, and the regimes to pair, the first found serving.
_GAPS: dict[int, tuple[float, dict[str, tuple[str, ...]]]] = {
    5: (AUROC_GAPS[5], {"lin": ("gd", "sgd"), "sgd-lin": ("sgd",)}),
    6: (AUROC_GAPS[6], {"sgd": ("gd",), "sgd-lin": ("lin",)}),
}
_ROW = re.compile(
    r"(?P<regime>sgd-lin|sgd|gd|lin)(?P<rest>(-(?P<variant>\w))?(?P<tag>.*))", re.DOTALL
)
_SETUP_KEYS = {"model", "data", "score"}
_ORDERED = {"plain", "c", "a"}

Errors = Mapping[str, Mapping[str, float]]
"""Standard errors by row and column."""


def write_evidence(stem: Path, table: EnsembleTable, at_equal_size: pd.DataFrame) -> None:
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
            "setup": fingerprint(group.model_dump(mode="json", include=_SETUP_KEYS))[:8],
        }
        for row, group in groups.items()
    )
    write_csv(f"{stem}_evidence.csv", at_equal_size.merge(setups, on="row"))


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


def judge_table(
    tidy: pd.DataFrame,
    errors: Errors,
    numbers: Iterable[int],
    subject: str,
    setups: Mapping[str, object] | None = None,
    on_mnist: bool = False,
) -> list[Claim]:
    """Return a line for each of the claims `numbers`. The other arguments are those of `Judge`."""
    judge = Judge(tidy, subject, setups, errors)
    return [judge.ordering(on_mnist) if number == 7 else judge.gap(number) for number in numbers]


def group_rows(rows: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return the rows of each regime and tag by their variant: `{"sgd/ce": {"c": "sgd-c/ce"}}`."""
    groups: dict[str, dict[str, str]] = {}
    for row in rows:
        parts = _parse(row)
        groups.setdefault(parts["regime"] + parts["tag"], {})[parts["variant"] or "plain"] = row
    return groups


@dataclass(frozen=True)
class Judge:
    """Judges one table by a bootstrap: of its cells, and of each mean within its standard error."""

    tidy: pd.DataFrame
    subject: str
    setups: Mapping[str, object] | None = None
    """Each row's model and data. Rows that differ in these are not compared."""
    errors: Errors = field(default_factory=dict)
    """For claim 7. A cell that is not here has the error that its repeats show, if it has any."""

    def gap(self, number: int) -> Claim:
        """Judge claim 5 or 6: that paired rows have nearly the same AUROCs."""
        limit, partners = _GAPS[number]
        draws = self._draws()
        gaps = np.array(
            [
                np.abs(values - draws[partner, column])
                for (row, column), values in draws.items()
                if column not in METRIC_COLUMNS
                and (partner := self._partner(row, partners))
                and (partner, column) in draws
            ]
        )
        criterion = WORDS[number]
        if not len(gaps):
            measured = "no two such rows ran with the same model and data"
            return self._claim(number, measured, criterion, "not run")
        picks = named_rng(0, "cells").integers(len(gaps), size=gaps.shape)
        medians = np.median(np.take_along_axis(gaps, picks, axis=0), axis=0)
        low, high = np.quantile(medians, [1 - CONFIDENCE, CONFIDENCE])
        measured = f"{np.median(gaps[:, 0]):.4f} ({low:.4f} to {high:.4f}) over {len(gaps)} pairs"
        return self._claim(number, measured, criterion, _verdict(medians < limit))

    def ordering(self, on_mnist: bool) -> Claim:
        """Judge claim 7: that in each regime the variants come in the paper's order."""
        criterion = ORDER_OF_V
        parts = [("largest V", ["variance"], "a", 1), ("smallest V", ["variance"], "c", -1)]
        if on_mnist:
            criterion += f"; {ORDER_OF_AUROCS}"
            ran = self.tidy.dropna(subset="mean")["column"].unique()
            parts.append(
                ("lowest mean AUROC", [c for c in ran if c not in METRIC_COLUMNS], "c", -1)
            )
        groups = group_rows(self.tidy["row"].unique())
        verdicts, found = [], []
        for label, columns, wanted, sign in parts:
            judged = [self._extreme(*group, columns, wanted, sign) for group in groups.items()]
            verdicts += [verdict for verdict, _ in judged]
            found.append(f"{label}: {', '.join(text for _, text in judged)}")
        claim = self._claim(7, "; ".join(found), criterion, joint_verdict(verdicts))
        return claim.model_copy(update={"subject": f"{self.subject}, {', '.join(groups)} rows"})

    def _extreme(
        self, key: str, group: Mapping[str, str], columns: list[str], wanted: str, sign: int
    ) -> tuple[ClaimVerdict, str]:
        """Judge that `wanted` has the largest `sign` times the mean of `columns`; say what has."""
        cells = {variant: self._mean_and_error(row, columns) for variant, row in group.items()}
        cells = {
            variant: cell
            for variant, cell in cells.items()
            if not np.isnan(cell[0]) and self._are_alike(group[variant], group.get(wanted))
        }
        if wanted not in cells or len(cells) < 2:
            return "inconclusive", f"none ({key} rows not measured)"
        means, errors = np.array(list(cells.values())).T
        winner = group[list(cells)[np.argmax(sign * means)]]
        if np.isnan(errors).any():
            return "inconclusive", f"{winner} (error unknown)"
        values = means + errors * named_rng(0, "means").standard_normal((DRAWS, len(cells)))
        verdict = _verdict(np.argmax(sign * values, axis=1) == list(cells).index(wanted))
        if verdict == "holds" and (absent := sorted(_ORDERED - cells.keys())):
            return "inconclusive", f"{winner} ({' and '.join(absent)} not measured)"
        return verdict, winner + {"holds": "", "fails": " (fails)"}.get(verdict, " (within noise)")

    def _mean_and_error(self, row: str, columns: list[str]) -> tuple[float, float]:
        """Average a row's cells. They share members and test points, so their errors add up."""
        cells = self.tidy[self.tidy["row"] == row].set_index("column").reindex(columns)
        errors = pd.Series(self.errors.get(row, {}), dtype=float).reindex(columns)
        errors = errors.fillna(cells["std"] / np.sqrt(cells["n"]))
        return cells["mean"].mean(skipna=False), errors.mean(skipna=False)

    def _are_alike(self, row: str, other: str | None) -> bool:
        return other is not None and (not self.setups or self.setups[row] == self.setups[other])

    def _draws(self) -> dict[tuple[str, str], np.ndarray]:
        """Return plausible values of each cell that ran, the measured one first.

        One repeat adds no noise: a measured gap holds its noise already, and the bootstrap over
        pairs shows it.
        """
        cells = self.tidy.dropna(subset="mean")
        noise = named_rng(0, "means").standard_normal((len(cells), DRAWS))
        noise[:, 0] = 0
        errors = (cells["std"] / np.sqrt(cells["n"])).fillna(0).to_numpy(float)
        values = cells["mean"].to_numpy(float)[:, None] + errors[:, None] * noise
        return dict(zip(zip(cells["row"], cells["column"], strict=True), values, strict=True))

    def _partner(self, row: str, partners: Mapping[str, tuple[str, ...]]) -> str | None:
        regime, rest = _parse(row).group("regime", "rest")
        rows = set(self.tidy["row"])
        partner = next((r + rest for r in partners.get(regime, ()) if r + rest in rows), None)
        return partner if self._are_alike(row, partner) else None

    def _claim(self, number: int, measured: str, criterion: str, verdict: ClaimVerdict) -> Claim:
        return Claim(
            number=number,
            subject=self.subject,
            measured=measured,
            criterion=criterion,
            verdict=verdict,
        )


def _parse(row: str) -> re.Match[str]:
    match = _ROW.fullmatch(row)
    assert match
    return match


def _verdict(met: np.ndarray) -> ClaimVerdict:
    share = met.mean()
    return (
        "holds" if share >= CONFIDENCE else "fails" if share <= 1 - CONFIDENCE else "inconclusive"
    )
