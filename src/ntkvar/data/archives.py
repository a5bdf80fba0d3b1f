"""Compressed files and archives. They are read in memory, so no member can land anywhere."""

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

from ntkvar.data.limits import check_official_size, read_limited
from ntkvar.errors import DataError

_GZIP_MAGIC = b"\x1f\x8b"
# zipfile raises RuntimeError for an entry that is encrypted, or compressed by an unknown method.
_READ_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, tarfile.TarError, zipfile.BadZipFile)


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
        return read_limited(cast(IO[bytes], stream), what)


def read_content(path: Path) -> bytes:
    """Return a file's decompressed content."""
    with reading(path), path.open("rb") as file:
        return decompress(read_limited(file, path), path)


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
