"""A published data set, from `data_dir` where it is there, and else from the cache."""

import io
import math
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from ntkvar.config.data import Archive, DatasetSource, OfficialFiles, Split
from ntkvar.data.arrays import read_array_file
from ntkvar.data.files import decompress, file_md5, md5_of, read_content, read_members
from ntkvar.data.images import decode_images, is_image, list_files, read_folder
from ntkvar.data.labels import encode_labels, natural_key
from ntkvar.data.prepared import Dataset, describe_shape
from ntkvar.errors import DataError
from ntkvar.notes import Note

Decoder = Callable[[Mapping[str, bytes]], tuple[np.ndarray, np.ndarray]]
"""From a split's verified files to `(N, C, H, W)` images and their labels."""


@dataclass(frozen=True)
class OfficialReader:
    """Finds, verifies and decodes one split of a published set."""

    name: str
    split: Split
    official: OfficialFiles
    data_dir: Path | None

    def local_files(self) -> list[Path]:
        """Return the files in `data_dir` that `read` reads."""
        if path := self._substitute():
            return [path / file for file in list_files(path)] if path.is_dir() else [path]
        found = [path for name in self._files if (path := self._find(name))]
        if self.official.archive and not (found and len(found) == len(self._files)):
            found += filter(None, [self._find(self.official.archive.name)])
        return found

    def read(self, cache_dir: Path) -> Dataset:
        """Return the split, downloading into `cache_dir` what `data_dir` lacks."""
        listed = self.official.splits.get(self.split)
        if substitute := self._substitute():
            dataset = self._read_substitute(substitute)
        elif listed:
            origin = f"The official {self.split} split, verified by checksum."
            dataset = replace(self._read_originals(cache_dir), origin=origin)
        else:
            raise DataError(
                f"No official {self.split} split of '{self.name}' is listed under `datasets`. "
                f"To use one, put it in data_dir as {self.name}-{self.split}.npz."
            )
        if (shape := dataset.inputs.shape[1:]) != self.official.shape:
            raise DataError(
                f"The images in {substitute or ', '.join(dataset.checksums)} are "
                f"{describe_shape(shape)}, and should be {describe_shape(self.official.shape)}."
            )
        if listed is None or (count := len(dataset.inputs)) == listed.count:
            return dataset
        note = Note.of("partial_split", split=self.split, count=count, official=listed.count)
        return replace(dataset, notes=[*dataset.notes, note])

    @property
    def _files(self) -> dict[str, str]:
        listed = self.official.splits.get(self.split)
        return listed.files if listed else {}

    def _find(self, name: str) -> Path | None:
        folders = [self.data_dir / self.official.folder] if self.data_dir else []
        paths = (folder / f"{name}{suffix}" for folder in folders for suffix in ("", ".gz"))
        return next(filter(Path.exists, paths), None)

    def _substitute(self) -> Path | None:
        """Return what `data_dir` has in place of the files with checksums, if it lacks those."""
        archive = self.official.archive if self.split in self.official.splits else None
        has_files = self._files and all(map(self._find, self._files))
        if self.data_dir is None or has_files or (archive and self._find(archive.name)):
            return None
        if archive and not self._files and (unpacked := self._find(archive.name.split(".")[0])):
            return unpacked
        return npz if (npz := self.data_dir / f"{self.name}-{self.split}.npz").exists() else None

    def _read_substitute(self, path: Path) -> Dataset:
        if path.is_dir():
            dataset = read_folder(self.name, path, self.official.shape[0], self.official.shape[1:])
            dataset = replace(dataset, targets=None, classes=[])
        else:
            source = DatasetSource.parse({self.split: str(path), "task": "classification"})
            dataset = read_array_file(self.name, path, None, self.split, source)
        note = Note.of("unverified", file=path.name)
        return replace(dataset, notes=[note, *dataset.notes])

    def _read_originals(self, cache_dir: Path) -> Dataset:
        archive, contents = self.official.archive, dict.fromkeys(self._files, b"")
        if archive and not contents:
            return self._read_images(archive, cache_dir)
        for name, md5 in self._files.items():
            if not archive or self._find(name):
                path = self._get(name, md5, lambda path: md5_of(read_content(path)), cache_dir)
                contents[name] = read_content(path)
        if archive and (missing := [name for name, content in contents.items() if not content]):
            contents |= _extract(self._get(archive.name, archive.md5, file_md5, cache_dir), missing)
        images, labels = DECODERS[self.official.format](contents)
        if len(images) != len(labels):
            counts = f"{len(images):,} images and {len(labels):,} labels"
            raise DataError(f"{', '.join(contents)}: there are {counts}.")
        checksums = {name: f"md5:{md5_of(content)}" for name, content in contents.items()}
        return Dataset(self.name, images, *encode_labels(labels), checksums=checksums)

    def _read_images(self, archive: Archive, cache_dir: Path) -> Dataset:
        path = self._get(archive.name, archive.md5, file_md5, cache_dir)
        if not (members := read_members(path, is_image)):
            raise DataError(f"{path} holds no images.")
        order = sorted(members, key=lambda member: [natural_key(part) for part in member.parts])
        files = {f"{member} in {path}": members[member] for member in order}
        images, notes = decode_images(files, path, self.official.shape[0], self.official.shape[1:])
        return Dataset(self.name, images, checksums={path.name: f"md5:{archive.md5}"}, notes=notes)

    def _get(self, name: str, md5: str, checksum: Callable[[Path], str], cache_dir: Path) -> Path:
        """Return a file whose checksum is right, from `data_dir` or else from the cache."""
        if path := self._find(name):
            if (found := checksum(path)) != md5:
                raise DataError(
                    f"{path} is corrupt or not the official file: its md5 is {found}, and should "
                    f"be {md5}. Replace it, or remove it to have it downloaded."
                )
            return path
        from ntkvar.data.download import download  # Keeps requests out of most jobs' start-up.

        is_gzipped = self.official.format == "idx" and not self.official.archive
        place = Path(self.official.folder, f"{name}.gz" if is_gzipped else name)
        advice = (
            f"Put the file by hand at {(self.data_dir or cache_dir).absolute() / place}, "
            f"or leave the set out with skip={self.name}."
        )
        download(cache_dir / place, self.official.mirrors, md5, checksum=checksum, advice=advice)
        return cache_dir / place


def _extract(archive: Path, names: list[str]) -> dict[str, bytes]:
    """Return the decompressed content of the named files, in whichever folder of the archive."""

    def name_of(member: PurePosixPath) -> str | None:
        plain = f"/{member}".removesuffix(".gz")
        return next((name for name in names if plain.endswith(f"/{name}")), None)

    members = read_members(archive, lambda member: name_of(member) is not None)
    found = {name_of(member): content for member, content in members.items()}
    if absent := [name for name in names if name not in found]:
        raise DataError(f"{archive} does not hold {absent[0]}.")
    return {name: decompress(found[name], f"{name} in {archive}") for name in names}


def parse_idx(content: bytes, dimensions: int, name: str) -> np.ndarray:
    """Return the byte array of an idx file."""
    header = 4 + 4 * dimensions
    if len(content) < header or content[:4] != bytes([0, 0, 8, dimensions]):
        raise DataError(f"{name} is not an idx file of bytes in {dimensions} dimension(s).")
    shape = np.frombuffer(content, ">u4", dimensions, offset=4).tolist()
    if (found := len(content) - header) != math.prod(shape):
        raise DataError(f"{name} holds {found:,} values, and its header says {math.prod(shape):,}.")
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)


def _idx(files: Mapping[str, bytes]) -> tuple[np.ndarray, np.ndarray]:
    images, labels = files
    return parse_idx(files[images], 3, images)[:, None], parse_idx(files[labels], 1, labels)


def _cifar(files: Mapping[str, bytes]) -> tuple[np.ndarray, np.ndarray]:
    batches = [pickle.loads(content, encoding="latin1") for content in files.values()]
    images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
    key = "fine_labels" if "fine_labels" in batches[0] else "labels"
    return images, np.concatenate([batch[key] for batch in batches])


def _svhn(files: Mapping[str, bytes]) -> tuple[np.ndarray, np.ndarray]:
    from scipy.io import loadmat  # Slow to import, and needed by this set alone.

    (content,) = files.values()
    variables = loadmat(io.BytesIO(content))  # type: ignore[arg-type]  # It takes streams too.
    # The digit 0 is labelled 10.
    return variables["X"].transpose(3, 2, 0, 1), variables["y"].ravel() % 10


DECODERS: dict[str, Decoder] = {"idx": _idx, "cifar": _cifar, "svhn": _svhn}
