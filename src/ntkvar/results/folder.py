"""Finding what an output folder holds."""

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from ntkvar.errors import DataError
from ntkvar.results.frames import read_csv, write_csv
from ntkvar.results.record import Record

FAILURES = "appendix.failures.csv"
_NUMBERED = re.compile(r"(table|figure)(\d+)")
_ENDINGS = {"png": b"IEND\xaeB`\x82", "pdf": b"%%EOF\n"}


def load_records(folder: Path, names: Collection[str] | None = None) -> dict[str, Record]:
    """Return the records in `folder`, or just `names`: the paper's tables and figures first."""
    if not folder.is_dir():
        raise DataError(f"There is no folder {folder}.")
    names = record_names(folder) if names is None else names
    records = {name: Record.load(folder / f"{name}.json") for name in sorted(names)}
    return dict(sorted(records.items(), key=lambda item: _place(item[1])))


def record_names(folder: Path) -> list[str]:
    """Return the names of the experiments that have a record in `folder`."""
    return sorted(path.stem for path in folder.glob("[!.]*.json") if _is_record(path))


def files_of(folder: Path, name: str) -> list[Path]:
    """Return an experiment's files, `<name>.*` and `<name>_*.*`, but not its provenance."""
    longest_first = sorted(record_names(folder), key=len, reverse=True)

    def owner(path: Path) -> str | None:
        return next((n for n in longest_first if f"{path.stem}_".startswith(f"{n}_")), None)

    return sorted(path for path in folder.glob("*.*") if path.is_file() and owner(path) == name)


def is_provenance(path: Path) -> bool:
    """Whether a file is a run's `provenance.json`, or an output's `<name>.provenance.json`."""
    return f".{path.name}".endswith(".provenance.json")


def figure_file(folder: Path, stem: str, suffix: str) -> Path:
    """Return the path of a figure as `png` or `pdf`, having checked that it is whole."""
    path = folder / f"{stem}.{suffix}"
    if not (path.is_file() and path.read_bytes().endswith(_ENDINGS[suffix])):
        raise DataError(f"{path} is missing or truncated. Delete it and run again.")
    return path


def read_failures(folder: Path) -> dict[str, str]:
    """Return the error of each experiment whose last run into `folder` failed."""
    if not (folder / FAILURES).is_file():
        return {}
    failures = read_csv(folder / FAILURES, ("experiment", "error"))
    return dict(zip(failures["experiment"], failures["error"], strict=True))


def write_failures(folder: Path, failures: Mapping[str, str]) -> None:
    """Write what `read_failures` reads."""
    write_csv(folder / FAILURES, pd.DataFrame(failures.items(), columns=["experiment", "error"]))


def paper_label(record: Record) -> str | None:
    """Return `Table 6` for the paper's `table6`, and None for any other, a user's `table9` too."""
    match = _NUMBERED.fullmatch(record.name)
    return f"{match[1].title()} {match[2]}" if match and record.setting else None


def _is_record(path: Path) -> bool:
    """Tell a record, even a damaged one, from other JSON that a user keeps in the folder."""
    if is_provenance(path) or not path.is_file():
        return False
    signed, csv, tex, png = (
        path.with_suffix(suffix).is_file()
        for suffix in (".provenance.json", ".csv", ".tex", ".png")
    )
    if signed or (csv and (tex or png)):
        return True
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        return False
    return isinstance(content, dict) and content.get("name") == path.stem and "setting" in content


def _place(record: Record) -> int:
    if label := paper_label(record):
        return 0 if label.startswith("Table") else 1
    return 2 if record.setting else 3
