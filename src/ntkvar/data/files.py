"""Reading files and archives within size limits. Archives are never unpacked to disk."""

import gzip
import hashlib
import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from ntkvar.errors import DataError, TooLargeError

GIB = 2**30
MAX_OFFICIAL_BYTES = 1 * GIB
"""For a download, and for what is decompressed from a published file or archive."""
MAX_OWN_BYTES = 4 * GIB
"""For one split of a user's data, in memory."""

_GZIP_MAGIC = b"\x1f\x8b"
# zipfile raises RuntimeError for an entry that is encrypted, or compressed by an unknown method.
_READ_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, tarfile.TarError, zipfile.BadZipFile)


def check_official_size(n_bytes: int, what: object) -> None:
    """Refuse a download or a decompressed content of `n_bytes` if it is past the limit."""
    if n_bytes > MAX_OFFICIAL_BYTES:
        raise TooLargeError(
            f"{what} holds more than {MAX_OFFICIAL_BYTES / GIB:g} GiB, the limit for the files "
            "of a published data set."
        )


def _read_limited(stream: IO[bytes], what: object) -> bytes:
    """Read a stream whose length is not known in advance, up to the same limit."""
    content = stream.read(MAX_OFFICIAL_BYTES + 1)
    check_official_size(len(content), what)
    return content


def check_own_size(n_bytes: int, what: object, remedy: str) -> None:
    """Refuse a user's data of `n_bytes` if it is past the limit."""
    if n_bytes > MAX_OWN_BYTES:
        raise TooLargeError(
            f"{what} would take {n_bytes / GIB:.1f} GiB of memory, and the limit for a split is "
            f"{MAX_OWN_BYTES / GIB:g} GiB. {remedy}"
        )


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Turn a failure to read or decompress into a DataError that names `what`."""
    try:
        yield
    except _READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or truncated ({error})"
        raise DataError(f"Cannot read {what}: {cause}.") from error


def md5_of(content: bytes) -> str:
    """Return the checksum that the data sets' makers publish."""
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def file_md5(path: Path) -> str:
    """Return the checksum of a file as it is stored."""
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def decompress(content: bytes, what: object) -> bytes:
    """Undo gzip if it is there. Names are no guide: browsers unzip a download and keep `.gz`."""
    if not content.startswith(_GZIP_MAGIC):
        return content
    with reading(what), gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
        return _read_limited(cast(IO[bytes], stream), what)


def read_content(path: Path) -> bytes:
    """Return a file's decompressed content."""
    with reading(path), path.open("rb") as file:
        return decompress(_read_limited(file, path), path)


def read_members(
    archive: Path, wanted: Callable[[PurePosixPath], bool]
) -> dict[PurePosixPath, bytes]:
    """Return the wanted regular files of a tar or zip archive, by their names in it."""
    members, n_bytes = {}, 0
    opener: Any = zipfile.ZipFile if (is_zip := archive.suffix == ".zip") else tarfile.open
    with reading(archive), opener(archive) as opened:
        for entry in opened.infolist() if is_zip else filter(tarfile.TarInfo.isfile, opened):
            if wanted(name := PurePosixPath(entry.filename if is_zip else entry.name)):
                n_bytes += entry.file_size if is_zip else entry.size
                check_official_size(n_bytes, archive)
                members[name] = opened.read(entry) if is_zip else opened.extractfile(entry).read()
    return members
