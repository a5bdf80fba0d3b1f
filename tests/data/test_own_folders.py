import struct
import unicodedata
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from ntkvar.config.data import DatasetSource, DataSettings
from ntkvar.data import files as file_limits
from ntkvar.data.prepare import local_files
from ntkvar.data.task import make_task
from ntkvar.errors import DataError, TooLargeError
from tests.data.words import sentences

COLOUR = np.random.default_rng(0).integers(0, 256, (6, 5, 3), np.uint8)
GREY = COLOUR[..., 0]


def put(path, content=COLOUR, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        Path(path).write_bytes(content)
    else:
        image = Image.fromarray(content) if isinstance(content, np.ndarray) else content
        image.save(path, **options)


def test_subfolders_are_classes_and_litter_is_passed_over(own):
    for value, path in enumerate(["2/9.png", "2/10.JPG", "2/more/1.bmp", "10/1.PNG"]):
        put(f"set/{path}", np.full((6, 5, 3), 50 * value, np.uint8))
    for litter in [".DS_Store", "2/._9.png", "2/Thumbs.db", "__MACOSX/2/9.png", ".git/a.png"]:
        put(f"set/{litter}", b"litter")
    dataset = own(test="set")
    assert dataset.inputs.shape == (4, 3, 6, 5)
    assert dataset.inputs.mean(axis=(1, 2, 3)).tolist() == [0, 50, 100, 150]
    assert (dataset.classes, dataset.targets.tolist()) == (["2", "10"], [0, 0, 0, 1])
    assert dataset.notes == []
    assert len(local_files("a", "test", DatasetSource.parse({"train": "set"}), None)) == 4


def test_a_flat_folder_has_no_labels_and_other_files_are_reported(own):
    put("set/a.png")
    put("set/b.txt", b"a remark")
    dataset = own(test="set")
    assert (len(dataset.inputs), dataset.targets) == (1, None)
    assert sentences(dataset) == ["Left out 1 file(s) that are no images, such as b.txt."]
    put("set/c.HEIC", b"a photograph")
    with pytest.raises(DataError, match=r"such as c\.HEIC\. Convert them"):
        own(test="set")


def test_grey_images_read_alike_in_every_mode(own):
    for mode in ("L", "LA", "P", "RGB", "RGBA"):
        put(f"set/{mode}.png", Image.fromarray(GREY).convert(mode))
    put("set/deep.png", GREY.astype(np.uint16) * 257)
    put("set/float.tif", GREY.astype(np.float32) / 255)
    np.testing.assert_array_equal(own(test="set").inputs, np.tile(GREY, (7, 1, 1, 1)), strict=True)
    assert own(test="set", channels=3).inputs.shape == (7, 3, 6, 5)


def test_colour_images_read_alike_in_every_mode_and_orientation(own):
    image = Image.fromarray(COLOUR)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    put("set/a.png", image.convert("RGBA"))
    put("set/b.png", image.quantize())
    put("set/c.tiff", image.convert("CMYK"))
    for name in ("d.png", "e.webp", "f.tif", "g.png", "h.png"):
        put(f"set/{name}", np.rot90(COLOUR), exif=exif, lossless=True)
    put("set/z.png", GREY)
    dataset = own(test="set")
    expected = [COLOUR.transpose(2, 0, 1)] * 8 + [np.stack([GREY] * 3)]
    np.testing.assert_array_equal(dataset.inputs, expected)
    assert dataset.notes == []


def test_transparency_is_laid_on_white(own):
    put("set/a.png", np.array([[[9, 9, 9, 0], [0, 0, 0, 255]]], np.uint8))
    assert own(test="set").inputs[0, :, 0].tolist() == [[255, 0]] * 3


def test_mixed_sizes_take_the_commonest_or_the_one_asked_for(own):
    for name, shape in {"a": (20, 9), "b": (6, 5), "c": (6, 5)}.items():
        put(f"set/{name}.png", np.full(shape, 77, np.uint8))
    dataset = own(test="set")
    np.testing.assert_array_equal(dataset.inputs, np.full((3, 1, 6, 5), 77))
    assert sentences(dataset) == ["1 of 3 images were resized to 6×5."]
    assert own(test="set", image_size=[4, 8]).inputs.shape == (3, 1, 4, 8)


def test_classes_are_matched_by_name_between_the_splits(own_task):
    for name in ("ant", "bee", "éléphant"):
        put(f"train/{name}/1.png")
    put(f"test/{unicodedata.normalize('NFD', 'éléphant')}/1.png", GREY[:4])
    task = own_task(train="train", test="test")
    assert (task.classes, task.y_test.tolist()) == (["ant", "bee", "éléphant"], [2])
    assert task.x_test.shape == (1, 3, 6, 5)

    put("test/Bee/1.png")
    with pytest.raises(DataError, match=r"lacks: 'Bee' \(did you mean 'bee'\?\)"):
        own_task(train="train", test="test")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a/1.png": COLOUR, "b/.DS_Store": b""}, "class folder set/b holds no images"),
        ({"a/1.png": COLOUR, "2.png": COLOUR}, r"set/2\.png lies beside the class folders"),
        ({"a/1.png": COLOUR, "a/2.jpg": b"<html>"}, r"image set/a/2\.jpg: it is damaged"),
        ({"a/1.tif": GREY * np.float32(1)}, r"set/a/1\.tif: its values are not all from 0 to 1"),
        ({"train/a/1.png": COLOUR, "test/a/1.png": COLOUR}, "the splits test, train, not classes"),
        ({"notes.txt": b""}, "set holds no images"),
        ({f"a/{i}.png": COLOUR for i in range(5)}, "only the class 'a'"),
    ],
)
def test_bad_folders_are_explained(files, message, own_task):
    for path, content in files.items():
        put(f"set/{path}", content)
    with pytest.raises(DataError, match=message):
        own_task(train="set")


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_truncated_image_is_named(name, own):
    path = Path("set", name)
    put(path, np.tile(COLOUR, (9, 9, 1)))
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(DataError, match=f"set/{name}"):
        own(test="set")


def test_linked_folders_are_followed_but_not_round_a_loop(own):
    put("elsewhere/1.png")
    put("set/a/1.png")
    Path("set/b").symlink_to("../elsewhere")
    assert own(test="set").classes == ["a", "b"]
    Path("set/a/loop").symlink_to("..")
    with pytest.raises(DataError, match="set/a/loop is a link"):
        own(test="set")


def test_a_folder_past_the_limit_is_refused_until_it_is_shrunk(own, monkeypatch):
    monkeypatch.setattr(file_limits, "MAX_OWN_BYTES", 50)
    put("set/a.png")
    with pytest.raises(TooLargeError, match="smaller `image_size`"):
        own(test="set")
    assert own(test="set", image_size=4).inputs.shape == (1, 3, 4, 4)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("pixels", [GREY, COLOUR, GREY.astype(np.uint16) * 257])
def test_a_tiff_is_turned_as_a_png_is(orientation, pixels, own):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    for name in ("a.png", "b.tif"):
        put(f"set/{name}", pixels, exif=exif)
    png, tiff = own(test="set").inputs
    np.testing.assert_array_equal(tiff, png)
    assert png.shape[1:] == ((5, 6) if orientation > 4 else (6, 5))


def test_twelve_bits_are_refused_until_the_white_level_is_stated(own):
    put("set/a.png", GREY)
    put("set/b.tif", (GREY * (4095 / 255)).round().astype(np.uint16))
    with pytest.raises(DataError, match=r"nearly black\. Set `white_level`"):
        own(test="set")
    dataset = own(test="set", white_level=4095)
    np.testing.assert_array_equal(dataset.inputs[:, 0], [GREY, GREY])
    assert dataset.notes == []


def deep_colour_png(pixels):
    """Pillow writes no colour of 16 bits."""

    def chunk(content):
        return (len(content) - 4).to_bytes(4) + content + zlib.crc32(content).to_bytes(4)

    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [b"IHDR" + header, b"IDAT" + rows, b"IEND"]))


def test_sixteen_bits_a_colour_get_a_note_and_never_lose_a_stated_scale(own):
    put("set/a.png", deep_colour_png(COLOUR.astype(np.uint16) * 16))
    with pytest.raises(DataError, match="nearly black"):
        own(test="set")
    put("set/a.png", deep_colour_png(COLOUR.astype(np.uint16) * 257))
    assert "divided by 65535" in sentences(own(test="set"))[0]
    with pytest.raises(DataError, match=r"a\.png: only the top 8 .* \.npz"):
        own(test="set", white_level=4095)


def test_an_array_follows_the_stated_scale_of_the_training_folder(own):
    for name in "ab":
        put(f"set/{name}/0.tif", (GREY * (4095 / 255)).round().astype(np.uint16))
    np.save("other.npy", np.full((2, 6, 5), 2000, np.uint16))
    train = own("train", train="set", test="set", white_level=4095)
    test = replace(train, inputs=255 - train.inputs)
    datasets = {("a", "train"): train, ("a", "test"): test, ("b", "test"): own(test="other.npy")}
    task = make_task(DataSettings(train="a", ood=["b"]), datasets, seed=0)
    np.testing.assert_allclose(task.ood["b"], 2000 / 4095, rtol=1e-6)
