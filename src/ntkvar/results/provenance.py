"""Which run made each row of an output, as kept beside it in `<name>.provenance.json`."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from ntkvar.results.version1 import origin_of, shares_provenance
from ntkvar.storage import (
    FORMAT_VERSION,
    check_format_version,
    damaged_file,
    fingerprint,
    write_text,
)


class Origin(BaseModel):
    """One run of one experiment. What is not known is empty."""

    parts: list[str] = Field(default_factory=list)
    """The rows or curves that come from it; empty for the whole output."""
    command: str = ""
    commit: str | None = None
    scale: str | None = None
    seed: int | None = None
    devices: list[dict[str, Any]] = Field(default_factory=list)
    versions: list[dict[str, str]] = Field(default_factory=list)
    units: list[dict[str, Any]] = Field(default_factory=list)
    """Each commit, code, kind of device and torch under which stored units were computed."""
    data: dict[str, Any] = Field(default_factory=dict)
    """The origin and the checksums of each split that it read, and a user's `settings` for it."""
    settings: dict[str, Any] | None = None
    """The experiment's block, with every key filled in."""
    request: str = ""
    """A hash of what the workflow made it from, by which `load_ensemble` finds its members."""

    @property
    def device(self) -> str:
        """The names of its devices."""
        return ", ".join(dict.fromkeys(str(used.get("device")) for used in self.devices))


class Provenance(BaseModel):
    """The runs behind one output."""

    format_version: int = FORMAT_VERSION
    gathered: bool = False
    """Whether the output was brought here from another folder."""
    digest: str = ""
    """Of the files that this describes, so that it is never taken to describe later ones."""
    request: str = ""
    """A hash of the settings, data and jobs that the workflow made it from."""
    runs: list[Origin] = Field(default_factory=lambda: [Origin()], min_length=1)

    def of(self, part: str) -> Origin:
        """Return the run that made a row or a curve."""
        return next((run for run in self.runs if part in run.parts or not run.parts), Origin())

    def save(self, folder: Path, name: str) -> None:
        """Write it beside the finished output `name`."""
        content = self.model_dump(mode="json") | {"digest": _digest(folder, name)}
        write_compactly(folder / f"{name}.provenance.json", content)

    @classmethod
    def load(cls, folder: Path, name: str) -> "Provenance":
        """Return what is known of the output `name`, which may be nothing."""
        own = folder / f"{name}.provenance.json"
        path = own if own.is_file() else folder / "provenance.json"
        if not path.is_file() or (path != own and not shares_provenance(folder, name)):
            return cls()
        try:
            content = json.loads(path.read_bytes())
            check_format_version(path, content.get("format_version", FORMAT_VERSION))
            if "runs" in content:
                provenance = cls.model_validate(content)
                for run in provenance.runs:
                    run.request = run.request or ("" if provenance.gathered else provenance.request)
                return provenance if provenance.digest == _digest(folder, name) else cls()
            if "outputs" in content:  # the last run's, which says nothing of other files
                return cls()
            known, options = origin_of(content, name)
            command = command_for(name, options) if options else ""
            return cls(gathered=path == own, runs=[Origin(command=command, **known)])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise damaged_file(path, "it describes no run") from error


def command_for(target: str, options: Mapping[str, Any]) -> str:
    """Return the command that builds `target` with these config keys."""

    def text(value: Any) -> str:
        if isinstance(value, list) and value:
            return ",".join(value)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    pairs = (f"{key}={text(value)}" for key, value in options.items())
    return shlex.join(["snakemake", "--cores", "all", target, "--config", *pairs])


def write_compactly(path: Path, content: Mapping[str, Any]) -> None:
    """Write JSON that is indented for three levels, with anything deeper on one line."""
    write_text(path, _lay_out(content, 0) + "\n")


def _lay_out(value: Any, level: int) -> str:
    pairs: Sequence[tuple[str, Any]] = []
    if level < 3 and isinstance(value, Mapping):
        ends, pairs = "{}", [(f"{json.dumps(key)}: ", inner) for key, inner in value.items()]
    elif level < 2 and isinstance(value, list):
        ends, pairs = "[]", [("", inner) for inner in value]
    if not pairs:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    indent = "\n" + "  " * level
    lines = ",".join(f"{indent}  {key}{_lay_out(inner, level + 1)}" for key, inner in pairs)
    return f"{ends[0]}{lines}{indent}{ends[1]}"


def _digest(folder: Path, name: str) -> str:
    files = [path for suffix in ("json", "csv") if (path := folder / f"{name}.{suffix}").is_file()]
    # By lines, since git and spreadsheets change the line ends.
    return fingerprint([path.read_text("utf-8-sig", "replace").splitlines() for path in files])
