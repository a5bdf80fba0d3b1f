"""Files that are whole or absent, carry a format version, and repeat byte for byte."""

import hashlib
import json
import os
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ntkvar.errors import DataError, NtkvarError, NumericalError

FORMAT_VERSION = 2
_HEADER = "header.json"

StrPath = str | os.PathLike[str]


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has written it without error."""
    target = Path(path)
    scratch = target.parent / f".{os.getpid()}.partial.{target.name}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise NtkvarError(f"Cannot write {target}: {error.strerror or error}.") from error


@contextmanager
def staged(folder: Path, replaced: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` once the block ends without error.

    Until then `folder` is unchanged, and the moves themselves need no space on the disk. The files
    named in `replaced` are deleted unless they were written anew.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".staged-", dir=folder) as scratch:
            yield Path(scratch)
            written = sorted(file.name for file in Path(scratch).iterdir())
            for name in written:
                Path(scratch, name).replace(folder / name)
            for name in set(replaced).difference(written):
                (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise NtkvarError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def write_text(path: StrPath, text: str) -> None:
    """Write UTF-8 with Unix line ends."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(text.encode())


def write_json(path: StrPath, value: Any) -> None:
    """Write indented JSON."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def save_arrays(
    path: StrPath,
    arrays: Mapping[str, np.ndarray],
    header: Mapping[str, Any] | None = None,
    *,
    finite: bool = True,
) -> None:
    """Write arrays and a JSON header as an `.npz` file without timestamps.

    The arrays must be finite, unless `finite` is false: a model's mask may hold −∞.
    """
    for name, array in arrays.items():
        if finite and array.dtype.kind == "f" and not np.isfinite(array).all():
            raise NumericalError(f"Not writing {path}: '{name}' holds NaN or infinite values.")
    described = json.dumps({"format_version": FORMAT_VERSION, **(header or {})}, allow_nan=False)
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), described)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def load_arrays(
    path: StrPath, *, header_only: bool = False
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Read what `save_arrays` wrote. The archive's checksums expose any damage."""
    try:
        with Path(path).open("rb") as file, zipfile.ZipFile(file) as archive:
            header = json.loads(archive.read(_HEADER))
            check_format_version(path, header.pop("format_version"))
            arrays = {}
            for name in archive.namelist():
                if name != _HEADER and not header_only:
                    with archive.open(name) as entry:
                        array = np.lib.format.read_array(entry, allow_pickle=False)
                    arrays[name.removesuffix(".npy")] = array
    except DataError:
        raise
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # a damaged header can fail in the zip, JSON or NumPy parser
        raise damaged_file(path, error) from error
    return arrays, header


def damaged_file(path: StrPath, cause: object) -> DataError:
    """Return the error for one of our own files that cannot be trusted."""
    return DataError(
        f"{path} is truncated, damaged or not written by ntkvar ({cause}). Delete it and run again."
    )


def check_format_version(path: StrPath, version: int) -> None:
    """Refuse a file from a later release."""
    if version > FORMAT_VERSION:
        raise DataError(
            f"{path} has format version {version}, and this ntkvar reads up to "
            f"{FORMAT_VERSION}. Upgrade ntkvar."
        )


def fingerprint(*parts: Any) -> str:
    """Return a hash of arrays and JSON values, for keying stored results."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(json.dumps(part, sort_keys=True).encode())
        digest.update(b"\0")
    return digest.hexdigest()[:32]


def digest_files(files: Iterable[Path]) -> str:
    """Return a hash of the files' contents, whatever their places and dates."""

    def digest(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return fingerprint(list(map(digest, files)))


def file_stem(name: str) -> str:
    """Return `name` if it is safe in a path, a wildcard and a rule's name, or else a stand-in."""
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        return name
    letters = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:48]
    return f"{letters if letters[:1].isalpha() else f'x{letters}'}_{fingerprint(name)[:6]}"
