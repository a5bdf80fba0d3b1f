"""Facts that a reader of a result should know. They are kept as data, and worded when shown."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

Wording = Mapping[str, str | Callable[..., str]]
"""For each kind of note, a template for `str.format` or a function. Either takes the values."""


@dataclass(frozen=True)
class Note:
    """One fact, such as `Note.of("jitter", jitter=1e-8)`."""

    kind: str
    part: str = ""
    """The row of a table or the curve of a figure that it is about; empty for all of them."""
    values: dict[str, Any] = field(default_factory=dict)
    """JSON values. `source`, if it is there, names the data set or unit that it comes from."""

    @classmethod
    def of(cls, kind: str, /, **values: Any) -> Self:
        """Return a note. Its values are made what they will be after a trip through a file."""
        return cls(kind, values=json.loads(json.dumps(values, allow_nan=False)))

    def on(self, part: str) -> Self:
        """Return the note as one about a row or a curve."""
        return replace(self, part=part)

    def from_source(self, source: str) -> Self:
        """Return the note with the name of its data set or unit."""
        return replace(self, values=self.values | {"source": source})

    def sentence(self, wording: Wording) -> str:
        """Return the words for it, after its source."""
        values = dict(self.values)
        source = values.pop("source", "")
        words = wording.get(self.kind)
        if words is None:  # a kind of a later release, or of a user's own experiment
            text = f"{self.kind} {json.dumps(values, ensure_ascii=False)}"
        else:
            text = words.format(**values) if isinstance(words, str) else words(**values)
        return f"{source}: {text}" if source else text

    def __hash__(self) -> int:
        return hash((self.kind, self.part, json.dumps(self.values, sort_keys=True)))


def curve_name(panel: str, depth: int | str) -> str:
    """Return the name by which notes, claims and `ntkvar merge` know a curve."""
    return f"{panel}, L = {depth}"
