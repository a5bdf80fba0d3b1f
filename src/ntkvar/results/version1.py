"""Reading format version 1, whose notes were sentences. No other module looks at those.

Each function takes the JSON content of a file, and returns that of format version 2. A sentence
of no known form becomes a note of the kind `text`, so nothing is lost.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ntkvar.notes import Note, curve_name
from ntkvar.results.frames import part_of, read_csv
from ntkvar.storage import file_stem

_FLAGS = re.DOTALL
_NUMBER = r"([-+.e\d]*\d)"
_NOT_CONVERGED = re.compile(rf"(\d+) of (\d+) not converged \(loss up to {_NUMBER}\)\.?")
_NOT_CONVERGED_ROWS = re.compile(r"Not converged[^:]*: (\d+ of \d+.*)\.", _FLAGS)
_JITTER = re.compile(rf"a singular kernel took a jitter of (?:up to )?{_NUMBER}\.?")
_REDUCED = re.compile(r"Reduced(?: in (.*?))?: (.*)\.", _FLAGS)
_ABSENT = re.compile(r"No run has (.*)\.", _FLAGS)
_CELL = re.compile(r"(\w+)-L(\d+)-(\w+): (.*)", _FLAGS)
_TWIN = re.compile(r"(\w+), (?:true steps|shortcuts): .*", _FLAGS)
_BEST_SCORE = re.compile(r" (The highest is .*?)(?= Trained with|$)", _FLAGS)
_VARIANT = re.compile(r"-[a-z](?=/|$)")
# Every run of 0.1's first commit wrote these keys, and its config had these values by default.
_DEFAULTS: dict[str, Any] = {
    **{"scale": None, "seed": None, "device": "auto"},
    **{"skip": [], "threads": 1, "memory_mb": None},
}


def upgrade_unit(unit: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored unit with typed notes."""
    details = dict(unit["details"])
    remarks = [*unit["remarks"], *filter(None, [details.pop("remark", "")])]
    notes = {
        key: [asdict(_read_sentence(note)) if isinstance(note, str) else note for note in stored]
        for key, stored in (("remarks", remarks), ("data_notes", unit["data_notes"]))
    }
    return {**unit, **notes, "details": details}


def upgrade_record(record: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Return the record of an output in `folder`, with each note and claim on its own rows."""
    reader = _Reader(record, folder, _parts(record, folder))
    notes: list[Note] = []
    tables, conclusions = {}, {}
    for sentence in record.get("notes", []):
        if sentence.startswith("The effect is under half"):
            conclusions[record["name"]] = Note.of("text", text=sentence)
        else:
            notes += reader.notes(sentence)
    for stem, caption in record.get("tables", {}).items():
        tables[stem] = _BEST_SCORE.sub("", caption)
        if match := _BEST_SCORE.search(caption):
            conclusions[stem] = Note.of("text", text=match[1])
    claims = list(map(reader.claim, record.get("claims", [])))
    changed = {"notes": notes, "tables": tables, "conclusions": conclusions, "claims": claims}
    return {**record, **changed, "format_version": 2}


def shares_provenance(folder: Path, name: str) -> bool:
    """Whether an output dates from when one `provenance.json` described all of a folder."""
    record = folder / f"{name}.json"
    return record.is_file() and b'"errors":' not in record.read_bytes()


def origin_of(content: Mapping[str, Any], name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return what such a file knows of the output `name`, and the options of its command."""
    config = content.get("config", {})
    settings = config.get("experiments", {}).get(name)
    if config and settings is None:
        return {}, {}
    quoted = json.dumps(settings, ensure_ascii=False)
    origin = {
        "commit": content["commit"],
        "scale": config.get("scale"),
        "seed": config.get("seed"),
        "devices": content.get("devices", []),
        "versions": content.get("versions", []),
        "data": {k: v for k, v in content.get("data", {}).items() if f'"{v["name"]}"' in quoted},
        "settings": settings,
    }
    return origin, {key: config[key] for key, v in _DEFAULTS.items() if config.get(key, v) != v}


def _read_sentence(text: str) -> Note:
    if match := _NOT_CONVERGED.fullmatch(text):
        count, total, loss = match.groups()
        return Note.of("not_converged", count=int(count), total=int(total), loss=float(loss))
    if match := _JITTER.fullmatch(text):
        return Note.of("jitter", jitter=float(match[1]))
    return Note.of("text", text=text.removesuffix(".") + ".")


def _parts(record: Mapping[str, Any], folder: Path) -> list[str]:
    name = record["name"]
    if not (path := folder / f"{name}.csv").is_file():
        return list(record.get("row_settings", {}))
    is_table = name in record.get("tables", {})
    parts = (part_of(line, is_table) for line in read_csv(path).to_dict("records"))
    return list(filter(None, dict.fromkeys(parts)))


@dataclass(frozen=True)
class _Reader:
    """Finds the rows or curves that a record's sentences name."""

    record: Mapping[str, Any]
    folder: Path
    parts: list[str]

    def notes(self, sentence: str) -> Iterator[Note]:
        parts = [""]
        if match := re.fullmatch(rf"({self._name}(?:[,;] {self._name})*): (.*)", sentence, _FLAGS):
            parts, sentence = re.findall(self._name, match[1]), match[2]
        if match := _NOT_CONVERGED_ROWS.fullmatch(sentence):
            counts = re.findall(rf"(\d+) of (\d+)(?: in ({self._name}))?(?:, |$)", match[1])
            for count, total, row in counts:
                note = Note.of("not_converged", count=int(count), total=int(total))
                yield from map(note.on, [row] if row else parts)
            if counts:
                return
        note, named = self._read(sentence)
        for part in named or parts:
            is_shortcut = note.kind == "reduced" and part in self.record.get("shortcuts", {})
            yield Note("shortcuts" if is_shortcut else note.kind, part, note.values)

    def claim(self, claim: Mapping[str, Any]) -> dict[str, Any]:
        labels = self.record.get("labels", {})
        named = [p for p in self.parts if claim["subject"].endswith(f", {labels.get(p, p)}")]
        verdict = "not run" if claim["measured"].startswith("no two such") else claim["verdict"]
        return {**claim, "rows": claim.get("rows") or named, "verdict": verdict}

    @property
    def _name(self) -> str:
        """A pattern that matches the name of any part."""
        longest_first = sorted(self.parts, key=len, reverse=True)
        return f"(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})"

    def _read(self, sentence: str) -> tuple[Note, list[str]]:
        """Return a sentence's note, and the parts that the sentence names."""
        if match := _ABSENT.fullmatch(sentence):
            return Note.of("absent", parts=match[1].split("; ")), []
        if match := _REDUCED.fullmatch(sentence):
            where, text = match.groups("")
            if text == "left out":
                return Note.of("absent", parts=where.split(" and ")), []
            named = self._named_in(where)
            return Note.of(
                "reduced", text=f"{where}: {text}" if where and not named else text
            ), named
        if (match := _CELL.fullmatch(sentence)) and (curve := self._curve(match[1], match[2])):
            return _read_sentence(match[4]).from_source(f"width {match[3]}"), [curve]
        if match := _TWIN.fullmatch(sentence):
            return _read_sentence(sentence), [p for p in self.parts if p.split()[0] == match[1]]
        source, _, rest = sentence.partition(": ")
        if source == "all":  # the one unit of a decomposition
            return _read_sentence(rest), []
        return _read_sentence(sentence), []

    def _named_in(self, where: str) -> list[str]:
        """Return the parts in a list of regimes, of panels' titles, or of the parts themselves."""
        if match := re.fullmatch("the (.*) rows", where, _FLAGS):
            return [row for row in self.parts if _VARIANT.sub("", row, 1) in match[1].split(", ")]
        if re.fullmatch(rf"{self._name}(?:[,;] {self._name})*", where):
            return re.findall(self._name, where)
        # Each curve has a claim, whose subject ends with its panel's title and its depth.
        return [
            part
            for title in where.split(" and ")
            for claim in self.record.get("claims", [])
            if f", {title}, L = " in claim["subject"]
            for part in self.claim(claim)["rows"]
        ]

    def _curve(self, panel: str, depth: str) -> str | None:
        """Return the row or curve of a unit, whose name has the key of its panel."""
        titles = (
            settings.get("title") or key
            for block in self._settings()
            for key, settings in block.get("panels", {}).items()
            if file_stem(key) == panel
        )
        names = [f"L{depth}", *(curve_name(title, depth) for title in titles)]
        return next((name for name in names if name in self.parts), None)

    def _settings(self) -> Iterator[Mapping[str, Any]]:
        name = self.record["name"]
        for path in (self.folder / f"{name}.provenance.json", self.folder / "provenance.json"):
            try:
                content = json.loads(path.read_bytes())
            except (OSError, ValueError):  # then the note stays on the whole output
                continue
            yield from (run["settings"] or {} for run in content.get("runs", []))
            yield content.get("config", {}).get("experiments", {}).get(name, {})
