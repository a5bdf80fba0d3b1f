"""After `kill -9` and `--unlock`, the same command ends with the same bytes and redoes nothing."""

import math
import shutil
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytestmark = pytest.mark.workflow


def test_during_training(untrained, reference):
    untrained.configure(checkpoint_minutes=0)
    store = untrained.store

    def finished():
        return list(store.glob("*/[!.]*.result.npz"))

    def is_within_a_later_member():
        last = max((path.stat().st_mtime_ns for path in finished()), default=math.inf)
        with suppress(FileNotFoundError):
            return any(path.stat().st_mtime_ns > last for path in store.glob("[!.]*.checkpoint"))

    untrained.kill_when(is_within_a_later_member, "table6")
    stored = len(finished())
    assert not untrained.written()
    assert "--unlock" in untrained.fail("table6").text
    untrained.run("--unlock")

    resumed = untrained.run("table6")
    assert resumed.text.count("Resuming from the checkpoint") == 1
    assert len(resumed.trained) == 4 - stored
    assert "prepare_data" not in resumed.rules
    assert untrained.written() == reference.written("table6*")
    assert not list(store.glob("[!.]*.checkpoint"))


class Mirror(BaseHTTPRequestHandler):
    """Serves a folder, but stops halfway through the fourth file that it is asked for."""

    def do_GET(self):
        server = self.server
        server.requested.append(self.path)
        content = (server.folder / self.path.lstrip("/")).read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if len(server.requested) == 4:
            self.wfile.write(content[: len(content) // 2])
            server.stalled.set()
            self.rfile.read()  # until the client is gone
        else:
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(fresh, tmp_path):
    """Move the project's data to a loopback server."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.folder = shutil.move(fresh.folder / fresh.config["data_dir"], tmp_path / "served")
        server.requested, server.stalled = [], threading.Event()
        for name in ("mnist", "fashion_mnist"):
            folder = fresh.config["datasets"][name]["official"]["folder"]
            mirrors = [f"http://127.0.0.1:{server.server_port}/{folder}"]
            fresh.configure(data_dir=None, datasets={name: {"official": {"mirrors": mirrors}}})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_during_a_download_after_which_setup_leaves_nothing_to_fetch(fresh, mirror, reference):
    cache = fresh.folder / fresh.config["cache_dir"]
    fresh.kill_when(lambda: mirror.stalled.is_set() and any(cache.rglob("*partial*")), "setup")
    fresh.run("--unlock")

    assert [job.rule for job in fresh.run("setup").jobs] == ["prepare_data"] * 2
    assert len(set(mirror.requested)) == 6
    assert Counter(mirror.requested) - Counter(set(mirror.requested)) == {mirror.requested[3]: 1}
    assert not list(cache.rglob("*partial*"))

    assert fresh.run("table6").rules == {"train_members", "write_report", "publish_outputs"}
    assert len(mirror.requested) == 7
    assert fresh.written() == reference.written("table6*")
