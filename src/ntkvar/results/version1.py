"""Reading format version 1, whose notes were sentences. No other module looks at those."""

import re

from ntkvar.notes import Note

_NOT_CONVERGED = re.compile(r"(\d+) of (\d+) not converged \(loss up to ([-+.e\d]+)\)")
_JITTER = re.compile(r"a singular kernel took a jitter of (?:up to )?([-+.e\d]*\d)\.?")


def read_sentence(text: str) -> Note:
    """Return the note that a sentence stands for. One of no known kind keeps its words."""
    if match := _NOT_CONVERGED.fullmatch(text.removesuffix(".")):
        count, total, loss = match.groups()
        return Note.of("not_converged", count=int(count), total=int(total), loss=float(loss))
    if match := _JITTER.fullmatch(text):
        return Note.of("jitter", jitter=float(match[1]))
    return Note.of("text", text=text.removesuffix(".") + ".")
