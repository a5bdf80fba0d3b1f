import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntkvar.errors import DataError, NtkvarError, NumericalError
from ntkvar.seeds import derive_seed
from ntkvar.storage import (
    FORMAT_VERSION,
    atomic_path,
    file_stem,
    fingerprint,
    load_arrays,
    save_arrays,
    write_text,
)

names = st.text("aA1_-./ %{\né", max_size=4)
ARRAYS = {"a/b": np.arange(600.0).reshape(20, 30), "scalar": np.array(3)}


def test_arrays_come_back_and_numpy_can_read_them(tmp_path):
    save_arrays(tmp_path / "x.npz", ARRAYS, {"note": "é"})
    arrays, header = load_arrays(tmp_path / "x.npz")
    np.testing.assert_equal(arrays, ARRAYS)
    assert header == {"note": "é"}
    np.testing.assert_equal(np.load(tmp_path / "x.npz")["a/b"], ARRAYS["a/b"])


@given(place=st.floats(0, 1, exclude_max=True), truncate=st.booleans())
def test_damage_is_an_error_or_harmless(tmp_path_factory, place, truncate):
    path = tmp_path_factory.getbasetemp() / "damaged.npz"
    save_arrays(path, ARRAYS)
    content = bytearray(path.read_bytes())
    position = int(place * len(content))
    content[position] ^= 0xFF
    path.write_bytes(content[:position] if truncate else content)
    try:
        arrays = load_arrays(path)[0]
    except DataError as error:
        message = str(error)
    else:
        np.testing.assert_equal(arrays, ARRAYS)  # a byte of padding or of a date
        return
    assert "damaged.npz" in message


def test_a_later_format_is_refused(tmp_path):
    save_arrays(tmp_path / "x.npz", {}, {"format_version": FORMAT_VERSION + 1})
    with pytest.raises(DataError, match=f"format version {FORMAT_VERSION + 1}"):
        load_arrays(tmp_path / "x.npz")


def test_nan_is_never_written(tmp_path):
    with pytest.raises(NumericalError, match="'x' holds NaN"):
        save_arrays(tmp_path / "x.npz", {"x": np.array([np.nan])})
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fill_the_disk():
        with atomic_path(tmp_path / "x") as scratch:
            scratch.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "x").write_text("old")
    with pytest.raises(NtkvarError, match="No space left"):
        fill_the_disk()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_fingerprint_sees_values_shapes_and_types_but_not_key_order():
    x = np.zeros((2, 3), np.float32)
    assert len({fingerprint(a) for a in (x, x + 1, x.reshape(3, 2), x.view(np.int32))}) == 4
    assert fingerprint({"a": 1, "b": 2}) == fingerprint({"b": 2, "a": 1})


@given(one=names, other=names)
def test_any_name_has_a_safe_stem_of_its_own(one, other):
    assert file_stem(one).isidentifier()
    assert file_stem(one).isascii()
    assert (file_stem(one) == file_stem(other)) == (one == other)


def test_streams_differ_by_root_and_by_name():
    paths = [(0, "a", 11), (1, "a", 11), (0, "a1", 1), (0, "a", 1, 1), (0, "b", 11)]
    assert len({derive_seed(*path) for path in paths}) == len(paths)


def test_the_working_folder_cannot_be_written_as_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NtkvarError, match="Cannot write"):
        write_text(".", "text")
    assert not list(tmp_path.iterdir())
