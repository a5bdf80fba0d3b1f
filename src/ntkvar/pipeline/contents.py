"""What the user's files held when a run was planned, and the check that its jobs find the same.

A job's output is named after those contents. Made from a file that was edited in between, it would
pass for the planned one in this run, and in any run after the edit is undone.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ntkvar.errors import DataError, InputError
from ntkvar.runtime.code import source_hash
from ntkvar.storage import StrPath, fingerprint, write_json, write_text

FILES_NAMED = 5


@dataclass(frozen=True)
class Contents:
    """Hashes of data files and of a model's source, kept in `folder` so that each is read once."""

    folder: Path

    def digest(self, files: Sequence[Path]) -> str:
        """Hash files and their names, which may be labels."""
        if not files:
            return ""
        try:
            # Include ctime, since mtime can be reset, and the inode, since a link can be moved.
            stamps = [
                (str(file), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
                for file, stat in zip(files, map(Path.stat, files), strict=True)
            ]
            cached = self.folder / fingerprint(stamps)
            if not cached.exists():
                top = os.path.commonpath([file.absolute() for file in files])
                names = [os.path.relpath(file, top) for file in files]
                write_text(cached, fingerprint(names, source_hash(files)))
        except OSError as error:
            raise DataError(f"Cannot read {error.filename}: {error.strerror}.") from error
        except SyntaxError as error:
            raise InputError(f"One of {_named(files)} is not valid Python: {error}.") from error
        return cached.read_text()

    def expect(self, output: Path, files: Sequence[Path]) -> None:
        """Record that `output` is to be made from these files as they are now."""
        write_json(self.folder / output.name, [list(map(str, files)), self.digest(files)])

    def check(self, output: StrPath) -> None:
        """Raise if the files that `output` is to be made from have changed since."""
        record = self.folder / Path(output).name
        if not record.exists():
            return
        names, planned = json.loads(record.read_bytes())
        if self.digest(files := list(map(Path, names))) != planned:
            raise InputError(
                f"A file changed after this run began ({_named(files)}). "
                "Run again, to use it as it is now."
            )


def _named(files: Sequence[Path]) -> str:
    return ", ".join(map(str, files[:FILES_NAMED])) + (", …" if files[FILES_NAMED:] else "")
