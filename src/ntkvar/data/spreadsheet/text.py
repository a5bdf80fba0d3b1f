"""From a file's bytes to its text, and from a column's name to what it is matched by."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from ntkvar.data.archives import reading
from ntkvar.errors import DataError, TooLargeError
from ntkvar.storage import StrPath

MAX_BYTES = 50 * 2**20
_CODE_PAGES = [f"cp{page}" for page in (*range(1250, 1259), 850, 874, 932, 936, 949, 950)]
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", *_CODE_PAGES, "mac_roman"]
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\x1a"))


def name_key(name: str) -> str:
    """Return a column's name without differences of case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name.removeprefix("#")).casefold().split())


def read_text(path: StrPath, names: Sequence[str], encoding: str | None = None) -> str:
    """Decode a file. Digits are alike in all code pages, so the expected `names` pick one."""
    with reading(path), Path(path).open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise TooLargeError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB.")
    allowed = [encoding] if encoding else _ENCODINGS

    def rank(match: CharsetMatch) -> tuple[int, bool, bool]:
        head = name_key(content[: 2**16].decode(match.encoding, "ignore"))
        found = sum(name_key(name) in head for name in names)
        is_usual = bool({"utf_8", "cp1252"} & set(match.could_be_from_charset))
        return found, found > 0 and "\0" not in head, is_usual

    readings = from_bytes(content, cp_isolation=allowed, threshold=99, enable_fallback=False)
    text = str(max(readings, key=rank, default="")).rstrip("\0")
    if not readings or "\0" in text or content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise DataError(
            f"{path} is a workbook, or not a text file in {encoding or 'a usual encoding'}. "
            "Save its table as CSV in UTF-8."
        )
    return text.translate(_INVISIBLE)
