import gzip
import hashlib
import io
import pickle
import struct
import tarfile
import threading
import zipfile
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from scipy.io import savemat

from ntkvar.config.data import DatasetSource, DataSettings
from ntkvar.data import download
from ntkvar.data.prepare import prepare
from ntkvar.data.task import make_task

COUNT = 20


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(self.path)
        scripted = self.server.first_replies.get(self.path)
        reply = scripted.pop(0) if scripted else self.server.files.get(self.path, 404)
        if isinstance(reply, int):
            self.send_error(reply)
        elif isinstance(reply, bytes):
            self.answer(reply)
        else:
            reply(self)

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for key, value in ({"Content_Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(key.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    """A loopback server. A reply is bytes, a status, or a function of the handler."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "PAUSES_S", (0, 0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.files, httpd.first_replies, httpd.requested = {}, {}, []
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.005,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.fixture(scope="session")
def catalogue_text():
    return (Path(__file__).parents[2] / "config/datasets.yaml").read_text()


@pytest.fixture
def catalogue(catalogue_text):
    """The shipped entries, without their addresses."""
    entries = yaml.safe_load(catalogue_text)
    for entry in entries.values():
        entry["official"]["mirrors"] = []
    return entries


@dataclass
class Miniature:
    """A built-in set's test split in its official format and names, with a few made-up images."""

    name: str
    source: DatasetSource
    images: np.ndarray
    labels: list[str] | None
    downloads: dict[str, bytes]
    unpacked: dict[str, bytes]
    data_dir: Path
    cache_dir: Path

    def place(self, files):
        paths = [self.data_dir / self.source.official.folder / name for name in files]
        for path, content in zip(paths, files.values(), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return paths

    def prepare(self, split="test"):
        folders = {"data_dir": self.data_dir, "cache_dir": self.cache_dir}
        return prepare(self.name, split, self.source, embedded=False, **folders)


def md5(content):
    return hashlib.md5(content).hexdigest()


def idx_bytes(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


def archive_bytes(name, files):
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            for member, content in files.items():
                archive.writestr(f"gzip/{member}.gz", gzip.compress(content))
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for member, content in reversed(files.items()):
                info = tarfile.TarInfo(member)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def official_contents(name, official, names, images, labels):
    if official["format"] == "idx":
        return dict(zip(names, [idx_bytes(images[:, 0]), idx_bytes(labels)], strict=True))
    if official["format"] == "cifar":
        keys = {"labels": 1} if name == "cifar10" else {"coarse_labels": 0, "fine_labels": 1}
        batches = [
            {"data": images[part].reshape(len(part), -1)}
            | {key: (labels[part] * factor).tolist() for key, factor in keys.items()}
            for part in np.split(np.arange(COUNT), len(names))
        ]
        return {file: pickle.dumps(b, 2) for file, b in zip(names, batches, strict=True)}
    if official["format"] == "svhn":
        buffer = io.BytesIO()
        pixels = np.stack([image.transpose(1, 2, 0) for image in images], axis=-1)
        savemat(buffer, {"X": pixels, "y": np.where(labels == 0, 10, labels)[:, None]})
        return {names[0]: buffer.getvalue()}
    folder, files = official["archive"]["name"].removesuffix(".tar.gz"), {}
    for index, image in enumerate(images):
        buffer = io.BytesIO()
        Image.fromarray(image.transpose(1, 2, 0)).save(buffer, "JPEG")
        files[f"{folder}/{folder}/{index}.jpg"] = buffer.getvalue()
        images[index] = np.asarray(Image.open(buffer)).transpose(2, 0, 1)
    return files


@pytest.fixture
def miniature(catalogue, server, tmp_path):
    def build(name, split="test", extra_members=None):
        official = catalogue[name]["official"]
        images = np.random.default_rng(0).integers(0, 256, (COUNT, *official["shape"]), np.uint8)
        labels = np.arange(COUNT, dtype=np.uint8) * 7 % 10 + (name == "emnist")
        names = list(official["splits"][split].get("files", []))
        unpacked = official_contents(name, official, names, images, labels)
        official["splits"][split] = {"count": COUNT, "files": {n: md5(unpacked[n]) for n in names}}
        if archive := official.get("archive"):
            packed = archive_bytes(archive["name"], unpacked | (extra_members or {}))
            downloads, archive["md5"] = {archive["name"]: packed}, md5(packed)
        elif official["format"] == "idx":
            downloads = {f"{file}.gz": gzip.compress(content) for file, content in unpacked.items()}
        else:
            downloads = unpacked
        official["mirrors"] = [server.url]
        server.files |= {f"/{file}": content for file, content in downloads.items()}
        data_dir = tmp_path / "mes données"
        data_dir.mkdir(exist_ok=True)
        return Miniature(
            name,
            DatasetSource.parse(catalogue[name]),
            images,
            [str(label) for label in labels] if names else None,
            downloads,
            unpacked,
            data_dir,
            tmp_path / "caché [1] dir",
        )

    return build


@pytest.fixture
def own(tmp_path, monkeypatch):
    """Read a split of an entry of one's own, with paths relative to a fresh working folder."""
    folder = tmp_path / "mes données"
    folder.mkdir()
    monkeypatch.chdir(folder)

    def read(split="test", **entry):
        source = DatasetSource.parse(entry)
        return prepare("50% <b>_x", split, source, embedded=True, data_dir=None, cache_dir=folder)

    return read


@pytest.fixture
def own_task(own):
    def make(**entry):
        settings = DataSettings(train="50% <b>_x")
        datasets = {(name, split): own(split, **entry) for name, split in settings.datasets()}
        return make_task(settings, datasets, seed=0)

    return make
