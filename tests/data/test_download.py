import gzip
import hashlib
import logging
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ntkvar import progress
from ntkvar.data import download as downloading
from ntkvar.data import files as file_limits
from ntkvar.data.download import download
from ntkvar.data.files import file_md5
from ntkvar.errors import DataError, NtkvarError, TooLargeError

CONTENT = gzip.compress(np.random.default_rng(0).bytes(300_000))
MD5 = hashlib.md5(CONTENT).hexdigest()


@pytest.fixture
def target(tmp_path):
    return tmp_path / "caché dir" / "a.gz"


@pytest.fixture
def fetch(server, target):
    server.files["/one/a.gz"] = CONTENT

    def run(*folders):
        mirrors = [f"{server.url}/{folder}/" for folder in folders or ["one"]]
        download(target, mirrors, MD5, checksum=file_md5, advice="Put it there.")
        return target.read_bytes()

    return run


def leftovers(target):
    return [path.name for path in target.parent.iterdir() if path.suffix != ".lock"]


def cut_short(handler):
    handler.answer(CONTENT[:200_000], Content_Length=len(CONTENT))


@pytest.mark.parametrize("failure", [403, 503, b"<html>", cut_short])
def test_a_passing_failure_is_retried(failure, fetch, server, target):
    server.first_replies["/one/a.gz"] = [failure, failure]
    assert fetch() == CONTENT
    assert len(server.requested) == 3
    assert leftovers(target) == ["a.gz"]


def in_pieces(length, starts):
    """A server that honours ranges, and is cut off after `length` bytes of each answer."""

    def reply(handler):
        start = int(handler.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        starts.append(start)
        if start >= len(CONTENT):
            return handler.send_error(416)
        piece, status = CONTENT[start : start + length], 206 if start else 200
        return handler.answer(piece, status, Content_Length=len(CONTENT) - start)

    return reply


def test_a_download_that_is_cut_off_resumes_for_as_long_as_it_advances(fetch, server, target):
    server.files["/one/a.gz"] = in_pieces(2**16, starts := [])
    assert fetch() == CONTENT
    assert starts == list(range(0, len(CONTENT), 2**16))
    assert leftovers(target) == ["a.gz"]


@pytest.mark.parametrize(
    ("kept", "expected"),
    [(CONTENT[:1000], [1000]), (CONTENT, [len(CONTENT)]), (bytes(1000), [1000, 0])],
    ids=["part", "whole", "damaged"],
)
def test_the_next_run_continues_a_partial_file(kept, expected, fetch, server, target):
    server.first_replies["/one/a.gz"] = [cut_short, 503, 503, 503]
    with pytest.raises(DataError, match="HTTP 503"):
        fetch()
    (partial,) = target.parent.glob(".*partial*")
    partial.write_bytes(kept)
    server.files["/one/a.gz"] = in_pieces(len(CONTENT), starts := [])
    download(target, [f"{server.url}/one/"], MD5, checksum=file_md5, advice="")
    assert (target.read_bytes(), starts) == (CONTENT, expected)


def test_a_server_that_stalls_is_given_up_on(fetch, server, monkeypatch):
    monkeypatch.setattr(downloading, "TIMEOUT_S", 0.05)
    released = threading.Event()
    server.files["/one/a.gz"] = lambda handler: released.wait(30)
    with pytest.raises(DataError, match="timed out"):
        fetch()
    released.set()


def test_the_next_mirror_is_tried(fetch, server):
    assert fetch("gone", "one") == CONTENT
    assert server.requested == ["/gone/a.gz", "/one/a.gz"]


def test_the_error_gives_each_cause_and_both_checksums(fetch, server, target):
    server.files["/page/a.gz"] = b"<html>"
    with pytest.raises(DataError) as error:
        fetch("gone", "page")
    for part in ("/gone/a.gz: HTTP 404", hashlib.md5(b"<html>").hexdigest(), MD5, "Put it there."):
        assert part in str(error.value)
    assert server.requested.count("/gone/a.gz") == 1
    assert leftovers(target) == []


@pytest.mark.parametrize("headers", [{"Content_Encoding": "gzip"}, {"Content_Length": None}])
def test_unusual_headers_do_not_change_the_file(headers, fetch, server):
    server.files["/one/a.gz"] = lambda handler: handler.answer(CONTENT, **headers)
    assert fetch() == CONTENT


def test_a_corrupt_file_in_the_cache_is_fetched_again(fetch, target):
    fetch()
    target.write_bytes(CONTENT[:-1])
    assert fetch() == CONTENT


@pytest.mark.parametrize("length", [2000, None])
def test_a_download_past_the_limit_is_refused(length, fetch, server, target, monkeypatch):
    monkeypatch.setattr(file_limits, "MAX_OFFICIAL_BYTES", 1000)
    server.files["/one/a.gz"] = lambda handler: handler.answer(bytes(2000), Content_Length=length)
    with pytest.raises(TooLargeError, match=r"a\.gz"):
        fetch()
    assert leftovers(target) == []


def test_a_cache_that_cannot_be_written_is_named(fetch, target):
    target.parent.write_text("a file where the folder should be")
    with pytest.raises(NtkvarError, match=r"Cannot write .*caché dir"):
        fetch()


def test_progress_shows_the_time_left(fetch, monkeypatch, caplog):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    with caplog.at_level(logging.INFO, "ntkvar"):
        fetch()
    assert any("(KiB): 64/293" in line and "left" in line for line in caplog.messages)


def test_two_jobs_at_once_share_one_download(fetch, server):
    server.files["/one/a.gz"] = lambda handler: (time.sleep(0.2), handler.answer(CONTENT))
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fetch, ["one", "one"])) == [CONTENT, CONTENT]
    assert len(server.requested) == 1


def test_a_killed_download_leaves_nothing_in_the_way(fetch, server, target):
    released = threading.Event()
    server.first_replies["/one/a.gz"] = [lambda handler: (cut_short(handler), released.wait(60))]
    script = (
        "import pathlib, sys; from ntkvar.data.download import download, file_md5;"
        "download(pathlib.Path(sys.argv[1]), sys.argv[2:], '', checksum=file_md5, advice='')"
    )
    with subprocess.Popen([sys.executable, "-c", script, target, f"{server.url}/one"]) as job:
        while not any(path.stat().st_size for path in target.parent.glob(".*partial*")):
            assert job.poll() is None
            time.sleep(0.01)
        job.kill()
    released.set()
    assert not target.exists()
    assert fetch() == CONTENT
    assert leftovers(target) == ["a.gz"]


@pytest.mark.parametrize("address", ["one?dl=1&a=/b", "one/?dl=1&a=/b", "one/?dl=1&a=/b#top"])
def test_the_name_goes_before_a_mirrors_query(address, server, target):
    server.files["/one/a.gz?dl=1&a=/b"] = CONTENT
    download(target, [f"{server.url}/{address}"], MD5, checksum=file_md5, advice="")
    assert target.read_bytes() == CONTENT
