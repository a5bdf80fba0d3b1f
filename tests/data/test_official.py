import gzip
import pickle
from urllib.parse import urlsplit

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ntkvar.config.data import DatasetSource
from ntkvar.data import files as file_limits
from ntkvar.data.official import parse_idx
from ntkvar.data.prepare import local_files
from ntkvar.errors import DataError, TooLargeError
from tests.data.words import sentences

NAMES = "mnist fashion_mnist kmnist emnist cifar10 cifar100 svhn lsun tin isun".split()  # noqa: SIM905


def assert_is_the_miniature(dataset, mini):
    assert dataset.inputs.dtype == np.uint8
    np.testing.assert_array_equal(dataset.inputs, mini.images)
    labels = None if dataset.targets is None else [dataset.classes[t] for t in dataset.targets]
    assert labels == mini.labels
    assert not dataset.stand_in


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_catalogue_describes_the_ten_sets(catalogue_text):
    entries = yaml.safe_load(catalogue_text)
    assert list(entries) == NAMES
    for source in map(DatasetSource.parse, entries.values()):
        assert all([source.title, source.label, source.credit, source.official.mirrors])


@pytest.mark.parametrize("name", ["mnist", "fashion_mnist", "cifar10", "cifar100"])
def test_a_set_with_a_published_mirror_does_not_depend_on_one_host(name, catalogue_text):
    mirrors = yaml.safe_load(catalogue_text)[name]["official"]["mirrors"]
    assert len({urlsplit(mirror).hostname for mirror in mirrors}) > 1


@pytest.mark.parametrize("name", NAMES)
def test_a_set_is_downloaded_once_and_data_dir_is_left_alone(name, miniature, server):
    mini = miniature(name)
    assert_is_the_miniature(mini.prepare(), mini)
    assert_is_the_miniature(mini.prepare(), mini)
    assert server.requested == [f"/{file}" for file in mini.downloads]
    assert not list(mini.data_dir.iterdir())
    assert local_files(name, "test", mini.source, mini.data_dir) == []


@pytest.mark.parametrize("form", ["downloads", "unpacked"])
@pytest.mark.parametrize("name", NAMES)
def test_data_dir_is_searched_first(name, form, miniature, server):
    mini = miniature(name)
    paths = mini.place(getattr(mini, form))
    before = files_under(mini.data_dir)
    assert_is_the_miniature(mini.prepare(), mini)
    assert local_files(name, "test", mini.source, mini.data_dir) == paths
    assert server.requested == []
    assert files_under(mini.data_dir) == before


def test_the_training_batches_of_cifar10_are_joined_in_order(miniature):
    mini = miniature("cifar10", "train")
    assert_is_the_miniature(mini.prepare("train"), mini)


def test_what_data_dir_lacks_is_downloaded(miniature, server):
    mini = miniature("mnist")
    images, labels = mini.downloads
    mini.place({images: mini.downloads[images]})
    assert_is_the_miniature(mini.prepare(), mini)
    assert server.requested == [f"/{labels}"]


@pytest.mark.parametrize("name", ["mnist", "emnist"])
def test_any_compression_of_an_idx_file_gives_the_same_bytes(name, miniature, tmp_path):
    mini = miniature(name)
    mini.prepare().save(tmp_path / "downloaded.npz")
    (images, pixels), (labels, values) = mini.unpacked.items()
    mini.place({f"{images}.gz": gzip.compress(pixels, 1, mtime=7), f"{labels}.gz": values})
    mini.prepare().save(tmp_path / "local.npz")
    assert (tmp_path / "local.npz").read_bytes() == (tmp_path / "downloaded.npz").read_bytes()


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b"", lambda b: b"<html>"])
@pytest.mark.parametrize("name", ["mnist", "emnist", "cifar10", "svhn", "isun"])
def test_a_corrupt_file_in_data_dir_is_named(name, damage, miniature, server):
    mini = miniature(name)
    path = mini.place(mini.downloads)[0]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DataError) as error:
        mini.prepare()
    assert str(path) in str(error.value)
    assert server.requested == []


def test_a_pickle_is_not_loaded_before_its_checksum_is_right(miniature, monkeypatch):
    mini = miniature("cifar10")
    mini.place(dict.fromkeys(mini.unpacked, pickle.dumps({"data": []})))
    monkeypatch.setattr(pickle, "loads", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(DataError, match="test_batch is corrupt or not the official file"):
        mini.prepare()


def test_members_that_point_outside_an_archive_are_neither_written_nor_used(miniature, tmp_path):
    mini = miniature("lsun", extra_members={"../../out.jpg": b"x", f"{tmp_path}/out.txt": b"x"})
    assert_is_the_miniature(mini.prepare(), mini)
    assert not list(tmp_path.rglob("out.*"))


@pytest.mark.parametrize("name", ["emnist", "cifar10", "lsun"])
def test_an_archive_is_read_only_up_to_the_limit(name, miniature, monkeypatch):
    mini = miniature(name)
    (path,) = mini.place(mini.downloads)
    monkeypatch.setattr(file_limits, "MAX_OFFICIAL_BYTES", 10_000)
    with pytest.raises(TooLargeError, match=path.name):
        mini.prepare()


def test_a_small_file_that_decompresses_past_the_limit_is_refused(miniature, monkeypatch):
    mini = miniature("mnist")
    mini.place(dict.fromkeys(mini.downloads, gzip.compress(bytes(100_000))))
    monkeypatch.setattr(file_limits, "MAX_OFFICIAL_BYTES", 10_000)
    with pytest.raises(TooLargeError, match="t10k-images"):
        mini.prepare()


def test_a_npz_stands_for_a_split_and_says_when_it_is_only_a_part(miniature, server):
    mini = miniature("cifar10")
    path = mini.data_dir / "cifar10-test.npz"
    np.savez(path, images=mini.images[:12].transpose(0, 2, 3, 1), labels=np.arange(12) % 10)
    dataset = mini.prepare()
    np.testing.assert_array_equal(dataset.inputs, mini.images[:12])
    assert "The test split has 12 images here, and officially 20." in sentences(dataset)
    assert local_files("cifar10", "test", mini.source, mini.data_dir) == [path]
    assert server.requested == []

    mini.place(mini.downloads)
    assert_is_the_miniature(mini.prepare(), mini)


def test_a_npz_of_another_shape_is_refused(miniature):
    mini = miniature("cifar10")
    np.savez(mini.data_dir / "cifar10-test.npz", images=np.zeros((5, 28, 28), np.uint8))
    with pytest.raises(DataError, match=r"cifar10-test.npz are 1×28×28.*3×32×32"):
        mini.prepare()


def test_an_unlisted_split_can_come_only_from_a_npz(miniature):
    mini = miniature("kmnist")
    with pytest.raises(DataError, match=r"data_dir as kmnist-train\.npz"):
        mini.prepare("train")
    np.savez(mini.data_dir / "kmnist-train.npz", images=mini.images, labels=mini.labels)
    assert_is_the_miniature(mini.prepare("train"), mini)


def test_a_data_dir_that_does_not_exist_is_an_error(miniature, server):
    mini = miniature("mnist")
    mini.data_dir.rmdir()
    with pytest.raises(DataError, match="mes données does not exist"):
        mini.prepare()
    assert server.requested == []


def test_a_failed_download_says_where_to_put_the_file(miniature, server):
    mini = miniature("lsun")
    server.files.clear()
    with pytest.raises(DataError, match="skip=lsun") as error:
        mini.prepare()
    assert f"by hand at {mini.data_dir / 'ODIN/LSUN_resize.tar.gz'}" in str(error.value)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=3), st.integers(1, 40))
def test_an_idx_file_is_read_whole_or_refused(shape, cut):
    values = np.arange(np.prod(shape), dtype=np.uint8).reshape(shape)
    sides = b"".join(side.to_bytes(4, "big") for side in shape)
    content = bytes([0, 0, 8, len(shape)]) + sides + values.tobytes()
    np.testing.assert_array_equal(parse_idx(content, len(shape), "a.idx"), values)
    for wrong in (content[:-cut], content + bytes(cut), b"\1" + content[1:]):
        with pytest.raises(DataError, match=r"a\.idx"):
            parse_idx(wrong, len(shape), "a.idx")
