"""Write config.md from the typed settings: `python docs/make_config_page.py`."""

import json
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic.fields import FieldInfo

from ntkvar.config.base import Settings
from ntkvar.config.data import DatasetSource
from ntkvar.config.run import RunSettings
from ntkvar.experiments.registry import KINDS
from ntkvar.layout import WORKFLOW

PAGE = Path(__file__).with_name("config.md")
INTRODUCTION = """\
# Config

<!-- Written by make_config_page.py from the settings' docstrings. -->

Set top-level keys with `--config key=value`, and anything with `--configfile mine.yaml`. The
workflow merges three layers, and checks the result before any job starts.
An unknown key is an error.

1. `config/config.yaml`, `config/datasets.yaml`, and the block `paper` of each file in
   `config/experiments/`.
2. Each experiment's block for the chosen `scale`, which holds only what differs from the paper.
3. Your config. Mappings merge, and lists replace.

```yaml
scale: cpu
experiments:
  table6: {members: 20, regimes: {gd: false}}   # change one of the paper's experiments
  mine:                                         # or add one; its name is its target
    model: {architecture: mlp, width: 256}
    data: {train: mnist, size: 500, ood: [kmnist]}
    regimes: [lin, gd]
```

An experiment's `kind` is `ensembles` unless it says otherwise. A name with other characters than
letters, digits and `_` shows as typed, but its files and target get a plain one, which
`snakemake --list-target-rules` prints. The user's cache is `~/.cache/ntkvar` on Linux and
`~/Library/Caches/ntkvar` on macOS.
"""


def render() -> str:
    """Return the page: a section for each block of settings, nested ones after their first use."""
    headings: dict[type[Settings], str] = {RunSettings: "Top level", DatasetSource: "Data set"}
    headings |= {settings: f"Kind {kind}" for kind, settings in KINDS.items()}
    defaults = yaml.safe_load((WORKFLOW / "config" / "config.yaml").read_text())
    sections, pending = [INTRODUCTION], list(headings)
    while pending:
        settings, nested = pending.pop(0), []
        lines = [f"## {headings[settings]}", "", summary(settings), ""]
        lines += ["| key | default | meaning |", "| --- | --- | --- |"]
        for key, field in settings.model_fields.items():
            if key == "kind":
                continue
            meaning = " ".join((field.description or "").split())
            for part in flatten(field.annotation):
                if isinstance(part, type) and issubclass(part, Settings):
                    if part not in headings:
                        headings[part] = part.__name__.removesuffix("Settings")
                        nested.append(part)
                    anchor = headings[part].lower().replace(" ", "-")
                    meaning += f" See [{headings[part]}](#{anchor})."
                elif get_origin(part) is Literal and len(get_args(part)) > 1:
                    choices = [f"`{choice}`" for choice in get_args(part)]
                    if not all(choice in meaning for choice in choices):
                        meaning += f" One of {', '.join(choices)}."
            from_file = defaults if settings is RunSettings else {}
            lines.append(f"| `{key}` | {default(field, key, from_file)} | {meaning.strip()} |")
        sections.append("\n".join(lines) + "\n")
        pending = nested + pending
    return "\n".join(sections)


def summary(settings: type[Settings]) -> str:
    return (settings.__doc__ or "").strip().splitlines()[0]


def flatten(annotation: Any) -> list[Any]:
    return [annotation, *(part for inner in get_args(annotation) for part in flatten(inner))]


def default(field: FieldInfo, key: str, from_file: dict[str, Any]) -> str:
    if field.is_required() and key not in from_file:
        return "required"
    value = from_file.get(key, field.get_default(call_default_factory=True))
    if isinstance(value, Settings) or value in (None, "", [], {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
