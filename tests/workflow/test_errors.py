"""Each fault stops a real run with a message that names it, and leaves no wrong table."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from ntkvar.errors import DataError, NtkvarError

pytestmark = pytest.mark.workflow

IMAGES = "mes données/FashionMNIST/raw/t10k-images-idx3-ubyte.gz"


def test_an_unknown_key_on_the_command_line(fresh):
    result = fresh.fail("--config", "sead=1")
    assert "unknown key 'sead' (did you mean 'seed'?)" in result.text
    assert not result.jobs


def test_a_value_out_of_range_in_a_config_file(fresh):
    fresh.configure(experiments={"table6": {"training": {"momentum": 1.5}}})
    result = fresh.fail()
    assert "experiments.table6.training.momentum" in result.text
    assert not result.jobs


def test_a_target_that_is_skipped(fresh):
    assert "table5 is left out by skip=table5" in fresh.fail("table5").text


def test_a_second_config_option_is_refused_and_overwrites_nothing(finished, reference):
    result = finished.fail("--config", "output_dir=seed1", "--config", "seed=1")
    assert "would ignore 'output_dir=seed1'" in result.text
    assert finished.written() == reference.written()


def test_a_missing_data_file(finished, reference):
    (finished.folder / IMAGES).unlink()
    result = finished.fail()
    assert f"Put the file by hand at {finished.folder / IMAGES}" in result.text
    assert result.rules == {"prepare_data"}
    assert finished.written("table6*") == reference.written("table6*")
    assert "Put the file by hand" in (finished.outputs / "appendix.html").read_text("utf-8")


def test_a_data_file_that_changed_after_a_run(finished):
    (finished.folder / IMAGES).write_bytes(
        (finished.folder / IMAGES.replace("Fashion", "")).read_bytes()
    )
    with pytest.raises(DataError, match=f"{IMAGES} is corrupt or not the official file"):
        finished.build()


def test_a_diverging_experiment_is_named_on_the_page_and_the_others_finish(untrained):
    good = untrained.config["experiments"]["table6"] | {"model": {"architecture": "mlp"}}
    untrained.configure(experiments={"good": good | {"data": {"train": "mnist"}}})
    untrained.configure_table(training={"learning_rate": 1e6})
    result = untrained.fail()
    assert "table6 failed: sgd, ensemble 0, members 0 to 1: The loss diverges" in result.text
    logs = untrained.results.glob("logs/train_members/table6-0.*.log")
    assert any("The loss diverges" in log.read_text() for log in logs)
    assert not untrained.written("table6*")
    assert len(list(untrained.store.glob("*/*.result.npz"))) == len(result.trained) == 4
    assert untrained.written("good.csv")
    page = untrained.outputs / "appendix.html"
    assert "The loss diverges" in page.read_text("utf-8")

    untrained.configure_table(training={"learning_rate": 0.01})
    untrained.build("table6")
    assert "The loss diverges" not in page.read_text("utf-8")


def test_a_job_that_asks_for_cuda_and_finds_none(untrained):
    result = untrained.fail("--until", "train_members", "--config", "device=cuda")
    assert "finds no CUDA device" in result.text
    assert not result.trained


def cut_in_half(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize(
    ("pattern", "retrained"), [("cpu/data/mnist-train.*", 0), ("store/*/*.result.npz", 1)]
)
def test_a_truncated_intermediate_file(finished, reference, pattern, retrained):
    cut_in_half(path := min(finished.results.parent.glob(pattern)))
    # A file is read only by a job that has yet to finish.
    for folder in ("jobs", "reports", "published"):
        shutil.rmtree(finished.results / folder)
    with pytest.raises(NtkvarError, match=f"{path.name} is truncated.*Delete it and run again"):
        finished.build()
    assert finished.written() == reference.written()

    path.unlink()
    assert len(finished.build("table6").trained) == retrained
    assert finished.written("table6*.csv") == reference.written("table6*.csv")


def test_a_truncated_listing_is_made_again_from_the_store(finished):
    cut_in_half(path := min(finished.results.glob("jobs/*/*.json")))
    shutil.rmtree(finished.results / "reports")
    assert not finished.build("table6").trained
    assert path.read_bytes().endswith(b"}")


def test_a_table_cut_at_the_end_of_a_line_is_published_again(finished, reference):
    table = finished.outputs / "table6.csv"
    lines = table.read_bytes().splitlines(keepends=True)
    table.write_bytes(b"".join(lines[: 1 + len(lines) // 2]))
    assert finished.run().rules == {"publish_outputs"}
    assert finished.written() == reference.written()


def test_a_report_that_cannot_be_written_leaves_the_last_good_outputs(finished, reference):
    finished.configure(experiments={"table6": {"title": "Another"}})
    finished.launcher = ["sh", "-c", 'ulimit -f 30 && exec "$@"', "sh"]  # in blocks of 512 bytes
    finished.variables = {"PYTHONDONTWRITEBYTECODE": "1"}
    assert "File too large" in finished.fail("--quiet", "rules").text
    assert finished.written() == reference.written()


@pytest.fixture
def small_disk(fresh):
    """Give the run a tmpfs of 1 MiB as its results folder, and yield that as seen from here."""
    mount = fresh.folder / "results"
    mount.mkdir()
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, mount]
    try:
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except FileNotFoundError:
        pytest.skip("needs Linux's unshare to mount a small disk")
    with holder:
        if holder.stdout.readline() != b"mounted\n":
            pytest.skip("needs user namespaces to mount a small disk")
        enter = ["nsenter", "--target", str(holder.pid), "--user", "--mount"]
        fresh.launcher = [*enter, "--preserve-credentials", f"--wdns={fresh.folder}"]
        yield Path(f"/proc/{holder.pid}/root{mount}")


def test_a_full_disk(fresh, small_disk, reference):
    fresh.run("setup")
    disk = os.statvfs(small_disk)
    # Room for the job's log and records, and for some of its members.
    (small_disk / "filler").write_bytes(bytes((disk.f_bavail - 40) * disk.f_frsize))
    stopped = fresh.fail("table6")
    assert "Cannot write results/store/" in stopped.text
    assert "No space left on device" in stopped.text
    assert not fresh.written("table6*")
    assert not list(small_disk.rglob("*partial*"))

    (small_disk / "filler").unlink()
    assert len(stopped.trained + fresh.run("table6").trained) == 4
    assert fresh.written("table6*") == reference.written("table6*")
