"""The description that lies beside each output as `<name>.json`.

With it, the comparison and the page can be rebuilt from an output folder alone.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError, field_validator

from ntkvar.notes import Note
from ntkvar.results.frames import mark_stand_ins
from ntkvar.results.notes import describe
from ntkvar.runtime.contract import curve_name
from ntkvar.storage import FORMAT_VERSION, StrPath, check_format_version, damaged_file, write_json

Setting = Literal["paper", "reduced", "stand-in"]
ClaimVerdict = Literal["holds", "fails", "inconclusive", "not run"]


class Claim(BaseModel):
    """One of the papers' statements, judged on one panel or table."""

    number: int
    subject: str
    measured: str
    criterion: str
    verdict: ClaimVerdict
    rows: list[str] = Field(default_factory=list)
    """The rows that it was judged on, where those are not all of its table's."""

    def unjudged(self) -> "Claim":
        """Return the claim without its verdict, since stand-in data proves nothing."""
        return self.model_copy(update={"verdict": "not run"})


class Record(BaseModel):
    """What an experiment wrote, and how it differs from the paper's."""

    format_version: int = FORMAT_VERSION
    name: str
    title: str
    caption: str
    setting: Setting | None
    """The furthest from the paper of all its parts; None for a user's own experiment."""
    stand_in: bool = False
    """Whether it ran on stand-in data, which the setting of a user's own does not say."""
    row_settings: dict[str, Setting] = Field(default_factory=dict)
    """The setting of each row or curve of `<name>.csv` that has one of its own."""
    shortcuts: dict[str, str] = Field(default_factory=dict)
    """For each row that is reduced only by larger steps or bfloat16, the text of `shortcut_of`."""
    errors: dict[str, dict[str, float]] = Field(default_factory=dict)
    """The sampling standard error of each cell of `<name>.csv`, by row and column."""
    notes: list[str] = Field(default_factory=list)
    """Sentences on every stand-in, reduction, jitter and member that did not converge."""
    tables: dict[str, str] = Field(default_factory=dict)
    """Stems of the CSV files to show as tables, each with its caption."""
    figures: dict[str, str] = Field(default_factory=dict)
    """Stems of the PNG files to show, each with its caption."""
    labels: dict[str, str] = Field(default_factory=dict)
    """What to print for a row or column of `<name>.csv`, where that is not its name."""
    bold: list[tuple[str, str]] = Field(default_factory=list)
    """The row and column of each cell of `<name>.csv` to set in bold."""
    claims: list[Claim] = Field(default_factory=list)
    lines: dict[str, int] = Field(default_factory=dict)
    """The length of each table when `save` ran. A CSV file cut between lines looks whole."""

    @field_validator("notes", mode="before")
    @classmethod
    def _word(cls, notes: list[Note | str]) -> list[str]:
        return list(dict.fromkeys(describe(n) if isinstance(n, Note) else n for n in notes))

    @property
    def has_stand_ins(self) -> bool:
        """Whether any of it ran on stand-in data."""
        return self.stand_in or self.setting == "stand-in"

    @property
    def overall_setting(self) -> Setting | None:
        """Its setting, unless that would be untrue of some rows, which then say their own."""
        has_shortcuts = self.setting == "reduced" and self.shortcuts.keys() & self.row_settings
        return None if has_shortcuts or len(set(self.row_settings.values())) > 1 else self.setting

    def setting_of(self, part: str) -> Setting | None:
        """Return the setting of one row or curve."""
        return self.row_settings.get(part, self.setting)

    def is_about(self, claim: Claim, part: str) -> bool:
        """Whether a claim is on one curve, or on one row of a table of curves."""
        return claim.subject.endswith(f", {self.labels.get(part, part)}")

    def save(self, path: StrPath) -> None:
        """Write the record as JSON, after its tables."""
        folder = Path(path).parent
        if self.has_stand_ins:
            unshown = (f"{self.name}{suffix}" for suffix in ("", "_evidence", "_slopes"))
            for stem in {*self.tables, *self.figures, *unshown}:
                if (file := folder / f"{stem}.csv").is_file():
                    mark_stand_ins(file, self._is_real)
        lines = _count_lines(folder, self.tables)
        write_json(path, self.model_dump(mode="json") | {"lines": lines})

    def _is_real(self, line: Mapping[str, str]) -> bool:
        depth = line.get("depth", "")
        parts = line.get("row"), f"L{depth}", curve_name(line.get("panel", ""), depth)
        return any(self.row_settings.get(part or "") in ("paper", "reduced") for part in parts)

    @classmethod
    def load(cls, path: StrPath) -> "Record":
        """Read what `save` wrote."""
        try:
            record = cls.model_validate_json(Path(path).read_bytes())
        except ValidationError as error:
            raise damaged_file(path, error.errors()[0]["msg"]) from error
        check_format_version(path, record.format_version)
        folder = Path(path).parent
        for stem, count in _count_lines(folder, record.lines).items():
            if count < record.lines[stem]:
                raise damaged_file(folder / f"{stem}.csv", f"{count} of {record.lines[stem]} lines")
        return record


def _count_lines(folder: Path, stems: Iterable[str]) -> dict[str, int]:
    tables = {stem: folder / f"{stem}.csv" for stem in stems}
    return {s: len(file.read_bytes().splitlines()) for s, file in tables.items() if file.is_file()}
