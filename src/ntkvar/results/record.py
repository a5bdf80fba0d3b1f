"""The description that lies beside each output as `<name>.json`.

With it, the comparison and the page can be rebuilt from an output folder alone.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from ntkvar.errors import DataError
from ntkvar.notes import Note
from ntkvar.results.frames import mark_stand_ins, part_of
from ntkvar.results.notes import describe
from ntkvar.results.version1 import upgrade_record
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
    """The rows or curves that it was judged on; empty for all of its output."""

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
    notes: list[Note] = Field(default_factory=list)
    """On every stand-in, reduction, jitter and member that did not converge."""
    tables: dict[str, str] = Field(default_factory=dict)
    """Stems of the CSV files to show as tables, each with its caption."""
    conclusions: dict[str, Note] = Field(default_factory=dict)
    """For some of those, what all the rows show together. It holds of no other set of rows."""
    figures: dict[str, str] = Field(default_factory=dict)
    """Stems of the PNG files to show, each with its caption."""
    labels: dict[str, str] = Field(default_factory=dict)
    """What to print for a row or column of `<name>.csv`, where that is not its name."""
    bold: list[tuple[str, str]] = Field(default_factory=list)
    """The row and column of each cell of `<name>.csv` to set in bold."""
    claims: list[Claim] = Field(default_factory=list)
    lines: dict[str, int] = Field(default_factory=dict)
    """The length of each table when `save` ran. A CSV file cut between lines looks whole."""

    @property
    def has_stand_ins(self) -> bool:
        """Whether any of it ran on stand-in data."""
        return self.stand_in or self.setting == "stand-in"

    @property
    def is_all_stand_in(self) -> bool:
        """Whether none of it ran on real data."""
        return all(map(self.is_stand_in, self.row_settings or [""]))

    @property
    def stand_in_figure(self) -> str:
        """The stem of the figure of its stand-in panels, which exists only beside real ones."""
        return f"{self.name}_stand_in"

    @property
    def overall_setting(self) -> Setting | None:
        """Its setting, unless that would be untrue of some rows, which then say their own."""
        has_shortcuts = self.setting == "reduced" and self.shortcuts.keys() & self.row_settings
        return None if has_shortcuts or len(set(self.row_settings.values())) > 1 else self.setting

    def setting_of(self, part: str) -> Setting | None:
        """Return the setting of one row or curve."""
        return self.row_settings.get(part, self.setting)

    def is_stand_in(self, part: str) -> bool:
        """Whether one row or curve ran on stand-in data."""
        return self.setting_of(part) == "stand-in" if self.setting else self.stand_in

    def part_of(self, line: Mapping[Any, str]) -> str:
        """Return the row or curve that a line of one of its CSV files belongs to, if any."""
        return part_of(line, is_table=self.name in self.tables)

    def caption_of(self, table: str) -> str:
        """Return the caption of one of its `tables`, with its conclusion."""
        conclusion = self.conclusions.get(table)
        return f"{self.tables[table]} {describe(conclusion) if conclusion else ''}".strip()

    def save(self, path: StrPath) -> None:
        """Write the record as JSON, after its tables."""
        folder = Path(path).parent
        if self.has_stand_ins:
            unshown = (f"{self.name}{suffix}" for suffix in ("", "_evidence", "_slopes"))
            for stem in {*self.tables, *self.figures, *unshown}:
                if (file := folder / f"{stem}.csv").is_file():
                    mark_stand_ins(file, lambda line: not self.is_stand_in(self.part_of(line)))
        lines = _count_lines(folder, self.tables)
        write_json(path, self.model_dump(mode="json") | {"lines": lines})

    @classmethod
    def load(cls, path: StrPath) -> "Record":
        """Read what `save` wrote."""
        folder = Path(path).parent
        try:
            content = json.loads(Path(path).read_bytes())
            check_format_version(path, version := content.get("format_version", 1))
            record = cls.model_validate(upgrade_record(content, folder) if version < 2 else content)
        except DataError:
            raise
        except ValidationError as error:
            raise damaged_file(path, error.errors()[0]["msg"]) from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise damaged_file(path, "it is no record") from error
        for stem, count in _count_lines(folder, record.lines).items():
            if count < record.lines[stem]:
                raise damaged_file(folder / f"{stem}.csv", f"{count} of {record.lines[stem]} lines")
        return record


def _count_lines(folder: Path, stems: Iterable[str]) -> dict[str, int]:
    tables = {stem: folder / f"{stem}.csv" for stem in stems}
    return {s: len(file.read_bytes().splitlines()) for s, file in tables.items() if file.is_file()}
